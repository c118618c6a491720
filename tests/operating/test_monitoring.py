"""The ledger's views, and the dashboard's queries with Grafana's macros filled in."""

import json
import re
from datetime import UTC, datetime, timedelta

from support.areas import break_source, model
from support.lab import Lab, d, loadsmith

NOW = datetime.now(UTC)


def two_nights(lab):
    """On the second, which is today's, sales stays behind and people publishes without its load."""
    model(lab, dict.fromkeys("ab", "0 0 * * *"), {"sales": ["a"], "people": ["a", "b"]})
    lab.edit('"name": "sales",', '"name": "sales", "deadline": "7h",')
    lab.run(d(1))
    break_source(lab, "a")
    lab.run(NOW, expect=1)
    lab.cli("waive", "people", "stage.a", "--reason", "down", "--at", NOW.isoformat())
    lab.run(NOW, "people")


def test_the_views_tell_of_runs_failures_and_lateness(dw):
    two_nights(dw)
    today = NOW.replace(hour=0, minute=0, second=0, microsecond=0)
    assert dw.rows("loadsmith.publications", "area, cutoff, deadline, seconds_late > 0, is_waived") == sorted(
        [
            ("people", d(1, 0), d(2, 0), True, False),
            ("people", today, today + timedelta(days=1), False, True),
            ("sales", d(1, 0), d(1, 7), True, False),
        ],
        key=repr,
    )
    assert dw.rows("loadsmith.area_status", "area, due_at, is_overdue") == [
        ("people", today + timedelta(days=2), False),
        ("sales", d(2, 7), True),
    ]
    assert dw.rows("loadsmith.failing_loads", "entity, failed_tick") == [("stage.a", today)]
    runs = dw.rows("loadsmith.load_runs WHERE load = 'stage.a'", "source, outcome, rows_written, seconds > 0")
    assert runs == [("a", "failed", 0, True), ("a", "succeeded", 1, True)]


def test_an_area_has_published_once_all_its_loads_have_and_a_renamed_one_owes_nothing(lab):
    model(lab, {"a": "0 2 * * *"}, {"sales": ["a"]})
    lab.write("metadata/n.yaml", "entities: [{name: publish.n, subject_area: sales, loads: [{sql: select 1 as n}]}]")
    lab.run(d(1), "a", "publish.n")
    assert lab.rows("loadsmith.publications", "published_at") == [(None,)]
    lab.run(d(1))
    published = lab.rows("loadsmith.run WHERE load = 'publish.sales'", "finished_at")
    lab.run(d(1), "--again")
    assert lab.rows("loadsmith.publications", "published_at") == published
    lab.edit('"sales"', '"trade"')
    lab.edit("sales", "trade", "metadata/n.yaml")
    lab.run(d(2))
    assert lab.rows("loadsmith.area_status", "area") == [("trade",)]


def filled(sql, environment):
    start, end = NOW - timedelta(days=7), NOW + timedelta(days=1)
    sql = re.sub(r"\$__timeFilter\((\w+)\)", rf"\1 BETWEEN '{start}' AND '{end}'", sql)
    sql = re.sub(r"\$__timeGroupAlias\((\w+), '1h'\)", r'floor(extract(epoch from \1)/3600)*3600 AS "time"', sql)
    return sql.replace("${project:sqlstring}", "'acme'").replace("${environment:sqlstring}", f"'{environment}'")


def test_every_query_of_the_dashboard(tmp_path, postgres_server):
    two_nights(lab := Lab(tmp_path, postgres_server.new_database()))
    loadsmith("dashboard", "--out", file := tmp_path / "grafana/loadsmith.json")
    board = json.loads(file.read_text())
    assert board == json.loads(loadsmith("dashboard"))
    choices = [lab.query(filled(each["query"], "")) for each in board["templating"]["list"] if each["type"] == "query"]
    assert choices == [[("acme",)], [("dev",)]]
    queries = {panel["title"].partition(":")[0]: panel["targets"][0]["rawSql"] for panel in board["panels"]}
    assert all(lab.query(filled(sql, "prod")) in ([], [(0,)]) for sql in queries.values())
    found = {title: lab.query(filled(sql, "dev")) for title, sql in queries.items()}

    def totals(title):
        rows = found.pop(title)
        return {name: sum(value for _, each, value in rows if each == name) for _, name, _ in rows}

    assert totals("Failures") == {"a": 1}
    assert totals("Rows written") == {"a": 2, "b": 5, "people": 6, "sales": 1}  # a replace deletes too
    assert [0 < seconds < 60 for seconds in totals("Time spent loading").values()] == [True] * 4
    assert totals("Lateness")["sales"] > (NOW - d(1, 7)).total_seconds()
    assert {row[0]: row[3] for row in found.pop("Slowest loads")}["dw.b"] == 2
    assert [(row[1], row[3], row[5]) for row in found.pop("Waivers")] == [("people", "stage.a", "down")]
    assert {title: [row[:2] for row in rows] for title, rows in found.items()} == {
        "Areas overdue now": [(1,)],
        "Loads failing now": [(1,)],
        "Late publications": [(2,)],
        "Failed runs": [(1,)],
        "Areas": [("sales", True), ("people", False)],
        "Failing loads": [("stage.a", "extract")],
    }
