"""Warehouses. Each has a dialect, which writes its SQL, and a connection, which executes it."""

from loadsmith.warehouses.dialect import Dialect
from loadsmith.warehouses.duckdb.dialect import DuckDbDialect
from loadsmith.warehouses.postgres.dialect import PostgresDialect

# By the scheme of a warehouse's URL.
DIALECTS: dict[str, Dialect] = {"duckdb": DuckDbDialect(), "postgresql": PostgresDialect()}
