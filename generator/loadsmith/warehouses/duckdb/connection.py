from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from loadsmith.model.types import Column
from loadsmith.warehouses.connection import LocalRows, Relation, Rows, Session, Warehouse
from loadsmith.warehouses.duckdb.driver import DUCKDB, Connection, connect, explained, streaming


class DuckDbSession(Session):
    dialect = DUCKDB

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def execute(self, sql: str) -> int:
        rows = self.fetch(sql)
        return int(rows[0][0]) if rows else 0

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        with explained():
            return self._connection.execute(sql).fetchall()

    def describe(self, schema: str | None, name: str) -> Relation | None:
        database = "current_database()" if schema else "'temp'"
        place = f"database_name = {database} AND schema_name = {DUCKDB.literal(schema or 'main')}"
        named = DUCKDB.literal(name)
        columns = self.fetch(
            f"SELECT column_name, data_type FROM duckdb_columns() WHERE {place} AND table_name = {named} "
            "ORDER BY column_index"
        )
        if not columns:
            return None
        is_view = self.fetch(f"SELECT 1 FROM duckdb_views() WHERE {place} AND view_name = {named}")
        return Relation(bool(is_view), dict(columns))

    def has_schema(self, schema: str) -> bool:
        return bool(
            self.fetch(
                "SELECT 1 FROM duckdb_schemas() "
                f"WHERE database_name = current_database() AND schema_name = {DUCKDB.literal(schema)}"
            )
        )

    def lock(self, name: str, *, shared: bool = False) -> None:
        """The session's lock on the file covers everything in it."""

    def streaming(self, columns: int) -> AbstractContextManager[None]:
        return streaming(self._connection, columns)

    def copy_in(self, table: str, columns: Sequence[Column], rows: Rows) -> int:
        assert isinstance(rows, LocalRows)
        return self.execute(DUCKDB.insert(table, (column.name for column in columns), rows.select))


class DuckDbWarehouse(Warehouse):
    dialect = DUCKDB
    is_exclusive = True

    def __init__(self, file: Path, zone: str) -> None:
        super().__init__()
        self._file = file
        self._zone = zone

    def exclusive(self, name: str) -> AbstractContextManager[object]:
        return FileLock(f"{self._file}.{name.replace(' ', '.')}.lock")

    @contextmanager
    def _connect(self) -> Iterator[Session]:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        # One process at a time may open the file, so Airflow's tasks take turns.
        with FileLock(f"{self._file}.lock"), connect(self._zone, self._file) as connection:
            yield DuckDbSession(connection)
