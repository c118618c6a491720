"""Kills `loadsmith run` at random moments, and compares what the re-runs leave with an unbroken twin's tables."""

import itertools
import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

from support.lab import Lab, d
from support.tpch import declared


def fed(pattern, *stages, **more):
    return {"pattern": pattern, "loads": [{"from": f"stage.{stage}"} for stage in stages], **more}


def queried(pattern, sql, **more):
    return {"pattern": pattern, "subject_area": "sales", "loads": [{"sql": sql}], **more}


# To cover another extract or pattern, add it here. Every table is compared, whatever it is called.
COLUMNS = {"id": "bigint", "region": "integer", "city": "text", "amount": "decimal(12,2)", "updated_at": "timestamptz"}
STAGES = {
    "whole": ("crm", {"table": "account"}),
    "changes": ("crm", {"table": "account", "incremental": {"column": "updated_at", "key": ["id"], "lookback": "6h"}}),
    "events": ("lite", {"table": "event", "incremental": {"column": "updated_at"}}),
    "file": ("drop", {"file": "account.csv"}),
    "new_files": ("drop", {"file": "account_*.csv", "incremental": {"new_files": True, "key": ["id"]}}),
}
TIMED = {"changed_at": "updated_at", "deleted_when": "city = 'Pori'"}
ATTRIBUTES = {"city": "text", "amount": "decimal(12,2)"}
TARGETS = {
    "dw.replaced": fed("replace", "file"),
    "dw.snapshots": fed("append", "file"),
    "dw.events": fed("append", "events"),
    "dw.merge_of_whole": fed("merge", "whole", key=["id"]),
    "dw.merge_of_changes": fed("merge", "changes", key=["id"]),
    "dw.timed_merge": fed("merge", "new_files", key=["id"], **TIMED),
    "dw.history_of_whole": fed("history", "whole", key=["id"]),
    "dw.history_of_changes": fed("history", "changes", key=["id"]),
    "dw.timed_history_of_whole": fed("history", "whole", key=["id"], **TIMED),
    "dw.timed_history_of_changes": fed("history", "changes", key=["id"], **TIMED),
    "dw.hub_account": fed("hub", "whole", "changes", key=["id"], columns={"id": "bigint"}),
    "dw.hub_region": fed("hub", "whole", key=["region"], columns={"region": "integer"}),
    "dw.link_located": fed("link", "whole", hubs=["dw.hub_account", "dw.hub_region"]),
    "dw.satellite": fed("satellite", "whole", parent="dw.hub_account", columns=ATTRIBUTES),
    "dw.timed_satellite": fed("satellite", "changes", parent="dw.hub_account", columns=ATTRIBUTES, **TIMED),
    "publish.current": queried("view", "select * from dw.history_of_whole where is_current"),
    "publish.totals": queried(
        "replace",
        "select c.city, sum(e.amount) as amount from dw.events e join publish.current c using (id) group by 1",
    ),
    "publish.daily": queried("append", "select region, count(*) as accounts from dw.merge_of_changes group by 1"),
    "publish.facts": queried(
        "partition",
        "select updated_at, amount, lookup(dw.timed_history_of_changes, id, updated_at) as account_key from dw.events "
        "where updated_at >= {{ window_start }} and updated_at < {{ window_end }}",
        partition_by="updated_at",
    ),
}

# The real command, but it imports its drivers first, and tells when its work begins and ends.
RUN = """
import sys, duckdb, psycopg
from loadsmith.cli.main import main
from loadsmith.runtime import runner

def run(*arguments, work=runner.run, **options):
    print("working", flush=True)
    outcome = work(*arguments, **options)
    print("worked", flush=True)
    return outcome

runner.run = run
main(sys.argv[1:])
"""
MILESTONES = ("working", "succeeded ", "skipped ", "worked")
CHANCE_OF_ANOTHER_KILL = 0.4


def write_model(lab, source):
    lab.connect(crm=source, lite="sqlite:///crm.db")
    lab.environment(retention={"batches": "1d"})  # so that kills fall on purges too
    stages = [
        {"name": f"stage.{name}", "source": origin, "extract": extract, "columns": COLUMNS}
        for name, (origin, extract) in STAGES.items()
    ]
    targets = [{"name": name, **target} for name, target in TARGETS.items()]
    sources = [{"name": name, "connection": name, "schedule": "0 2 * * *"} for name in ("crm", "lite", "drop")]
    lab.model(json.dumps({"sources": sources, "subject_areas": [{"name": "sales"}], "entities": stages + targets}))


