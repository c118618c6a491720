"""What the operators make of a run's circumstances that are slow to bring about under a scheduler."""

import runpy
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from support.areas import break_source, model

pytestmark = pytest.mark.usefixtures("airflow_home")


def execute(lab, due, clear_number=0):
    lab.cli("generate", "--out", lab.root / "out")
    [file] = lab.root.glob("out/dags/*.py")
    run = SimpleNamespace(run_type="scheduled", clear_number=clear_number, logical_date=due, run_after=due, conf=None)
    instance = SimpleNamespace(dag_id="dag", run_id="run", try_number=1 + clear_number, max_tries=0, log_url=None)
    runpy.run_path(file)["dag"].get_task("stage.a").execute({"dag_run": run, "ti": instance})


def test_only_a_fault_that_may_pass_is_retried(lab):
    from airflow.sdk.exceptions import AirflowException, AirflowFailException

    model(lab, {"a": "0 2 * * *"}, {})
    break_source(lab, "a")
    with pytest.raises(AirflowFailException, match="has no column id"):
        execute(lab, datetime.now(UTC))
    (lab.root / "crm.db").unlink()
    with pytest.raises(AirflowException, match="does not exist") as raised:
        execute(lab, datetime.now(UTC))
    assert raised.type is AirflowException


def test_a_late_run_that_is_cleared_loads_the_tick_that_it_failed_for(lab):
    model(lab, {"a": "0 * * * *"}, {})
    break_source(lab, "a")
    due = datetime.now(UTC) - timedelta(hours=3)
    with pytest.raises(Exception, match="has no column id"):
        execute(lab, due)
    [(failed_for,)] = lab.rows("loadsmith.run", "tick")
    lab.source("a", "id", [(1,)])
    execute(lab, due, clear_number=1)
    assert lab.succeeded("stage.a") == [failed_for]
    assert failed_for > due
