"""A CSV file's rows, against Python's own writer, and the limits on text files."""

import csv
import gzip
import io
import random

import pytest
from support.folders import extract, refusal, rows_in

from loadsmith.errors import UsageError

COLUMNS = {"id": "integer", "x": "text"}


@pytest.mark.parametrize(("separator", "end"), [(",", "\n"), (";", "\r\n"), ("\t", "\r"), ("|", "\n")])
def test_whatever_python_writes_is_read_back(lab, separator, end):
    chance = random.Random(1)

    def text(number):
        # Long stretches of plain rows, so that whole blocks and single rows are both checked.
        letters = "ab ä" if number // 2000 % 2 else f'ab ä"{separator}{end}'
        return "".join(chance.choices(letters, k=chance.randint(1, 12)))

    rows = [(number, text(number), text(number)) for number in range(8000)]
    csv.writer(stream := io.StringIO(), delimiter=separator, lineterminator=end).writerows([("id", "x", "y"), *rows])
    columns = COLUMNS | {"y": "text"}
    assert rows_in(lab, "t.csv", stream.getvalue(), columns) == rows
    line = len(stream.getvalue().splitlines()) + 1
    assert f"line {line}, column id" in refusal(lab, "t.csv", stream.getvalue() + f"x{separator * 2}", columns)


@pytest.mark.parametrize("content", ["id,x\n1,a,\n2,b,\n", "id,x,\n1,a\n2,b\n", 'id,x\n1, "a" \n2,b'])
def test_a_separator_at_each_lines_end_and_blanks_around_quotes_are_no_values(lab, content):
    assert rows_in(lab, "t.csv", content, COLUMNS) == [(1, "a"), (2, "b")]


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ("2", "has 1 cells, but the header has 2"),
        ("2,b,", "has 3 cells, but the rows above have 2"),
        ('2,"b\n3,c', "has a quote that doesn't close"),
        ('2,"b"c', "has a quote that doesn't close"),
    ],
)
def test_a_broken_row_is_named(lab, row, fault):
    assert f"t.csv, line 4, {fault}" in refusal(lab, "t.csv", f'id,x\n1,"a\na"\n{row}\n', COLUMNS)


@pytest.mark.parametrize(("name", "start"), [("t.csv", "id,x\n1,"), ("t.jsonl", '{"id": 1, "x": ""}\n{"x": "')])
def test_an_endless_line_is_refused(lab, name, start):
    assert f"{name}, line 2, is over 32 MB" in refusal(lab, name, start + "x" * 34_000_000, COLUMNS)


def test_a_gzip_bomb_is_refused(lab):
    bomb = gzip.compress(b"id,x\n") + gzip.compress(b"\n" * 10_000_000) * 1000
    assert "as a zip bomb does" in refusal(lab, "t.csv.gz", bomb, COLUMNS)


def test_thousands_of_files_of_several_layouts_make_one_extract(lab):
    layouts = [("csv", "id,x\n{},a"), ("tsv", "x\tid\na\t{}"), ("jsonl", '{{"id": {}, "x": "a"}}')]
    names = [f"{number % 10}/{number}.{layouts[number % 3][0]}" for number in range(2100)]
    for number, name in enumerate(names):
        lab.write(f"drop/{name}", layouts[number % 3][1].format(number))
    rows, _ = extract(lab.root, "**/*", COLUMNS, loaded_files={})
    assert rows == [(number, "a", name) for number, name in enumerate(names)]


def test_numbers_as_accountants_and_east_asian_keyboards_write_them(lab):
    content = 'x\n"(1,234.50)"\n0.25-\n\u22123\n\uff11\uff12\uff0e\uff15\n'
    assert rows_in(lab, "t.csv", content, {"x": "decimal(8,2)"}) == [(-1234.5,), (-3,), (-0.25,), (12.5,)]
    assert rows_in(lab, "t.csv", "x;y\n0,25-;\n(1,250);", {"x": "double"}) == [(-1.25,), (-0.25,)]
    for doubtful in ("(-1)", "-1-", "1-2", "()", "-", "(1", "$1"):
        assert f"'{doubtful}' does not fit" in refusal(lab, "t.csv", f"x\n{doubtful}", {"x": "decimal(8,2)"})


def test_a_name_may_be_wrapped_in_its_cell_or_have_its_accents_apart(lab):
    content = '"A title\n\n"Valid\r\nOn",ma\u0308a\u0308ra\u0308\n\na,1\n'
    assert rows_in(lab, "t.csv", content, {"valid_on": "text", "määrä": "integer"}) == [("a", 1)]


def test_each_file_has_its_own_spelling(lab):
    lab.write("drop/a.csv", "id;x\n1;1,5\n2;1,250\n")
    lab.write("drop/b.csv", "id;x\n3;1.5\n4;1,250\n")
    assert extract(lab.root, "*", {"id": "integer", "x": "double"})[0] == [(1, 1.5), (2, 1.25), (3, 1.5), (4, 1250)]


def test_another_format_or_kind_of_folder_or_a_bad_pattern_is_told_so(lab):
    assert "t.xls is not CSV, JSON Lines, Parquet or xlsx" in refusal(lab, "t.xls", "x", COLUMNS)
    with pytest.raises(UsageError, match="Give a local folder, s3://"):
        extract(lab.root, "*", COLUMNS, "ftp://127.0.0.1/in")
    for pattern in ("/*.csv", "**.csv"):
        with pytest.raises(UsageError, match="let \\*\\* stand alone"):
            extract(lab.root, pattern, COLUMNS)