def nights_of(chance, nights, size):
    """Each night's accounts, of which some have come, changed or gone, and all the events so far."""
    accounts, events = {}, []
    for night in range(1, nights + 1):
        for key in chance.sample(range(size), size * 3 // 4 if night == 1 else size // 3):
            changed_at = d(night) - timedelta(minutes=chance.randrange(1, 24 * 60))
            city = chance.choice(["Oulu", "Turku", "Pori", None])
            accounts[key] = (key, key % 7, city, f"{chance.randrange(10_000) / 100:.2f}", changed_at)
            events += [accounts[key]] * chance.choice([1, 1, 2])
        for key in chance.sample(sorted(accounts), size // 20):
            del accounts[key]
        yield list(accounts.values()), list(events)


def fill_sources(lab, source, night, accounts, events):
    with psycopg.connect(source) as connection:
        connection.execute(f"CREATE TABLE IF NOT EXISTS account ({declared(COLUMNS)}); TRUNCATE account")
        with connection.cursor().copy("COPY account FROM STDIN") as copy:
            for row in accounts:
                copy.write_row(row)
    lab.source("event", ", ".join(COLUMNS), events)
    lines = (",".join("" if value is None else str(value) for value in row) for row in [COLUMNS, *accounts])
    content = "\n".join(lines).encode()
    for name in ("account.csv", f"account_{night:02}.csv"):
        lab.write(f"drop/{name}", content)


def contents(lab):
    """The rows of every table and view but the ledger's, with their bookkeeping columns."""
    columns = {}
    for table, column in lab.query(
        "SELECT table_schema || '.' || table_name, column_name FROM information_schema.columns "
        "WHERE table_schema IN ('stage', 'dw', 'publish') ORDER BY ordinal_position"
    ):
        # A re-run takes a new batch number, so what is compared is the batch's tick.
        tick = f"(SELECT tick FROM loadsmith.batch AS b WHERE b.entity = '{table}' AND b.batch = t.{column})"
        is_batch = table.startswith("stage.") and column in ("_batch", "_outdated_in", "_gone_in")
        columns.setdefault(table, []).append(f"CAST({tick if is_batch else f't.{column}'} AS text)")
    selects = (f"SELECT '{table}', ARRAY[{', '.join(each)}] FROM {table} AS t" for table, each in columns.items())
    rows = {table: Counter() for table in columns}
    for table, values in lab.query(" UNION ALL ".join(selects)):
        rows[table][tuple(values)] += 1
    return rows


def differences(found, expected):
    for table in sorted(found.keys() | expected.keys()):
        if table not in found or table not in expected:
            yield f"{table} is {'left over' if table in found else 'missing'}"
        elif found[table] != expected[table]:
            lost, extra = expected[table] - found[table], found[table] - expected[table]
            yield f"{table} lacks {lost.total()} rows {list(lost)[:2]} and has {extra.total()} more {list(extra)[:2]}"


def watch_run(lab, night, kill_at=None):
    """Returns the exit status and the milestones with their times.

    `kill_at` is a milestone's number and the seconds after it. Unlike a time since the start, that lands in the
    same load on a busy machine.
    """
    command = [sys.executable, "-c", RUN, "run", "--at", d(night).isoformat(), "--project", lab.root]
    lines, milestones = [], []
    with (
        TemporaryDirectory() as spool,  # which a killed run can't tidy up
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=os.environ | {"TMPDIR": spool}
        ) as process,
    ):
        for line in process.stdout:
            lines.append(line)
            if line.startswith(MILESTONES):
                milestones.append((line.strip(), time.monotonic()))
                if kill_at and len(milestones) == kill_at[0] + 1:
                    time.sleep(kill_at[1])
                    process.kill()
    assert process.returncode in ((0, -signal.SIGKILL) if kill_at else (0,)), "".join(lines)
    return process.returncode, milestones


@dataclass
class Tally:
    sent: int = 0
    hits: int = 0  # those that ended a process before its work was done
    sent_to_reruns: int = 0
    nights: int = 0
    tables: int = 0


class Trial:
    """The twin runs its nights once. Then they are replayed on new warehouses until the kills are used up."""

    def __init__(self, folder, server, *, is_postgres, seed, nights, size):
        self.folder, self.server, self.is_postgres = Path(folder), server, is_postgres
        self.chance = random.Random(seed)
        self.source = server.new_database()
        self.nights = list(nights_of(self.chance, nights, size))
        self.tally = Tally()
        self.spans, self.expected = {}, {}

    def run(self, kills):
        twin = self._new_lab("twin")
        for night in self._nights_in(twin):
            times = [moment for _, moment in watch_run(twin, night)[1]]
            self.spans[night] = [end - start for start, end in itertools.pairwise(times)]
            self.expected[night] = contents(twin)
        assert all(self.expected[len(self.nights)].get(name) for name in TARGETS), "An empty table proves nothing"
        self.tally.tables = len(self.expected[len(self.nights)])
        while self.tally.sent < kills:
            lab = self._new_lab(f"after_{self.tally.sent}_kills")
            for night in self._nights_in(lab):
                self._break_and_mend(lab, night, kills)
        return self.tally

    def _new_lab(self, name):
        lab = Lab(self.folder / name, self.server.new_database()) if self.is_postgres else Lab(self.folder / name)
        write_model(lab, self.source)
        lab.cli("sql", "stage.whole")  # compiles the model, once for all of its runs
        return lab

    def _nights_in(self, lab):
        for night, rows in enumerate(self.nights, 1):
            fill_sources(lab, self.source, night, *rows)
            yield night

    def _break_and_mend(self, lab, night, kills):
        moments = []
        while self.tally.sent < kills and (not moments or self.chance.random() < CHANCE_OF_ANOTHER_KILL):
            self.tally.sent += 1
            self.tally.sent_to_reruns += bool(moments)
            moments.append(moment := self._moment(night))
            status, milestones = watch_run(lab, night, moment)
            self.tally.hits += status != 0 and milestones[-1][0] != "worked"
        lab.run(d(night))
        self.tally.nights += 1
        faults = "\n".join(differences(contents(lab), self.expected[night]))
        assert not faults, f"Night {night}, killed at (loads finished, seconds since) {moments}:\n{faults}"

    def _moment(self, night):
        """Each moment of the twin's work is as likely as any other."""
        spans = self.spans[night]
        [milestone] = self.chance.choices(range(len(spans)), weights=spans)
        return milestone, self.chance.random() * spans[milestone]
