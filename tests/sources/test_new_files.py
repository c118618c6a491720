"""Only the files that have not been loaded yet."""

import hashlib
import itertools
import os
import threading
from contextlib import suppress

from support.folders import extract

from loadsmith.errors import Unavailable


def new_rows(lab, loaded):
    rows, extraction = extract(lab.root, "**/*.csv", {"id": "integer"}, loaded_files=loaded)
    return rows, extraction.files


def test_new_and_changed_files_are_read_and_each_row_names_its_file(lab):
    lab.write("drop/a.csv", "id\n1\n")
    lab.write("drop/2026/it's.csv", "id\n2\n")
    lab.write("drop/empty.csv", "")
    rows, loaded = new_rows(lab, {})
    assert rows == [(1, "a.csv"), (2, "2026/it's.csv")]
    assert set(loaded) == {"a.csv", "2026/it's.csv", "empty.csv"}
    assert loaded["a.csv"].digest == hashlib.sha256(b"id\n1\n").hexdigest()
    assert new_rows(lab, loaded) == ([], {})
    lab.write("drop/a.csv", "id\n1\n3\n")
    rows, files = new_rows(lab, loaded)
    assert (rows, list(files)) == ([(1, "a.csv"), (3, "a.csv")], ["a.csv"])


def test_a_touched_file_gives_its_new_stamp_and_no_rows(lab):
    file = lab.write("drop/a.csv", "id\n1\n")
    _, loaded = new_rows(lab, {})
    os.utime(file, (0, 0))
    rows, files = new_rows(lab, loaded)
    assert rows == []
    assert files["a.csv"].digest == loaded["a.csv"].digest
    assert files["a.csv"].stamp != loaded["a.csv"].stamp


def test_a_file_with_the_same_stamp_is_not_opened(lab):
    file = lab.write("drop/a.csv", "id\n1\n")
    os.utime(file, (0, 0))
    _, loaded = new_rows(lab, {})
    os.utime(lab.write("drop/a.csv", "id\nx\n"), (0, 0))
    assert new_rows(lab, loaded) == ([], {})


def test_an_empty_folder_is_no_error(lab):
    (lab.root / "drop").mkdir()
    assert new_rows(lab, {}) == ([], {})


def test_a_file_that_is_rewritten_meanwhile_gives_the_digest_of_its_rows_or_nothing(lab):
    versions = {number: b"id\n" + f"{number}\n".encode() * 20_000 for number in (1, 2)}
    file, is_done = lab.write("drop/a.csv", versions[1]), threading.Event()

    def rewrite():
        for content in itertools.cycle(versions.values()):
            with file.open("r+b", buffering=0) as stream:
                stream.write(content)
            if is_done.wait(0.02):
                return

    (writer := threading.Thread(target=rewrite)).start()
    try:
        for _ in range(4):
            with suppress(Unavailable):
                rows, files = new_rows(lab, {})
                assert len(set(rows)) > 1 or files["a.csv"].digest == hashlib.sha256(versions[rows[0][0]]).hexdigest()
    finally:
        is_done.set()
        writer.join()
