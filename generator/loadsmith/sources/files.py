"""Reads the CSV and Parquet files of a folder."""

import hashlib
import shutil
from pathlib import Path
from tempfile import mkdtemp

from loadsmith.bundle.environment import expand
from loadsmith.errors import LoadsmithError, Unavailable, Unreachable
from loadsmith.sources.conversion import DUCKDB, file_literal, local_rows
from loadsmith.sources.csv_files import csv_select
from loadsmith.sources.duckdb import typed_select
from loadsmith.sources.request import Extraction, LoadedFile, Request
from loadsmith.warehouses.duckdb.driver import Connection, connect

_NOT_READ = (".json", ".jsonl", ".ndjson", ".xls", ".xlsx", ".zip", ".gz")


def read_folder(root: Path, written: str, request: Request) -> Extraction:
    """Reads the folder of a connection, given as the settings have it."""
    return read(root / expand(written), request)


def read(folder: Path, request: Request) -> Extraction:
    pattern = request.plan.file
    if not folder.is_dir():
        raise Unreachable(f"The folder {folder} does not exist. Check the connection {request.plan.connection}.")
    # Editors and spreadsheets leave their lock files beside the real ones.
    files = sorted(file for file in folder.glob(pattern) if file.is_file() and file.name[0] not in ".~")
    if request.loaded_files is not None:
        return _read_new(folder, files, request)
    if not files and not request.plan.allow_empty:
        raise Unavailable(
            f"No file matches {pattern} in {folder}. Deliver the file, or set allow_empty: true if it may be missing."
        )
    with connect("UTC") as connection:
        selects = [_select(connection, file, request) for file in files]
    names = list(dict.fromkeys(name for _, header in selects for name in header))
    return Extraction(local_rows(request, [select for select, _ in selects if select]), names)


def _read_new(folder: Path, files: list[Path], request: Request) -> Extraction:
    seen, selects, names = {}, [], []
    with connect("UTC") as connection:
        for file in files:
            name, status = file.relative_to(folder).as_posix(), file.stat()
            stamp, known = f"{status.st_size} {status.st_mtime_ns}", (request.loaded_files or {}).get(name)
            if known and known.stamp == stamp:
                continue
            # The digest and the rows both come from a copy, which nobody else writes to.
            copy = shutil.copyfile(file, Path(mkdtemp(dir=request.scratch), file.name))
            with copy.open("rb") as stream:
                seen[name] = LoadedFile(stamp, hashlib.file_digest(stream, "sha256").hexdigest())
            if not known or known.digest != seen[name].digest:
                select, header = _select(connection, copy, request)
                selects += [f"SELECT *, {DUCKDB.literal(name)} FROM ({select})"] if select else []
                names += header
    return Extraction(local_rows(request, selects), list(dict.fromkeys(names)), seen)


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
