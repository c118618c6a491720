"""Values arrive exactly, from every kind of source, or the load fails."""

import csv
import json
import math
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import duckdb
import pytest
from support.databases import PATHS, Database, as_text, quoted
from support.lab import CRM, Lab, d

SOURCES = [*PATHS, "duckdb", "csv", "parquet"]
# These share SQLite's spool, and with it their way into PostgreSQL.
DRIVERS = [path for path in PATHS if path not in ("postgresql", "sqlite")]
ROUTES = [(dw, kind) for dw in ("duckdb", "postgresql") for kind in SOURCES if dw == "duckdb" or kind not in DRIVERS]
# What Loadsmith refuses from a database that it doesn't know, and so is read as its error advises.
CAST_TO_TEXT = {"odbc-other": ("time", "timestamptz"), "sqlalchemy": ("json",)}
VALUES = {
    "decimal(38,10)": [Decimal("9999999999999999999999999999.9999999999"), Decimal("-0.0000000001")],
    "bigint": [2**63 - 1, -(2**63)],
    "double": [0.1 + 0.2, 1e-300, math.inf, math.nan],
    "boolean": [True, False],
    "date": [date(1, 1, 1), date(9999, 12, 31)],
    "time": [time(23, 59, 59, 999999)],
    "timestamp": [datetime(1, 1, 1), datetime(9999, 12, 31, 23, 59, 59, 999999)],
    "timestamptz": [datetime(2026, 10, 25, 0, 30, 0, 1, UTC)],
    "text": ["", "00123", " \"a\",'b';\t\\N\\\r\n\\.\n東京 🙂 ", "NULL", "x" * 1_000_000],
    "varchar(5)": ["määrä"],
    "uuid": [uuid.UUID(int=2**127 + 1)],
    "json": ['{"b": 1.10,  "a": [null]}'],
    "binary": [b"", b"\x00\\x\xff"],
}


def make_source(lab, request, kind, columns, rows):
    """Fills a source with one table, given each column's type there. Returns the extract that reads it."""
    if kind in PATHS:
        Database(lab, request, kind).create(columns, rows)
    elif kind == "csv":
        with lab.write("drop/t.csv", "").open("w", newline="") as stream:
            csv.writer(stream).writerow(columns)
            for row in rows:
                cells = ("" if v is None else '"' + as_text(v).replace('"', '""') + '"' for v in row)
                stream.write(",".join(cells) + "\r\n")
    else:
        lab.connect(crm="duckdb:///crm.duckdb")
        with duckdb.connect(lab.root / "crm.duckdb") as connection:
            connection.execute(f"CREATE TABLE t ({', '.join(f'{quoted(n)} {t}' for n, t in columns.items())})")
            plain = [[v if isinstance(v, bytes) else as_text(v) for v in row] for row in rows]
            connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(columns))})", plain)
            connection.execute(f"COPY t TO '{lab.write('drop/t.parquet', '')}'")
    if kind in ("csv", "parquet"):
        lab.connect(crm={"files": "drop"})
        return {"file": f"t.{kind}"}
    return {"table": "t"}


def model(lab, extract, columns, *entities):
    stage = {"name": "stage.t", "source": "crm", "extract": extract, "columns": columns}
    lab.model(CRM, f"entities: {json.dumps([stage, *entities], ensure_ascii=False)}")


@pytest.mark.parametrize(
    ("kind", "incremental"),
    [(kind, False) for kind in SOURCES] + [(kind, True) for kind in SOURCES if kind not in DRIVERS],
)
def test_values_of_every_type_arrive_exactly(dw, request, kind, incremental):
    columns = {"id": "integer"} | {f"c{number}": type_ for number, type_ in enumerate(VALUES)}
    rows = [(n, *(values[n] if n < len(values) else None for values in VALUES.values())) for n in range(6)]
    if PATHS.get(kind) == "mariadb":
        rows = [[None if value in (math.inf, math.nan) else value for value in row] for row in rows]  # it has neither
    extract = make_source(dw, request, kind, columns, rows) | ({"incremental": {"column": "id"}} if incremental else {})
    if kind in CAST_TO_TEXT:
        cast = (f"CAST({name} AS text) AS {name}" if t in CAST_TO_TEXT[kind] else name for name, t in columns.items())
        extract |= {"table": None, "sql": f"SELECT {', '.join(cast)} FROM t"}
    model(dw, extract, columns, {"name": "dw.t", "pattern": "history", "key": ["id"], "loads": [{"from": "stage.t"}]})
    dw.run(d(1))
    dw.run(d(2))
    listed = ", ".join(f"CAST({name} AS text)" if type_ == "json" else name for name, type_ in columns.items())

    def comparable(rows):
        return [["nan" if value != value else value for value in row] for row in rows]

    assert comparable(dw.query(f"SELECT {listed} FROM dw.t ORDER BY id")) == comparable(rows)


