"""Values arrive exactly from every format and every kind of folder, or the load fails."""

import json
import math
import os
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pytest
from support.buckets import running_stores
from support.folders import extract, refusal, rows_in
from support.lab import CRM, d
from support.saved import saved

from loadsmith.errors import Unreachable

FORMATS = ["csv", "jsonl", "parquet", "xlsx"]
VALUES = {
    "decimal(38,10)": [Decimal("9999999999999999999999999999.9999999999"), Decimal("-0.0000000001")],
    "bigint": [2**63 - 1, -(2**63), 999_999_999_999_999],
    "double": [0.1 + 0.2, 1e-300, math.inf, math.nan],
    "boolean": [True, False],
    "date": [date(1, 1, 1), date(9999, 12, 31)],
    "time": [time(23, 59, 59, 999999), time(0)],
    "timestamp": [datetime(1, 1, 1), datetime(9999, 12, 31, 23, 59, 59, 999999), datetime(2026, 3, 1, 23, 59, 59)],
    "timestamptz": [datetime(2026, 10, 25, 0, 30, 0, 1, UTC)],
    "text": ["", "00123", " \"a\",'b';\t\\N\\\r\n\\.\n東京 🙂 _x000D_ ", "NULL", "x" * 1_000_000],
    "varchar(5)": ["määrä"],
    "uuid": [uuid.UUID(int=2**127 + 1)],
    "json": ['{"b": 1.10,  "a": [null]}'],
    "binary": [b"", b"\x00\\x\xff"],
}
AWKWARD_NAMES = ["order", "Group By", "määrä", 'a"b', "file", "number", "unit", "file_index", "c0", "v1"]


def test_every_value_arrives_from_every_format_and_store(dw):
    names = [*AWKWARD_NAMES, "x", "y", "z"]
    columns = {"id": "integer"} | dict(zip(names, VALUES, strict=True))
    rows = [(n, *(values[n] if n < len(values) else None for values in VALUES.values())) for n in range(6)]
    files = {f"t.{suffix}": saved(suffix, columns, rows) for suffix in (*FORMATS, "csv.gz", "jsonl.gz")}
    with running_stores() as stores:
        buckets = {scheme: make() for scheme, make in stores.items()}
        for name, content in files.items():
            dw.write(f"drop/{name}", content)
            for bucket in buckets.values():
                bucket.put(f"in/{name}", content)
        dw.connect(crm={"files": "drop"}, **{name: {"files": f"{b.url}/in"} for name, b in buckets.items()})
        places = ["crm", *buckets]
        sources = [{"name": name, "connection": name, "schedule": "0 2 * * *"} for name in places]
        entities = [{"name": f"stage.{p}", "source": p, "extract": {"file": "t.*"}, "columns": columns} for p in places]
        dw.model(json.dumps({"sources": sources, "entities": entities}, ensure_ascii=False))
        dw.run(d(1))
    quoted = {'"' + name.replace('"', '""') + '"': type_ for name, type_ in columns.items()}
    listed = ", ".join(f"CAST({name} AS text)" if type_ == "json" else name for name, type_ in quoted.items())

    def comparable(rows):
        return [["nan" if value != value else value for value in row] for row in rows]

    for place in places:
        loaded = dw.query(f"SELECT {listed} FROM stage.{place} ORDER BY id")
        assert comparable(loaded) == comparable(row for row in rows for _ in files)


@pytest.mark.parametrize(
    ("suffix", "place"),
    [("csv", "line 3"), ("jsonl", "line 2"), ("parquet", "row 2"), ("xlsx", "sheet Data, row 3")],
)
def test_a_value_that_does_not_fit_is_named_with_its_file_row_and_column(lab, suffix, place):
    for found, value, declared in [
        ("text", "abcdef", "varchar(5)"),
        ("decimal(6,3)", Decimal("1.005"), "decimal(5,2)"),
        ("decimal(6,2)", Decimal("1000.25"), "decimal(5,2)"),
        ("text", "abc", "integer"),
        ("double", 1.5, "bigint"),
        ("bigint", 70000, "smallint"),
        ("timestamp", datetime(2026, 3, 1, 10), "date"),
        ("text", "2026-02-30", "date"),
    ]:
        content = saved(suffix, {"id": "integer", "x": found}, [(1, None), (2, value)])
        message = refusal(lab, f"2026/t.{suffix}", content, {"x": declared})
        assert message.startswith(f"2026/t.{suffix}, {place}, column x: '{value}' does not fit {declared}")


