"""PostgreSQL through a driver other than psycopg."""

from collections.abc import Sequence
from datetime import date, datetime

from loadsmith.model.types import ColumnType
from loadsmith.sources.driver import Cursor, Driver, Field, Row
from loadsmith.sources.engines.engine import WritingEngine
from loadsmith.sources.spool import END
from loadsmith.warehouses.dialect import Value
from loadsmith.warehouses.postgres.dialect import PostgresDialect
from loadsmith.warehouses.postgres.settings import set_session

_POSTGRES = PostgresDialect()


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
        return self.instant(since)

    def text(self, field: Field, declared: ColumnType) -> str:
        return f"CAST({self.column(field)} AS TEXT)"

    def line(self, texts: Sequence[tuple[str, str]]) -> str:
        quoted = ", ".join(f"'''' || replace({text}, '''', '''''') || ''''" for _, text in texts)
        return f"array_to_string(ARRAY[{quoted}], ',', 'NULL') || '{END}'"
