"""Times `generate`, `status` and the readiness check on a model, and on one ten times its size.

The ledger is on PostgreSQL. It is filled directly, with two weeks of runs and a last night that is half done.
"""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from model_size import write_model
from stand import running_server
from support.lab import Lab
from timing import timed, timed_loadsmith

from loadsmith.runtime.deployed import deployed_runtime
from loadsmith.runtime.records import LoadState, Run

NIGHTS = 14
# What the dependency check does, without Airflow around it.
CHECK = """
import datetime, pathlib, sys
from loadsmith.runtime.deployed import deployed_runtime
from loadsmith.runtime.readiness import assess, involved
runtime = deployed_runtime(pathlib.Path(sys.argv[1]), "acme", print)
states = runtime.states(involved(runtime.graph, "a0"))
assert assess(runtime.graph, states, "a0", datetime.datetime.now(datetime.UTC)).missing
"""


def fill_ledger(dags):
    runtime = deployed_runtime(dags, "acme", print)
    graph, now, runs, states = runtime.graph, datetime.now(UTC), [], []
    for place, node in enumerate(graph.loads.values()):
        last = graph.schedule(node.id).latest(now) - timedelta(days=place >= len(graph.loads) / 2)
        for tick in (last - timedelta(days=back) for back in reversed(range(NIGHTS))):
            start, end = (tick + timedelta(seconds=place / 5 + more) for more in (0, 1))
            runs.append(Run(node.id, tick, "succeeded", graph.release, "airflow a scheduled__b try 1", start, end, 100))
        states.append(LoadState(node.entity, node.name, node.origin, last, finished_at=end, digest=node.digest))
    with runtime.warehouse.session() as session:
        runtime.prepare(session, [])
        runtime.ledger(session).add(*runs)
        runtime.ledger(session).add(*states)
        session.execute("VACUUM ANALYZE")


def measure(server, loads):
    with TemporaryDirectory() as folder:
        write_model(lab := Lab(Path(folder), server.new_database()), loads)
        figures = {"`generate`": timed_loadsmith(lab, "generate", "--out", lab.root / "out")}
        lab.edit("trim(c0)", "upper(c0)", "metadata/dw/t0.yaml")
        figures["`sql` after an edit"] = timed_loadsmith(lab, "sql", "dw.t0")
        fill_ledger(lab.root / "out/dags")
        figures["`status`"] = timed_loadsmith(lab, "status")
        figures["`status` of one area"] = timed_loadsmith(lab, "status", "a0")
        return figures | {"The readiness check": timed([sys.executable, "-c", CHECK, lab.root / "out/dags"])}


if __name__ == "__main__":
    loads = int(sys.argv[1]) if len(sys.argv) > 1 else 2200
    with running_server() as server:
        small, large = (measure(server, size) for size in (loads, 10 * loads))
    print(f"| Work | {loads:,} loads | {10 * loads:,} loads | Times as long |\n|---|---|---|---|")
    for work in small:
        cells = (f"{seconds:.2f} s, {megabytes:.0f} MB" for seconds, megabytes in (small[work], large[work]))
        print(f"| {work} | {' | '.join(cells)} | {large[work][0] / small[work][0]:.1f} |")
