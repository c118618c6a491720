"""Reads a CSV file as people save it: whatever its layout, and however it spells numbers and dates."""

from itertools import chain, islice
from pathlib import Path
from tempfile import mkdtemp

from loadsmith.errors import DataFault
from loadsmith.model.types import TEXT
from loadsmith.sources.conversion import (
    DUCKDB,
    PLAIN_DATE_FORMATS,
    Spelling,
    Supplied,
    converted,
    read_csv,
)
from loadsmith.sources.csv_layout import HEADER_WITHIN_LINES, Header, even_rows, find_header
from loadsmith.sources.request import Request, match_columns
from loadsmith.warehouses.duckdb.driver import Connection

_SURVEYED_ROWS = 20_000
# Values that can be read in one way only, and so show how the file's other values are meant.
_EVIDENCE = {
    ("number", "."): r".*\.(\d{0,2}|\d{4,})|[+-]?(0?|\d{4,})\.\d+|.*,\d{3}[,.].*",
    ("number", ","): r".*,(\d{0,2}|\d{4,})|[+-]?(0?|\d{4,}),\d+|.*\.\d{3}[,.].*",
    ("moment", "%d/%m/%Y"): r"(1[3-9]|[23]\d)[/-]\d\d?[/-]\d{4}.*",
    ("moment", "%m/%d/%Y"): r"\d\d?[/-](1[3-9]|[23]\d)[/-]\d{4}.*",
}
_MENDS = {
    "number": "Mend the value or the column's type, or say how the file writes numbers, as in decimal_mark: ','.",
    "moment": "Mend the value or the column's type, or say how the file writes dates, as in date_format: '%d/%m/%Y'.",
}


def csv_select(connection: Connection, file: Path, request: Request) -> tuple[str, list[str]]:
    """The query that converts a file's rows, empty for an empty file, and the names in its header."""
    body, header = _split(file, request)
    if not header:
        return "", []
    positions = match_columns(request.types, header.names, file.name)
    width = len(header.names)
    table = read_csv(body, ["VARCHAR"] * width, delim=header.separator)
    filled = " OR ".join(f"trim(c{position}) <> ''" for position in range(width))
    rows = f"(SELECT * FROM {table} WHERE {filled})"
    supplied = {name: Supplied(f"c{position}", TEXT) for name, position in positions.items()}
    spelling = _survey(connection, rows, supplied, request, header)
    return converted(request, rows, supplied, file.name, spelling), [name for name in header.names if name]


def _split(file: Path, request: Request) -> tuple[Path, Header | None]:
    """Finds the header, and writes the rows below it to a file in UTF-8."""
    encoding = request.plan.encoding or "utf-8-sig"
    copy = Path(mkdtemp(dir=request.scratch), file.name)
    try:
        with file.open(encoding=encoding, newline="") as text, copy.open("w", encoding="utf-8", newline="") as body:
            start = list(islice(text, HEADER_WITHIN_LINES))
            if header := find_header(start, request.types):
                # Blank lines keep the line numbers in DuckDB's errors the same as the file's.
                body.write("\n" * header.line)
                body.writelines(even_rows(chain(start[header.line :], text), header, file.name))
    except UnicodeError as error:
        raise DataFault(
            f"{file.name} is not {encoding.removesuffix('-sig')} text. "
            "Save it as UTF-8, or name its encoding in the extract, as in encoding: cp1252 or utf-16."
        ) from error
    return copy, header


def _survey(
    connection: Connection, rows: str, supplied: dict[str, Supplied], request: Request, header: Header
) -> Spelling:
    tests = [
        " OR ".join(
            f"regexp_full_match(trim({supplied[name].sql}), {DUCKDB.literal(pattern)})"
            for name, type_ in request.types.items()
            if type_.family == family
        )
        for (family, _), pattern in _EVIDENCE.items()
    ]
    counts = ", ".join(f"count(*) FILTER ({test or 'FALSE'})" for test in tests)
    [found] = connection.execute(f"SELECT {counts} FROM (FROM {rows} LIMIT {_SURVEYED_ROWS})").fetchall()

    def shown(family: str) -> str:
        ways = [way for (of, way), count in zip(_EVIDENCE, found, strict=True) if of == family and count]
        return ways[0] if len(ways) == 1 else ""

    order = shown("moment")
    date_formats = (*((order, order.replace("/", "-")) if order else ()), *PLAIN_DATE_FORMATS)
    return Spelling(
        request.plan.decimal_mark or shown("number"),
        header.separator == ";",
        (request.plan.date_format,) if request.plan.date_format else date_formats,
        _MENDS,
    )
