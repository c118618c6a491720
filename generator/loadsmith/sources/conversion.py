"""Turns a source's values into the declared types, exactly or not at all, in DuckDB's SQL.

A plain CAST rounds, cuts and guesses. So a value that is not known to fit goes through its text,
which must have a form that the type holds whole.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from loadsmith.model.types import MAX_PRECISION, ColumnType, known_type
from loadsmith.sources.request import Request
from loadsmith.warehouses.connection import LocalRows
from loadsmith.warehouses.duckdb.dialect import DuckDbDialect

DUCKDB = DuckDbDialect()
MAX_ROW_BYTES = 32 * 1024 * 1024

_PLAIN_SIGNS = "-0123456789+-.,"
# The typographic minus, and the full-width forms that East Asian keyboards type.
_OTHER_SIGNS = "\N{MINUS SIGN}" + "".join(chr(ord(sign) + 0xFEE0) for sign in _PLAIN_SIGNS[1:])
_NEGATIVE = r"^\(([^-+()]+)\)$|^([^-+]+)-$"
_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d{1,6}0*)?)?"
_ISO_WALL = rf"\d{{4}}-\d\d?-\d\d?([ T]{_CLOCK})?|-?infinity"
_ISO_INSTANT = rf"\d{{4,5}}-\d\d-\d\d[ T]{_CLOCK}(Z| UTC| ?[+-](0\d|1[0-5])(:?[0-5]\d){{0,2}})"
_SECONDS_AND_OFFSET = r":\d\d([.,]\d+)?( ?[+-]\d{4})?"
# DuckDB's JSON takes NaN, Infinity and a comma before a closing bracket. The standard and PostgreSQL don't.
_LAX_JSON = r'(?is)^([^"]|"([^"\\]|\\.)*")*(nan|inf|,\s*[\]}])'
_NESTED = re.compile(r"(?s)(STRUCT|MAP|TUPLE)\(.*|.*\]")
_CLOCK_FORMATS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
# Spellings that can be read in one way only.
PLAIN_DATE_FORMATS = (
    *("%d.%m.%Y", "%Y/%m/%d", "%Y.%m.%d", "%d-%b-%Y", "%d %b %Y", "%d %B %Y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
# Where a setting might be what is missing.
_SPELLING_MENDS = {
    "number": "Mend the value or the column's type, or say how the file writes numbers, as in decimal_mark: ','.",
    "moment": "Mend the value or the column's type, or say how the file writes dates, as in date_format: '%d/%m/%Y'.",
}


@dataclass(frozen=True)
class Spelling:
    """How people wrote a file's numbers and dates."""

    decimal_mark: str  # empty where the file doesn't show it
    dot_may_group: bool  # the file is in the style of countries that write a thousand as 1.000
    date_formats: tuple[str, ...]


@dataclass(frozen=True)
class Supplied:
    """A source's column: its SQL, and its type where Loadsmith knows one like it."""

    sql: str
    type: ColumnType | None
    digits: str = ""  # SQL for the text of a number that the file holds as one, which no spelling applies to


@dataclass(frozen=True)
class RowOrigin:
    """SQL for the name of a row's file, and for its place there."""

    file: str
    place: str


def typed_column(sql: str, spelling: str, declared: ColumnType) -> Supplied:
    """A column that has one of DuckDB's types. It is text unless Loadsmith knows the type."""
    if declared.kind == "json" and _NESTED.fullmatch(spelling):
        # DuckDB's own text of the list ['1', 'true'] is [1, true].
        return Supplied(f"CAST(to_json({sql}) AS VARCHAR)", None)
    # Its FLOAT has four bytes: as a double, 0.1 would gain digits that nobody wrote. Its JSON may be lax.
    found = None if spelling in ("FLOAT", "JSON") else known_type(spelling)
    return Supplied(sql if found else f"CAST({sql} AS VARCHAR)", found)


def read_csv(file: object, types: list[str], **options: str | int | bool) -> str:
    """Reads a CSV file, or a list of them, with nothing left to guessing. Its columns are c0, c1 and so on."""
    columns = ", ".join(f"c{position}: '{type_}'" for position, type_ in enumerate(types))
    settings: dict[str, str | int | bool] = {
        "auto_detect": False,
        "header": False,
        "delim": ",",
        "quote": '"',
        "escape": '"',
        "allow_quoted_nulls": False,
        "hive_partitioning": False,
        "max_line_size": MAX_ROW_BYTES,
        "buffer_size": MAX_ROW_BYTES,
    }
    listed = ", ".join(f"{name} = {DUCKDB.literal(value)}" for name, value in (settings | options).items())
    return f"read_csv({file_literal(file)}, columns = {{{columns}}}, {listed})"


def file_literal(file: object) -> str:
    """DuckDB reads a path as a pattern, so its wildcards are escaped."""
    if isinstance(file, list):
        return f"[{', '.join(map(file_literal, file))}]"
    return DUCKDB.literal("".join(f"[{char}]" if char in "[*?" else char for char in str(file)))


