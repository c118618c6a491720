"""Opens an environment's warehouse, importing only the driver that it needs."""

from loadsmith.bundle.environment import Environment, Url
from loadsmith.errors import UsageError
from loadsmith.warehouses.connection import Warehouse


def open_warehouse(environment: Environment, zone: str) -> Warehouse:
    """`zone` is the time zone of every session, in which modelers' SQL turns instants into dates."""
    url = Url.read(environment.warehouse)
    if url.scheme != environment.dialect:
        raise UsageError(
            f"The SQL was generated for {environment.dialect}, but the warehouse is now {url.scheme}. "
            "Generate it again."
        )
    if url.scheme == "duckdb":
        from loadsmith.warehouses.duckdb.connection import DuckDbWarehouse

        return DuckDbWarehouse(url.file(environment.root), zone)
    from loadsmith.warehouses.postgres.connection import PostgresWarehouse

    return PostgresWarehouse(url, zone)
