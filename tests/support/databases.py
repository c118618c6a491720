"""A source database behind each of the paths by which Loadsmith reads one."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import pytest
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from loadsmith.errors import LoadsmithError
from loadsmith.project.cache import current_bundle
from loadsmith.project.settings import Project
from loadsmith.runtime.context import Runtime
from loadsmith.runtime.loads import run_load
from loadsmith.sources.engines.choosing import ENGINES
from support import postgres
from support.lab import d
from support.needs import lacking

# Each path's database. On the last two, PostgreSQL stands in for a database that Loadsmith doesn't know.
PATHS = {
    "postgresql": "postgresql",
    "sqlite": "sqlite",
    "mysql": "mariadb",
    "odbc-postgresql": "postgresql",
    "odbc-mariadb": "mariadb",
    "odbc-sqlite": "sqlite",
    "odbc-other": "postgresql",
    "sqlalchemy": "postgresql",
}
ODBC_DRIVERS = {"postgresql": "PostgreSQL Unicode", "mariadb": "MariaDB Unicode", "sqlite": "SQLite3"}
_TYPES = {
    "postgresql": {"double": "float8", "binary": "bytea"},
    "mariadb": {"text": "longtext", "binary": "blob", "time": "time(6)"}
    | {"timestamp": "datetime(6)", "timestamptz": "timestamp(6) NULL"},
}


class OtherDialect(PGDialect_psycopg):
    name = "otherdb"
    supports_statement_cache = True


registry.register("otherdb", __name__, "OtherDialect")


def as_text(value):
    return "\\x" + value.hex() if isinstance(value, bytes) else None if value is None else str(value)


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def odbc_driver(database):
    try:
        import pyodbc
    except ImportError:
        lacking("unixODBC is not installed")
    if ODBC_DRIVERS[database] not in pyodbc.drivers():
        lacking(f"The ODBC driver {ODBC_DRIVERS[database]} is not installed")
    return ODBC_DRIVERS[database]


@cache
def _postgres_database(server):
    """Emptying one is much quicker than making another."""
    return server.new_database().rpartition("/")[2]


class Database:
    """An empty database, which becomes the lab's connection crm."""

    def __init__(self, lab, request, path):
        self.lab, self.path, self.kind = lab, path, PATHS[path]
        if self.kind == "sqlite":
            self.name = str(lab.root / "crm.db")
        elif self.kind == "mariadb":
            self.server = request.getfixturevalue("mariadb_server")
            self.name = self.server.new_database()
        else:
            self.server = request.getfixturevalue("postgres_server")
            self.name = _postgres_database(self.server)
            self.execute(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; ALTER DATABASE {self.name} RESET ALL")
        if path == "odbc-other":
            request.getfixturevalue("monkeypatch").delitem(ENGINES, "postgresql")
        lab.connect(crm=self.connection())

    def connection(self, user=None, password=None, port=None):
        if self.kind == "sqlite":
            is_odbc = self.path == "odbc-sqlite"
            return {"odbc": f"Driver={odbc_driver('sqlite')};Database={self.name}"} if is_odbc else "sqlite:///crm.db"
        user, port = user or ("postgres" if self.kind == "postgresql" else "root"), port or self.server.port
        if self.path.startswith("odbc"):
            login = f"UID={user}" + (f";PWD={password}" if password else "")
            return {
                "odbc": f"Driver={odbc_driver(self.kind)};Server=127.0.0.1;Port={port};{login};Database={self.name}"
            }
        login = user + (f":{password}" if password else "")
        return f"{'otherdb' if self.path == 'sqlalchemy' else self.path}://{login}@127.0.0.1:{port}/{self.name}"

    def execute(self, sql):
        if self.kind == "postgresql":
            return postgres.execute(self.server.url(self.name), sql)
        if self.kind == "mariadb":
            return self.server.execute(sql, self.name)
        with closing(sqlite3.connect(self.name)) as connection, connection:
            return connection.execute(sql).fetchall()

    def add_user(self, password):
        """A reader who is named like the database, and must give this password."""
        name = self.name
        if self.kind == "mariadb":
            self.execute(f"GRANT SELECT ON {name}.* TO {name}@'127.0.0.1' IDENTIFIED BY '{password}'")
            return
        self.execute(f"DROP USER IF EXISTS {name}; CREATE USER {name} PASSWORD '{password}' IN ROLE pg_read_all_data")
        rules = Path(self.execute("SHOW hba_file")[0][0])
        rules.write_text(f"host all {name} 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
        self.execute("SELECT pg_reload_conf(), pg_sleep(0.1)")

    def create(self, columns, rows=()):
        """The table t. Its types are Loadsmith's or the database's own; SQLite's columns get none."""
        types = _TYPES.get(self.kind)
        listed = (f"{quoted(name)} {types.get(type_, type_) if types else ''}" for name, type_ in columns.items())
        self.execute("DROP TABLE IF EXISTS t")
        self.execute(f"CREATE TABLE t ({', '.join(listed)})")
        self.insert(*rows)

    def insert(self, *rows):
        if not rows:
            return
        if self.kind == "postgresql":
            url = self.server.url(self.name)
            with postgres.psycopg.connect(url) as connection, connection.cursor().copy("COPY t FROM STDIN") as copy:
                for row in rows:
                    copy.write_row([as_text(value) for value in row])
        elif self.kind == "mariadb":
            plain = [[_for_mariadb(value) for value in row] for row in rows]
            with self.server.connect(self.name) as connection, connection.cursor() as cursor:
                cursor.executemany(f"INSERT INTO t VALUES ({', '.join(['%s'] * len(rows[0]))})", plain)
        else:
            # SQLite would store NaN as NULL.
            plain = [[v if isinstance(v, bytes | int | float) and v == v else as_text(v) for v in row] for row in rows]
            with closing(sqlite3.connect(self.name)) as connection, connection:
                connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(rows[0]))})", plain)


def _for_mariadb(value):
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return value if isinstance(value, bytes | int) else as_text(value)


def stage(lab, columns, timezone="UTC", **extract):
    """A model of stage.t alone, which reads the table t unless it is given sql."""
    source = {"name": "crm", "connection": "crm", "schedule": "0 2 * * *", "timezone": timezone}
    extract = extract if "sql" in extract else {"table": "t"} | extract
    entity = {"name": "stage.t", "source": "crm", "extract": extract, "columns": columns}
    lab.model(json.dumps({"sources": [source], "entities": [entity]}, ensure_ascii=False))


def failure(lab):
    """The error of stage.t as a scheduler gets it."""
    project = Project.open(lab.root)
    with pytest.raises(LoadsmithError) as raised:
        run_load(Runtime(current_bundle(project), project.environment), "stage.t", d(1))
    return raised.value
