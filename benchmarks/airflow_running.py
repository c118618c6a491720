"""Runs the large model for two ticks under a real scheduler: tasks a minute, and how soon an area publishes."""

import argparse
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import timing  # noqa: F401 (it compiles Loadsmith's .pyc files)
from airflow_peers import DAG_FACTORY, PEER_DAG, batch_of, write_dag_factory
from airflow_waking import Waking
from model_size import TYPES, write_model
from support import postgres
from support.airflow_cluster import TUNED, airflow_cluster
from support.lab import Lab
from virtualenvs import programs_of

from loadsmith.runtime.context import Observer
from loadsmith.runtime.deployed import deployed_runtime
from loadsmith.runtime.loads import run_load

BATCH = "acme.load.daily_0200_utc"
AT_ONCE = "CORE__MAX_ACTIVE_TASKS_PER_DAG"
DAY = timedelta(days=1)
PATIENCE_SECONDS = 3600
VALUES = ("'text ' || n", "n * 1.25", "DATE '2026-01-01' + n", "n", "to_timestamp(1767225600 + n)")
COLUMNS = ", ".join(f"CAST({VALUES[n % 5]} AS {TYPES[n % 5]}) AS c{n}" for n in range(14))
SOURCE = f"CREATE TABLE t AS SELECT CAST(n AS bigint) AS id, {COLUMNS} FROM generate_series(1, 100) AS n"
OWN_IMPORTS = ("loadsmith.airflow.preload",)
PEER_IMPORTS = (
    "airflow.dag_processing.dagbag",
    "airflow.providers.common.sql.operators.sql",
    "airflow.providers.postgres.hooks.postgres",
    "dagfactory",
)


class Recorder(Observer):
    def __init__(self):
        self.statements = defaultdict(list)

    def started(self, load):
        self._load = load

    def executing(self, title, sql):
        self.statements[self._load].append(sql)


def seed(runtime, tick):
    """Loads the model once, so that the timed ticks find their tables. Returns each load's SQL for the peer.

    One statement can't read another database, so the peer's extracts copy a table of the warehouse. It keeps no ledger.
    """
    runtime.observer = recorder = Recorder()
    with runtime.staying_connected():
        for load in runtime.graph.loads:
            run_load(runtime, load, runtime.graph.schedule(load).latest(tick))
    names = ", ".join(["id", *(f"c{n}" for n in range(14))])

    def sql_of(node):
        copy = [f"INSERT INTO {node.id} ({names}, _batch) SELECT {names}, 1000 FROM t"] if node.is_extract else []
        return ";\n".join(copy + recorder.statements[node.id])

    return sql_of


def rate(airflow, dag, run):
    """The run's tasks that have succeeded, and how many a minute that makes."""
    [(count, took, failed)] = airflow.select(
        "SELECT count(*) FILTER (WHERE state = 'success'), max(end_date) - min(start_date), "
        "min(task_id) FILTER (WHERE state IN ('failed', 'up_for_retry')) "
        f"FROM task_instance WHERE dag_id = '{dag}' AND run_id = '{run}'"
    )
    assert not failed, airflow.logs(dag, failed)[-3000:]
    return count, count / took.total_seconds() * 60 if count else 0


def has_ended(airflow, dag, run):
    return airflow.select(f"SELECT 1 FROM dag_run WHERE (dag_id, run_id) = ('{dag}', '{run}') AND end_date IS NOT NULL")


def peer_rate(folder, server, warehouse, nodes, sql_of, settings, seconds):
    file = write_dag_factory(folder / "dags", nodes, sql_of)
    python, variables = programs_of("airflow") / "python", {"AIRFLOW_CONN_WAREHOUSE": warehouse}
    with airflow_cluster(
        folder / "home", server, file.parent, settings, python=python, preload=PEER_IMPORTS, **variables
    ) as airflow:
        airflow.await_dags([PEER_DAG])
        airflow.pause(PEER_DAG, False)
        run = airflow.trigger(PEER_DAG)
        airflow.wait_until(lambda: rate(airflow, PEER_DAG, run)[0])
        end = time.monotonic() + seconds
        airflow.wait_until(lambda: time.monotonic() > end or has_ended(airflow, PEER_DAG, run), seconds + 60)
        # The tasks under way are let finish, so that none of its work goes uncounted.
        airflow.pause(PEER_DAG)
        busy = "SELECT 1 FROM task_instance WHERE state IN ('queued', 'running')"
        airflow.wait_until(lambda: not airflow.select(busy))
        return rate(airflow, PEER_DAG, run)


