"""The one-off DAG that `generate` writes for selectors."""

import runpy
from datetime import UTC, datetime

import pytest
from support.airflow_tasks import task_context
from support.areas import model

pytestmark = pytest.mark.usefixtures("airflow_home")
SOURCES = {"a": "0 0 * * *", "b": "0 0 * * *"}


def reload_dag(lab, *arguments):
    [dag] = lab.json("generate", "--out", lab.root / "out", *arguments)["dags"]
    return runpy.run_path(lab.root / f"out/dags/{dag}.py")["dag"]


def execute(dag, **conf):
    """Returns the assets that its tasks have woken."""
    context = task_context(conf=conf)
    for task in dag.tasks:
        task.execute(context)
    return {asset.name for assets in context["outlet_events"].values() for asset in assets}


def files(lab):
    return {path: path.read_bytes() for path in (lab.root / "out").rglob("*") if path.is_file()}


def test_it_has_just_those_loads_in_order_and_no_schedule(lab):
    model(lab, SOURCES, {"sales": "ab"})
    dag = reload_dag(lab, "stage.a", "sales")
    assert (dag.dag_id, dag.schedule) == ("acme.reload.sales-stage.a", None)
    assert {task.task_id: task.upstream_task_ids for task in dag.tasks} == {
        "stage.a": set(),
        "publish.sales": {"stage.a"},
    }
    assert "Did you mean stage.a?" in lab.cli("generate", "--out", lab.root / "out", "stage.aa", expect=2)


def test_it_and_the_projects_other_files_leave_each_other_alone(lab):
    model(lab, SOURCES, {"sales": "ab"})
    lab.cli("generate", "--out", lab.root / "out")
    plain = files(lab)
    model(lab, {"a": "0 3 * * *"}, {})
    reload_dag(lab, "+dw.a")
    own = dict(files(lab).items() - plain.items())
    assert plain.items() < files(lab).items()
    lab.cli("generate", "--out", lab.root / "out")
    assert own.items() < files(lab).items()


def test_it_loads_the_latest_tick_again_and_wakes_the_areas_that_it_does_not_publish(lab):
    model(lab, SOURCES, {"sales": "a", "stock": "ab", "people": "b"})
    lab.cli("run")
    lab.source("a", "id", [(2,)])
    assert execute(reload_dag(lab, "+publish.sales")) == {"acme.ready.stock"}
    assert (lab.rows("publish.sales"), lab.rows("publish.stock")) == ([(2,)], [(1,), (1,)])
    assert lab.succeeded("stage.a") == [datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)] * 2


def test_an_areas_load_is_skipped_unless_its_cutoff_is_covered(lab):
    from airflow.sdk.exceptions import AirflowSkipException

    model(lab, SOURCES, {"sales": "ab"})
    with pytest.raises(AirflowSkipException, match=r"dw\.b for .*has not run"):
        execute(reload_dag(lab, "stage.a+"))
    assert (len(lab.succeeded("dw.a")), lab.succeeded("publish.sales")) == (1, [])


def test_full_reads_what_an_incremental_extract_has_gone_past(lab):
    model(lab, {"a": "0 0 * * *"}, {})
    lab.edit('"table": "a"', '"table": "a", "incremental": {"column": "id", "lookback": 0}')
    lab.edit('"name": "dw.a",', '"name": "dw.a", "pattern": "merge", "key": ["id"],')
    lab.cli("run")
    lab.source("a", "id", [(0,), (1,)])
    execute(reload_dag(lab, "a"))
    assert lab.rows("dw.a", "id") == [(1,)]
    execute(reload_dag(lab, "a"), full=True)
    assert lab.rows("dw.a", "id") == [(0,), (1,)]


def test_after_the_first_environment_it_runs_the_promoted_release(lab):
    lab.write("loadsmith.yaml", "name: acme\npromotion: [dev, test]\n")
    lab.environment("test", warehouse="duckdb:///test.duckdb")
    model(lab, SOURCES, {})
    lab.release("dev", "test")
    lab.edit('"from": "stage.a"', '"from": "stage.a", "map": {"id": "id + 10"}')

    def statements(*options):
        task = reload_dag(lab, "dw.a", *options).get_task("dw.a")
        task.render_template_fields({})
        return task.sql

    assert "+ 10" not in statements("--env", "test")
    assert "+ 10" in statements("--env", "test", "--model")
    assert "+ 10" in statements()
