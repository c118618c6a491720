"""`run` with several loads at once, and stopping it."""

import json
import os
import signal
import sys
import threading
import time
from dataclasses import replace

import psycopg
import pytest
from support.areas import break_source, model
from support.lab import Lab, d

from loadsmith.bundle.graph import Graph, Node
from loadsmith.cli.progress import Progress
from loadsmith.model.schedule import Schedule
from loadsmith.project.cache import current_bundle
from loadsmith.project.settings import Project
from loadsmith.runtime.agenda import Agenda
from loadsmith.runtime.context import Runtime
from loadsmith.runtime.selection import select

DAILY = "0 2 * * *"
WAITING = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


@pytest.fixture
def pg(tmp_path, postgres_server):
    return Lab(tmp_path, postgres_server.new_database())


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def first_night(lab):
    model(lab, dict.fromkeys("abc", DAILY), {"sales": ["a", "b"], "people": ["c"]})
    lab.run(d(1))


def test_the_outcome_is_that_of_one_at_a_time(tmp_path, postgres_server):
    reports = []
    for parallel in (1, 8):
        lab = Lab(tmp_path / str(parallel), postgres_server.new_database())
        model(lab, dict.fromkeys("abcdef", DAILY), {"x": ["a", "b"], "y": ["c", "publish.x"], "z": ["d", "e"]})
        break_source(lab, "e")
        report = lab.json("run", "--at", d(1).isoformat(), "--parallel", parallel, expect=1)
        runs = sorted((run["load"], run["outcome"], run["rows_inserted"]) for run in report["runs"])
        areas = [(area["area"], area["due"], len(area["missing"])) for area in report["areas"]]
        reports.append((runs, report["held_back"], areas, lab.rows("publish.y")))
    assert reports[0] == reports[1]
    assert (reports[1][1], reports[1][3]) == ({"dw.e": "stage.e"}, [(1,)] * 3)


def test_an_area_publishes_while_other_loads_are_stuck_and_ctrl_c_cancels_those(pg):
    first_night(pg)
    with psycopg.connect(pg.warehouse) as other:
        other.execute("LOCK dw.a, dw.b")
        process = pg.spawn("run", "--at", d(2).isoformat())
        try:
            until(lambda: len(pg.query(WAITING)) == 2 and len(pg.succeeded("publish.people")) == 2)
            process.send_signal(signal.SIGINT)
            output, _ = process.communicate(timeout=20)
        finally:
            process.kill()
        assert (process.returncode, pg.query(WAITING)) == (130, []), output
    assert "Traceback" not in output
    assert pg.rows("loadsmith.run WHERE outcome = 'failed'") == []
    resumed = pg.json("run", "--failed", "--at", d(2).isoformat())
    assert sorted(run["load"] for run in resumed["runs"]) == ["dw.a", "dw.b", "publish.sales"]


def test_a_load_that_loses_a_deadlock_runs_again(pg):
    first_night(pg)
    with psycopg.connect(pg.warehouse) as other:
        other.execute("SET deadlock_timeout = '1min'; LOCK dw.a")
        process = pg.spawn("run", "+dw.a", "--at", d(2).isoformat())
        until(lambda: pg.query(WAITING))
        other.execute("LOCK loadsmith.relation")
    assert "dw.a gave way in a deadlock" in process.communicate()[0]
    assert (process.returncode, pg.succeeded("dw.a")) == (0, [d(1), d(2)])


def test_a_limit_on_connections_only_slows_the_run(pg, postgres_server):
    database = pg.warehouse.rpartition("/")[2]
    pg.query(f"CREATE ROLE {database} LOGIN CONNECTION LIMIT 1; ALTER DATABASE {database} OWNER TO {database}")
    pg.environment(warehouse=postgres_server.url(database, database))
    model(pg, dict.fromkeys("abc", DAILY), {"sales": ["a", "b", "c"]})
    assert "Fewer loads run at once" in pg.run(d(1))
    assert len(pg.rows("publish.sales")) == 3