def finish(airflow, run, graph, lab, cutoffs):
    """Waits for the batch and its areas, and checks that each area's loads ran once for each cutoff so far."""
    airflow.wait_until(lambda: has_ended(airflow, BATCH, run), PATIENCE_SECONDS)
    airflow.pause(BATCH)
    count, per_minute = rate(airflow, BATCH, run)
    assert count == len(batch_of(graph)), count
    wanted = sorted((load, cutoff) for loads in graph.area_loads.values() for load in loads for cutoff in cutoffs)
    published = "SELECT load, tick FROM loadsmith.run WHERE load LIKE 'publish.%' AND outcome = 'succeeded'"
    busy = (
        f"SELECT 1 FROM dag_run WHERE end_date IS NULL AND dag_id <> '{BATCH}' UNION SELECT 1 FROM asset_dag_run_queue"
    )
    airflow.wait_until(lambda: not airflow.select(busy))
    assert sorted(lab.query(published)) == wanted, "Not every area has published exactly once for each tick."
    return per_minute


def main(folder, server, asked):
    lab, source = Lab(folder / "acme", server.new_database()), server.new_database()
    for database in (source, lab.warehouse):
        postgres.execute(database, SOURCE)
    lab.connect(crm=source)
    write_model(lab, asked.loads)
    lab.cli("generate", "--out", out := folder / "out")
    runtime = deployed_runtime(out / "dags", "acme", print)
    graph = runtime.graph
    second = graph.sources["s0"].latest(datetime.now(UTC))
    cutoffs = [graph.areas["a0"].latest(tick) for tick in (second - 2 * DAY, second - DAY, second)]
    sql_of = seed(runtime, second - 2 * DAY)

    peers, nodes, settings = None, batch_of(graph), TUNED | {AT_ONCE: asked.at_once}
    if asked.sample:
        copy = f"CREATE DATABASE peer TEMPLATE {lab.warehouse.rpartition('/')[2]}"
        postgres.execute(server.url(), copy)
        count, peers = peer_rate(folder / "peer", server, server.url("peer"), nodes, sql_of, settings, asked.sample)
        print(f"{DAG_FACTORY}: {peers:.0f} tasks a minute, over {count} of {len(nodes):,} tasks", flush=True)

    waking = Waking(folder / "probe", server.new_database(), out)
    areas = [f"acme.publish.{area}" for area in graph.areas]
    with airflow_cluster(folder / "home", server, out / "dags", settings, preload=OWN_IMPORTS) as airflow:
        airflow.await_dags([BATCH, *areas, *waking.dags])
        for dag in (*areas, *waking.dags):
            airflow.pause(dag, False)
        airflow.wait_until(lambda: airflow.has_succeeded("dw.last"))
        airflow.wait_until_idle()
        if asked.wakings:
            waking.report(airflow, "idle", asked.wakings)

        # The first tick is yesterday's, and is triggered. The scheduler starts today's when that has ended.
        postgres.execute(source, "UPDATE t SET c3 = c3 + 1 WHERE id <= 7")
        run = airflow.trigger(BATCH, second - DAY)
        airflow.pause(BATCH, False)
        own = finish(airflow, run, graph, lab, cutoffs[:2])
        beside = f", {own / peers:.1f} times {DAG_FACTORY}'s" if peers else ""
        print(f"Loadsmith, first tick: {own:.0f} tasks a minute{beside}", flush=True)

        postgres.execute(source, "UPDATE t SET c3 = c3 + 1 WHERE id <= 7")
        airflow.pause(BATCH, False)
        run = f"scheduled__{second.isoformat()}"
        airflow.wait_until(lambda: rate(airflow, BATCH, run)[0])
        if asked.wakings:
            waking.report(airflow, "beside the batch", asked.wakings)
            if has_ended(airflow, BATCH, run):
                print("The batch ended before those were all measured. Use more loads.")
        own = finish(airflow, run, graph, lab, cutoffs)
        print(f"Loadsmith, second tick, beside the waking DAGs: {own:.0f} tasks a minute")
        print(f"Each of the {len(areas)} areas has published exactly once for each tick.")


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--loads", type=int, default=2200)
    options.add_argument("--sample", type=int, default=60, help="seconds of dag-factory's run; 0 for none")
    options.add_argument("--wakings", type=int, default=5, help="how many of each kind to time; 0 for none")
    options.add_argument("--at-once", type=int, default=TUNED[AT_ONCE], help="max_active_tasks_per_dag, for both")
    with TemporaryDirectory() as scratch, postgres.running_server(postgres.find_programs()) as running:
        main(Path(scratch), running, options.parse_args())
