"""A project on each kind of warehouse, which can be saved and put back so that repeats do the same work."""

import json
import shutil

from support import postgres
from support.lab import Lab, d
from support.tpch import declared
from timing import report


def checksum(columns, table, *, is_postgres=True):
    """A query whose result depends on every value, but not on the rows' order or on the kind of database."""
    digits = f"substr(md5(concat_ws('|', {', '.join(columns)})), 1, 15)"
    number = f"('x' || {digits})::bit(60)::bigint" if is_postgres else f"('0x' || {digits})::bigint"
    return f"SELECT count(*), sum({number}) FROM {table}"


class Warehouse(Lab):
    def define(self, *entities):
        """Writes a model and compiles it, so that no timed run does."""
        names = sorted({entity["source"] for entity in entities if "source" in entity})
        sources = [{"name": name, "connection": name, "schedule": "0 2 * * *"} for name in names]
        self.model(json.dumps({"sources": sources, "entities": entities}))
        self.cli("status")

    def time(self, work, entity, *, night=1, leaves):
        """Prints how long the entity's load takes, and checks how many rows it leaves."""
        report(f"{work}, into {self.kind}", self, "run", entity, "--at", d(night))
        assert (found := self.count(entity)) == leaves, f"{entity} has {found} rows, not {leaves}"

    def count(self, table):
        return self.query(f"SELECT count(*) FROM {table}")[0][0]

    def checksum(self, columns, table):
        return self.query(checksum(columns, table, is_postgres=self.is_postgres))

    def fill(self, table, columns, csv):
        self.query(f"CREATE TABLE IF NOT EXISTS {table} ({declared(columns)}); TRUNCATE {table}")
        self._copy(table, csv)


class PostgresWarehouse(Warehouse):
    kind = "PostgreSQL"

    def __init__(self, root, server):
        super().__init__(root, server.new_database())
        self.server = server
        self.database = self.warehouse.rpartition("/")[2]

    def settle(self):
        """Does what the server would have done by the next night, so that it doesn't during a timed run."""
        self.query("VACUUM ANALYZE")
        self.query("CHECKPOINT")

    def save(self):
        self.settle()
        self._clone(self.database, f"{self.database}_saved")

    def restore(self):
        self._clone(f"{self.database}_saved", self.database)

    def clear(self):
        """Else the server would vacuum it during another's timed run."""
        self._drop(self.database)

    def discard(self):
        self.clear()
        self._drop(f"{self.database}_saved")

    def _clone(self, original, copy):
        self._drop(copy)
        postgres.execute(self.server.url(), f"CREATE DATABASE {copy} TEMPLATE {original} STRATEGY FILE_COPY")

    def _drop(self, database):
        postgres.execute(self.server.url(), f"DROP DATABASE IF EXISTS {database} (FORCE)")

    def _copy(self, table, csv):
        with postgres.psycopg.connect(self.warehouse) as connection:
            command = connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv, HEADER)")
            with command as copy, csv.open("rb") as file:
                shutil.copyfileobj(file, copy)


class DuckDbWarehouse(Warehouse):
    kind = "DuckDB"

    def __init__(self, root):
        super().__init__(root)
        self.file = root / "dw.duckdb"

    def settle(self):
        self.query("CHECKPOINT")

    def save(self):
        self.settle()
        shutil.copy(self.file, self.root / "saved")

    def restore(self):
        self.clear()
        shutil.copy(self.root / "saved", self.file)

    def clear(self):
        for file in self.root.glob(f"{self.file.name}*"):
            file.unlink()

    def discard(self):
        """Its files go with its folder."""

    def _copy(self, table, csv):
        self.query(f"COPY {table} FROM '{csv}' (HEADER)")
