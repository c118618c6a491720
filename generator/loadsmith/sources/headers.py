"""What people put around a table, in a CSV file or a sheet: a title above the header, and totals below."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from loadsmith.sources.request import loose

HEADER_WITHIN_ROWS = 100
_TOTAL = re.compile(r"(?i)(grand )?totals?:?")


@dataclass(frozen=True)
class Header:
    row: int  # counted from 1
    names: list[str]

    def matches(self, columns: Collection[str]) -> int:
        return len(set(map(loose, columns)).intersection(map(loose, self.names)))


AnyHeader = TypeVar("AnyHeader", bound=Header)


def best_header(candidates: Iterable[AnyHeader], columns: Collection[str]) -> AnyHeader | None:
    """The first of the rows that name the most of the columns, in its reading with the most cells."""
    best, best_score = None, (-1, 0, 0)
    for header in candidates:
        if best and header.row > best.row and best_score[0] == len(columns):
            break
        if (score := (header.matches(columns), -header.row, len(header.names))) > best_score:
            best, best_score = header, score
    return best


def looks_like_totals(cells: Sequence[str]) -> bool:
    return "" in cells and _TOTAL.fullmatch(next(filter(None, cells), "")) is not None
