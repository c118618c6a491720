"""Files that are ready for DuckDB, as each format's reader returns them, and the one query of them all."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from loadsmith.sources.conversion import RowOrigin, Supplied, converted, local_rows
from loadsmith.sources.folders import SourceFile
from loadsmith.sources.parsing import DUCKDB, Spelling
from loadsmith.sources.request import Request
from loadsmith.warehouses.connection import LocalRows

_NUL_COMPLAINT = "it holds the character NUL, which text can't. Take that out of the file."


class Layout(Hashable, Protocol):
    """Where a file has the requested columns. Files with equal layouts are scanned together."""

    def scan(self, paths: list[Path]) -> str:
        """A query of DuckDB's file_index, a row's `unit` and `number`, and what the conversion reads."""


@dataclass(frozen=True)
class Conversion:
    supplied: tuple[Supplied, ...]  # for each requested column
    spelling: Spelling | None = None


@dataclass(frozen=True)
class Part:
    file: SourceFile
    names: list[str]  # of all the columns that it has
    layout: Layout
    conversion: Conversion


def rows_of(parts: Iterable[Part], request: Request) -> LocalRows:
    """A conversion takes far longer to plan than a small file takes to read, so like files share one."""
    alike: dict[Conversion, dict[Layout, list[SourceFile]]] = {}
    for part in parts:
        alike.setdefault(part.conversion, {}).setdefault(part.layout, []).append(part.file)
    selects = []
    for conversion, layouts in alike.items():
        scans = "\nUNION ALL\n".join(_named_scan(layout, files) for layout, files in layouts.items())
        supplied = dict(zip(request.types, conversion.supplied, strict=True))
        origin = RowOrigin("file", "unit || ' ' || number")
        selects.append(converted(request, f"({scans})", supplied, origin, conversion.spelling, _NUL_COMPLAINT))
    return local_rows(request, selects)


def _named_scan(layout: Layout, files: list[SourceFile]) -> str:
    names = ", ".join(DUCKDB.literal(file.name) for file in files)
    scan = layout.scan([file.path for file in files])
    return f"SELECT *, [{names}][CAST(file_index AS BIGINT) + 1] AS file FROM ({scan})"