def converted(
    request: Request,
    relation: str,
    supplied: Mapping[str, Supplied],
    origin: str | RowOrigin,
    spelling: Spelling | None = None,
) -> str:
    """A query of the requested columns in their declared types, and of each row's file if that is asked for."""
    row = DUCKDB.literal(origin) if isinstance(origin, str) else f"{origin.file} || ', ' || {origin.place}"
    values = []
    for name, type_ in request.types.items():
        column, place = supplied[name], f"{row} || {DUCKDB.literal(f', column {name}: ')}"
        if (column.type and type_.holds(column.type) and type_.kind != "timestamptz") or column.type == type_:
            value = DUCKDB.cast(column.sql, type_)
        else:
            text = f"CAST({column.sql} AS VARCHAR)"
            value = _from_text(text, type_, place, request.plan.zone, spelling)
            if column.digits:
                value = f"coalesce({_from_text(column.digits, type_, place, request.plan.zone, None)}, {value})"
        if isinstance(origin, RowOrigin) and type_.family == "text":
            value = _without_nul(value, column.sql, place)
        values.append(f"{value} AS {DUCKDB.quote(name)}")
    if isinstance(origin, RowOrigin) and request.loaded_files is not None:
        values.append(f"{origin.file} AS _file")
    return f"SELECT {', '.join(values)} FROM {relation}"


def local_rows(request: Request, selects: list[str]) -> LocalRows:
    """The rows of these `converted` queries that the request asks for."""
    nothing = ", ".join(f"{DUCKDB.cast('NULL', type_)} AS {DUCKDB.quote(n)}" for n, type_ in request.types.items())
    nothing += "" if request.loaded_files is None else ", ''"
    rows = "\nUNION ALL\n".join(selects) or f"SELECT {nothing} LIMIT 0"
    is_new = request.is_new(DUCKDB, DUCKDB.quote(request.plan.cursor))
    return LocalRows(f"SELECT *, {request.batch} FROM ({rows}) WHERE {is_new}", request.scratch)


def _without_nul(value: str, supplied: str, place: str) -> str:
    """PostgreSQL would refuse it with no word of the file, and a load must end alike in every warehouse."""
    fault = DUCKDB.literal("it holds the character NUL, which text can't. Take that out of the file.")
    return f"CASE WHEN contains(CAST({supplied} AS VARCHAR), chr(0)) THEN error({place} || {fault}) ELSE {value} END"


def _from_text(text: str, type_: ColumnType, place: str, zone: str, spelling: Spelling | None) -> str:
    if type_.kind == "text":
        return text
    mend = (spelling and _SPELLING_MENDS.get(type_.family)) or "Mend the value, or change the column's type."
    complaint = (
        f"error({place} || '''' || left({text}, 100) || '''' || "
        f"{DUCKDB.literal(f' does not fit {type_} exactly. {mend}')})"
    )
    if type_.kind == "varchar":
        return f"CASE WHEN length({text}) > {type_.size} THEN {complaint} ELSE {text} END"
    # In a file, an empty cell is no value, and blanks around a value are not part of it.
    value = f"nullif(trim({text}), '')" if spelling and type_.kind not in ("json", "binary") else text
    parsed = f"coalesce({_parse(value, type_, zone, spelling)}, CASE WHEN {value} IS NOT NULL THEN {complaint} END)"
    if not (plainest := _plainest(text, type_, spelling)):
        return parsed
    # Outside a CASE, DuckDB would work out the repeated parts of the long way for every row.
    return f"coalesce({plainest}, CASE WHEN {text} IS NOT NULL THEN {parsed} END)"


def _plainest(text: str, type_: ColumnType, spelling: Spelling | None) -> str:
    """Reads the form that most values have, at a fraction of the cost of all forms. NULL for the others."""
    cast = f"TRY_{DUCKDB.cast(text, type_)}"
    if type_.is_integer:
        return f"CASE WHEN CAST({cast} AS VARCHAR) = {text} THEN {cast} END"
    if type_.family == "number":
        mark = spelling.decimal_mark if spelling else "."
        places = MAX_PRECISION if type_.kind == "double" else type_.scale
        # Where the file doesn't show its mark, a dot may group thousands.
        fraction = rf"([{mark}]\d{{1,{places}}})?" if mark and places else ""
        dotted = f"replace({text}, ',', '.')" if mark == "," else text
        return _if_like(text, rf"-?\d{{1,20}}{fraction}", f"TRY_{DUCKDB.cast(dotted, type_)}")
    if type_.kind in ("date", "timestamp"):
        return _if_like(text, r"\d{4}-\d\d-\d\d" + ("" if type_.kind == "date" else r"[ T]\d\d:\d\d:\d\d"), cast)
    return ""


