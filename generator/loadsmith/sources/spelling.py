"""Tells from a file's first rows how it spells numbers and dates."""

import re
from collections.abc import Iterable, Sequence

from loadsmith.errors import UsageError
from loadsmith.sources.parsing import PLAIN_DATE_FORMATS, Spelling
from loadsmith.sources.request import Request

SURVEYED_ROWS = 20_000
_LONGEST_VALUE = 100
# Values that can be read in one way only, and so show how the file's other values are meant.
_EVIDENCE = {
    "number": {
        ".": re.compile(r".*\.(\d{0,2}|\d{4,})|[+-]?(0?|\d{4,})\.\d+|.*,\d{3}[,.].*"),
        ",": re.compile(r".*,(\d{0,2}|\d{4,})|[+-]?(0?|\d{4,}),\d+|.*\.\d{3}[,.].*"),
    },
    "moment": {
        "%d/%m/%Y": re.compile(r"(1[3-9]|[23]\d)[/-]\d\d?[/-]\d{4}.*"),
        "%m/%d/%Y": re.compile(r"\d\d?[/-](1[3-9]|[23]\d)[/-]\d{4}.*"),
    },
}

# ISO dates are always read as such, %n is cut to microseconds, and a zone's short name may stand for several zones.
_MISREAD_FORMAT = re.compile(r"^%Y-%-?d-%-?m|%[nZ]")


def survey(rows: Iterable[Sequence[str]], positions: list[int], request: Request, *, dot_may_group: bool) -> Spelling:
    """`positions` has the place of each requested column in a row."""
    values: dict[str, set[str]] = {family: set() for family in _EVIDENCE}
    columns = zip(positions, request.types.values(), strict=True)
    samples = [(position, values[type_.family]) for position, type_ in columns if type_.family in values]
    for row in rows:
        for position, sample in samples:
            if len(value := row[position]) < _LONGEST_VALUE and not value.isdigit():
                sample.add(value)

    def shown(family: str) -> str:
        sample = [value.strip().strip("()-") for value in values[family]]
        ways = [way for way, evidence in _EVIDENCE[family].items() if any(map(evidence.fullmatch, sample))]
        return ways[0] if len(ways) == 1 else ""

    order = shown("moment")
    date_formats = (*((order, order.replace("/", "-")) if order else ()), *PLAIN_DATE_FORMATS)
    return Spelling(
        request.plan.decimal_mark or shown("number"),
        dot_may_group,
        (_checked(request.plan.date_format),) if request.plan.date_format else date_formats,
    )


def _checked(date_format: str) -> str:
    if part := _MISREAD_FORMAT.search(date_format):
        raise UsageError(
            f"The extract's date_format has {part[0]}, which can't be read exactly. "
            "Leave that out, or stage the column as text and convert it in a load."
        )
    return date_format
