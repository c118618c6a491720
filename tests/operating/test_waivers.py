"""`waive`: an area publishes without a load, and again once that is in."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import psycopg
import pytest
from support import models
from support.areas import break_source, model
from support.lab import Lab, d

SOURCES = dict.fromkeys("abc", "0 2 * * *")


def waive(lab, day, *names, area="sales", expect=0):
    return lab.cli("waive", area, *names, "--reason", "it's down", "--at", d(day, 5).isoformat(), expect=expect)


def failing_second_night(lab, *broken):
    model(lab, SOURCES, {"sales": ["a", "b"], "people": ["a", "c"], "finance": ["publish.sales"]})
    lab.run(d(1))
    lab.source("b", "id", [(2,)])
    for name in broken:
        break_source(lab, name)
    lab.run(d(2), expect=1)


def test_one_area_publishes_one_cutoff_with_older_rows_and_again_when_the_load_is_in(dw, monkeypatch):
    monkeypatch.setattr("getpass.getuser", lambda: "aino")
    monkeypatch.delenv("BUILD_URL", raising=False)
    failing_second_night(dw, "a")
    assert "loadsmith run sales" in waive(dw, 2, "stage.a")
    assert dw.rows("loadsmith.waiver", "load, cutoff, is_named, waived_by, reason") == [
        ("dw.a", d(2, 0), False, "aino", "it's down"),
        ("stage.a", d(2, 0), True, "aino", "it's down"),
    ]
    for _ in range(2):
        dw.run(d(2, 5), "sales", "finance")
    assert dw.rows("publish.finance") == [(1,), (2,)]
    told = "stage.a was waived for 2026-03-02 00:00 UTC by aino: it's down"
    assert told in dw.cli("status", "sales", "--at", d(2, 6).isoformat())
    dw.run(d(2, 5), "people", expect=3)
    assert "stage.a for 2026-03-03" in dw.run(d(3, 5), "sales", expect=3)

    dw.source("a", "id", [(7,)])
    for _ in range(2):
        dw.run(d(2, 9), "--failed")
    assert dw.succeeded("publish.sales") == dw.succeeded("publish.finance") == [d(1, 0), d(2, 0), d(2, 0)]
    assert dw.rows("publish.finance") == [(2,), (7,)]
    assert "waived" not in dw.cli("status", "sales", "--at", d(2, 9).isoformat())


def test_it_still_waits_for_the_others_and_not_for_what_only_the_waived_load_reads(lab):
    failing_second_night(lab, "a", "b")
    assert "It publishes when those are in" in waive(lab, 2, "dw.a")
    assert "stage.a for" not in lab.run(d(2, 5), "sales", expect=3)
    waive(lab, 2, "b")
    lab.run(d(2, 5), "sales")


def test_another_areas_entity_can_be_waived(lab):
    failing_second_night(lab, "a")
    assert "doesn't need stage.a" in waive(lab, 2, "stage.a", area="finance", expect=2)
    waive(lab, 2, "publish.sales", area="finance")
    lab.run(d(2, 5), "finance")
    lab.source("a", "id", [(7,)])
    lab.run(d(2, 9), "--failed")
    assert lab.rows("publish.finance") == [(2,), (7,)]


def test_refusals_record_nothing(lab):
    model(lab, SOURCES, {"sales": ["a", "b"]})
    break_source(lab, "a")
    lab.run(d(1), expect=1)
    for name, why in {
        "stage.a": "has never loaded",
        "stage.b": "nothing to waive",
        "stage.c": "doesn't need",
        "publish.sales": "sales's own",
        "stage.x": "is named stage.x",
    }.items():
        assert why in waive(lab, 1, name, expect=2)
    assert "Did you mean sales" in waive(lab, 1, "stage.a", area="sale", expect=2)
    assert "is empty" in lab.cli("waive", "sales", "stage.a", "--reason", " ", expect=2)
    assert "future" in lab.cli("waive", "sales", "stage.a", "--reason", "x", "--at", "2999-01-01", expect=2)
    assert lab.rows("loadsmith.waiver") == []


def windowed(lab, pattern):
    sql = f"select id, city, stamp from dw.t where {models.IN_WINDOW}"
    more = {"partition_by": "stamp"} if pattern == "partition" else {}
    mart = models.entity(pattern, {"sql": sql}, name="publish.m", subject_area="sales", columns=models.STAMPED, **more)
    models.model(lab, models.stage("a"), models.entity("replace", "a", columns=models.STAMPED), mart)

    def night(day, *selectors):
        models.fill(lab, a=[(each, "A", d(each, 12)) for each in range(1, day)])
        lab.run(d(day), *selectors)

    night(2)
    waive(lab, 3, "stage.a")
    night(3, "sales")
    assert lab.rows("publish.m", "id") == [(1,)]
    return night


@pytest.mark.parametrize("pattern", ["append", "partition"])
def test_a_window_loses_no_rows_when_the_load_comes_in_only_the_next_night(dw, pattern):
    windowed(dw, pattern)(4)
    assert dw.rows("publish.m", "id") == [(1,), (2,), (3,)]


def test_a_partition_loses_no_rows_over_two_waivers(lab):
    night = windowed(lab, "partition")
    waive(lab, 4, "stage.a")
    night(4, "sales")
    night(5)
    assert lab.rows("publish.m", "id") == [(1,), (2,), (3,), (4,)]


def test_a_second_waiver_that_would_lose_an_appends_rows_is_refused(lab):
    windowed(lab, "append")
    assert "would lose rows for good" in waive(lab, 4, "stage.a", expect=2)


def test_it_does_not_wait_for_the_slow_load(tmp_path, postgres_server):
    model(lab := Lab(tmp_path, postgres_server.new_database()), SOURCES, {"sales": ["a"]})
    lab.run(d(1))
    with psycopg.connect(lab.warehouse) as other:
        other.execute("LOCK stage.a")
        slow = lab.spawn("run", "a", "--at", d(2).isoformat())
        while not lab.query("SELECT 1 FROM pg_locks WHERE NOT granted"):
            assert slow.poll() is None
        lab.environment(warehouse=lab.warehouse + "?options=-c%20lock_timeout%3D5000")
        waive(lab, 2, "stage.a")
        assert "sales published" in lab.run(d(2, 5), "sales")
    slow.communicate()


def test_it_triggers_the_dag_and_can_be_repeated_if_airflow_refuses(lab):
    calls, statuses = [], [403, 200]

    class Api(BaseHTTPRequestHandler):
        def do_POST(self):
            calls.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(statuses.pop(0))
            self.end_headers()
            self.wfile.write(b'{"state": "queued"}')

    failing_second_night(lab, "a")
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        lab.environment(airflow={"api": {"url": f"http://127.0.0.1:{server.server_port}", "token": "t"}})
        assert "The waiver is recorded, but" in waive(lab, 2, "stage.a", expect=1)
        assert "Triggered acme.publish.sales" in waive(lab, 2, "stage.a")
        server.shutdown()
    assert calls[-1] == ("/api/v2/dags/acme.publish.sales/dagRuns", {"logical_date": None, "conf": {}})
    assert len(lab.rows("loadsmith.waiver")) == 2
