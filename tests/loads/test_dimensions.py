from datetime import UTC, datetime, timedelta

import pytest
from support.lab import d
from support.models import STAMPED, entity, fill, incremental, loaded, model, stage

ZERO = "0" * 32


def versions(lab, columns="city"):
    rows = lab.query(f"SELECT {columns}, valid_from, valid_to, is_current FROM dw.t ORDER BY id, valid_from")
    assert all(is_current == (end is None) for *_, end, is_current in rows)
    return [row[:-1] for row in rows]


def stamped(lab, source=None, **more):
    model(lab, source or stage("a"), entity("history", "a", changed_at="stamp", **more))

    def night(at, *rows, expect=0):
        fill(lab, a=rows)
        return lab.run(at, expect=expect)

    return night


def test_h4_one_batch_gives_three_versions(dw):
    stamped(dw)(d(2), (1, "A", d(1, 8)), (1, "B", d(1, 9)), (1, "B", d(1, 10)), (1, "A", d(1, 11)))
    assert versions(dw) == [("A", d(1, 8), d(1, 9)), ("B", d(1, 9), d(1, 11)), ("A", d(1, 11), None)]


def test_h1_two_rows_for_one_moment_fail(dw):
    assert "same key and changed_at: id = 1" in stamped(dw)(d(2), (1, "A", d(1)), (1, "B", d(1)), expect=1)


def test_h3_a_key_that_comes_back_with_its_old_time_starts_at_the_tick(dw):
    night = stamped(dw, stage("a", allow_empty=True))
    for day, rows in enumerate([[(1, "A", d(1, 0))], [], [], [(1, "A", d(1, 0))], [(1, "A", d(1, 0))]], 1):
        night(d(day), *rows)
    assert versions(dw) == [("A", d(1, 0), d(2)), ("A", d(4), None)]


def test_h7_an_added_column_makes_a_version_only_where_it_is_filled(dw):
    rows = [(1, "A", d(1, 0)), (2, "B", d(1, 0))]
    stamped(dw)(d(1), *rows)
    load = {"from": "stage.a", "map": {"note": "case when id = 1 then 'x' end"}}
    stamped(dw, columns={"id": "bigint", "city": "text", "note": "text"}, loads=[load])(d(2), *rows)
    assert versions(dw, "id, note") == [(1, None, d(1, 0), d(2)), (1, "x", d(2), None), (2, None, d(1, 0), None)]


@pytest.mark.parametrize("source", [stage("a"), incremental("a", "id")], ids=["full", "incremental"])
def test_h10_a_corrected_tick_corrects_its_version(dw, source):
    night = stamped(dw, source)
    night(d(1), (1, "A", d(1, 0)))
    night(d(2), (1, "wrong", d(2, 0)))
    night(d(2), (1, "B", d(2, 0)))
    assert versions(dw) == [("A", d(1, 0), d(2, 0)), ("B", d(2, 0), None)]


def test_h14_an_interval_is_never_inverted(dw):
    model(dw, stage("a", allow_empty=True), entity("history", "a", changed_at="stamp"), schedule="0 * * * *")
    fill(dw, a=[(1, "A", "2026-03-01 12:00:00+03:00"), (2, "B", d(1, 11))])
    dw.run(d(1, 9))
    fill(dw, a=[])
    dw.run(d(1, 10))
    assert versions(dw) == [("A", d(1, 9), d(1, 10)), ("B", d(1, 11), d(1, 11) + timedelta(microseconds=1))]


@pytest.mark.parametrize("source", [stage("a"), incremental("a", "id")], ids=["full", "incremental"])
def test_h15_a_late_row_takes_its_place_in_time(dw, source):
    night = stamped(dw, source)
    night(d(1), (1, "A", d(1, 0, 10)))
    [(first_key,)] = dw.rows("dw.t", "t_key")
    night(d(2), (1, "A", d(1, 0, 30)))
    night(d(3), (1, "B", d(1, 0, 20)))
    night(d(4), (1, "Z", d(1, 0, 0)))
    minutes = [d(1, 0, minute) for minute in (0, 10, 20, 30)]
    assert versions(dw) == list(zip("ZABA", minutes, [*minutes[1:], None], strict=True))
    assert (first_key, d(1, 0, 10)) in dw.rows("dw.t", "t_key, valid_from")


