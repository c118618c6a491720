"""SQLite's columns hold anything, and it writes floats in its own way."""

import math
import random
import struct
from decimal import Decimal

import pytest
from support.databases import Database, failure, stage
from support.lab import d

from loadsmith.errors import DataFault


@pytest.fixture(params=["sqlite", "odbc-sqlite"])
def database(lab, request):
    return Database(lab, request, request.param)


def test_floats_keep_every_bit(lab, database):
    chance = random.Random(1)
    floats = [x for x in struct.unpack("5000d", chance.randbytes(40_000)) if math.isfinite(x)]
    floats += [round(chance.uniform(-1e9, 1e9), chance.randrange(9)) for _ in range(5000)]
    floats += [5e-324, 1.7976931348623157e308, -math.inf, 1e-6, 2.0**63]
    database.create({"id": "", "x": ""}, list(enumerate(floats)))
    stage(lab, {"id": "integer", "x": "double"})
    lab.run(d(1))
    assert [x for (x,) in lab.query("SELECT x FROM stage.t ORDER BY id")] == floats


def test_a_float_is_the_decimal_that_was_written(lab, database):
    written = ["0.1", "0.000001", "19.99", "1234567890123.456", "-7"]
    database.create({"x": ""}, [(float(text),) for text in written])
    stage(lab, {"x": "decimal(30,6)"})
    lab.run(d(1))
    assert {x for (x,) in lab.rows("stage.t", "x")} == set(map(Decimal, written))
    database.insert((0.1 + 0.2,))
    assert "'0.30000000000000004' does not fit decimal(30,6)" in lab.run(d(2), expect=1)


def test_text_that_is_not_text_names_its_column(lab, database):
    database.create({"id": "", "name": ""}, [(1, "a\0b")])
    stage(lab, {"id": "integer", "name": "text"})
    assert "column name: a value holds the character NUL" in str(failure(lab))
    database.execute("UPDATE t SET name = CAST(x'61ff' AS TEXT)")
    assert isinstance(error := failure(lab), DataFault)
    assert "column name: a value is not valid Unicode text" in str(error)


def test_a_table_may_have_hundreds_of_columns(lab, database):
    columns = {f"c{number}": "text" for number in range(250)}
    database.create(columns, [list(columns)])
    stage(lab, columns)
    lab.run(d(1))
    assert lab.query("SELECT * FROM stage.t") == [(*columns, 1)]


def test_a_query_that_fails_halfway_gives_no_batch(lab, database):
    database.create({"id": ""}, [(number,) for number in (*range(3000), -(2**63))])
    stage(lab, {"id": "bigint"}, sql="SELECT abs(id) AS id FROM t")
    assert "integer overflow" in str(failure(lab))
