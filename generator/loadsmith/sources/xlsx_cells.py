"""The value of a sheet's cell: what Excel shows in it, or a fault where that is not known."""

import re
from datetime import datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from xml.etree.ElementTree import Element

from openpyxl.styles.numbers import STRIP_RE, is_date_format, is_timedelta_format
from openpyxl.utils.cell import column_index_from_string
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

from loadsmith.model.types import ColumnType
from loadsmith.sources.grids import Cell
from loadsmith.sources.xlsx_book import Workbook, local, text_of, unescaped

_EXACT_DIGITS = 15
_SMALLEST_YYYYMMDD = 19000101
# Excel counts a 29 February 1900, which never was.
_PHANTOM_DAY = 60


class CellFault(Exception):
    """Says what is wrong with a cell and how to mend it. The catcher knows where the cell is."""


def cells_of(row: Element) -> dict[int, Element]:
    """A row's cells that hold something, by column, counted from 0."""
    cells, column = {}, -1
    for cell in row:
        reference = cell.get("r")
        column = column_index_from_string(reference.rstrip("0123456789")) - 1 if reference else column + 1
        if len(cell):
            cells[column] = cell
    return cells


def formula_of(cell: Element) -> Element | None:
    return cell[0] if cell[0].tag.endswith("}f") else None


def value_of(cell: Element, type_: ColumnType, book: Workbook) -> Cell:
    kind, stored = cell.get("t", "n"), None
    for child in cell:
        if (tag := local(child.tag)) == "is":
            return text_of(child)
        if tag == "v":
            stored = child.text or ""
    # Programs that write formulas without working them out leave nothing, or a 0 and a request to calculate.
    is_unset = stored is None or (not stored and kind != "str") or (stored == "0" and book.awaits_calculation)
    if is_unset and formula_of(cell) is not None:
        raise CellFault("its formula has no saved result. Recalculate and save the workbook in a spreadsheet program.")
    if not stored:
        return None
    if kind == "n":
        return _number(stored, book.number_formats.get(cell.get("s", "0"), ""), type_.kind, book.counts_from_1904)
    if kind == "s":
        return book.shared_texts[int(stored)]
    if kind == "b":
        return "true" if stored in ("1", "true") else "false"
    if kind == "e":
        raise CellFault(f"it shows the error {stored}. Mend its formula, or clear it.")
    return unescaped(stored)


@lru_cache(maxsize=8192)
def _number(stored: str, number_format: str, column_kind: str, is_1904: bool) -> Cell:
    number, shown_as = float(stored), _shown_as(number_format)
    if shown_as not in ("number", "code"):
        return _moment(number, shown_as, is_1904)
    if column_kind in ("date", "time", "timestamp", "timestamptz") and number < _SMALLEST_YYYYMMDD:
        raise CellFault(f"it holds the plain number {number:.15g}. If that is a date or time, format the cell as one.")
    if column_kind == "double":
        return repr(number).encode()
    if not abs(number) < 10**_EXACT_DIGITS:
        raise CellFault(
            f"{stored[:100]} has more than the {_EXACT_DIGITS} digits that Excel keeps of a number, so its last ones "
            "may be lost. Format the column as text and enter it again, or make the column a double."
        )
    # The digits past these are noise from binary fractions, which Excel never shows.
    digits = f"{number or 0.0:.{_EXACT_DIGITS}g}"
    if "e" in digits:
        digits = f"{Decimal(digits):f}"
    if shown_as == "code" and column_kind in ("text", "varchar"):
        if number_format.strip("0") or not digits.isdigit():
            raise CellFault(f"it holds {digits}, but shows it in the format {number_format}. Enter it as text.")
        return digits.zfill(len(number_format))
    return digits.encode()


@lru_cache(maxsize=1024)
def _shown_as(number_format: str) -> str:
    if is_timedelta_format(number_format):
        return "duration"
    if is_date_format(number_format):
        return "date" if re.search("(?i)[dy]|mmm", STRIP_RE.sub("", number_format.split(";")[0])) else "time"
    return "code" if number_format.startswith("00") else "number"


def _moment(days: float, shown_as: str, is_1904: bool) -> str:
    """To the millisecond, which is the finest that Excel shows."""
    epoch = MAC_EPOCH if is_1904 else WINDOWS_EPOCH
    fault = f"it is formatted as a date or time, but {days:g} is not one. Enter it as text, or change its format."
    if not 0 <= days < (datetime.max - epoch) / timedelta(days=1) - 1e-8:
        raise CellFault(fault)
    if shown_as == "duration":
        hours, rest = divmod(timedelta(milliseconds=round(days * 86_400_000)), timedelta(hours=1))
        return f"{hours:02}{str(rest)[1:]}"
    if not is_1904 and int(days) == _PHANTOM_DAY:
        raise CellFault(fault)
    moment = from_excel(days, epoch)
    if isinstance(moment, time) and shown_as == "date" and is_1904:
        moment = datetime.combine(epoch, moment)
    return str(moment).removesuffix(" 00:00:00")