@pytest.mark.parametrize("stamp", [None, datetime(2099, 1, 1, tzinfo=UTC)], ids=["x4", "x12"])
def test_a_row_without_a_true_time_starts_at_the_tick_and_hides_no_change(dw, stamp):
    night = stamped(dw, incremental("a", "id"))
    night(d(1), (1, "A", stamp))
    night(d(2), (1, "A", stamp))
    night(d(3), (1, "B", d(2, 12)))
    assert versions(dw) == [("A", d(1), d(2, 12)), ("B", d(2, 12), None)]


def test_a_history_may_go_over_to_changed_at_and_keeps_its_gaps(dw):
    model(dw, stage("a", allow_empty=True), entity("history", "a"))
    for day, rows in enumerate([[(1, "A", d(1))], []], 1):
        fill(dw, a=rows)
        dw.run(d(day))
    stamped(dw)(d(4), (1, "B", d(3)))
    assert versions(dw) == [("A", d(1), d(2)), ("B", d(3), None)]


@pytest.mark.parametrize("changed_at", [None, "stamp"])
def test_an_untracked_column_is_overwritten_in_every_version(dw, changed_at):
    columns = {"id": "bigint", "city": "text", "phone": {"type": "text", "track": False}}
    source = stage("a", STAMPED | {"phone": "text"})
    model(dw, source, entity("history", "a", columns=columns, changed_at=changed_at))
    for day, (city, phone) in enumerate([("A", "1"), ("A", "2"), ("B", "3"), ("B", "4")], 1):
        dw.source("a", "id, city, stamp, phone", [(1, city, d(day), phone)])
        dw.run(d(day))
        assert set(dw.rows("dw.t", "phone")) == {(phone,)}
    assert versions(dw) == [("A", d(1), d(3)), ("B", d(3), None)]


@pytest.mark.parametrize("source", [stage("a"), incremental("a", "id")], ids=["full", "incremental"])
def test_deleted_when_removes_a_merged_row_and_closes_a_version(dw, source):
    is_deleted = {"deleted_when": "upper(city) = 'GONE'"}
    model(dw, source, entity("history", "a", **is_deleted), entity("merge", "a", name="dw.m", **is_deleted))
    for day, city, rows in [(1, "A", 1), (2, "gone", 0), (2, "A", 1), (2, "gone", 0), (3, "gone", 0), (4, None, 1)]:
        fill(dw, a=[(1, city, d(day, 0)), (2, "gone", d(1, 0))])
        dw.run(d(day))
        assert loaded(dw, "dw.m") == [(1, city)] * rows
    assert versions(dw) == [("A", d(1), d(2)), (None, d(4), None)]


def test_changed_at_and_deleted_when_see_mapped_and_queried_columns(dw):
    mapped = {"from": "stage.a", "map": {"at": "stamp + interval 1 hour", "op": "left(city, 1)"}}
    queried = {"sql": "select id, city, stamp + interval 1 hour as at, left(city, 1) as op from stage.a"}
    settings = {"changed_at": "at", "deleted_when": "op = 'D'"}
    model(dw, stage("a"), entity("history", mapped, **settings), entity("history", queried, name="dw.q", **settings))
    fill(dw, a=[(1, "A", d(1, 0)), (1, "Dead", d(1, 5))])
    dw.run(d(2))
    assert versions(dw) == dw.rows("dw.q", "city, valid_from, valid_to") == [("A", d(1, 1), d(1, 6))]


def test_an_older_row_never_overwrites_a_merged_one(dw):
    model(dw, stage("a"), entity("merge", "a", columns=STAMPED, changed_at="stamp"))
    for day, rows in enumerate([[(1, "B", d(1, 1)), (1, "A", d(1, 0))], [(1, "late", d(1, 0, 30))]], 1):
        fill(dw, a=rows)
        dw.run(d(day))
        assert loaded(dw) == [(1, "B")]


FACTS = [
    {"from": "stage.f", "map": {"t_key": "lookup(dw.t, id, stamp)", "now_key": "LOOKUP(dw.t, id)"}},
    {
        "sql": "select id, stamp, lookup(dw.t, id, stamp) as t_key, lookup(dw.t, id) as now_key "
        "from stage.f group by all"
    },
]


