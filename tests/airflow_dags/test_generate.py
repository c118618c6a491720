"""The generated files, as Airflow's SDK reads them."""

import json
import os
import runpy
import subprocess
import sys

import pytest
from support.areas import model
from support.lab import CRM, d

from loadsmith.resources import TEMPLATES

pytestmark = pytest.mark.usefixtures("airflow_home")
NASTY = "''' \"\"\" {{ x }} {{ window_end }} {% if %} %s :name $1; \\ ```\nsecond line -- .sql"


def dags(lab):
    lab.cli("generate", "--out", lab.root / "out")
    found = (runpy.run_path(path)["dag"] for path in sorted(lab.root.glob("out/dags/*.py")))
    return {dag.dag_id: dag for dag in found}


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_r12_one_batch_for_each_start_time(lab):
    model(lab, {"a": "0 2 * * *", "b": "00 02 * * *", "c": "0 2 * * 0-6", "d": "0 2 * * sun-sat"}, {"sales": "abcd"})
    lab.edit('"name": "d",', '"name": "d", "timezone": "Europe/Helsinki",')
    found = dags(lab)
    assert list(found) == ["acme.load.daily_0200_europe_helsinki", "acme.load.daily_0200_utc", "acme.publish.sales"]
    groups = found["acme.load.daily_0200_utc"].task_group.children
    assert {name: list(group.children) for name, group in groups.items()} == {
        n: [f"stage.{n}", f"dw.{n}"] for n in "abc"
    }


def test_a_publish_dag_starts_with_the_check_and_has_no_sensor(lab):
    from airflow.sdk import BaseSensorOperator

    model(lab, {"a": "0 2 * * *"}, {"sales": "a"})
    found = dags(lab)
    [check] = found["acme.publish.sales"].roots
    assert (check.task_type, check.downstream_task_ids) == ("DependencyCheckOperator", {"publish.sales"})
    assert found["acme.load.daily_0200_utc"].get_task("dw.a").upstream_task_ids == {"stage.a"}
    assert not any(isinstance(task, BaseSensorOperator) for dag in found.values() for task in dag.tasks)


def test_a_worker_builds_only_its_own_task(lab, monkeypatch):
    model(lab, {"a": "0 2 * * *", "b": "0 2 * * *"}, {})
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_TASK_ID", "dw.b")
    assert dags(lab)["acme.load.daily_0200_utc"].task_ids == ["dw.b"]


def test_publishing_goes_before_dw_before_stage_and_long_chains_go_first(lab):
    model(lab, dict.fromkeys(("long", "short"), "0 2 * * *"), {"x": ["long"], "y": ["publish.x"]})
    weights = {task.task_id: task.priority_weight for dag in dags(lab).values() for task in dag.tasks}
    order = ["check_dependencies", "publish.x", "publish.y", "dw.long", "dw.short", "stage.long", "stage.short"]
    assert sorted(weights, key=weights.get, reverse=True) == order
    assert len(set(weights.values())) == len(order)


def test_a_large_dag_has_the_same_tasks_as_rows_that_it_would_have_as_calls(lab, monkeypatch):
    model(lab, {f"s{number}": "0 2 * * *" for number in range(51)}, {"sales": ["s1"]})
    lab.edit('"name": "dw.s1",', f'"name": "dw.s1", "description": {json.dumps(NASTY + chr(0x2028) + "é")},')
    lab.edit('"name": "s1",', '"name": "s1", "max_parallel": 1,')
    batch = lab.root / "out/dags/acme.load.daily_0200_utc.py"
    fields = ("doc_md", "upstream_task_ids", "downstream_task_ids", "outlets", "pool", "priority_weight", "retries")

    def tasks():
        found = dags(lab)[batch.stem].tasks
        return {task.task_id: [task.task_group.group_id, *(getattr(task, name) for name in fields)] for task in found}

    as_rows = tasks()
    assert "add_rows" in batch.read_text()
    with monkeypatch.context() as on_worker:
        on_worker.setenv("_AIRFLOW_PARSING_CONTEXT_TASK_ID", "dw.s1")
        assert {task: values[1] for task, values in tasks().items()} == {"dw.s1": as_rows["dw.s1"][1]}
    # A project's own macro for calls is used at any size.
    calls, _ = (TEMPLATES / "airflow/_task.py.j2").read_text().split("{# For a large DAG")
    lab.write("templates/airflow/_task.py.j2", calls.encode())
    assert tasks() == as_rows
    assert "add_rows" not in batch.read_text()


