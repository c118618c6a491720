"""Types of PostgreSQL and DuckDB that Loadsmith has no equal of."""

from datetime import date
from decimal import Decimal

import duckdb
import pytest
from support.databases import Database, failure, stage
from support.lab import d


@pytest.mark.parametrize("path", ["postgresql", "odbc-postgresql"])
def test_postgresqls_are_carried_as_it_writes_them_or_refused_by_name(lab, request, path):
    Database(lab, request, path)
    for value, declared, shown in [
        ("date '0044-03-15 BC'", "date", "0044-03-15 BC"),
        ("timestamp '0044-03-15 BC'", "timestamp", "0044-03-15 00:00:00 BC"),
        ("CAST('NaN' AS numeric(5,2))", "decimal(5,2)", "NaN"),
        ("B'101'", "integer", "B101"),
        ("ARRAY[1, 2]", "json", "{1,2}"),
        ("timetz '10:00+03'", "time", "10:00:00+03"),
    ]:
        stage(lab, {"c": declared}, sql=f"SELECT {value} AS c")
        assert f"column c: '{shown}' does not fit {declared} exactly" in str(failure(lab))
    values = "real '0.1' a, ARRAY[1, 2] b, B'1' c, 'NaN BC' d, date '2026-03-01' e, CAST(1.5 AS numeric(5,2)) f"
    types = {"a": "double", "b": "text", "c": "boolean", "d": "text", "e": "date", "f": "decimal(5,2)"}
    stage(lab, types, sql=f"SELECT {values}")
    lab.run(d(1))
    assert lab.rows("stage.t", ", ".join(types)) == [(0.1, "{1,2}", True, "NaN BC", date(2026, 3, 1), Decimal("1.5"))]


def test_duckdbs_are_refused_by_name(lab):
    duckdb.connect(lab.root / "crm.duckdb").close()
    lab.connect(crm="duckdb:///crm.duckdb")
    for value, declared, complaint in [
        ("'a' || chr(0)", "text", "a value holds the character NUL"),
        ("timestamp_ns '2026-03-01 00:00:00.123456789'", "timestamp", "'2026-03-01 00:00:00.123456789' does not fit"),
        (f"CAST({2**64 - 1} AS ubigint)", "bigint", f"'{2**64 - 1}' does not fit"),
    ]:
        stage(lab, {"c": declared}, sql=f"SELECT {value} AS c")
        assert f"column c: {complaint}" in str(failure(lab))


def test_duckdbs_lists_become_their_json(lab):
    duckdb.connect(lab.root / "crm.duckdb").close()
    lab.connect(crm="duckdb:///crm.duckdb")
    stage(lab, {"c": "json"}, sql="SELECT ['1', 'true'] AS c")
    lab.run(d(1))
    assert lab.rows("stage.t", "c") == [('["1","true"]',)]
