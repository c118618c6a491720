"""Reads Parquet files, whose columns have types of their own."""

from dataclasses import dataclass
from pathlib import Path

import duckdb

from loadsmith.errors import DataFault, LoadsmithError
from loadsmith.model.types import MAX_PRECISION
from loadsmith.sources.conversion import Supplied, file_literal, typed_column
from loadsmith.sources.folders import SourceFile
from loadsmith.sources.parts import Conversion, Part
from loadsmith.sources.request import Request, match_columns
from loadsmith.warehouses.duckdb.driver import Connection, connect


@dataclass(frozen=True)
class _Schema:
    names: tuple[str, ...]
    types: tuple[str, ...]
    values: tuple[str, ...]  # SQL for each requested column

    def scan(self, paths: list[Path]) -> str:
        # Under their own names, a file's columns could hide DuckDB's file_index and file_row_number.
        columns = ", ".join(f"c{position}" for position in range(len(self.names)))
        values = ", ".join(f"{value} AS v{column}" for column, value in enumerate(self.values))
        rows = f"{_read_parquet(paths)} AS s ({columns})"
        return f"SELECT file_index, 'row' AS unit, file_row_number + 1 AS number, {values} FROM {rows}"


def read(files: list[SourceFile], request: Request) -> list[Part]:
    with connect("UTC") as connection:
        return [_described(connection, file, request) for file in files]


def _described(connection: Connection, file: SourceFile, request: Request) -> Part:
    try:
        columns = connection.execute(f"DESCRIBE SELECT * FROM {_read_parquet([file.path])}").fetchall()
    except duckdb.IOException:
        raise
    except duckdb.Error as error:
        raise DataFault(f"{file.name} is not a whole Parquet file. Have it delivered again.") from error
    names, types, *_ = zip(*columns, strict=True)
    positions = match_columns(request.types, names, file.name)
    exact = [at for name, at in positions.items() if request.types[name].kind != "double"]
    if doubles := [names[at] for at in exact if types[at] == "DOUBLE"]:
        _refuse_wide_decimals(connection, file, doubles)
    # Unknown types become text within the scan, as a union of several scans would convert those that differ.
    typed = [typed_column(f"c{at}", types[at], request.types[name]) for name, at in positions.items()]
    supplied = tuple(Supplied(f"v{column}", each.type) for column, each in enumerate(typed))
    return Part(file, list(names), _Schema(names, types, tuple(each.sql for each in typed)), Conversion(supplied))


def _refuse_wide_decimals(connection: Connection, file: SourceFile, names: list[str]) -> None:
    """DuckDB gives those as doubles, already rounded."""
    wide = f"SELECT name FROM parquet_schema({file_literal(file.path)}) WHERE precision > {MAX_PRECISION}"
    for (name,) in connection.execute(wide).fetchall():
        if name in names:
            raise LoadsmithError(
                f"{file.name}, column {name}, is a decimal of over {MAX_PRECISION} digits, which can't be read "
                "exactly. Have it written as text or a narrower decimal, or declare it double."
            )


def _read_parquet(paths: list[Path]) -> str:
    return f"read_parquet({file_literal(paths)}, hive_partitioning = false)"
