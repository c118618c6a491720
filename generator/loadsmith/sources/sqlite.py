"""Reads SQLite. Its columns may hold anything, so every value is checked against its declared type."""

import csv
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from loadsmith.bundle.environment import Url
from loadsmith.errors import LoadsmithError, Unavailable
from loadsmith.model.types import TEXT
from loadsmith.sources.conversion import Supplied, converted, local_rows, read_csv
from loadsmith.sources.relations import existing_file, origin_of, source_relation
from loadsmith.sources.request import Extraction, Request, match_columns
from loadsmith.warehouses.dialect import Value
from loadsmith.warehouses.duckdb.dialect import DuckDbDialect

_FETCH_ROWS = 2000
_LARGEST_OFFSET = timedelta(hours=15)


class _SqliteDialect(DuckDbDialect):
    """Quotes as DuckDB does. Times are text, on the source's own clock."""

    def __init__(self, zone: str) -> None:
        self._zone = ZoneInfo(zone)

    def literal(self, value: Value) -> str:
        if isinstance(value, datetime) and value.tzinfo:
            value = value.astimezone(self._zone).replace(tzinfo=None)
        return super().literal(str(value) if isinstance(value, date) else value)


@contextmanager
def read(url: Url, root: Path, request: Request) -> Iterator[Extraction]:
    database = existing_file(url, root, request)
    file = request.scratch / "source.csv"
    # Python's CSV writer has no NULL of its own.
    null = secrets.token_hex(8)
    try:
        with closing(sqlite3.connect(f"{database.absolute().as_uri()}?mode=ro", uri=True, timeout=30)) as db:
            names = _spool(db, request, file, null)
    except sqlite3.Error as error:
        kind = Unavailable if "locked" in str(error) else LoadsmithError
        raise kind(f"{error} (in {database})") from error
    supplied = {name: Supplied(f"c{position}", TEXT) for position, name in enumerate(request.types)}
    rows = read_csv(file, ["VARCHAR"] * (len(supplied) + 1), nullstr=null, new_line="\\r\\n")
    yield Extraction(local_rows(request, [converted(request, rows, supplied, origin_of(request))]), names)


def _spool(db: sqlite3.Connection, request: Request, file: Path, null: str) -> list[str]:
    dialect = _SqliteDialect(request.plan.zone)
    relation = source_relation(request, dialect)
    names = [column[0] for column in db.execute(f"SELECT * FROM {relation} LIMIT 0").description]
    columns = {
        name: f"s.{dialect.quote(names[position])}"
        for name, position in match_columns(request.types, names, origin_of(request)).items()
    }
    values = ", ".join(
        f"CASE typeof({column}) WHEN 'null' THEN '{null}' WHEN 'blob' THEN '\\x' || hex({column}) ELSE {column} END"
        for column in columns.values()
    )
    where = _maybe_new(request, dialect, columns.get(request.plan.cursor, ""))
    cursor = db.execute(f"SELECT {values}, 0 FROM {relation} WHERE {where}")
    with file.open("w", newline="", encoding="utf-8") as spool:
        writer, count = csv.writer(spool), 0
        while rows := cursor.fetchmany(_FETCH_ROWS):
            writer.writerows(rows)
            count += len(rows)
            request.progress(f"{count:,} rows read")
    return names


def _maybe_new(request: Request, dialect: _SqliteDialect, cursor: str) -> str:
    """Takes a little too much, as text comes in many spellings. The exact cut follows the conversion."""
    if not isinstance(since := request.since, date):
        return request.is_new(dialect, f"CAST({cursor} AS NUMERIC)")
    if isinstance(since, datetime) and since.tzinfo:
        since = since.astimezone(UTC).replace(tzinfo=None)
    return f"coalesce(julianday({cursor}) >= julianday({dialect.literal(since - _LARGEST_OFFSET)}), TRUE)"
