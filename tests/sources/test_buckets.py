"""Folders on S3 and GCS, through the real SDKs."""

import gzip
import hashlib
import socket
import sys

import pytest
from support.buckets import running_stores
from support.folders import extract
from support.lab import CRM, d

from loadsmith.errors import Unavailable, Unreachable, UsageError

ID = {"id": "integer"}
TREE = ["a.csv", "b.csv", "B.CSV", "ä +%#.csv", "[c].csv", "~$a.csv", "x/a.csv", "x/y/a.csv", "x/y/.b.csv", "xx/b.csv"]
PATTERNS = ["*.csv", "**/*.csv", "**", "x/**/a.csv", "x*/*", "*/*/*.csv", "[ab].csv", "?.csv", "./x/a.csv", "none*"]


@pytest.fixture(scope="module")
def stores():
    with running_stores() as stores:
        yield stores


@pytest.fixture(params=["s3", "gs"])
def bucket(request, stores):
    return stores[request.param]()


def test_a_pattern_matches_what_it_does_in_a_local_folder(lab, bucket):
    for number, name in enumerate(TREE):
        bucket.put(f"in/{name}", content := f"id\n{number}\n".encode())
        lab.write(f"drop/{name}", content)
    for beside in ("in/", "in/x/", "inner/a.csv", "a.csv"):
        bucket.put(beside, b"id\n99\n")
    for pattern in PATTERNS:
        local, _ = extract(lab.root, pattern, ID, loaded_files={})
        assert extract(lab.root, pattern, ID, f"{bucket.url}/in", {})[0] == local
        assert local or pattern == "none*"


def test_only_new_and_changed_objects_are_read(lab, bucket):
    bucket.put("a.csv", b"id\n1\n")
    bucket.put("b.csv", b"id\n2\n")
    loaded = extract(lab.root, "*.csv", ID, bucket.url, {})[1].files
    assert loaded["a.csv"].digest == hashlib.sha256(b"id\n1\n").hexdigest()
    assert extract(lab.root, "*.csv", ID, bucket.url, loaded)[1].files == {}
    bucket.put("a.csv", b"id\n1\n")
    bucket.put("b.csv", b"id\n3\n")
    assert extract(lab.root, "*.csv", ID, bucket.url, loaded)[0] == [(3, "b.csv")]


def test_an_objects_name_is_never_a_path_on_this_machine(lab, stores):
    bucket = stores["gs"]()
    names = ["../../escaped.csv", f"{lab.root}/escaped.csv", "x" * 900 + ".csv"]
    for name in names:
        bucket.put(f"in/{name}", b"id\n1\n")
    rows, _ = extract(lab.root, "**/*.csv", ID, f"{bucket.url}/in/", {})
    assert rows == [(1, name) for name in sorted(names)]
    assert not [*lab.root.rglob("escaped.csv"), *lab.root.parent.glob("escaped.csv")]


def test_a_missing_file_is_unavailable_and_a_missing_bucket_unreachable(lab, bucket):
    with pytest.raises(Unavailable, match=f"No file matches a.csv in {bucket.url}") as raised:
        extract(lab.root, "a.csv", ID, bucket.url)
    assert raised.type is Unavailable
    with pytest.raises(Unreachable, match=f"{bucket.url}-not can't be listed. Check the connection drop"):
        extract(lab.root, "a.csv", ID, f"{bucket.url}-not", allow_empty=True)


def test_a_store_that_is_down_is_unreachable(lab, bucket, monkeypatch):
    monkeypatch.setattr("loadsmith.sources.gcs.PATIENCE_SECONDS", 0.01)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv(bucket.ENDPOINT_VARIABLE, f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(Unreachable, match="can't be listed"):
            extract(lab.root, "a.csv", ID, bucket.url)


@pytest.mark.parametrize("status", [403, 404])
def test_an_object_that_is_listed_but_not_given_is_unavailable(lab, stores, status):
    bucket = stores["gs"]()
    bucket.put("a.csv", b"id\n1\n")
    bucket.refusals["a.csv"] = status
    with pytest.raises(Unavailable, match=f"a.csv in {bucket.url} can't be read.*{status}") as raised:
        extract(lab.root, "a.csv", ID, bucket.url)
    assert raised.type is Unavailable


def test_an_object_with_gzip_as_its_content_encoding_is_unpacked_once(lab, stores):
    bucket = stores["gs"]()
    bucket.put("a.csv", gzip.compress(b"id\n1\n"), "gzip")
    bucket.put("b.csv.gz", gzip.compress(b"id\n2\n"), "gzip")
    assert extract(lab.root, "*", ID, bucket.url)[0] == [(1,), (2,)]


@pytest.mark.parametrize(("scheme", "extra", "sdk"), [("s3", "s3", "boto3"), ("gs", "gcs", "google.cloud.storage")])
def test_a_missing_sdk_gives_the_install_command(lab, stores, monkeypatch, scheme, extra, sdk):
    monkeypatch.delitem(sys.modules, f"loadsmith.sources.{extra}", raising=False)
    monkeypatch.setitem(sys.modules, sdk, None)
    with pytest.raises(UsageError, match=rf"pip install '.\[{extra}\]'"):
        extract(lab.root, "a.csv", ID, f"{scheme}://bucket")


def test_a_bucket_may_come_from_a_variable(lab, bucket, monkeypatch):
    bucket.put("in/t.csv", b"id\n1\n")
    monkeypatch.setenv("DROP", bucket.url)
    lab.connect(crm={"files": "${DROP}/in"})
    lab.model(CRM, "entities: [{name: stage.t, source: crm, extract: {file: t.csv}, columns: {id: integer}}]")
    lab.run(d(1))
    assert lab.rows("stage.t", "id") == [(1,)]


def test_a_login_in_a_buckets_url_is_refused_and_never_shown(lab):
    lab.connect(crm={"files": "s3://key:hunter22@bucket/in"})
    lab.model(CRM, "entities: [{name: stage.t, source: crm, extract: {file: t.csv}, columns: {id: integer}}]")
    output = lab.run(d(1), expect=None)
    assert "has a login in its folder's URL" in output
    assert "hunter22" not in output
    assert "holds a password" in lab.cli("generate", "--out", lab.root / "out", expect=2)
