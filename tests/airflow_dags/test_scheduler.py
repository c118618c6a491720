"""Generated DAGs under a real scheduler, with two worker slots."""

from datetime import UTC, datetime, timedelta

import pytest
from support import postgres, tpch
from support.airflow import airflow_up
from support.areas import break_source, model
from support.lab import Lab

pytestmark = pytest.mark.xdist_group("scheduler")


def daily(moment):
    return f"{moment.minute} {moment.hour} * * *"


def batch_dag(moment):
    return f"acme.load.daily_{moment:%H%M}_utc"


@pytest.fixture
def now():
    return datetime.now(UTC).replace(second=0, microsecond=0)


def test_r1_r6_r7_areas_publish_by_themselves_on_duckdb(lab, now):
    tick, cutoff = now - timedelta(hours=1), now - timedelta(hours=2)
    areas = {f"area{number}": ["orders"] for number in range(20)} | {"people": ["hr"], "board": ["publish.people"]}
    model(lab, dict.fromkeys(("orders", "hr"), daily(tick)), areas, **dict.fromkeys(areas, daily(cutoff)))
    lab.edit('"name": "orders",', '"name": "orders", "max_parallel": 1,')
    break_source(lab, "hr")
    with airflow_up(lab) as airflow:
        # R1 and R6: all twenty publish through two slots, although their batch fails.
        airflow.wait_until(lambda: all(airflow.has_succeeded(f"publish.area{number}") for number in range(20)))
        airflow.wait_until_idle()
        [(run_id, _, state)] = airflow.runs(batch_dag(tick))
        assert state == "failed"
        assert "has no column id" in airflow.logs(batch_dag(tick), "stage.hr")
        assert {state for *_, state in airflow.runs("acme.publish.people")} == {"success"}
        assert "stage.hr for" in airflow.logs("acme.publish.people", "check_dependencies")
        assert not airflow.tasks("publish.people")

        # R7: clearing the failed task is all that a person does.
        lab.source("hr", "id", [(1,)])
        clearing = {"dag_run_id": run_id, "only_failed": True, "dry_run": False}
        airflow.call("POST", f"/dags/{batch_dag(tick)}/clearTaskInstances", **clearing)
        airflow.wait_until(lambda: airflow.has_succeeded("publish.board"))
        airflow.wait_until_idle()
        instance = airflow.call("GET", f"/dags/{batch_dag(tick)}/dagRuns/{run_id}/taskInstances/dw.orders")
        assert 'INSERT INTO "dw"."orders"' in instance["rendered_fields"]["sql"]
    for area in areas:
        assert lab.succeeded(f"publish.{area}") == [cutoff], area


def test_r5_r10_r14_one_publish_and_one_run_for_each_tick(tmp_path, postgres_server, now):
    lab = Lab(tmp_path, postgres_server.new_database())
    tick, cutoff = now - timedelta(hours=1), now - timedelta(hours=2)
    model(lab, dict.fromkeys("ab", daily(tick)), {"sales": "ab"}, sales=daily(cutoff))
    lab.edit("select id from dw.a union all select id from dw.b", "select {{ window_start }} as opens from dw.a, dw.b")
    lab.run(tick - timedelta(days=4))
    batch, publish = batch_dag(tick), "acme.publish.sales"

    with postgres.psycopg.connect(lab.warehouse) as gate:
        gate.execute("LOCK dw.a, dw.b")
        with airflow_up(lab) as airflow:
            # R5: the last two loads wait at a lock, and are let go together.
            waiting = (
                "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
            )
            airflow.wait_until(lambda: lab.query(waiting) == [(2,)])
            gate.commit()
            airflow.wait_until(lambda: airflow.has_succeeded("publish.sales"))
            airflow.wait_until_idle()
            assert lab.succeeded("publish.sales") == [cutoff - timedelta(days=4), cutoff]
            assert lab.rows("publish.sales") == [(cutoff - timedelta(days=4),)]

            # R14: after an outage, the scheduler starts the run that it had planned before it.
            airflow.make_due(batch, tick - timedelta(days=3))
            airflow.wait_until(lambda: airflow.runs(batch))
            airflow.wait_until_idle()
            assert airflow.runs(batch)[0][0] == f"scheduled__{(tick - timedelta(days=3)).isoformat()}"
            assert lab.succeeded("stage.a") == [tick - timedelta(days=4), tick]

            # R10: manual runs are for the same tick and window, and publish again only when asked to.
            airflow.call("POST", f"/dags/{batch}/dagRuns", logical_date=None)
            airflow.call("POST", f"/dags/{publish}/dagRuns", logical_date=None)
            airflow.wait_until_idle()
            assert len(lab.succeeded("publish.sales")) == 2
            airflow.call("POST", f"/dags/{publish}/dagRuns", logical_date=None, conf={"again": True})
            airflow.wait_until_idle()
    assert lab.succeeded("stage.a") == [tick - timedelta(days=4), tick, tick]
    assert lab.succeeded("publish.sales")[1:] == [cutoff, cutoff]
    assert lab.rows("publish.sales") == [(cutoff - timedelta(days=4),)]


def test_tpch_from_two_batches_to_query_1(tmp_path, postgres_server):
    lab, source = Lab(tmp_path, postgres_server.new_database()), postgres_server.new_database()
    tpch.fill_source(source, 0.1)
    lab.connect(crm=source)
    # The first batch is due already. The second is due once Airflow has started.
    second = (datetime.now(UTC) + timedelta(seconds=100)).replace(second=0, microsecond=0)
    first, cutoff = second - timedelta(minutes=20), second - timedelta(minutes=30)
    tpch.write_model(lab, daily(first), daily(second), daily(cutoff))
    with airflow_up(lab) as airflow:
        airflow.wait_until(
            lambda: (
                airflow.has_succeeded("publish.pricing_summary") and cutoff in lab.succeeded("publish.pricing_summary")
            )
        )
        airflow.wait_until_idle()
        *_, (_, _, _, loaded) = airflow.tasks("dw.lineitem")
        *_, (run_type, _, published, _) = airflow.tasks("publish.pricing_summary")
    print(f"\n{run_type}: {(published - loaded).total_seconds():.1f} s from the last load to the first publish task")
    assert lab.succeeded("dw.lineitem")[-1] == second
    assert lab.succeeded("publish.pricing_summary").count(cutoff) == 1
    assert lab.query("SELECT count(*) FROM dw.lineitem") == [(600_572,)]
    expected = postgres.execute(source, tpch.QUERY_1.format("lineitem"))
    assert len(expected) == 4
    assert lab.rows("publish.pricing_summary") == expected
