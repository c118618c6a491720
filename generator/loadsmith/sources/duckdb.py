"""Reads a DuckDB file into Parquet, so that it is closed again before the warehouse is opened."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loadsmith.bundle.environment import Url
from loadsmith.sources.conversion import converted, file_literal, local_rows, typed_column
from loadsmith.sources.parsing import DUCKDB
from loadsmith.sources.relations import existing_file, origin_of, source_relation
from loadsmith.sources.request import Extraction, Request, match_columns
from loadsmith.sources.spool import NUL_COMPLAINT
from loadsmith.warehouses.connection import LocalRows
from loadsmith.warehouses.duckdb.driver import Connection, connect, streaming


@contextmanager
def read(url: Url, root: Path, request: Request) -> Iterator[Extraction]:
    file = request.scratch / "source.parquet"
    with connect(request.plan.zone, existing_file(url, root, request), read_only=True) as connection:
        select, names = _typed_select(connection, request)
        with streaming(connection, len(request.columns)):
            connection.execute(f"COPY ({local_rows(request, [select]).select}) TO {DUCKDB.literal(str(file))}")
    rows = f"SELECT * FROM read_parquet({file_literal(file)}, hive_partitioning = false)"
    yield Extraction(LocalRows(rows, request.scratch), names)


def _typed_select(connection: Connection, request: Request) -> tuple[str, list[str]]:
    """The query that converts the extract's columns, and the names of all that the source has."""
    relation, origin = source_relation(request, DUCKDB), origin_of(request)
    described = connection.execute(f"DESCRIBE SELECT * FROM {relation}").fetchall()
    names = [name for name, *_ in described]
    supplied = {
        name: typed_column(f"s.{DUCKDB.quote(names[at])}", described[at][1], request.types[name])
        for name, at in match_columns(request.types, names, origin).items()
    }
    return converted(request, relation, supplied, origin, nul_complaint=NUL_COMPLAINT), names
