"""Times the parsing of the largest DAG beside dag-factory and Cosmos, and then alone on a larger model."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import timing  # noqa: F401 (it compiles Loadsmith's .pyc files)
from airflow_peers import COSMOS, DAG_FACTORY, batch_of, peer_environment, write_cosmos, write_dag_factory
from model_size import write_model
from support.lab import Lab
from virtualenvs import PEERS, programs_of

from loadsmith.runtime.deployed import deployed_runtime

SQL_OPERATOR = "airflow.providers.common.sql.operators.sql"
# Airflow's defaults for [core] dagbag_import_timeout and [dag_processor] dag_file_processor_timeout.
IMPORT_SECONDS, PROCESSOR_SECONDS = 30, 50


def generated(folder, loads):
    """The batch's DAG file, and its loads."""
    write_model(lab := Lab(folder), loads)
    lab.cli("generate", "--out", folder / "out")
    [file] = folder.glob("out/dags/acme.load.*.py")
    return file, batch_of(deployed_runtime(file.parent, "acme", print).graph)


def measured(python, file, nodes, times, *modules):
    """Median CPU seconds: to parse, and for all that the DAG processor does with the file."""
    environment = peer_environment(file.parents[1] / "home") | {"AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "0"}
    command = [python, PEERS / "airflow/parse.py", file, str(times), *modules]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stdout[-3000:] + done.stderr[-3000:])
    runs = [json.loads(line.partition(" ")[2]) for line in done.stdout.splitlines() if line.startswith("measured ")]
    assert (runs[0]["tasks"], runs[0]["edges"]) == (len(nodes), sum(len(node.inputs) for node in nodes)), runs
    return median(run["parse"] for run in runs), median(run["whole"] for run in runs)


def beside_peers(folder, loads, times):
    file, nodes = generated(folder / "loadsmith", loads)
    python = programs_of("airflow") / "python"
    factory = write_dag_factory(folder / "factory", nodes, lambda node: "SELECT 1")
    contenders = {
        "Loadsmith": (sys.executable, file, ["loadsmith.airflow"]),
        DAG_FACTORY: (python, factory, ["dagfactory", SQL_OPERATOR]),
        COSMOS: (python, write_cosmos(folder / "cosmos", nodes), ["cosmos", "cosmos.operators.local"]),
    }
    print(f"| A DAG of {len(nodes):,} tasks | Parse | Times Loadsmith's | With serializing | Times Loadsmith's |")
    own = None
    for name, (program, dag_file, modules) in contenders.items():
        seconds = measured(program, dag_file, nodes, times, *modules)
        own = own or seconds
        cells = (f"{theirs:.2f} s | {theirs / ours:.1f}" for theirs, ours in zip(seconds, own, strict=True))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def against_time_outs(folder, loads):
    file, nodes = generated(folder, loads)
    parse, whole = measured(sys.executable, file, nodes, 1)
    print(f"\n{len(nodes):,} tasks: parsed in {parse:.1f} s, of the import time-out's {IMPORT_SECONDS} s.")
    print(f"With serializing: {whole:.1f} s, of the DAG processor's {PROCESSOR_SECONDS} s.")


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--loads", type=int, default=2200)
    options.add_argument("--larger", type=int, default=10, help="how many times larger the second model is; 0 for none")
    options.add_argument("--times", type=int, default=5)
    asked = options.parse_args()
    with TemporaryDirectory() as scratch:
        beside_peers(Path(scratch), asked.loads, asked.times)
        if asked.larger:
            against_time_outs(Path(scratch, "larger"), asked.loads * asked.larger)