@pytest.mark.parametrize("load", FACTS, ids=["mapping", "query"])
def test_a_lookup_finds_the_version_at_a_time_or_the_unknown_member(dw, load):
    columns = {"id": "bigint", "stamp": "timestamptz", "t_key": "varchar(32)", "now_key": "text"}
    fact = entity("replace", load, name="dw.fact", columns=columns, tests=[{"references": {"t_key": "dw.t"}}])
    model(dw, stage("a"), stage("f"), entity("history", "a", changed_at="stamp"), fact)
    moments = [(1, d(1, 7)), (1, d(1, 8)), (1, d(1, 9)), (1, None), (2, d(1, 9)), (None, d(1, 9))]
    fill(dw, a=[(1, "A", d(1, 8)), (1, "B", d(1, 9))], f=[(key, "", at) for key, at in moments])
    dw.run(d(2))
    dw.run(d(3))
    joined = "dw.fact f JOIN dw.t t USING (t_key) JOIN dw.t n ON n.t_key = now_key ORDER BY f.id, f.stamp"
    expected = [(None, "B"), ("A", "B"), ("B", "B"), (None, "B"), (None, None), (None, None)]
    assert dw.query(f"SELECT t.city, n.city FROM {joined}") == expected
    assert dw.rows("dw.t WHERE id IS NULL", "t_key, is_current, valid_to IS NULL") == [(ZERO, False, False)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"changed_at": "stmp"}, "stmp is not a column of stage.a. Did you mean stamp?"),
        ({"changed_at": "city"}, "changed_at gives text"),
        ({"deleted_when": "city"}, "Write a condition"),
        ({"deleted_when": "city = = 1"}, "can't be read"),
        ({"pattern": "append", "deleted_when": "true"}, "deleted_when goes with the pattern merge or"),
        ({"loads": [{"from": "stage.a", "map": {"city": "lookup(stage.a, id)"}}]}, "stage.a is none"),
        ({"loads": [{"from": "stage.a", "map": {"city": "lookup(dw.dim)"}}]}, "a value for each of id"),
        ({"loads": [{"from": "stage.a", "map": {"city": "lookup(dw.dimm, id)"}}]}, "Did you mean dw.dim?"),
        ({"loads": [{"from": "stage.a", "map": {"city": "lookup(dw.dim, valid_to)"}}]}, "not a column of stage.a."),
    ],
)
def test_mistakes_are_named(lab, settings, message):
    model(lab, stage("a"), entity("history", "a", name="dw.dim"), entity("history", "a") | settings)
    assert message in lab.cli("validate", expect=2)


def test_a_restored_source_becomes_current_again(dw):
    night = stamped(dw)
    for day, (city, hour) in enumerate([("A", 0), ("oops", 12), ("A", 0), ("A", 0), ("mended", 0)], 1):
        night(d(day), (1, city, d(1, hour)))
    starts = [d(1, 0), d(1, 12), d(3), d(5)]
    assert versions(dw) == list(zip(["A", "oops", "A", "mended"], starts, [*starts[1:], None], strict=True))


def test_a_log_of_changes_gives_the_same_rows_to_old_new_and_edited_loads(dw):
    log = stage("a", incremental={"column": "stamp", "lookback": "9d"})
    settings = {"changed_at": "stamp", "deleted_when": "city = 'GONE' or city = 'gone'"}
    model(dw, log, entity("merge", "a", name="dw.m", **settings), entity("history", "a", **settings))
    rows = [(1, "b", d(1, 12)), (2, "gone", d(1, 12))]
    for day in (2, 3):
        fill(dw, a=rows)
        dw.run(d(day))
        rows += [(1, "late", d(1, 6)), (2, "late", d(1, 6))]
    assert loaded(dw, "dw.m") == [(1, "b")]
    edited = {"from": "stage.a", "map": {"city": "upper(city)"}}
    merges = (entity("merge", edited, name=name, **settings) for name in ("dw.m", "dw.new"))
    model(dw, log, *merges, entity("history", edited, **settings))
    dw.run(d(4))
    assert loaded(dw, "dw.m") == loaded(dw, "dw.new") == loaded(dw, "dw.t WHERE is_current") == [(1, "B")]


def test_a_lookup_changes_nothing_for_the_dimensions_other_readers(dw):
    copies = [entity(pattern, {"from": "dw.t"}, name=f"dw.by_{pattern}") for pattern in ("merge", "view")]
    fact = entity("replace", {"from": "stage.a", "map": {"city": "lookup(dw.t, id)"}}, name="dw.fact")
    fill(dw, a=[(1, "A")])
    for day, facts in enumerate([[], [fact]], 1):
        model(dw, stage("a"), entity("history", "a"), *copies, *facts)
        dw.run(d(day))
    assert (
        loaded(dw, "dw.by_merge") == loaded(dw, "dw.by_view") == loaded(dw, "dw.t WHERE valid_to IS NULL") == [(1, "A")]
    )
