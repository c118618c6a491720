"""Reads PostgreSQL with COPY: in binary straight into a PostgreSQL warehouse, else as CSV."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from loadsmith.bundle.environment import Url
from loadsmith.model.types import TEXT, ColumnType, known_type
from loadsmith.sources.conversion import Supplied, converted, local_rows, read_csv
from loadsmith.sources.engines.postgres import as_text
from loadsmith.sources.parsing import DUCKDB
from loadsmith.sources.relations import origin_of, source_relation
from loadsmith.sources.request import Extraction, Request, match_columns
from loadsmith.warehouses.connection import BinaryCopy
from loadsmith.warehouses.postgres.driver import POSTGRES, Connection, connect, copy_out, explained

# DuckDB's reader would drop an era, and refuse a NaN without naming its column. Where one may be, the text is checked.
_MISREAD = {b" BC": "moment", b"NaN": "decimal"}


@contextmanager
def read(url: Url, root: Path, request: Request) -> Iterator[Extraction]:
    relation = source_relation(request, POSTGRES)
    with connect(url, request.plan.zone, read_only=True) as connection:
        names, source_types = _describe(connection, relation)
        values: dict[str, str] = {}
        carried: dict[str, ColumnType] = {}
        is_new = "TRUE"
        for name, position in match_columns(request.types, names, origin_of(request)).items():
            declared, found = request.types[name], source_types[position]
            value = f"s.{POSTGRES.quote(names[position])}"
            # What is not known to fit travels as text, and is checked as it is converted.
            fits = found and declared.holds(found)
            carried[name] = declared if fits else TEXT
            values[name] = POSTGRES.cast(value, declared) if fits else as_text(value, declared)
            if name == request.plan.cursor and (not found or found.family == declared.family):
                is_new = request.is_new(POSTGRES, value) if fits else _maybe_new(request, value)
        listed = ", ".join(values.values())

        if request.binary_copy and carried == request.types:
            select = f"SELECT {listed}, CAST({request.batch} AS BIGINT) FROM {relation} WHERE {is_new}"
            yield Extraction(BinaryCopy(lambda: _copy(connection, url, select, "binary", request)), names)
            return

        file = request.scratch / "source.csv"
        # The last value keeps a row of one NULL from being an empty line.
        select = f"SELECT {listed}, 0 FROM {relation} WHERE {is_new}"
        # DuckDB's reader would take PostgreSQL's hex for the bytes themselves.
        checked = {"binary"}
        with file.open("wb") as spool:
            for chunk in _copy(connection, url, select, "csv", request):
                checked.update(kind for sign, kind in _MISREAD.items() if sign in chunk)
                spool.write(chunk)
    read_as = [TEXT if checked & {type_.kind, type_.family} else type_ for type_ in carried.values()]
    supplied = {name: Supplied(f"c{position}", read_as[position]) for position, name in enumerate(carried)}
    rows = read_csv(file, [DUCKDB.type_name(type_) for type_ in (*read_as, TEXT)], new_line="\\n")
    yield Extraction(local_rows(request, [converted(request, rows, supplied, origin_of(request))]), names)


def _maybe_new(request: Request, cursor: str) -> str:
    """May take too much, as the exact cut follows the conversion."""
    if isinstance(request.since, datetime):
        # Of a time that the clock shows twice, PostgreSQL would take the later.
        request = replace(request, since=request.instant(request.since))
    return request.is_new(POSTGRES, cursor)


def _describe(connection: Connection, relation: str) -> tuple[list[str], list[ColumnType | None]]:
    cursor = connection.execute(f"SELECT * FROM {relation} LIMIT 0")
    result, names = cursor.pgresult, [column.name for column in cursor.description or ()]
    assert result is not None
    calls = ", ".join(f"format_type({result.ftype(n)}, {result.fmod(n)})" for n in range(len(names)))
    [spellings] = connection.execute(f"SELECT {calls}").fetchall()
    return names, [known_type(spelling) for spelling in spellings]


def _copy(connection: Connection, url: Url, select: str, format_: str, request: Request) -> Iterator[bytes]:
    with explained(url):
        for chunk, count in copy_out(connection, f"COPY ({select}) TO STDOUT (FORMAT {format_})"):
            request.progress(f"{count:,} rows read")
            yield chunk
