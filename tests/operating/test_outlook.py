"""`status` on why an area is late, and when it will publish."""

from datetime import datetime, timedelta

from support.areas import break_source, model
from support.lab import d

SOURCES = {"a": "0 2 * * *", "b": "0 3 * * *"}
AREAS = {"sales": ["a", "b"], "finance": ["publish.sales"]}


def outlook(lab, at, area="finance"):
    [found] = lab.json("status", area, "--at", at.isoformat())["areas"]
    return found["outlook"]


def forecast(lab, at):
    found = outlook(lab, at)
    return datetime.fromisoformat(found["expected_finish"]), [leg["load"] for leg in found["critical_path"]]


def took(lab, minutes, where="TRUE"):
    lab.query(f"UPDATE loadsmith.run SET started_at = finished_at - INTERVAL '{minutes} minutes' WHERE {where}")


def test_it_names_the_root_behind_another_area(dw, monkeypatch):
    monkeypatch.setenv("BUILD_URL", "https://ci.example/7")
    model(dw, SOURCES, AREAS)
    dw.edit('"connection": "crm"', '"connection": "crm", "owner": "crm-team"')
    dw.run(d(1, 4))
    assert outlook(dw, d(1, 4)) is None
    break_source(dw, "a")
    dw.run(d(2, 4), expect=1)
    took(dw, 10)
    [cause] = outlook(dw, d(2, 9))["causes"]
    assert "has no column id" in cause.pop("error")
    assert cause == {
        "load": "stage.a",
        "group": "a",
        "tick": d(2).isoformat(),
        "state": "failed",
        "owner": "crm-team",
        "log_url": "https://ci.example/7",
        "holds_back": 3,
    }
    text = dw.cli("status", "finance", "--at", d(2, 9).isoformat())
    assert "Root cause: stage.a, tick 2026-03-02 02:00 UTC, failed; holds back 3 loads; owner crm-team" in text
    assert "Expected to finish at 2026-03-02 09:40 UTC, if what failed is run again now." in text
    assert "Critical path: stage.a (10 min) > dw.a (10 min) > publish.sales (10 min) > publish.finance" in text
    # Past the next cutoff, the failure is still why it is late.
    assert [each["state"] for each in outlook(dw, d(3, 1))["causes"]] == ["failed"]


def test_the_forecast_takes_medians_ticks_and_airflows_usual_lag(dw):
    model(dw, SOURCES, AREAS)
    for day in (1, 2, 3):
        dw.run(d(day, 4))
    took(dw, 10)
    took(dw, 600, f"tick = '{d(3)}'")
    ends = ["publish.sales", "publish.finance"]
    assert forecast(dw, d(4, 1)) == (d(4, 3, 40), ["stage.b", "dw.b", *ends])
    took(dw, 90, "load = 'dw.a'")
    assert forecast(dw, d(4, 1)) == (d(4, 4), ["stage.a", "dw.a", *ends])
    dw.query(
        "UPDATE loadsmith.run SET started_by = 'airflow acme.load.b scheduled__x try 1', "
        "tick = finished_at - INTERVAL '2 hours' WHERE load = 'stage.b'"
    )
    assert forecast(dw, d(4, 1)) == (d(4, 5, 30), ["stage.b", "dw.b", *ends])
    assert forecast(dw, d(4, 8))[0] == d(4, 8) + timedelta(minutes=120)


def test_an_areas_own_failure_is_the_root_for_those_that_read_it(lab):
    model(lab, SOURCES, AREAS)
    lab.edit('"subject_area": "sales"', '"subject_area": "sales", "tests": [{"unique": ["id"]}]')
    lab.run(d(1, 4), expect=1)
    for area in AREAS:
        assert [(each["load"], each["state"]) for each in outlook(lab, d(1, 5), area)["causes"]] == [
            ("publish.sales", "failed")
        ]


def test_with_no_history_it_names_a_bounded_number_of_roots_and_no_time(lab):
    sources = {f"s{number}": "0 2 * * *" for number in range(25)}
    model(lab, sources, {"sales": list(sources)})
    found = outlook(lab, d(1, 1), "sales")
    assert (len(found["causes"]), found["has_more_causes"], found["expected_finish"]) == (20, True, None)
    assert {cause["state"] for cause in found["causes"]} == {"not due yet"}
