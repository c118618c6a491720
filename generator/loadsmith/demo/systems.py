"""Writes the company's tables into its source systems: two SQLite files, a DuckDB file, a folder and an API."""

import json
import sqlite3
from contextlib import closing
from itertools import groupby
from pathlib import Path

from loadsmith.demo.company import Row
from loadsmith.warehouses.duckdb.driver import DUCKDB, connect

_SQLITE_SYSTEMS = {"crm.db": ("customer", "loyalty_tier", "ticket"), "shop.db": ("web_order", "web_order_line")}
_ERP_TABLES = ("product", "category", "depot", "stock")


def write_systems(folder: Path, tables: dict[str, list[Row]]) -> None:
    incoming = folder / "incoming"
    incoming.mkdir(parents=True, exist_ok=True)
    for file, names in _SQLITE_SYSTEMS.items():
        with closing(sqlite3.connect(folder / file)) as database, database:
            for name in names:
                _write_sqlite(database, name, tables[name])
    with connect("UTC", folder / "erp.duckdb") as erp:
        for name in _ERP_TABLES:
            erp.execute(f"CREATE OR REPLACE TABLE {name} AS {_values(tables[name])}")
        erp.execute(f"COPY ({_values(tables['delivery'])}) TO {DUCKDB.literal(str(incoming / 'deliveries.parquet'))}")
    _write_bank(folder / "bank", tables["rate"])


def _write_bank(folder: Path, rates: list[Row]) -> None:
    """The answer of the bank's API, which the job fetch_rates asks for."""
    days = {
        str(day): {row["currency"]: str(row["per_euro"]) for row in rows}
        for day, rows in groupby(rates, lambda row: row["day"])
    }
    folder.mkdir(exist_ok=True)
    (folder / "rates.json").write_text(json.dumps({"base": "EUR", "rates": days}))


def _write_sqlite(database: sqlite3.Connection, name: str, rows: list[Row]) -> None:
    columns = list(rows[0])
    database.execute(f"CREATE TABLE IF NOT EXISTS {name} ({', '.join(columns)})")
    database.execute(f"DELETE FROM {name}")
    database.executemany(
        f"INSERT INTO {name} VALUES ({', '.join('?' * len(columns))})",
        ([row[c] if isinstance(row[c], int | None) else str(row[c]) for c in columns] for row in rows),
    )


def _values(rows: list[Row]) -> str:
    listed = ", ".join(f"({', '.join(map(DUCKDB.literal, row.values()))})" for row in rows)
    return f"SELECT * FROM (VALUES {listed}) AS t({DUCKDB.names(rows[0])})"
