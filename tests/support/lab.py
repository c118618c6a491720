"""A project in a temporary folder, driven through the command line."""

import io
import json
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing, redirect_stderr, redirect_stdout
from datetime import UTC, datetime

import duckdb

from loadsmith.cli.main import main
from support import postgres

CRM = """
sources:
  - {name: crm, connection: crm, schedule: "0 2 * * *"}
"""


def d(day, hour=2, minute=0):
    """d(1), d(2), ... are the ticks of a daily source. d(2) is a Monday."""
    return datetime(2026, 3, day, hour, minute, tzinfo=UTC)


def loadsmith(*arguments, expect=0):
    """Returns all that it printed."""
    printed = io.StringIO()
    with redirect_stdout(printed), redirect_stderr(printed):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as end:
            status = end.code
    output = printed.getvalue()
    assert "Unexpected" not in output, output
    assert status == expect or expect is None, output
    return output


class Lab:
    def __init__(self, root, warehouse="duckdb:///dw.duckdb"):
        self.root = root
        self.warehouse = warehouse
        self.write("loadsmith.yaml", "name: acme\n")
        self.connect()

    @property
    def is_postgres(self):
        return self.warehouse.startswith("postgresql")

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return path

    def connect(self, **connections):
        defaults = {"crm": "sqlite:///crm.db", "drop": {"files": "drop"}}
        self.write(
            "environments/dev.yaml", json.dumps({"warehouse": self.warehouse, "connections": defaults | connections})
        )

    def environment(self, name="dev", **settings):
        """Like dev, but for these settings."""
        dev = json.loads((self.root / "environments/dev.yaml").read_text())
        self.write(f"environments/{name}.yaml", json.dumps(dev | settings))

    def release(self, *environments, approve="", expect=0):
        """Builds a release and promotes it. Returns what the last promotion printed."""
        output = self.cli("release", "build")
        for name in environments or ["dev"]:
            output = self.cli("promote", "built", "--to", name, "--approve", approve, expect=expect)
        return output

    def deployed(self, environment="dev"):
        settings = self.root / f".loadsmith/dags/{environment}/acme/acme.loadsmith/settings.json"
        return json.loads(settings.read_text())["release"] if settings.exists() else None

    def model(self, *parts):
        self.write("metadata/model.yaml", "".join(textwrap.dedent(part).lstrip("\n") for part in parts))

    def edit(self, old, new, name="metadata/model.yaml"):
        text = (self.root / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new).encode())

    def cli(self, *arguments, expect=0):
        return loadsmith(*arguments, "--project", self.root, expect=expect)

    def json(self, *arguments, expect=0):
        return json.loads(self.cli(*arguments, "--json", expect=expect))

    def run(self, at, *selectors, expect=0):
        return self.cli("run", *selectors, "--at", at.isoformat(), expect=expect)

    def spawn(self, *arguments, **options):
        command = [sys.executable, "-m", "loadsmith", *map(str, arguments), "--project", self.root]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)

    def source(self, table, columns, rows):
        """Makes a table of the SQLite source hold exactly these rows."""
        with closing(sqlite3.connect(self.root / "crm.db")) as database, database:
            database.execute(f"DROP TABLE IF EXISTS {table}")
            database.execute(f"CREATE TABLE {table} ({columns})")
            marks = ", ".join("?" * len(columns.split(",")))
            plain = [[str(value) if isinstance(value, datetime) else value for value in row] for row in rows]
            database.executemany(f"INSERT INTO {table} VALUES ({marks})", plain)

    def metadata_db(self, sql):
        with closing(sqlite3.connect(self.root / ".loadsmith/metadata.db")) as database, database:
            return database.execute(sql).fetchall()

    def query(self, sql):
        if self.is_postgres:
            return postgres.execute(self.warehouse, sql)
        with duckdb.connect() as connection:
            connection.execute(f"SET TimeZone = 'UTC'; ATTACH '{self.root / 'dw.duckdb'}' AS lab; USE lab")
            return connection.execute(sql).fetchall()

    def rows(self, table, columns="*"):
        return sorted(self.query(f"SELECT {columns} FROM {table}"), key=repr)

    def succeeded(self, load):
        """The ticks of a load's successful runs."""
        where = f"load = '{load}' AND outcome = 'succeeded'"
        return [tick for (tick,) in self.query(f"SELECT tick FROM loadsmith.run WHERE {where} ORDER BY started_at")]
