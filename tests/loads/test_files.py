"""Files as people really save them."""

from datetime import date
from decimal import Decimal

import pytest
from support.lab import d

MODEL = """
sources:
  - {name: drop, connection: drop, schedule: "0 2 * * *"}
entities:
  - name: stage.rate
    source: drop
    extract: {file: "rates*.csv"}
    columns: {code: text, valid_on: date, rate: "decimal(8,2)"}
  - {name: dw.rate, loads: [{from: stage.rate}]}
"""
CLEAN = "code,valid_on,rate\n00123,2026-03-01,1234.50\nSEK,2026-03-25,0.25\n"
ROWS = [("00123", date(2026, 3, 1), Decimal("1234.50")), ("SEK", date(2026, 3, 25), Decimal("0.25"))]
SAVED = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons and decimal commas": "code;valid_on;rate\n00123;1.3.2026;1 234,50\nSEK;25.3.2026;0,25",
    "mixed line ends, and a line of blanks": CLEAN.replace("\nSEK", "\r\n  \rSEK"),
    "a blank after each comma": 'rate, code, valid_on\n1234.50, 00123, 2026-03-01\n0.25, "SEK", 2026-03-25\n',
    "tabs": CLEAN.replace(",", "\t"),
    "a title and empty rows": "Rates, by code\n\n" + CLEAN.replace("\nSEK", "\n,,\n\nSEK") + ",,\n",
    "other names and order": " Rate ,Note,Valid On,CODE\n1234.5,x,2026-03-01,00123\n.25,,2026-03-25 00:00:00,SEK\n",
    "day first": 'code,valid_on,rate\n00123,01/03/2026,"1,234.50"\nSEK,25/03/2026,0.25\n',
    "month first": "code,valid_on,rate\n00123,3/1/2026,1234.50\nSEK,3/25/2026,0.25\n",
    "month names": 'code,valid_on,rate\n00123,1-Mar-2026,1234.50\nSEK,"March 25, 2026",0.25\n',
}


def load(lab, content, setting="", expect=0):
    lab.model(MODEL.replace('.csv"}', f'.csv", {setting}}}'))
    lab.write("drop/rates.csv", content if isinstance(content, bytes) else content.encode())
    return lab.run(d(1), expect=expect)


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_saved_file_gives_the_clean_files_rows(lab, content):
    load(lab, content)
    assert lab.rows("dw.rate") == ROWS


@pytest.mark.parametrize(
    ("content", "cause", "setting", "row"),
    [
        (b"A,01/02/2026,1", "'01/02/2026'", "date_format: '%d/%m/%Y'", ("A", date(2026, 2, 1), 1)),
        (b'A,2026-02-01,"1,230"', "'1,230'", "decimal_mark: ','", ("A", date(2026, 2, 1), Decimal("1.23"))),
        (b"A;2026-02-01;1.200", "'1.200'", "decimal_mark: ','", ("A", date(2026, 2, 1), 1200)),
        (b"\xc4,2026-02-01,1", "not utf-8 text", "encoding: cp1252", ("Ä", date(2026, 2, 1), 1)),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_setting_that_settles_it(lab, content, cause, setting, row):
    content = (b"code;valid_on;rate\n" if b";" in content else b"code,valid_on,rate\n") + content
    output = load(lab, content, expect=1)
    assert cause in output
    assert setting in output
    load(lab, content, setting)
    assert lab.rows("dw.rate") == [row]


def test_a_row_with_too_many_cells_fails_and_names_its_line(lab):
    output = load(lab, "A title\n" + CLEAN + "NOK,2026-03-01,1,25\n", expect=1)
    assert "rates.csv, line 5" in output


def test_quotes_keep_line_ends_and_a_stray_one_is_text(lab):
    load(lab, 'code,valid_on,rate\r\n5" nail,,1\r\n"a\r\n \r\n""b""",,2\r\nc,,3\r\n')
    assert sorted(lab.rows("dw.rate", "rate, code")) == [(1, '5" nail'), (2, 'a\r\n \r\n"b"'), (3, "c")]


def test_a_row_of_totals_is_refused_unless_quoted(lab):
    assert "ends with a row of totals" in load(lab, CLEAN + "Total,,1234.75\n", expect=1)
    load(lab, CLEAN + '"Total",,1234.75\n')
    assert len(lab.rows("dw.rate")) == 3


def test_all_matching_files_make_one_batch(dw):
    dw.write("drop/rates [2].csv", "rate;code;valid_on\n2;NOK;2026-03-02")
    load(dw, CLEAN)
    assert [code for code, *_ in dw.rows("dw.rate")] == ["00123", "NOK", "SEK"]


def test_h9_a_missing_file_fails_unless_allowed(dw):
    load(dw, CLEAN)
    (dw.root / "drop/rates.csv").unlink()
    assert "No file matches rates*.csv" in dw.run(d(2), expect=1)
    assert dw.rows("dw.rate") == ROWS
    dw.edit('.csv", ', '.csv", allow_empty: true')
    dw.run(d(2))
    assert dw.rows("dw.rate") == []
