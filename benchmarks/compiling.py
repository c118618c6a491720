"""Times `generate`, and `validate` and `sql` after an edit, beside dbt on the same model.

dbt has its parse cache, writes neither manifest nor log, and connects to nothing. Its models hold only
their SELECT and their columns: it would wrap them in their load's SQL only when it ran them.
"""

import argparse
import json
import os
import re
import shutil
import statistics
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml
from contenders import PEER_VARIABLES
from model_size import write_model
from support.lab import Lab
from timing import timed, timed_loadsmith
from virtualenvs import PEERS, pinned, programs_of

LEAN = ["--no-populate-cache", "--no-introspect", "--log-level-file", "none", "--quiet", "--target", "PostgreSQL"]
TARGET = 6


def write_dbt_project(lab, is_bare):
    for name in ("dbt_project.yml", "profiles.yml"):
        lab.write(f"dbt/{name}", (PEERS / "dbt" / name).read_bytes())
    lab.write("dbt/models/sources.yml", "sources: [{name: crm, tables: [{name: t}]}]")
    for file in lab.root.glob("metadata/*/*.yaml"):
        [entity] = yaml.load(file.read_bytes(), yaml.CSafeLoader)["entities"]
        [load] = entity.get("loads", [{"from": "{{ source('crm', 't') }}"}])
        mapped = {name: f"{sql} as {name}" for name, sql in load.get("map", {}).items()}
        columns = ", ".join(mapped.get(name, name) for name in entity.get("columns", ()))
        sql = load.get("sql") or f"select {columns} from {load['from']} where {load.get('where', 'true')}"
        sql = re.sub(r"\b(stage|dw)\.(\w+)", r"{{ ref('\1_\2') }}", sql)
        lab.write(f"dbt/models/{(name := entity['name'].replace('.', '_'))}.sql", sql)
        if "columns" in entity and not is_bare:
            typed = [{"name": column, "data_type": type_} for column, type_ in entity["columns"].items()]
            lab.write(f"dbt/models/{name}.yml", json.dumps({"models": [{"name": name, "columns": typed}]}))


def dbt_compile(lab, *arguments):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    variables |= PEER_VARIABLES | {"HOME": str(lab.root), "PEER_DATABASE": "dw"}
    return timed([programs_of("dbt") / "dbt", "compile", *LEAN, *arguments], cwd=lab.root / "dbt", env=variables)[0]


def generate_cold(lab):
    for name in (".loadsmith", "out"):
        shutil.rmtree(lab.root / name, ignore_errors=True)
    return timed_loadsmith(lab, "generate", "--out", lab.root / "out")[0]


def edit(lab, file):
    lab.edit("trim(c0", "trim(c0 || 'x'", file)


def one_round(lab):
    seconds = {"generate": generate_cold(lab), "dbt": dbt_compile(lab)}
    for command in (["validate"], ["sql", "dw.t0"]):
        edit(lab, "metadata/dw/t0.yaml")
        seconds[command[0]] = timed_loadsmith(lab, *command)[0]
    edit(lab, "dbt/models/dw_t0.sql")
    return seconds | {"dbt one": dbt_compile(lab, "--select", "dw_t0")}


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("loads", nargs="?", type=int, default=2200)
    options.add_argument("--repeats", type=int, default=3)
    options.add_argument("--bare", action="store_true", help="declare no columns to dbt")
    chosen = options.parse_args()
    with TemporaryDirectory() as folder:
        write_model(lab := Lab(Path(folder)), chosen.loads)
        write_dbt_project(lab, chosen.bare)
        dbt_compile(lab)
        rounds = [one_round(lab) for _ in range(chosen.repeats)]
        made = [len(list(lab.root.glob(files))) for files in ("out/sql/*.sql", "dbt/target/compiled/**/*.sql")]
        assert made == [chosen.loads] * 2, made
    median = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
    print(f"| Work | Loadsmith | dbt {pinned('dbt', 'dbt-core')} | Times as fast |\n|---|---|---|---|")
    for ours, theirs in (("generate", "dbt"), ("validate", "dbt one"), ("sql", "dbt one")):
        ratio = median[theirs] / median[ours]
        verdict = "" if ratio >= TARGET else f", short of {TARGET}"
        print(f"| `{ours}` | {median[ours]:.2f} s | {median[theirs]:.2f} s | {ratio:.1f}{verdict} |")
