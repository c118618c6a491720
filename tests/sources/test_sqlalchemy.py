"""Databases that are read through a SQLAlchemy dialect."""

import sys

import pytest
from support.databases import Database, failure, stage

from loadsmith.errors import UsageError


def test_a_value_that_the_driver_has_taken_apart_is_refused(lab, request):
    found = {"list": "integer[]", "dict": "json", "timedelta": "interval"}
    Database(lab, request, "sqlalchemy").create(found, [("{1}", '{"a": 1.10}', "1 month")])
    for name in found:
        stage(lab, {name: "text"})
        complaint = f"column {name}, can't be read exactly: its values arrive as Python's {name}. Cast it to text"
        assert complaint in str(failure(lab))


@pytest.mark.parametrize(
    ("url", "mend"),
    [
        ("postgress://etl:s3cret@127.0.0.1:1/crm", "Did you mean postgresql://?"),
        ("trino://etl:s3cret@127.0.0.1:1/crm", "needs the SQLAlchemy dialect trino, which is not installed"),
        ("oracle+oracledb://etl:s3cret@127.0.0.1:1/crm", "pip install oracledb"),
        ("otherdb://etl:s3cret@127.0.0.1:port/crm", "a URL that SQLAlchemy can't read"),
    ],
)
def test_a_url_that_cannot_be_used_is_explained(lab, monkeypatch, url, mend):
    monkeypatch.setitem(sys.modules, "oracledb", None)
    lab.connect(crm=url)
    stage(lab, {"id": "integer"})
    assert isinstance(error := failure(lab), UsageError)
    assert mend in str(error)
    assert "s3cret" not in str(error)


@pytest.mark.parametrize(("url", "mend"), [("crm.db", "Start it with one of"), ("s3://drop", "{files: <folder>}")])
def test_what_is_no_database_url_is_refused_by_validate(lab, url, mend):
    lab.connect(crm=url)
    stage(lab, {"id": "integer"})
    assert mend in lab.cli("validate", expect=2)


@pytest.mark.parametrize("option", ["api_key", "private_key", "aws_secret_access_key", "passphrase"])
def test_a_key_among_a_urls_options_never_reaches_the_generated_files(lab, option):
    lab.connect(crm=f"otherdb://etl@127.0.0.1/crm?{option}=hunter22")
    stage(lab, {"id": "integer"})
    assert "holds a password" in lab.cli("generate", "--out", lab.root / "out", expect=2)
