"""Reads each file in the format that its name tells, and makes one query of them all."""

from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

from loadsmith.errors import LoadsmithError, missing_extra
from loadsmith.sources import csv_files, json_lines, parquet_files
from loadsmith.sources.folders import SourceFile
from loadsmith.sources.parts import Part, rows_of
from loadsmith.sources.request import Request
from loadsmith.sources.text_files import is_gzipped
from loadsmith.warehouses.connection import LocalRows

Reader = Callable[[list[SourceFile], Request], Iterable[Part]]

_NOT_READ = (".xls", ".xlsb", ".ods", ".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".avro", ".orc", ".pdf")


def read_files(files: list[SourceFile], request: Request) -> tuple[LocalRows, list[str]]:
    """The files' rows, and the names of all their columns."""
    by_reader: dict[Reader, list[SourceFile]] = {}
    for file in files:
        by_reader.setdefault(_reader(file.name), []).append(file)
    parts = [part for read, its_files in by_reader.items() for part in read(its_files, request)]
    return rows_of(parts, request), list(dict.fromkeys(name for part in parts for name in part.names if name))


def _reader(name: str) -> Reader:
    suffix = PurePosixPath(name.lower().removesuffix(".gz")).suffix
    is_parquet, is_workbook = suffix in (".parquet", ".pq"), suffix in (".xlsx", ".xlsm")
    if suffix in _NOT_READ or (is_gzipped(name) and (is_parquet or is_workbook)):
        raise LoadsmithError(
            f"{name} is not CSV, JSON Lines, Parquet or xlsx. Save it as one of those, or narrow the extract's pattern."
        )
    if is_workbook:
        try:
            from loadsmith.sources import xlsx_files
        except ImportError:
            raise missing_extra("An xlsx file", "xlsx") from None
        return xlsx_files.read
    if is_parquet:
        return parquet_files.read
    return json_lines.read if suffix in (".jsonl", ".ndjson", ".json") else csv_files.read
