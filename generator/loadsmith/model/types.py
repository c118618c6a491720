"""Column types, their synonyms, and which type can hold which."""

import re
from dataclasses import dataclass
from functools import cache

from loadsmith.errors import suggest

MAX_PRECISION = 38

_SYNONYMS = {
    "boolean": "bool",
    "smallint": "int2, tinyint",
    "integer": "int, int4",
    "bigint": "int8, long",
    "decimal": "numeric, number",
    "double": "double precision, float, float8",
    "text": "string, clob",
    "varchar": "character varying, nvarchar, varchar2, char, character, nchar",
    "date": "date",
    "time": "time without time zone",
    "timestamp": "datetime, datetime2, timestamp without time zone",
    "timestamptz": "timestamp with time zone, datetimeoffset",
    "uuid": "uniqueidentifier, guid",
    "json": "jsonb",
    "binary": "bytea, blob, varbinary, bytes",
}
_KINDS = {name: kind for kind, names in _SYNONYMS.items() for name in (kind, *names.split(", "))}
_SPELLING = re.compile(r"([a-z][a-z0-9 ]*?) ?(?:\( ?(\d{1,8}|max) ?(?:, ?(\d{1,3}) ?)?\)( [a-z ]+)?)?")
_INTEGER_DIGITS = {"smallint": 5, "integer": 10, "bigint": 19}
_DOUBLE_DIGITS = 15
_FAMILIES = {
    **dict.fromkeys((*_INTEGER_DIGITS, "decimal", "double"), "number"),
    **dict.fromkeys(("text", "varchar"), "text"),
    **dict.fromkeys(("date", "timestamp", "timestamptz"), "moment"),
}


@dataclass(frozen=True)
class ColumnType:
    kind: str
    size: int | None = None  # a varchar's length or a decimal's precision
    scale: int = 0

    def __str__(self) -> str:
        if self.kind == "decimal":
            return f"decimal({self.size},{self.scale})"
        return f"varchar({self.size})" if self.kind == "varchar" else self.kind

    @property
    def family(self) -> str:
        return _FAMILIES.get(self.kind, self.kind)

    @property
    def is_integer(self) -> bool:
        return self.kind in _INTEGER_DIGITS

    @property
    def _whole_digits(self) -> int:
        return _INTEGER_DIGITS.get(self.kind) or (self.size or 0) - self.scale

    def holds(self, other: "ColumnType") -> bool:
        """Whether every value of `other` survives a cast to this type."""
        if self == other:
            return True
        if self.kind == "text":
            return other.is_integer or other.kind in ("varchar", "uuid", "json")
        if self.family != other.family or other.kind in ("text", "double"):
            return False
        if self.family == "moment":
            return other.kind == "date"
        if self.kind == "double":
            return other._whole_digits + other.scale <= _DOUBLE_DIGITS
        if self.is_integer and not other.is_integer:
            return other.scale == 0 and other._whole_digits < self._whole_digits
        return self._whole_digits >= other._whole_digits and self.scale >= other.scale


@cache
def parse_type(spelling: str) -> ColumnType:
    """Raises ValueError with the mend."""
    match = _SPELLING.fullmatch(" ".join(spelling.lower().split()))
    kind = _KINDS.get(match[1] + (match[4] or "")) if match else None
    if not match or not kind:
        mend = suggest(spelling.partition("(")[0], _SYNONYMS, limit=len(_SYNONYMS))
        raise ValueError(f"{spelling} is not a type. {mend}")
    size = int(match[2]) if match[2] and match[2].isdigit() else None
    if kind == "decimal":
        scale = int(match[3] or 0)
        if not size or not scale <= size <= MAX_PRECISION:
            raise ValueError(
                f"{spelling} is not a whole decimal type. "
                f"Give a precision of 1 to {MAX_PRECISION} and a scale no larger, as in decimal(12,2)."
            )
        return ColumnType(kind, size, scale)
    if kind == "varchar":
        return ColumnType(kind, size) if size else ColumnType("text")
    if kind in ("time", "timestamp", "timestamptz") and size and size > 6:
        raise ValueError(f"{spelling} is finer than a microsecond. Use {kind}.")
    return ColumnType(kind)


def known_type(spelling: str) -> ColumnType | None:
    """A database's own type, where Loadsmith has one that means the same."""
    try:
        return parse_type(spelling)
    except ValueError:
        return None


@dataclass(frozen=True)
class Column:
    name: str
    # None where only the warehouse can tell, as for an expression in a query.
    type: ColumnType | None


TEXT = ColumnType("text")
BIGINT = ColumnType("bigint")
BOOLEAN = ColumnType("boolean")
TIMESTAMPTZ = ColumnType("timestamptz")
