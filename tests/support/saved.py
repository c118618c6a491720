"""The same rows in each file format, written by other programs than the one that reads them."""

import gzip
import io
import json
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import xlsxwriter


def workbook(*rows, edit=None, sheets=None, **options):
    """A cell is a value, or a tuple of a value, its number format and, for a formula, its result."""
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"in_memory": True, "default_date_format": "d/m/yy"} | options) as book:
        for name, its_rows in (sheets or {"Data": rows}).items():
            sheet = book.add_worksheet(name)
            sheet.xls_strmax = 10**7
            for row, cells in enumerate(its_rows):
                for column, cell in enumerate(cells):
                    value, code, *result = cell if isinstance(cell, tuple) else (cell, None)
                    sheet.write(row, column, value, code and book.add_format({"num_format": code}), *result)
        if edit:
            edit(sheet)
    return stream.getvalue()


def saved(suffix, columns, rows):
    """`columns` has each one's type, for the formats that have types."""
    if suffix.endswith(".gz"):
        return gzip.compress(saved(suffix.removesuffix(".gz"), columns, rows))
    if suffix == "csv":
        lines = (
            ",".join("" if v is None else '"' + _text(v).replace('"', '""') + '"' for v in row)
            for row in (columns, *rows)
        )
        return "\r\n".join(lines).encode()
    if suffix == "jsonl":
        members = ([_member(*column, v) for column, v in zip(columns.items(), row, strict=True)] for row in rows)
        return "".join(f"{{{', '.join(line)}}}\n" for line in members).encode()
    if suffix == "xlsx":
        return workbook(list(columns), *([_cell(value) for value in row] for row in rows), edit=_keep_empty_texts(rows))
    with TemporaryDirectory() as folder, duckdb.connect() as connection:
        listed = ", ".join(f""""{name.replace('"', '""')}" {type_}""" for name, type_ in columns.items())
        connection.execute(f"CREATE TABLE t ({listed})")
        plain = [[v if v is None or isinstance(v, bytes) else _text(v) for v in row] for row in rows]
        connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(columns))})", plain)
        connection.execute(f"COPY t TO '{folder}/t.parquet'")
        return Path(folder, "t.parquet").read_bytes()


def _text(value):
    return (
        "\\x" + value.hex() if isinstance(value, bytes) else f"{value:f}" if isinstance(value, Decimal) else str(value)
    )


def _member(name, type_, value):
    if isinstance(value, Decimal) or (value and type_ == "json"):
        return f"{json.dumps(name)}: {value}"
    return f"{json.dumps(name)}: {json.dumps(value, default=_text)}"


def _cell(value):
    """Text, where a number or date cell can't hold the value."""
    if isinstance(value, int | float | Decimal):
        is_held = abs(value) < 10**15 and float(f"{value:.15g}") == float(value)
    else:
        is_held = isinstance(value, date | datetime) and value.year > 1900 and not getattr(value, "microsecond", 0)
        is_held |= isinstance(value, time) and not value.microsecond
    return value if is_held or value is None else _text(value)


def _keep_empty_texts(rows):
    def edit(sheet):
        for row, values in enumerate(rows, 1):
            for column in (column for column, value in enumerate(values) if value == ""):
                sheet.write_string(row, column, "")

    return edit
