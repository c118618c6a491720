"""Finds a CSV file's header and separator, and evens out what DuckDB's reader would trip on."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from loadsmith.errors import DataFault
from loadsmith.sources.conversion import MAX_ROW_BYTES
from loadsmith.sources.request import loose

HEADER_WITHIN_LINES = 100
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Header:
    line: int  # counted from 1
    names: list[str]
    separator: str
    is_spaced: bool  # a blank follows each separator, and is no part of the next value


def find_header(lines: list[str], columns: Collection[str]) -> Header | None:
    """The first of the lines that name the most of the columns. None if all are blank."""
    wanted = set(map(loose, columns))
    best, best_score = None, (-1, 0, 0)
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS if line.strip() else "":
            [names] = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
            if (score := (len(wanted.intersection(map(loose, names))), -number, len(names))) > best_score:
                is_spaced = line.count(f"{separator} ") == line.count(separator) > 0
                best, best_score = Header(number, [name.strip() for name in names], separator, is_spaced), score
        if best_score[0] == len(wanted):
            break
    return best


def even_rows(lines: Iterable[str], header: Header, file_name: str) -> Iterator[str]:
    """The rows below the header, each ending in a line feed, with nothing but that on a blank line."""
    separator = re.escape(header.separator)
    quoted = rf'(?:^|(?<={separator})) *"(?:[^"]|"")*+'
    closed, open_ = re.compile(f'{quoted}"'), re.compile(f"{quoted}$")
    padding = re.compile(f'(?<={separator}) *("(?:[^"]|"")*+")|^("(?:[^"]|"")*+")|(?<={separator}) +')
    last = ""
    remaining = iter(lines)
    for row in remaining:
        if row.count('"') % 2 and open_.search(closed.sub("", row)):
            row = _whole_row(row, remaining)
        row = row.rstrip("\r\n")
        if not row or row.isspace():
            yield "\n"
            continue
        last = row if row.strip(header.separator) else last
        yield (padding.sub(r"\1\2", row) if header.is_spaced else row) + "\n"
    if re.match(rf"(?i){separator}*(grand )?totals?:?{separator}", last) and "" in last.split(header.separator):
        raise DataFault(
            f"{file_name} ends with a row of totals, which would count twice: {last[:100]}. "
            "Remove that row. If it is data, put its first word in double quotes."
        )


def _whole_row(start: str, lines: Iterator[str]) -> str:
    """A row whose quoted value runs over several lines."""
    parts, size = [start], 0
    for line in lines:
        parts.append(line)
        size += len(line)
        if line.count('"') % 2 or size > MAX_ROW_BYTES:
            break
    return "".join(parts)