def _parse(value: str, type_: ColumnType, zone: str, spelling: Spelling | None) -> str:
    """NULL unless the text is exactly a value of the type."""
    if type_.family == "number":
        return _number(value, type_, spelling)
    if type_.family == "moment":
        return _moment(value, type_, zone, spelling.date_formats if spelling else ())
    if type_.kind == "binary":
        return _if_like(value, r"\\x([0-9a-fA-F]{2})*", f"from_hex({value}[3:])")
    cast = f"TRY_{DUCKDB.cast(value, type_)}"
    if type_.kind == "json":
        return f"CASE WHEN NOT regexp_matches({value}, {DUCKDB.literal(_LAX_JSON)}) THEN {cast} END"
    return _if_like(value, _CLOCK, cast) if type_.kind == "time" else cast


def _if_like(value: str, pattern: str, result: str) -> str:
    return f"CASE WHEN regexp_full_match({value}, {DUCKDB.literal(pattern)}) THEN {result} END"


def _number(value: str, type_: ColumnType, spelling: Spelling | None) -> str:
    if not spelling:
        return _plain_number(value, type_)
    value = f"translate({value}, {DUCKDB.literal(_OTHER_SIGNS)}, {DUCKDB.literal(_PLAIN_SIGNS)})"
    # Accountants write a negative amount in brackets, and their systems with the minus last.
    value = f"regexp_replace({value}, {DUCKDB.literal(_NEGATIVE)}, '-\\1\\2')"
    group, mark = (r"[. \x{a0}\x{202f}']", ",") if spelling.decimal_mark == "," else (r"[, \x{a0}\x{202f}']", r"\.")
    ungrouped = f"replace(regexp_replace({value}, {DUCKDB.literal(group)}, '', 'g'), ',', '.')"
    grouped = rf"[+-]?([1-9]\d{{0,2}}({group}\d{{3}})+|\d*)({mark}\d*)?([eE][+-]?\d+)?"
    respelt = _if_like(value, grouped, _plain_number(ungrouped, type_))
    if spelling.decimal_mark == ",":
        return respelt
    either = f"coalesce({_plain_number(value, type_)}, {respelt})"
    if spelling.decimal_mark:
        return either
    # Nothing shows whether 1,234 is about one or over a thousand, nor always what 1.000 is.
    ambiguous = rf"[+-]?[1-9]\d{{0,2}}{'[,.]' if type_.is_integer or spelling.dot_may_group else ','}\d{{3}}"
    return f"CASE WHEN NOT regexp_full_match({value}, {DUCKDB.literal(ambiguous)}) THEN {either} END"


def _plain_number(value: str, type_: ColumnType) -> str:
    cast = f"TRY_{DUCKDB.cast(value, type_)}"
    if type_.kind == "double":
        finite = _if_like(value, r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", f"if(isfinite({cast}), {cast}, NULL)")
        return f"coalesce({finite}, {_if_like(value, '(?i)[+-]?(nan|inf|infinity)', cast)})"
    digits = rf"[+-]?(\d+(\.\d{{0,{type_.scale}}}0*)?|\.\d{{0,{type_.scale}}}0*)"
    same = f"if(TRY_CAST({value} AS DOUBLE) = {cast}, {cast}, NULL)"
    exponent = _if_like(value, r"[+-]?(\d(\.\d{1,14})?|\d{1,15})[eE][+-]?0*\d\d?", same)
    return f"coalesce({_if_like(value, digits, cast)}, {exponent})"


def _moment(value: str, type_: ColumnType, zone: str, date_formats: tuple[str, ...]) -> str:
    walls = [_if_like(value, _ISO_WALL, f"TRY_CAST({value} AS TIMESTAMP)")]
    # SQL Server and Oracle write a blank before the offset.
    unspaced = f"replace(replace({value}, ' +', '+'), ' -', '-')"
    instants = [_if_like(value, _ISO_INSTANT, f"TRY_CAST({unspaced} AS TIMESTAMPTZ)")]
    if date_formats:
        (instants if "%z" in date_formats[0] else walls).append(_formatted(value, date_formats))
        walls.append(_if_like(value, r"(19|20)\d{6}", f"try_strptime({value}, '%Y%m%d')"))
    wall, instant = (f"coalesce({', '.join(readings)})" for readings in (walls, instants))
    if type_.kind == "timestamptz":
        return f"coalesce({instant}, timezone({DUCKDB.literal(zone)}, {wall}))"
    if type_.kind == "timestamp":
        return f"coalesce({wall}, timezone({DUCKDB.literal(zone)}, {instant}))"
    # By way of its text, the time is worked out once, and gives a date only at midnight.
    return f"CAST(try_strptime(CAST({wall} AS VARCHAR), '%Y-%m-%d 00:00:00') AS DATE)"


def _formatted(value: str, date_formats: tuple[str, ...]) -> str:
    # Each format that is tried in vain costs more than one that fits, so those without a clock go first.
    formats = ", ".join(DUCKDB.literal(day + clock) for clock in _CLOCK_FORMATS for day in date_formats)
    parsed = f"try_strptime({value}, [{formats}])"
    if "%y" in date_formats[0]:
        return parsed
    # %Y would read 24 as the year 24.
    return _if_like(f"regexp_replace({value}, {DUCKDB.literal(_SECONDS_AND_OFFSET)}, '', 'g')", r".*\d{4}.*", parsed)
