"""plan and apply."""

import pytest
from support.lab import d
from support.models import COLUMNS, STAMPED, entity, fill, incremental, loaded, model, stage

A, B = (1, "a", d(1, 1)), (2, "b", d(2, 1))
TOWN = {"id": "bigint", "town": "text"}
AS_TOWN = {"from": "stage.c", "map": {"town": "city"}}


def planned(lab):
    return [(change["kind"], change["name"]) for change in lab.json("plan")["changes"]]


def started(lab, *entities):
    fill(lab, c=[A])
    model(lab, incremental("c", "id"), *entities)
    lab.run(d(1))
    fill(lab, c=[A, B])


def test_apply_creates_all_that_plan_shows_and_loads_go_on_from_there(dw):
    mart = entity("replace", {"sql": "select id + 1 as n from dw.t"}, name="dw.mart", columns=None)
    model(dw, stage("c"), entity("merge", "c"), mart, entity("view", {"from": "dw.mart"}, name="dw.v", columns=None))
    assert planned(dw) == [("create", name) for name in ("stage.c", "dw.t", "dw.mart", "dw.v")]
    assert dw.query("SELECT 1 FROM information_schema.tables WHERE table_schema IN ('dw', 'loadsmith')") == []
    dw.cli("apply")
    assert (planned(dw), dw.rows("dw.v")) == ([], [])
    fill(dw, c=[A])
    dw.run(d(1))
    assert dw.rows("dw.v") == [(2,)]


def test_new_columns_wider_types_and_drift(dw):
    started(dw, entity("history", "c", columns=COLUMNS | {"id": "decimal(19,0)"}))
    dw.query("ALTER TABLE dw.t ADD COLUMN theirs integer")
    model(dw, incremental("c", "id"), entity("history", "c", columns=STAMPED | {"id": "decimal(22,2)"}))
    assert planned(dw) == [("widen", "dw.t.id"), ("add", "dw.t.stamp"), ("drift", "dw.t.theirs")]
    dw.cli("apply")
    assert (planned(dw), loaded(dw)) == ([("drift", "dw.t.theirs")], [(1, "a")])


@pytest.mark.parametrize("command", ["apply", "run"])
@pytest.mark.parametrize("pattern", ["history", "merge", "append"])
def test_p3_renamed_from_keeps_the_data_of_columns_and_entities(dw, pattern, command):
    started(dw, entity(pattern, "c"), entity("view", {"from": "dw.t"}, name="dw.v", columns=None))
    columns = {"no": {"type": "bigint", "renamed_from": "id"}, "town": {"type": "text", "renamed_from": "city"}}
    load = {"from": "stage.e", "map": {"no": "id", "town": "city"}}
    renamed = entity(
        pattern, load, name="dw.u", renamed_from="dw.t", columns=columns, key=["no"] * (pattern != "append")
    )
    view = entity("view", {"from": "dw.u"}, name="dw.v", columns=None)
    model(dw, incremental("c", "id") | {"name": "stage.e", "renamed_from": "stage.c"}, renamed, view)
    assert [step for step in planned(dw) if step[0] != "rename"] == [("redefine", "dw.v")]
    if command == "apply":
        dw.cli("apply")
        assert dw.rows("dw.v", "no, town") == [(1, "a")]
    assert "started over" not in dw.run(d(2))
    since = "valid_from" if pattern == "history" else "_tick"
    assert dw.rows("dw.u", f"no, town, {since}") == [(1, "a", d(1)), (2, "b", d(2))]
    assert (planned(dw), len(dw.rows("dw.v"))) == ([], 2)
    assert pattern != "history" or dw.query("SELECT count(u_key) FROM dw.u") == [(2,)]


@pytest.mark.parametrize(
    ("after", "name"),
    [(entity("history", AS_TOWN, columns=TOWN), "dw.t.city"), (entity("history", "c", name="dw.u"), "dw.t")],
    ids=["column", "entity"],
)
def test_p3_without_renamed_from_the_drop_is_refused_until_approved_by_name(dw, after, name):
    started(dw, entity("history", "c"))
    model(dw, incremental("c", "id"), after)
    before = planned(dw)
    assert ("drop", name) in before
    for approval in ("", "dw.other"):
        assert f"--approve {name}" in dw.cli("apply", "--approve", approval, expect=1)
    assert (planned(dw), loaded(dw)) == (before, [(1, "a")])
    dw.run(d(2))
    assert planned(dw) == [("drop", name)]
    dw.cli("apply", "--approve", name)
    assert planned(dw) == []
    assert dw.query("SELECT 1 FROM information_schema.columns WHERE table_name = 't' AND column_name = 'city'") == []


def test_a_new_key_needs_approval_and_rows_that_it_tells_apart(dw):
    fill(dw, c=[(1, "a"), (2, "a")])
    model(dw, stage("c"), entity("merge", "c"))
    dw.run(d(1))
    model(dw, stage("c"), entity("merge", "c", key=["city"]))
    assert "change its key" in dw.cli("apply", expect=1)
    assert "not told apart by city" in dw.cli("apply", "--approve", "dw.t", expect=1)
    model(dw, stage("c"), entity("merge", "c", key=["city", "id"]))
    dw.cli("apply", "--approve", "dw.t")
    fill(dw, c=[(1, "b")])
    dw.run(d(2))
    assert loaded(dw) == [(1, "a"), (1, "b"), (2, "a")]


def test_another_pattern_or_a_narrower_type_needs_approval(dw):
    started(dw, entity("history", "c"), entity("merge", "c", name="dw.m"))
    narrow = entity(
        "merge", {"from": "stage.c", "map": {"id": "id::int"}}, name="dw.m", columns=COLUMNS | {"id": "int"}
    )
    model(dw, incremental("c", "id"), entity("merge", "c"), narrow)
    assert sorted(planned(dw)) == [("restart", "dw.t"), ("retype", "dw.m.id")]
    dw.cli("apply", "--approve", "dw.t,dw.m.id")
    assert (planned(dw), loaded(dw), loaded(dw, "dw.m")) == ([], [], [(1, "a")])
    dw.run(d(2))
    assert loaded(dw) == loaded(dw, "dw.m") == [(1, "a"), (2, "b")]
