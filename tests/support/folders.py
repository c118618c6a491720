"""Asks a folder for its rows directly, as the runtime does."""

from pathlib import Path
from tempfile import mkdtemp

import pytest

from loadsmith.bundle.plan import ExtractPlan
from loadsmith.errors import LoadsmithError
from loadsmith.model.types import Column, parse_type
from loadsmith.sources.files import read_folder
from loadsmith.sources.request import Request
from loadsmith.warehouses.duckdb.driver import connect

BATCH = 7


def extract(root, pattern, columns, folder="drop", loaded_files=None, **settings):
    """Returns the sorted rows without their batch number, and the extraction."""
    plan = ExtractPlan("drop", "UTC", file=pattern, **settings)
    typed = [Column(name, parse_type(type_)) for name, type_ in columns.items()]
    scratch = Path(mkdtemp(dir=root, prefix="scratch-"))
    request = Request(plan, typed, None, {}.get, BATCH, False, scratch, lambda _: None, loaded_files=loaded_files)
    extraction = read_folder(root, folder, request)
    with connect("UTC") as connection:
        rows = connection.execute(f"FROM ({extraction.rows.select}) ORDER BY ALL").fetchall()
    assert all(row[-1] == BATCH for row in rows)
    return [row[:-1] for row in rows], extraction


def rows_in(lab, name, content, columns, **settings):
    lab.write(f"drop/{name}", content if isinstance(content, bytes) else content.encode())
    return extract(lab.root, name, columns, **settings)[0]


def refusal(*arguments, **settings):
    with pytest.raises(LoadsmithError) as raised:
        rows_in(*arguments, **settings)
    return str(raised.value)
