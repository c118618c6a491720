"""Promotion, rollback and alerts with a real scheduler."""

import contextlib
import json
import os
import signal
from datetime import UTC, datetime, timedelta

import pytest
from support import postgres
from support.airflow import airflow_up
from support.areas import model
from support.lab import Lab

pytestmark = pytest.mark.xdist_group("releases")
PUBLISH = "acme.publish.sales"


def start(lab, slack, monkeypatch):
    """A model that has been promoted once, whose later promotions go through Airflow's API."""
    tick = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(hours=1)
    cutoff = tick - timedelta(hours=1)
    model(
        lab, {"a": f"{tick.minute} {tick.hour} * * *"}, {"sales": ["a"]}, sales=f"{cutoff.minute} {cutoff.hour} * * *"
    )
    lab.edit('"name": "a",', '"name": "a", "retries": 0,')
    lab.environment(slack=slack.settings)
    lab.release()
    lab.write(".loadsmith/airflow/dev/passwords.json", json.dumps({"admin": "only-a-test"}))
    monkeypatch.setenv("API_PASSWORD", "only-a-test")
    monkeypatch.setenv("AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL", "5")
    port = postgres.free_port()
    api = {"url": f"http://127.0.0.1:{port}", "username": "admin", "password": "${API_PASSWORD}", "timeout": "3m"}
    lab.environment(airflow={"api": api})
    return port, f"acme.load.daily_{tick:%H%M}_utc"


def trigger(airflow, dag, **conf):
    run = airflow.call("POST", f"/dags/{dag}/dagRuns", logical_date=None, conf=conf)
    airflow.wait_until_idle()
    return run["dag_run_id"]


def test_p2_airflow_runs_a_promoted_release_a_hotfix_and_after_rollback_the_one_before(
    tmp_path, postgres_server, slack, monkeypatch
):
    lab = Lab(tmp_path, postgres_server.new_database())
    port, batch = start(lab, slack, monkeypatch)

    def last_run():
        return lab.query("SELECT release, outcome FROM loadsmith.run WHERE load = 'dw.a' ORDER BY started_at")[-1]

    with airflow_up(lab, port=port) as airflow:
        airflow.wait_until(lambda: airflow.has_succeeded("publish.sales"))
        assert last_run() == ("1", "succeeded")

        # A release whose load fails: its pool is made, and the failure reaches Slack.
        lab.edit('"from": "stage.a"', '"from": "stage.a", "map": {"id": "cast(id / 0 as bigint)"}')
        lab.edit('"retries": 0,', '"retries": 0, "max_parallel": 1,')
        lab.release()
        assert airflow.call("GET", "/pools/acme.a")["slots"] == 1
        run_id = trigger(airflow, batch)
        assert last_run() == ("2", "failed")
        [text] = slack.texts
        assert all(part in text for part in ("dw.a failed", "division by zero", "sales", f"/dags/{batch}/runs/"))

        # P2: the cleared task runs the hotfix.
        lab.edit("id / 0", "id + 10")
        lab.release()
        airflow.call("POST", f"/dags/{batch}/clearTaskInstances", dag_run_id=run_id, only_failed=True, dry_run=False)
        airflow.wait_until(lambda: lab.rows("publish.sales") == [(11,)])
        airflow.wait_until_idle()
        assert last_run() == ("3", "succeeded")
        assert [message["text"] for message in slack.messages[1:]] == ["acme dev: recovered"]

        lab.edit("id + 10", "id + 20")
        lab.release()
        trigger(airflow, batch)
        assert (last_run(), lab.rows("publish.sales")) == (("4", "succeeded"), [(21,)])
        lab.cli("rollback")
        trigger(airflow, batch)
        assert (last_run(), lab.rows("publish.sales")) == (("3", "succeeded"), [(11,)])

        # A release that Airflow can't import is taken back.
        lab.write("templates/airflow/publish.py.j2", "import airflow, no_such_module  # dag")
        output = lab.release(expect=1)
        assert "no_such_module" in output
        assert "Release 3 is back in dev" in output
        assert lab.deployed() == lab.json("release", "list")["environments"]["dev"]["version"] == "3"


def test_a3_r11_killed_workers_alert_and_lose_no_publish(tmp_path, postgres_server, slack, monkeypatch):
    lab = Lab(tmp_path, postgres_server.new_database())
    port, batch = start(lab, slack, monkeypatch)
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"

    with postgres.psycopg.connect(lab.warehouse) as gate, contextlib.ExitStack() as stack:
        gate.execute("LOCK dw.a")
        airflow = stack.enter_context(airflow_up(lab, port=port))
        airflow.wait_until(lambda: lab.query(waiting) == [(1,)])
        [(pid,)] = airflow.select("SELECT pid FROM task_instance WHERE task_id = 'dw.a' AND state = 'running'")
        os.kill(pid, signal.SIGKILL)
        gate.commit()

        # A3: no callback of the task's runs, and an alert still comes.
        airflow.wait_until(lambda: slack.messages)
        assert "dw.a failed" in slack.texts[0]
        assert "worker is killed" in slack.texts[0]

        # R11: the load commits and nobody wakes the area. The timetable's next sweep publishes it.
        airflow.wait_until_idle()
        lab.cli("run", "dw.a")
        sweep = datetime.now(UTC).replace(second=0, microsecond=0)
        airflow.make_due(PUBLISH, sweep)
        airflow.wait_until(lambda: airflow.has_succeeded("publish.sales"))
        assert [run_type for run_type, *_ in airflow.tasks("publish.sales")] == ["scheduled"]
        assert "failed" in {state for *_, state in airflow.runs(batch)}
        assert {state for *_, state in airflow.runs("acme.alerts")} <= {"success", "running", "queued"}
        assert airflow.has_succeeded("send_alerts")
    assert lab.rows("publish.sales") == [(1,)]