@pytest.mark.parametrize(("dw", "kind"), ROUTES, indirect=["dw"])
def test_a_value_that_does_not_fit_fails_and_is_named(dw, request, kind):
    misfits = [
        ("text", "abcdef", "varchar(5)"),
        ("decimal(6,3)", "1.005", "decimal(5,2)"),
        ("text", "abc", "integer"),
        ("double", "1.5", "integer"),
        ("bigint", "70000", "smallint"),
        ("timestamp", "2026-03-01 10:00:00.000001", "date"),
    ]
    found = {f"c{number}": type_ for number, (type_, _, _) in enumerate(misfits)}
    extract = make_source(dw, request, kind, found, [[value for _, value, _ in misfits]])
    for name, (_, value, declared) in zip(found, misfits, strict=True):
        model(dw, extract, {name: declared})
        assert f"column {name}: '{value}' does not fit {declared}" in dw.run(d(1), expect=1)


@pytest.mark.parametrize(
    ("expression", "type_", "shown"),
    [("id * 1.005", "decimal(5,2)", "1.005"), ("city || city", "varchar(5)", "OuluOulu"), ("id / 2", "integer", "0.5")],
)
def test_a_mapped_value_is_never_cut_or_rounded(dw, expression, type_, shown):
    dw.source("t", "id, city", [(1, "Oulu")])
    entity = {"name": "dw.t", "columns": {"x": type_}, "loads": [{"from": "stage.t", "map": {"x": expression}}]}
    model(dw, {"table": "t"}, {"id": "integer", "city": "text"}, entity)
    assert f"x does not fit {type_} exactly: {shown}" in dw.run(d(1), expect=1)


@pytest.mark.parametrize(("dw", "kind"), ROUTES, indirect=["dw"])
def test_x8_awkward_column_names_work(dw, request, kind):
    columns = {"order": "integer", "Group By": "text", "määrä": "integer", 'a"b': "text"}
    extract = make_source(dw, request, kind, columns, [(1, "x", 2, "y")])
    model(
        dw,
        extract | {"incremental": {"column": "määrä", "key": ["order"]}},
        columns,
        {"name": "dw.order", "pattern": "history", "key": ["order", "Group By"], "loads": [{"from": "stage.t"}]},
        {
            "name": "dw.mapped",
            "columns": {"Select": "integer", "g": "text"},
            "loads": [{"from": "stage.t", "map": {"Select": "order", "g": "Group By"}, "where": "MÄÄRÄ > 0"}],
        },
        {"name": "dw.queried", "loads": [{"sql": 'select "Group By", "a""b" as "C d", määrä from dw."order"'}]},
    )
    dw.run(d(1))
    assert dw.rows('dw."order"', '"order", "Group By", "määrä", "a""b"') == [(1, "x", 2, "y")]
    assert dw.rows("dw.mapped", '"Select", g') == [(1, "x")]
    assert dw.rows("dw.queried", '"Group By", "C d", "määrä"') == [("x", "y", 2)]


@pytest.mark.parametrize("kind", ["sqlite", "csv"])
def test_a_new_source_column_is_reported_and_a_lost_one_fails(dw, request, kind):
    model(dw, make_source(dw, request, kind, {"id": "", "unused": ""}, [(1, 1)]), {"id": "integer"})
    assert "new columns" not in dw.run(d(1))
    make_source(dw, request, kind, {"id": "", "unused": "", "extra": ""}, [(1, 1, 1)])
    assert "new columns, which are not loaded: extra." in dw.run(d(2))
    make_source(dw, request, kind, {"idd": ""}, [(1,)])
    assert "has no column id. Did you mean idd?" in dw.run(d(3), expect=1)


def test_postgres_to_postgres_is_a_binary_copy(tmp_path, request, postgres_server):
    lab = Lab(tmp_path, postgres_server.new_database())
    model(lab, make_source(lab, request, "postgresql", {"id": "integer"}, [(1,)]), {"id": "bigint"})
    lab.run(d(1))
    lab.query("ALTER TABLE stage.t ADD statement text DEFAULT current_query()")
    lab.run(d(2))
    [(statement,)] = lab.query("SELECT statement FROM stage.t WHERE _batch = 2")
    assert statement.endswith("FROM STDIN (FORMAT binary)")