def test_m4_the_same_model_gives_the_same_bytes(lab):
    model(lab, dict.fromkeys("abcd", "0 2 * * *"), {"x": "abc", "y": "dcb", "z": ["publish.y", "publish.x"]})

    def generate(folder, seed):
        process = lab.spawn("generate", "--out", lab.root / folder, env=os.environ | {"PYTHONHASHSEED": seed})
        assert process.wait() == 0
        return files(lab.root / folder)

    first = generate("first", "1")
    for table in ("source", "subject_area", "entity", "attribute", "load", "extract"):
        lab.metadata_db(f"UPDATE {table} SET rowid = -rowid")
    assert generate("second", "2") == first
    assert not any(b"datetime.now" in content for content in first.values())


def test_generating_again_touches_only_what_changed(lab):
    model(lab, {"a": "0 2 * * *", "b": "0 3 * * *"}, {})
    theirs = [lab.write("out/dags/theirs.py", "dag = type('Dag', (), {'dag_id': 0})"), lab.write("out/sql/x.sql", "")]
    dags(lab)
    kept = lab.root / "out/dags/acme.load.daily_0200_utc.py"
    written = kept.stat().st_mtime_ns
    model(lab, {"a": "0 2 * * *"}, {})
    dags(lab)
    assert kept.stat().st_mtime_ns == written
    assert all(path.exists() for path in theirs)
    assert not [path for path in files(lab.root / "out") if ".b." in path.name or "0300" in path.name]


def test_m5_dags_import_with_no_database_and_none_of_the_compiler(lab):
    lab.warehouse = "postgresql://etl:${UNSET_PASSWORD}@127.0.0.1:1/dw"
    lab.connect()
    model(lab, {"a": "0 2 * * *"}, {"sales": "a"})
    dags(lab)
    (lab.root / ".loadsmith/metadata.db").unlink()
    code = "import glob, runpy, sys; [runpy.run_path(f) for f in glob.glob('*.py')]; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=lab.root / "out/dags", text=True).split()
    assert "loadsmith.airflow" in modules
    assert not {"loadsmith.runtime", "sqlglot", "duckdb"} & set(modules)


def test_m6_users_text_stays_text(dw):
    literal = "'" + NASTY.replace("'", "''") + "'"
    quoted = '"' + (column := "%s :a {{ x }};'\"\n").replace('"', '""') + '"'
    entities = [
        {
            "name": "stage.t",
            "source": "crm",
            "extract": {"sql": f"select {literal} as {quoted}"},
            "columns": {column: "text"},
        },
        {
            "name": "dw.t",
            "description": NASTY,
            "owner": NASTY,
            "pattern": "history",
            "key": [column],
            "loads": [{"sql": (sql := f"select {quoted}, {literal} as b from stage.t")}],
        },
    ]
    dw.model(CRM, f"entities: {json.dumps(entities)}")
    dw.source("unused", "id", [])
    dw.run(d(1))
    assert dw.rows("dw.t", f"{quoted}, b") == [(NASTY, NASTY)]

    task = dags(dw)["acme.load.daily_0200_utc"].get_task("dw.t")
    assert (task.owner, task.doc_md) == (NASTY, f"{NASTY}\n\n````sql\n{sql}\n````")
    task.render_template_fields({"x": "rendered"})
    assert literal in task.sql
    assert 'INSERT INTO "dw"."t"' in task.sql


def test_a_projects_template_overrides_the_built_in_one(lab):
    model(lab, {"a": "0 2 * * *"}, {})
    lab.run(d(1))
    lab.write("templates/sql/replace.sql.j2", "{% call step.delete('Ours', target) %}t.id = {{ 40 + 2 }}{% endcall %}")
    assert "t.id = 42" in lab.cli("sql", "dw.a")
    lab.write("templates/sql/replace.sql.j2", b"\n{{ misspelt }}")
    assert "replace.sql.j2:2: error: 'misspelt' is undefined" in lab.cli("sql", "dw.a", expect=2)
