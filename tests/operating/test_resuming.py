"""`run --failed`."""

from support.areas import break_source, model
from support.lab import d

SOURCES = {"a": "0 2 * * *", "b": "0 2 * * *", "c": "0 3 * * *"}


def resume(lab, *arguments, expect=0):
    return sorted(run["load"] for run in lab.json("run", "--failed", *arguments, expect=expect)["runs"])


def test_it_runs_what_failed_and_what_that_held_back_for_their_own_tick(dw):
    model(dw, SOURCES, {"sales": ["a", "b"], "people": ["c"]})
    break_source(dw, "a")
    dw.run(d(1, 4), expect=1)
    assert resume(dw, expect=1) == ["stage.a"]
    dw.source("a", "id", [(5,)])
    assert resume(dw) == ["dw.a", "publish.sales", "stage.a"]
    assert (dw.succeeded("stage.a"), dw.rows("publish.sales")) == ([d(1)], [(1,), (5,)])
    assert resume(dw) == []


def test_it_ends_a_batch_that_has_begun_and_begins_none(lab):
    model(lab, SOURCES, {"sales": ["a", "b"], "people": ["c"]})
    lab.run(d(1, 4))
    lab.run(d(2, 4), "stage.a")
    assert resume(lab, "b", "--at", d(2, 4).isoformat()) == ["dw.b", "stage.b"]
    assert resume(lab, "--at", d(2, 4).isoformat()) == ["dw.a", "publish.sales"]


def test_the_readers_of_a_failed_rerun_follow_only_if_its_rows_change(lab):
    model(lab, SOURCES, {"sales": ["a"]})
    lab.run(d(1, 4))
    for value, expected in ((1, ["stage.a"]), (2, ["dw.a", "publish.sales", "stage.a"])):
        break_source(lab, "a")
        lab.run(d(1, 4), "a", expect=1)
        lab.source("a", "id", [(value,)])
        assert resume(lab) == expected


def test_it_does_not_go_with_again(lab):
    assert "Keep one" in lab.cli("run", "--failed", "--again", expect=2)
