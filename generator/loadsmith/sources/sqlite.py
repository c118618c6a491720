"""Reads a SQLite file with Python's own driver."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from loadsmith.bundle.environment import Url
from loadsmith.errors import LoadsmithError, Unavailable
from loadsmith.sources.dbapi import extract
from loadsmith.sources.driver import Cursor, Driver, Field
from loadsmith.sources.engines.sqlite import SqliteEngine
from loadsmith.sources.relations import existing_file
from loadsmith.sources.request import Extraction, Request
from loadsmith.sources.spool import unchecked_text


class _Sqlite(Driver):
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.text_factory = unchecked_text  # SQLite stores any bytes as text

    def describe(self, select: str) -> list[Field]:
        return [Field(name) for name, *_ in self._connection.execute(select).description]

    def execute(self, sql: str) -> Cursor:
        return self._connection.execute(sql)


@contextmanager
def read(url: Url, root: Path, request: Request) -> Iterator[Extraction]:
    file = existing_file(url, root, request)
    try:
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True, timeout=30)) as connection:
            extraction = extract(SqliteEngine(_Sqlite(connection), request), request)
    except sqlite3.Error as error:
        kind = Unavailable if "locked" in str(error) else LoadsmithError
        raise kind(f"{error} (in {file})") from error
    yield extraction
