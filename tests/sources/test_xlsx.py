"""Workbooks as people keep them."""

import io
import sys
import zipfile
from datetime import date, datetime, time
from decimal import Decimal

import openpyxl
import pytest
from support.folders import refusal, rows_in
from support.saved import workbook

COLUMNS = {"code": "text", "amount": "decimal(12,2)"}
HEADER, A, B = ["Code", "Amount"], ["a", 1.5], ["b", 2]
ROWS = [("a", Decimal("1.5")), ("b", 2)]
SHEET = "xl/worksheets/sheet1.xml"


def read(lab, content, columns=COLUMNS, **settings):
    return rows_in(lab, "t.xlsx", content, columns, **settings)


def refused(lab, content, columns=COLUMNS, **settings):
    return refusal(lab, "t.xlsx", content, columns, **settings)


def rewritten(content, change):
    """With each part's XML passed through `change`."""
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(stream := io.BytesIO(), "w", 8) as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name).decode()))
    return stream.getvalue()


def test_what_is_around_the_table_is_left_out(lab):
    rows = [["Amount by code"], [], [None, *HEADER], [None, *A], [None, " ", None, "a note"], [], [None, *B]]
    content = workbook(*rows, edit=lambda sheet: sheet.merge_range("A2:C2", "March"))
    assert read(lab, content) == ROWS


@pytest.mark.parametrize(
    ("cell", "type_", "value"),
    [
        (0.1 + 0.7, "decimal(12,2)", Decimal("0.8")),
        (0.1 + 0.7, "double", 0.1 + 0.7),
        (0.1 + 0.7, "text", "0.8"),
        (1e-7, "decimal(12,9)", Decimal("1e-7")),
        (1.234, "decimal(12,3)", Decimal("1.234")),
        ((0.25, "0%"), "decimal(12,2)", Decimal("0.25")),
        ((1234.5, '#,##0.00 "days";[Red]-0'), "decimal(12,2)", Decimal("1234.5")),
        (" 1,234.50", "decimal(12,2)", Decimal("1234.5")),
        ("00123", "text", "00123"),
        (123, "text", "123"),
        ((123, "00000"), "text", "00123"),
        ((123, "00000"), "integer", 123),
        (True, "boolean", True),
        (date(1900, 2, 28), "date", date(1900, 2, 28)),
        (date(2026, 3, 1), "text", "2026-03-01"),
        (20260301, "date", date(2026, 3, 1)),
        ("25/03/2026", "date", date(2026, 3, 25)),
        (datetime(2026, 3, 1, 10, 20, 30, 456000), "timestamp", datetime(2026, 3, 1, 10, 20, 30, 456000)),
        ((46082.99999999999, 22), "timestamp", datetime(2026, 3, 2)),
        ((46082, 31), "date", date(2026, 3, 1)),
        ((0.75, "h:mm AM/PM"), "time", time(18)),
        ((1.125, "[h]:mm"), "text", "27:00:00"),
        (("=1+1", None, 2), "integer", 2),
        (('="a"', None, "a"), "text", "a"),
    ],
)
def test_a_cell_reads_as_excel_shows_it(lab, cell, type_, value):
    assert read(lab, workbook(["x"], [cell]), {"x": type_}) == [(value,)]


@pytest.mark.parametrize(
    ("cell", "type_", "fault"),
    [
        (("=1/0", None, "#DIV/0!"), "text", "it shows the error #DIV/0!"),
        ("=1+1", "integer", "its formula has no saved result"),
        (4111111111111111, "text", "4111111111111111 has more than the 15 digits"),
        ((1.005, "0.00"), "decimal(12,2)", "'1.005' does not fit"),
        ((1234, "00000-0000"), "text", "it holds 1234, but shows it in the format 00000-0000"),
        (46082, "date", "it holds the plain number 46082"),
        (date(2026, 3, 1), "integer", "'2026-03-01' does not fit"),
        ((60, "d/m/yy"), "date", "it is formatted as a date or time, but 60 is not one"),
        ((1e9, "d/m/yy"), "date", "it is formatted as a date or time, but 1e+09 is not one"),
        ("1,234", "integer", "'1,234' does not fit"),
    ],
)
def test_a_cell_that_would_be_a_guess_is_named(lab, cell, type_, fault):
    content = workbook(["id", "x"], [1, cell])
    assert f"t.xlsx, sheet Data, row 2, column x: {fault}" in refused(lab, content, {"x": type_})
    assert read(lab, content, {"id": "integer"}) == [(1,)]


def test_dates_may_count_from_1904(lab):
    content = workbook(["x"], [date(2026, 3, 1)], [(0, "d/m/yy")], date_1904=True)
    assert read(lab, content, {"x": "date"}) == [(date(1904, 1, 1),), (date(2026, 3, 1),)]


def test_a_workbook_from_another_writer_with_a_formula_that_was_never_worked_out(lab):
    def written(*rows):
        book = openpyxl.Workbook(iso_dates=True)
        for row in rows:
            book.active.append(row)
        book.save(stream := io.BytesIO())
        return stream.getvalue()

    assert read(lab, written(["x"], [date(2026, 3, 1)]), {"x": "date"}) == [(date(2026, 3, 1),)]
    assert "row 3, column amount: its formula has no saved result" in refused(lab, written(HEADER, A, ["b", "=B2"]))


