"""Reads the CSV and Parquet files of a folder."""

from pathlib import Path

from loadsmith.errors import LoadsmithError, Unavailable, Unreachable
from loadsmith.sources.conversion import file_literal, local_rows
from loadsmith.sources.csv_files import csv_select
from loadsmith.sources.duckdb import typed_select
from loadsmith.sources.request import Extraction, Request
from loadsmith.warehouses.duckdb.driver import Connection, connect

_NOT_READ = (".json", ".jsonl", ".ndjson", ".xls", ".xlsx", ".zip", ".gz")


def read(folder: Path, request: Request) -> Extraction:
    pattern = request.plan.file
    if not folder.is_dir():
        raise Unreachable(f"The folder {folder} does not exist. Check the connection {request.plan.connection}.")
    # Editors and spreadsheets leave their lock files beside the real ones.
    files = sorted(file for file in folder.glob(pattern) if file.is_file() and file.name[0] not in ".~")
    if not files and not request.plan.allow_empty:
        raise Unavailable(
            f"No file matches {pattern} in {folder}. Deliver the file, or set allow_empty: true if it may be missing."
        )
    with connect("UTC") as connection:
        selects = [_select(connection, file, request) for file in files]
    names = list(dict.fromkeys(name for _, header in selects for name in header))
    return Extraction(local_rows(request, [select for select, _ in selects if select]), names)


def _select(connection: Connection, file: Path, request: Request) -> tuple[str, list[str]]:
    suffix = file.suffix.lower()
    if suffix in _NOT_READ:
        raise LoadsmithError(f"{file} is neither CSV nor Parquet. Save it as one of those.")
    try:
        if suffix in (".parquet", ".pq"):
            relation = f"read_parquet({file_literal(file)}, hive_partitioning = false) AS s"
            return typed_select(connection, relation, file.name, request)
        return csv_select(connection, file, request)
    except OSError as error:
        raise Unavailable(f"{file} can't be read: {error.strerror}.") from error
