"""Reads CSV files as people save them."""

from collections.abc import Iterator

from loadsmith.sources.csv_layout import EvenRows, find_header
from loadsmith.sources.folders import SourceFile
from loadsmith.sources.grids import Grid, spool
from loadsmith.sources.parts import Part
from loadsmith.sources.request import Request, match_columns
from loadsmith.sources.text_files import open_text, rewound


def read(files: list[SourceFile], request: Request) -> Iterator[Part]:
    for file in files:
        with open_text(file, request) as text:
            if not (header := find_header(text, request.types)):
                continue
            positions = match_columns(request.types, header.names, file.name)
            grid = Grid("line", header.separator, len(header.names), tuple(positions.values()))
            yield spool(file.name, header.names, EvenRows(rewound(text), header, file.name), grid, request)