def test_a_calculated_zero_is_a_zero(lab):
    content = rewritten(workbook(["x"], ["=1-1"]), lambda _, xml: xml.replace('fullCalcOnLoad="1"', ""))
    assert read(lab, content, {"x": "integer"}) == [(0,)]


@pytest.mark.parametrize("is_inline", [False, True])
def test_text_in_several_fonts_is_whole_and_many_rows_are_all_read(lab, is_inline):
    rows = [[f"n{number:04}", number] for number in range(3000)]
    content = workbook(HEADER, *rows, in_memory=False, constant_memory=is_inline)
    runs = '<r><t>n00</t></r><r><rPr><b/></rPr><t>07</t></r><rPh sb="0" eb="1"><t>aid</t></rPh>'
    content = rewritten(content, lambda _, xml: xml.replace("<t>n0007</t>", runs))
    assert read(lab, content) == list(map(tuple, rows))


def test_an_emoji_may_be_escaped_in_two_halves(lab):
    content = rewritten(workbook(["x"], ["🙂"]), lambda _, xml: xml.replace("🙂", "_xD83D__xDE42_"))
    assert read(lab, content, {"x": "text"}) == [("🙂",)]


def test_the_strict_edition_is_read(lab):
    def strict(_, xml):
        xml = xml.replace("schemas.openxmlformats.org/spreadsheetml/2006", "purl.oclc.org/ooxml/spreadsheetml")
        return xml.replace("schemas.openxmlformats.org/officeDocument/2006", "purl.oclc.org/ooxml/officeDocument")

    assert read(lab, rewritten(workbook(HEADER, A, B), strict)) == ROWS


def test_a_last_row_that_sums_its_column_is_left_out_and_other_totals_are_refused(lab):
    summed = ["Yhteensä", ("=SUM(B2:B3)", None, 3.5)]
    assert read(lab, workbook(HEADER, A, B, summed)) == ROWS
    assert read(lab, workbook(HEADER, A, B, ["Total", "=SUBTOTAL(109,Table1[Amount])"])) == ROWS
    assert "row 4, sums other rows" in refused(lab, workbook(HEADER, A, B, summed, A))
    typed = workbook([*HEADER, "Note"], A, B, ["Total", 3.5])
    assert "ends with a row of totals, which would count twice: row 4" in refused(lab, typed)
    running = workbook([*HEADER, "So far"], [*A, "=SUM(B$2:B2)"], [*B, "=SUM(B$2:B3)"])
    assert read(lab, running) == ROWS


def test_a_merged_value_is_refused_where_it_hides_a_loaded_cell(lab):
    content = workbook(HEADER, A, B, edit=lambda sheet: sheet.merge_range("A2:A3", "a"))
    assert "row 2, column code: the cells A2:A3 are merged" in refused(lab, content)
    assert read(lab, content, {"amount": "double"}) == [(1.5,), (2,)]
    empty = workbook(HEADER, [None, 1.5], [None, 2], edit=lambda sheet: sheet.merge_range("A2:A3", ""))
    assert read(lab, empty) == [(None, Decimal("1.5")), (None, 2)]


def test_the_sheet_is_the_named_one_or_the_only_one_with_the_columns(lab):
    sheets = {"Empty": [], "Notes": [["Code"], ["x"]], "March": [HEADER, A, B]}
    assert read(lab, workbook(sheets=sheets)) == ROWS
    content = workbook(sheets=sheets | {"April": [HEADER, B]})
    assert "on several sheets: March, April. Name one in the extract, as in sheet: March" in refused(lab, content)
    assert read(lab, content, sheet="april") == [("b", 2)]
    assert "has no sheet Marh. Did you mean March?" in refused(lab, content, sheet="Marh")
    assert "sheet Notes, has no column amount" in refused(lab, content, sheet="Notes")
    assert "sheet March, has no column amounts" in refused(
        lab, content, {"code": "text", "amount": "text", "amounts": "text"}
    )
    assert read(lab, content, sheet="Empty") == []


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("<sheetData>", lambda: " " * 70_000_000 + "<sheetData>", "as a zip bomb does"),
        ("<v>2</v>", lambda: f"<v>{'0' * 35_000_000}2</v>", "is over 32 MB"),
        ("<worksheet", lambda: '<!DOCTYPE w [<!ENTITY a "b">]><worksheet', "it has a DOCTYPE"),
        ("<v>2</v>", lambda: "<v>two</v>", "is not a whole xlsx workbook"),
        ("</worksheet>", lambda: "", "is not a whole xlsx workbook"),
    ],
)
def test_a_swollen_or_damaged_workbook_is_refused(lab, old, new, fault):
    content = rewritten(workbook(HEADER, B), lambda name, xml: xml.replace(old, new(), 1) if name == SHEET else xml)
    assert fault in refused(lab, content)


def test_without_the_extra_the_install_command_is_given(lab, monkeypatch):
    content = workbook(HEADER)
    monkeypatch.delattr("loadsmith.sources.xlsx_files", raising=False)
    monkeypatch.delitem(sys.modules, "loadsmith.sources.xlsx_files", raising=False)
    monkeypatch.setitem(sys.modules, "openpyxl.utils.cell", None)
    assert "pip install '.[xlsx]'" in refused(lab, content)
