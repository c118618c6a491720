"""How each tool stages the source's view `tonight`, or keeps a history of it.

`prepare(night)` does what is not timed, and `run(night)` times one process. The nights are 1 and 2.
"""

import os
import shutil

from stand import COLUMNS, KEY, keyed, stage
from support.lab import d
from timing import timed, timed_loadsmith
from virtualenvs import PEERS, pinned, programs_of

PEER_VARIABLES = {
    "DO_NOT_TRACK": "1",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
    "MAX_FORK_WORKERS": "1",  # SQLMesh would start a pool of processes to read one model.
    "PGOPTIONS": "-c jit=off",  # As in Loadsmith's own sessions.
}


class Contender:
    name: str
    peer = ""  # its folder in peers/
    result: str  # the table that it leaves
    is_current = "TRUE"

    def __init__(self, stand, lab):
        self.stand, self.lab = stand, lab

    def prepare(self, night):
        pass

    def checksum(self):
        return self.lab.checksum([*COLUMNS, f"({self.is_current})::int"], self.result)


class LoadsmithStage(Contender):
    name = "Loadsmith"
    result = "stage.lineitem WHERE _batch = 2"

    def prepare(self, night):
        self.lab.define(stage())

    def run(self, night):
        return timed_loadsmith(self.lab, "run", "stage.lineitem", "--at", d(night))


class LoadsmithHistory(Contender):
    name = "Loadsmith"
    result, is_current = "dw.history", "is_current"

    def prepare(self, night):
        self.lab.define(stage(), keyed("history"))
        self.lab.run(d(night), "stage.lineitem")

    def run(self, night):
        return timed_loadsmith(self.lab, "run", "dw.history", "--at", d(night))


class Peer(Contender):
    def __init__(self, stand, lab):
        super().__init__(stand, lab)
        self.programs = programs_of(self.peer)
        self.folder = lab.root / self.peer
        shutil.copytree(PEERS / self.peer, self.folder)

    def call(self, program, *arguments):
        variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        variables |= PEER_VARIABLES | {"HOME": str(self.folder)}
        if self.lab.is_postgres:
            variables |= {"PEER_PORT": str(self.stand.server.port), "PEER_DATABASE": self.lab.database}
        return timed([self.programs / program, *arguments], cwd=self.folder, env=variables)


class Dlt(Peer):
    peer, backend = "dlt", "connectorx"
    name = f"dlt {pinned('dlt', 'dlt')}, connectorx"
    result = "stage.tonight"

    def run(self, night):
        # It insists on a password, which the server doesn't ask for.
        warehouse = self.lab.warehouse.replace("@", ":unused@") if self.lab.is_postgres else self.lab.file
        return self.call("python", "stage.py", self.stand.source, warehouse, self.backend)


class DltWithoutArrow(Dlt):
    """For a small table, importing Arrow may cost more than it saves."""

    backend = "sqlalchemy"
    name = f"dlt {pinned('dlt', 'dlt')}, SQLAlchemy"


class HistoryPeer(Peer):
    """It gets each night's rows in a plain table of its warehouse."""

    result = "history.lineitem"

    def prepare(self, night):
        self.lab.query("CREATE SCHEMA IF NOT EXISTS raw")
        self.lab.fill("raw.staged", COLUMNS, self.stand.as_csv())
        self.lab.query("ANALYZE raw.staged")


class Dbt(HistoryPeer):
    peer = "dbt"
    name = f"dbt {pinned('dbt', 'dbt-core')} snapshot"
    is_current = "dbt_valid_to IS NULL"

    def run(self, night):
        return self.call("dbt", "snapshot", "--target", self.lab.kind)


class DbtIndexed(Dbt):
    """An index speeds up its joins and slows down its writes, so it runs both ways."""

    name = f"{Dbt.name}, indexed"

    def prepare(self, night):
        super().prepare(night)
        if night == 2:
            self.lab.query(f"CREATE INDEX ON {self.result} (dbt_scd_id)")
            self.lab.query(f"CREATE INDEX ON {self.result} ({', '.join(KEY)}) WHERE {self.is_current}")


class SqlMesh(HistoryPeer):
    peer = "sqlmesh"
    name = f"SQLMesh {pinned('sqlmesh', 'sqlmesh')} SCD2"
    is_current = "valid_to IS NULL"

    def prepare(self, night):
        if not self.lab.is_postgres:
            # It needs DuckDB 1, which can't open a file that DuckDB 2 has created.
            self.call("python", "-c", f"import duckdb; duckdb.connect({str(self.lab.file)!r}).close()")
        super().prepare(night)

    def run(self, night):
        # It loads a day once that day has ended.
        if night == 1:
            arguments = ["plan", "--auto-apply", "--no-prompts", "--skip-tests", "--execution-time", d(2).isoformat()]
        else:
            arguments = ["run", "--skip-janitor", "--end", d(2).date()]
        return self.call("sqlmesh", *arguments)
