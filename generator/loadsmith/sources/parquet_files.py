"""Reads Parquet files, whose columns have types of their own."""

from dataclasses import dataclass
from pathlib import Path

import duckdb

from loadsmith.errors import DataFault
from loadsmith.sources.conversion import Supplied, duckdb_type, file_literal
from loadsmith.sources.folders import SourceFile
from loadsmith.sources.parts import Conversion, Part
from loadsmith.sources.request import Request, match_columns
from loadsmith.warehouses.duckdb.driver import Connection, connect


@dataclass(frozen=True)
class _Schema:
    names: tuple[str, ...]
    types: tuple[str, ...]
    positions: tuple[int, ...]

    def scan(self, paths: list[Path]) -> str:
        # Under their own names, a file's columns could hide DuckDB's file_index and file_row_number.
        columns = ", ".join(f"c{position}" for position in range(len(self.names)))
        # A union would convert types that differ, and those unknown to Loadsmith are read as text anyway.
        values = ", ".join(
            f"{f'c{at}' if duckdb_type(self.types[at]) else f'CAST(c{at} AS VARCHAR)'} AS v{column}"
            for column, at in enumerate(self.positions)
        )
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
    positions = tuple(match_columns(request.types, names, file.name).values())
    supplied = tuple(Supplied(f"v{column}", duckdb_type(types[at])) for column, at in enumerate(positions))
    return Part(file, list(names), _Schema(names, types, positions), Conversion(supplied))


def _read_parquet(paths: list[Path]) -> str:
    return f"read_parquet({file_literal(paths)}, hive_partitioning = false)"