def test_any_exception_that_leaves_a_statement_cancels_it_on_the_server(pg):
    class TimeOut(BaseException):
        pass

    def time_out(*_):
        raise TimeOut

    def signal_once_it_runs():
        until(lambda: pg.query(sleeping))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    first_night(pg)
    sleeping = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
    project = Project.open(pg.root)
    warehouse = Runtime(current_bundle(project), project.environment).warehouse
    former = signal.signal(signal.SIGUSR1, time_out)
    try:
        threading.Thread(target=signal_once_it_runs).start()
        with warehouse.session() as session:
            with pytest.raises(TimeOut), session.transaction():
                session.execute("LOCK dw.a; SELECT pg_sleep(100)")
            with warehouse.session() as later:
                later.execute("SET lock_timeout = '10s'")
                assert later.fetch("SELECT id FROM dw.a") == [(1,)]
    finally:
        signal.signal(signal.SIGUSR1, former)


def graph_of(inputs, **more):
    nodes = {
        load: Node(load, load, "", "", "crm", None, tuple(reads), "", is_extract=load.startswith("stage."))
        for load, reads in inputs.items()
    }
    return Graph("acme", "UTC", "", {"crm": Schedule(DAILY, "UTC")}, {}, {}, nodes, **more)


def test_long_chains_start_first_within_the_sources_limit():
    inputs = {"stage.a": [], "stage.b": [], "stage.c": [], "dw.b": ["stage.b"], "dw.c": ["stage.c"], "dw.d": ["dw.c"]}
    agenda = Agenda(graph_of(inputs, max_parallel={"crm": 2}), inputs, long_chains_first=True)

    def take_all():
        return [agenda.take() for _ in iter(agenda.has_next, False)]

    first = take_all()
    assert [step.load for step in first] == ["stage.c", "stage.b"]
    agenda.finish(first[0])
    assert [step.load for step in take_all()] == ["dw.c", "stage.a"]


def test_a_job_is_selected_by_its_bare_name_unless_a_source_has_it():
    graph = graph_of({"job.fetch": [], "job.crm": [], "stage.a": ["job.fetch"]})
    assert select(graph, ["fetch+"]) == replace(select(graph, ["job.fetch+"]), loads=["job.fetch", "stage.a"])
    assert select(graph, ["crm"]).loads == list(graph.loads)


def test_a_jobs_output_goes_to_stderr_as_text(capsys):
    Progress(None).said("job.fetch", "10 files\x1b[2J")
    assert capsys.readouterr() == ("", "job.fetch | 10 files?[2J\n")


def test_ctrl_c_cancels_a_query_of_duckdbs(lab):
    model(lab, {"a": DAILY}, {"sales": ["a"]})
    lab.edit("select id from dw.a", "select max(id * i % 7) as id from dw.a, range(1000000000000) as r(i)")
    process = lab.spawn("run", "--at", d(1).isoformat())
    try:
        assert any(line.startswith("... publish.sales") for line in process.stdout)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=20)
    finally:
        process.kill()
    assert (process.returncode, lab.rows("loadsmith.run", "load")) == (130, [("dw.a",), ("stage.a",)])


def with_job(lab, code):
    model(lab, {"a": DAILY}, {"sales": ["a"]})
    job = {"name": "task", "kind": "command", "source": "a", "reads": ["dw.a"], "command": [sys.executable, "-c", code]}
    lab.write("metadata/job.yaml", json.dumps({"jobs": [job]}))


def test_a_job_can_open_the_embedded_warehouse(lab):
    with_job(lab, "import duckdb; print(duckdb.connect('dw.duckdb').sql('from loadsmith.format').fetchall())")
    assert "job.task | [(" in lab.run(d(1))


def test_ctrl_c_stops_a_job(dw):
    with_job(dw, "import os, time; print(os.getpid(), flush=True); time.sleep(100)")
    process = dw.spawn("run", "--at", d(1).isoformat())
    try:
        pid = next(int(line.split()[-1]) for line in process.stdout if line.startswith("job.task | "))
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=20)
    finally:
        process.kill()
    assert (process.returncode, dw.rows("loadsmith.failing_loads")) == (130, [])
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
