"""What the benchmarks of loads share: TPC-H in a PostgreSQL source, warehouses to load it into, and their options."""

import argparse
import hashlib
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from support import postgres, tpch
from warehouse import DuckDbWarehouse, PostgresWarehouse

COLUMNS = tpch.TABLES["lineitem"]
KEY = ["l_orderkey", "l_linenumber"]
A_MILLION_ROWS = 0.167
WAREHOUSES = ("PostgreSQL", "DuckDB")

EVERY_ROW = "SELECT * FROM lineitem"
A_HUNDRED_ROWS = "SELECT * FROM small"
IS_CHANGED = "l_partkey % 100 < 7"


def lineitem_with(**values):
    """A query of lineitem, with these columns computed instead."""
    columns = (f"({values[name]})::{type_} AS {name}" if name in values else name for name, type_ in COLUMNS.items())
    return f"SELECT {', '.join(columns)} FROM lineitem"


SEVEN_PERCENT_CHANGED = lineitem_with(l_tax=f"l_tax + ({IS_CHANGED})::int")


def stage(name="lineitem", extract=None, columns=COLUMNS):
    return {"name": f"stage.{name}", "source": "crm", "extract": extract or {"table": "tonight"}, "columns": columns}


def keyed(pattern, **more):
    return {"name": f"dw.{pattern}", "pattern": pattern, "key": KEY, "loads": [{"from": "stage.lineitem"}], **more}


def parser(description):
    options = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("scale", nargs="?", type=float, default=A_MILLION_ROWS, help="TPC-H's; 0.167 is 1M rows")
    return options


class Stand:
    def __init__(self, server, folder, scale):
        self.server, self.folder = server, folder
        self._answers = {}
        self.source = server.new_database()
        tpch.fill_source(self.source, scale, ["lineitem"])
        self.query("CREATE TABLE small AS SELECT * FROM lineitem LIMIT 100")
        self.query("VACUUM ANALYZE")
        self.rows, self.changed = self.counts("lineitem")

    def query(self, sql):
        return postgres.execute(self.source, sql)

    def counts(self, table):
        """Of its rows, and of the 7% that change."""
        return self.query(f"SELECT count(*), count(*) FILTER (WHERE {IS_CHANGED}) FROM {table}")[0]

    def answer(self, sql):
        """For a query whose result doesn't change."""
        if sql not in self._answers:
            self._answers[sql] = self.query(sql)
        return self._answers[sql]

    def offer(self, query):
        """Loads read the view `tonight`, so the source can change from night to night without a row being written."""
        self.query(f"DROP VIEW IF EXISTS tonight; CREATE VIEW tonight AS {query}")
        self._offered = query

    def as_csv(self):
        """A file of what is on offer."""
        file = self.folder / f"{hashlib.sha256(self._offered.encode()).hexdigest()[:16]}.csv"
        if not file.exists():
            with postgres.psycopg.connect(self.source) as connection:
                export = connection.cursor().copy("COPY (TABLE tonight) TO STDOUT (FORMAT csv, HEADER)")
                with export as copy, file.open("wb") as output:
                    output.writelines(copy)
        return file

    @contextmanager
    def warehouse(self, kind):
        with TemporaryDirectory() as folder:
            lab = (
                PostgresWarehouse(Path(folder), self.server) if kind == "PostgreSQL" else DuckDbWarehouse(Path(folder))
            )
            lab.connect(crm=self.source)
            yield lab
            lab.discard()


def running_server():
    if not (programs := postgres.find_programs()):
        raise SystemExit("PostgreSQL's server programs are not installed.")
    return postgres.running_server(programs, durable=True)


@contextmanager
def running_stand(scale):
    with running_server() as server, TemporaryDirectory() as folder:
        yield Stand(server, Path(folder), scale)
