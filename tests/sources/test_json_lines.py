"""JSON Lines."""

from datetime import date
from decimal import Decimal

import pytest
from support.folders import extract, refusal, rows_in

from loadsmith.errors import LoadsmithError


def test_numbers_keep_their_digits_whatever_the_files_spelling(lab):
    line = '{"a": 12345678901234567890.123456789, "b": 1.10, "c": 1.234, "d": "1.234,5", "e": 1.5e3}'
    columns = {"a": "decimal(38,9)", "b": "text", "c": "decimal(8,3)", "d": "decimal(8,3)", "e": "integer"}
    assert rows_in(lab, "t.ndjson", line, columns) == [
        (Decimal("12345678901234567890.123456789"), "1.10", Decimal("1.234"), Decimal("1234.5"), 1500)
    ]


def test_a_json_column_gets_any_value_as_it_was_written(lab):
    values = ['{"}": [1.0e400 , "\\u00e4\\""],"}":{}}', "[ ]", '"text, : "', "1.10", "true"]
    lines = "".join(f' {{ "id":{n} , "x" : {value} }}\r\n' for n, value in enumerate([*values, "null"]))
    assert rows_in(lab, "t.jsonl", lines, {"id": "integer", "x": "json"}) == list(enumerate([*values, None]))


def test_keys_match_as_headers_do_and_absent_ones_are_null(lab):
    lines = (
        '\ufeff{"ID": 1, "Valid On": "25/03/2026"}\n\n{"note": "a\u2028b", "id": 2}\n{"valid_on": "1/3/2026", "id": 3}'
    )
    assert rows_in(lab, "t.jsonl", lines, {"id": "integer", "valid_on": "date", "note": "text"}) == [
        (1, date(2026, 3, 25), None),
        (2, None, "a\u2028b"),
        (3, date(2026, 3, 1), None),
    ]


def test_a_key_may_be_absent_from_a_file_but_not_from_all(lab):
    lab.write("drop/a.jsonl", '{"id": 1}')
    lab.write("drop/empty.jsonl", "")
    columns = {"id": "integer", "coupon": "text"}
    assert "b.jsonl has no column coupon" in refusal(lab, "b.jsonl", '{"id": 2}', columns)
    lab.write("drop/c.jsonl", '{"id": 3, "coupon": null}')
    assert extract(lab.root, "*", columns)[0] == [(1, None), (2, None), (3, None)]
    assert extract(lab.root, "empty.jsonl", columns)[0] == []


def test_a_file_with_none_of_the_columns_is_refused(lab):
    lab.write("drop/a.jsonl", '{"id": 1}')
    lab.write("drop/manifest.json", '{"files": 1}')
    with pytest.raises(LoadsmithError, match=r"manifest\.json has no column id"):
        extract(lab.root, "*", {"id": "integer"})


FAULTS = {
    '{"id": 2': "line 2, is not JSON at character",
    '{"id": 2}{"id": 3}': "line 2, is not JSON at character 10",
    '[{"id": 2}]': "line 2, is not an object",
    '{"id": 2, "id": 3}': "line 2, has 2 columns named id",
    '{"id": {"a": 1}}': """line 2, column id: '{"a": 1}' does not fit integer""",
    '{"id": true}': "line 2, column id: 'true' does not fit integer",
    '{"id": 1e-400}': "line 2, column id: '1e-400' does not fit integer",
    '{"id": "\\ud83d"}': "line 2, has half of a character: '\\ud83d'",
    '{"id": ' + "[" * 100_000: "line 2, is nested",
}


@pytest.mark.parametrize(("line", "fault"), FAULTS.items(), ids=FAULTS.values())
def test_a_bad_line_is_named(lab, line, fault):
    assert f"t.jsonl, {fault}" in refusal(lab, "t.jsonl", f'{{"id": 1}}\n{line}\n', {"id": "integer"})
