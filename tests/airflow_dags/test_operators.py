"""What the operators make of a run's circumstances that are slow to bring about under a scheduler."""

import runpy
from datetime import UTC, datetime, timedelta

import pytest
from support.airflow_tasks import task_context
from support.areas import break_source, model

pytestmark = pytest.mark.usefixtures("airflow_home")


def execute(lab, due, clear_number=0):
    lab.cli("generate", "--out", lab.root / "out")
    [file] = lab.root.glob("out/dags/*.py")
    context = task_context("scheduled", due, clear_number=clear_number)
    runpy.run_path(file)["dag"].get_task("stage.a").execute(context)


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


def test_a_sweep_leaves_a_failed_job_to_a_person(lab):
    from airflow.sdk.exceptions import AirflowSkipException

    model(lab, {"a": "0 0 * * *"}, {"sales": "a"})
    lab.write("metadata/job.yaml", "jobs: [{name: mail, kind: command, command: exit 1, subject_area: sales}]")
    lab.cli("run", expect=1)
    lab.cli("generate", "--out", lab.root / "out")
    check = runpy.run_path(lab.root / "out/dags/acme.publish.sales.py")["dag"].get_task("check_dependencies")
    with pytest.raises(AirflowSkipException, match=r"job\.mail has failed"):
        check.execute(task_context("scheduled", datetime.now(UTC)))
    assert check.execute(task_context("manual", datetime.now(UTC)))["loads"] == ["job.mail"]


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


def test_a_time_out_is_the_loads_failure_and_is_told_and_not_retried(dw, slack):
    from airflow.sdk.exceptions import AirflowFailException
    from airflow.sdk.execution_time.timeout import timeout

    model(dw, {"a": "0 2 * * *"}, {})
    dw.source("a", "id", [(number,) for number in range(3000)])
    endless = "select max(x.id * y.id + y.id * z.id + z.id * w.id) as id from " + " cross join ".join(
        f"stage.a as {name}" for name in "xyzw"
    )
    dw.edit('"from": "stage.a"', f'"sql": "{endless}"')
    dw.edit('"name": "dw.a",', '"name": "dw.a", "timeout": "3s",')
    dw.environment(slack=slack.settings)
    dw.cli("run", "stage.a")
    dw.cli("generate", "--out", dw.root / "out")
    task = runpy.run_path(dw.root / "out/dags/acme.load.daily_0200_utc.py")["dag"].get_task("dw.a")
    with pytest.raises(AirflowFailException, match="time-out of 0:00:03"), timeout(task.execution_timeout.seconds):
        task.execute(task_context(max_tries=2))
    [(outcome, message)] = dw.query("SELECT outcome, message FROM loadsmith.run WHERE load = 'dw.a'")
    assert (outcome, "time-out" in message) == ("failed", True)
    [text] = slack.texts
    assert "dw.a failed" in text
