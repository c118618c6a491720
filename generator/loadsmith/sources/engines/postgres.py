"""PostgreSQL through a driver other than psycopg."""

from collections.abc import Sequence
from datetime import date, datetime

from loadsmith.model.types import ColumnType
from loadsmith.sources.driver import NUMBERS, Cursor, Driver, Field, Row
from loadsmith.sources.engines.engine import WritingEngine
from loadsmith.sources.spool import END
from loadsmith.warehouses.dialect import Value
from loadsmith.warehouses.postgres.dialect import PostgresDialect
from loadsmith.warehouses.postgres.settings import set_session

_POSTGRES = PostgresDialect()


def as_text(column: str, declared: ColumnType) -> str:
    """A value of any type as the text from which to convert it."""
    if declared.family != "number":
        return f"CAST({column} AS TEXT)"
    # The bits 101 must not pass for a hundred and one.
    is_bits = f"pg_typeof({column}) IN (CAST('bit' AS regtype), CAST('varbit' AS regtype))"
    return f"CASE WHEN {is_bits} THEN 'B' ELSE '' END || CAST({column} AS TEXT)"


class _ServerCursor:
    """PostgreSQL's ODBC driver holds a whole result, or with UseDeclareFetch crashes when its connection drops."""

    def __init__(self, driver: Driver, select: str) -> None:
        self._driver = driver
        driver.execute("BEGIN READ ONLY")
        driver.execute("SET LOCAL cursor_tuple_fraction = 1")  # plan for reading all of it
        driver.execute(f"DECLARE loadsmith NO SCROLL CURSOR FOR {select}")

    def fetchmany(self, size: int) -> Sequence[Row]:
        return self._driver.execute(f"FETCH {size} FROM loadsmith").fetchmany(size)


class PostgresEngine(WritingEngine):
    def prepare(self) -> None:
        self.driver.fetch(set_session(self.request.plan.zone, read_only=True))

    def open(self, select: str) -> Cursor:
        return _ServerCursor(self.driver, select)

    def literal(self, value: Value) -> str:
        return _POSTGRES.literal(value)

    def earliest(self, cursor: Field, since: date) -> datetime:
        return self.request.instant(since)

    def text(self, field: Field, declared: ColumnType) -> str:
        column = self.column(field)
        return f"CAST({column} AS TEXT)" if field.kind in NUMBERS else as_text(column, declared)

    def line(self, texts: Sequence[tuple[str, str]]) -> str:
        quoted = ", ".join(f"'''' || replace({text}, '''', '''''') || ''''" for _, text in texts)
        return f"array_to_string(ARRAY[{quoted}], ',', 'NULL') || '{END}'"
