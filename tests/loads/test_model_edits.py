"""Edits of the model between runs neither lose nor double rows."""

import pytest
from support.lab import Lab, d
from support.models import IN_WINDOW, entity, fill, incremental, loaded, model, stage

A, B = (1, "a", d(1, 1)), (2, "b", d(1, 1))


def test_a_renamed_load_keeps_its_rows_when_a_sibling_joins_within_the_tick(dw):
    stages = incremental("c", "id"), stage("e")
    fill(dw, c=[A], e=[B])
    model(dw, *stages, entity("append", "c"))
    dw.run(d(1))
    model(dw, *stages, entity("append", {"name": "eu", "from": "stage.c"}, {"name": "us", "from": "stage.e"}))
    dw.run(d(1))
    assert dw.rows("dw.t", "id, _load") == [(1, "eu"), (2, "us")]


def test_a_renamed_history_load_still_closes_its_keys(dw):
    fill(dw, c=[A, B], e=[(9, "e")])
    model(dw, stage("c"), stage("e"), entity("history", "c"))
    dw.run(d(1))
    fill(dw, c=[A])
    model(dw, stage("c"), stage("e"), entity("history", {"name": "eu", "from": "stage.c"}, "e"))
    dw.run(d(2))
    assert dw.rows("dw.t", "id, is_current") == [(1, True), (2, False), (9, True)]


@pytest.mark.parametrize(("pattern", "left"), [("merge", [(1, "a"), (2, "b")]), ("replace", [(1, "a")])])
def test_a_removed_loads_rows_stay_where_rows_are_kept(dw, pattern, left):
    fill(dw, c=[A], e=[B])
    for loads in ("ce", "c"):
        model(dw, stage("c"), stage("e"), entity(pattern, *loads))
        dw.run(d(1))
    assert loaded(dw) == left


def test_a_new_sibling_replaces_only_its_own_rows(dw):
    fill(dw, c=[A], e=[B])
    model(dw, stage("c"), stage("e"), entity("replace", "c"))
    dw.run(d(1))
    model(dw, stage("c"), stage("e"), entity("replace", "e", "c"))
    dw.run(d(1), "dw.t.e")
    assert loaded(dw) == [(1, "a"), (2, "b")]


def test_a_new_sibling_on_the_same_stage_starts_from_the_present_state(dw):
    first, second = ({"from": "stage.c", "where": f"city = '{city}'"} for city in "ab")
    fill(dw, c=[A, B])
    model(dw, incremental("c", "id"), entity("append", first))
    dw.run(d(1))
    model(dw, incremental("c", "id"), entity("append", first | {"name": "x"}, second | {"name": "y"}))
    assert "give that one name: c" in dw.run(d(2), expect=1)
    model(dw, incremental("c", "id"), entity("append", first, second))
    dw.run(d(2))
    assert loaded(dw) == [(1, "a"), (2, "b")]


def test_windows_leave_no_gap_as_siblings_come_and_go(dw):
    fill(dw, c=[(day, "c", d(day, 1)) for day in range(1, 6)], e=[(99, "e", d(20))])
    for day, names in ((1, "c"), (3, "ce"), (4, "ce"), (5, "c")):
        loads = ({"sql": f"select id, city from stage.{name} where {IN_WINDOW}"} for name in names)
        model(dw, stage("c"), stage("e"), entity("append", *loads))
        dw.run(d(day))
    assert dw.rows("dw.t", "id") == [(day,) for day in range(1, 6)]


def test_a_key_may_move_between_two_loads_of_a_merge(dw):
    model(dw, stage("c"), stage("e"), entity("merge", "c", "e"))
    fill(dw, c=[A, B], e=[(9, "e")])
    dw.run(d(1))
    fill(dw, c=[A], e=[(9, "e"), (2, "moved")])
    dw.run(d(2))
    assert dw.rows("dw.t", "id, city, _load") == [(1, "a", "c"), (2, "moved", "e"), (9, "e", "e")]


def test_a_key_added_to_an_extract_outdates_the_rows_already_staged(dw):
    for day, key, city in ((1, (), "a"), (2, (), "b"), (3, ("id",), "b")):
        model(dw, incremental("c", *key), entity("replace", "c"))
        fill(dw, c=[(1, city, d(min(day, 2), 0)), (2, "x", d(day, 1))])
        dw.run(d(day))
    assert loaded(dw) == [(1, "b"), (2, "x")]


def test_an_extract_may_switch_between_full_and_incremental(dw):
    nights = [(stage("c"), [A, B]), (incremental("c", "id"), [(1, "new", d(2, 1)), B]), (stage("c"), [(1, "new")])]
    for day, (extract, rows) in enumerate(nights, 1):
        model(dw, extract, entity("history", "c"), entity("replace", "c", name="dw.now"))
        fill(dw, c=rows)
        dw.run(d(day))
        assert loaded(dw, "dw.now") == [row[:2] for row in rows]
    assert dw.rows("dw.t", "id, city, valid_to") == [(1, "a", d(2)), (1, "new", None), (2, "b", d(3))]


def test_a_renamed_stage_entity_doubles_no_appended_row(dw):
    fill(dw, c=[A], e=[A, B])
    for day, name in enumerate("ce", 1):
        model(dw, incremental(name, "id"), entity("append", name))
        dw.run(d(day))
    assert loaded(dw) == [(1, "a"), (2, "b")]


def test_rows_that_the_ledger_does_not_know_are_never_touched(dw):
    fill(dw, c=[A])
    dw.query("CREATE SCHEMA dw; CREATE TABLE dw.t AS SELECT 2027 AS theirs")
    model(dw, stage("c"), entity("replace", "c"))
    assert "no record that dw.t filled it" in dw.run(d(1), expect=1)
    assert dw.rows("dw.t") == [(2027,)]
    dw.write("loadsmith.yaml", "name: renamed")
    assert "no record that stage.c filled it" in dw.run(d(2), expect=1)


def test_a_table_renamed_along_with_the_model_goes_on(dw):
    fill(dw, c=[A])
    model(dw, incremental("c", "id"), entity("append", "c"))
    dw.run(d(1))
    dw.query("CREATE TABLE dw.u AS SELECT * FROM dw.t; DROP TABLE dw.t")
    fill(dw, c=[A, B])
    model(dw, incremental("c", "id"), entity("append", "c", table="u"))
    dw.run(d(2))
    assert loaded(dw, "dw.u") == [(1, "a"), (2, "b")]


def test_a_column_renamed_in_a_mart_and_its_view_keeps_the_views_grants(tmp_path, postgres_server):
    lab = Lab(tmp_path, postgres_server.new_database())
    fill(lab, c=[A])

    def load(day, column, expect=0):
        mart = entity("replace", {"sql": f"select id as {column} from stage.c"}, columns=None)
        view = entity("view", {"sql": f"select {column} from dw.t"}, name="publish.v", columns=None)
        model(lab, stage("c"), mart, view | {"subject_area": "sales"})
        return lab.run(d(day), expect=expect)

    load(1, "old")
    lab.query("GRANT SELECT ON publish.v TO pg_monitor")
    load(1, "new")
    assert lab.query("SELECT new, has_table_privilege('pg_monitor', 'publish.v', 'SELECT') FROM publish.v") == [
        (1, True)
    ]
    lab.query("CREATE VIEW theirs AS SELECT new FROM dw.t")
    assert "The view public.theirs can't follow" in load(2, "newer", expect=1)
    assert lab.rows("theirs") == [(1,)]