def test_the_warehouse_tells_of_a_misfit_as_the_source_does(dw):
    dw.write("drop/t.jsonl", '{"x": 1}\n{"x": 1.005}\n')
    dw.connect(crm={"files": "drop"})
    dw.model(CRM, "entities: [{name: stage.t, source: crm, extract: {file: t.jsonl}, columns: {x: 'decimal(5,2)'}}]")
    assert "t.jsonl, line 2, column x: '1.005' does not fit decimal(5,2)" in dw.run(d(1), expect=1)


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_gained_column_is_told_and_a_lost_one_fails(lab, suffix):
    content = saved(suffix, {"idd": "integer", "Extra": "text"}, [(1, "a")])
    assert rows_in(lab, f"t.{suffix}", content, {"idd": "integer"}) == [(1,)]
    assert extract(lab.root, "*", {"idd": "integer"})[1].source_columns == ["idd", "Extra"]
    assert "has no column id. Did you mean idd?" in refusal(lab, f"t.{suffix}", content, {"id": "integer"})


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "csv.gz"])
def test_half_a_file_is_refused(lab, suffix):
    content = saved(suffix, {"id": "integer"}, [(n,) for n in range(50)])
    assert f"t.{suffix} is not a whole" in refusal(lab, f"t.{suffix}", content[: len(content) // 2], {"id": "integer"})


def test_parquet_files_with_different_types_are_each_converted_from_their_own(lab):
    for name, type_, value in [
        ("a", "float", 0.1),
        ("b", "double", 0.1 + 0.2),
        ("c", "utinyint", 7),
        ("d", "text", "8"),
    ]:
        lab.write(f"drop/{name}.parquet", saved("parquet", {"x": type_}, [(value,)]))
    assert extract(lab.root, "*", {"x": "double"})[0] == [(0.1,), (0.1 + 0.2,), (7,), (8,)]


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_nul_in_text_is_named(lab, suffix):
    content = saved(suffix, {"x": "text"}, [("a\0b",)])
    assert "column x: it holds the character NUL" in refusal(lab, f"t.{suffix}", content, {"x": "text"})


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("value", ['{"a": [NaN]}', '["\\\\", -Infinity]', "[1, ]"])
def test_json_that_only_duckdb_would_take_is_named(lab, suffix, value):
    sound = '{"nan\\", ]": "Infinity", "b": [true, false, null, 1e5]}'
    content = saved(suffix, {"x": "json"}, [(sound,)])
    assert rows_in(lab, f"t.{suffix}", content, {"x": "json"}) == [(sound,)]
    message = refusal(lab, f"t.{suffix}", saved(suffix, {"x": "json"}, [(value,)]), {"x": "json"})
    assert f"column x: '{value}' does not fit json" in message or "is not JSON at character" in message


def test_parquets_lists_and_structs_become_their_json(lab):
    columns = {"a": "text[]", "b": "struct(n decimal(38,2), t text)"}
    content = saved("parquet", columns, [("[1, true]", "{n: 12345678901234567890.25, t: x}")])
    assert rows_in(lab, "t.parquet", content, dict.fromkeys(columns, "json")) == [
        ('["1","true"]', '{"n":12345678901234567890.25,"t":"x"}')
    ]


def test_a_parquet_decimal_that_duckdb_would_round_is_refused(lab):
    # DuckDB can't write one, so the precision in the file's footer is raised from 38 to 39.
    narrow = saved("parquet", {"x": "decimal(38,20)"}, [(Decimal("1.00000000000000000001"),)])
    wide = narrow.replace(b"\x15\x28\x15\x4c", b"\x15\x28\x15\x4e")
    assert "column x, is a decimal of over 38 digits" in refusal(lab, "t.parquet", wide, {"x": "decimal(38,20)"})
    assert rows_in(lab, "t.parquet", wide, {"x": "double"}) == [(1.0,)]


@pytest.mark.parametrize(
    ("written", "date_format"),
    [("01/03/2026 10:00 +0200", "%d/%m/%Y %H:%M %z"), ("2026-03-01 10:00:00.0000000 +02:00", None)],
)
def test_a_written_offset_counts_whatever_the_sources_zone(dw, written, date_format):
    dw.write("drop/t.csv", f"instant,wall\n{written},{written}\n")
    source = {"name": "crm", "connection": "drop", "schedule": "0 2 * * *", "timezone": "Asia/Tokyo"}
    entity = {"name": "stage.t", "source": "crm", "columns": {"instant": "timestamptz", "wall": "timestamp"}}
    entity["extract"] = {"file": "t.csv", "date_format": date_format}
    dw.model(json.dumps({"sources": [source], "entities": [entity]}))
    dw.run(d(1))
    assert dw.rows("stage.t", "instant, wall") == [(d(1, 8), datetime(2026, 3, 1, 17))]


@pytest.mark.parametrize(
    ("written", "date_format", "complaint"),
    [
        ("2026-03-01 10:00:00+99", "", "does not fit"),
        ("1.3.26 10:00:00.1234", "", "does not fit"),
        ("1.3.26 10:00 +0200", "%d.%m.%Y %H:%M %z", "does not fit"),
        ("2026-01-03", "%Y-%d-%m", "has %Y-%d-%m, which can't be read exactly"),
        ("1.3.2026 10:00:00.123456789", "%d.%m.%Y %H:%M:%S.%n", "has %n"),
        ("1.3.2026 10:00 IST", "%d.%m.%Y %H:%M %Z", "has %Z"),
    ],
)
def test_a_time_that_would_be_misread_is_refused(lab, written, date_format, complaint):
    assert complaint in refusal(lab, "t.csv", f"x\n{written}\n", {"x": "timestamptz"}, date_format=date_format)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16"])
def test_a_byte_order_mark_is_dropped_in_a_named_encoding(lab, suffix, encoding):
    content = ("\ufeff" + saved(suffix, {"id": "integer"}, [(1,)]).decode()).encode(encoding)
    assert rows_in(lab, f"t.{suffix}", content, {"id": "integer"}, encoding=encoding) == [(1,)]


def test_copies_in_hidden_folders_are_left_out_unless_the_pattern_names_them(lab):
    for number, folder in enumerate(["x", ".snapshot/x", "x/_temporary/0", "~snapshot"]):
        lab.write(f"drop/{folder}/t.csv", f"id\n{number}\n")
    assert extract(lab.root, "**/*.csv", {"id": "integer"})[0] == [(0,)]
    assert extract(lab.root, ".snapshot/*/*.csv", {"id": "integer"})[0] == [(1,)]


@pytest.mark.parametrize("pattern", ["**/*.csv", "*/*.csv", "south/t.csv"])
def test_a_folder_that_may_not_be_read_does_not_pass_for_an_empty_one(lab, monkeypatch, pattern):
    for folder in ("north", "south", "lost+found"):
        lab.write(f"drop/{folder}/t.csv", "id\n1\n")
    closed = {"lost+found"}
    # Tests may run as root, who reads everything.
    monkeypatch.setattr(os, "access", lambda path, _: Path(path).name not in closed)
    assert extract(lab.root, pattern, {"id": "integer"})[0]
    closed.add("south")
    with pytest.raises(Unreachable, match="south can't be opened"):
        extract(lab.root, pattern, {"id": "integer"})
