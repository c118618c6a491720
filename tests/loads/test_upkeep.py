"""run --full, purging, and extracts of new files."""

import os

import pytest
from support.lab import d
from support.models import COLUMNS, entity, fill, incremental, loaded, model, stage

READERS = [entity(pattern, "a", name=f"dw.{pattern}d") for pattern in ("replace", "merge")]
APPEND = entity("append", "a", name="dw.appended")


def full(lab, day, expect=0):
    return lab.cli("run", "--full", "--at", d(day).isoformat(), expect=expect)


@pytest.mark.parametrize("key", [["id"], []], ids=["keyed", "keyless"])
@pytest.mark.parametrize("day", [1, 2], ids=["same tick", "next tick"])
def test_full_picks_up_hard_deletes_and_unstamped_changes(dw, key, day):
    model(dw, incremental("a", *key), entity("history", "a"), *READERS, APPEND)
    old = d(1, 0).replace(year=2020)
    fill(dw, a=[(1, "A", old), (2, "B", old), (3, "C", d(1, 0))])
    dw.run(d(1))
    fill(dw, a=[(2, "changed", old), (3, "C", d(1, 0))])
    full(dw, day)
    full(dw, day)
    dw.run(d(3))
    now = [(2, "changed"), (3, "C")]
    assert loaded(dw, "dw.t WHERE is_current") == loaded(dw, "dw.replaced") == now
    assert dw.rows("dw.t WHERE id = 1", "valid_to") == [(d(2),)] * (day - 1)
    assert loaded(dw, "dw.merged") == [(1, "A"), *now]
    assert loaded(dw, "dw.appended") == [(1, "A"), (2, "B"), *now]


def test_h9_full_refuses_an_emptied_source(dw):
    model(dw, incremental("a", "id"), entity("history", "a"))
    fill(dw, a=[(1, "A", d(1, 0))])
    dw.run(d(1))
    fill(dw, a=[])
    assert "allow_empty" in full(dw, 2, expect=1)


def test_full_batches_are_purged_once_they_are_old_and_consumed(dw):
    model(dw, stage("a"), entity("history", "a"))
    dw.environment(retention={"batches": "1d", "runs": "0"})
    for day in range(1, 9):
        fill(dw, a=[(1, f"day {day}")])
        dw.run(d(day), *(["stage.a"] if 2 < day < 8 else []))
        assert len(dw.rows("stage.a")) == len(dw.rows("loadsmith.batch")) == max(min(day, 2), day - 2)
    dw.run(d(9))
    assert len(dw.rows("dw.t")) == 8
    assert dw.rows("stage.a", "_batch") == [(8,), (9,)]
    assert dw.rows("loadsmith.run", "load, tick") == [("dw.t", d(9)), ("stage.a", d(9))]


def test_h18_every_reader_sees_the_present_state_after_a_purge(dw):
    joined = entity(
        "replace", {"sql": "select a.id, b.city from stage.a a join stage.a b using (id)"}, name="dw.joined"
    )
    model(dw, incremental("a", "id"), READERS[0], joined)
    rows = {key: (key, "A", d(1, 0)) for key in range(1000)}
    for day in (1, 2, 12, 22):
        fill(dw, a=rows.values())
        dw.run(d(day))
        rows |= {key: (key, "B", d(2, 0)) for key in range(3)}
    assert len(dw.rows("stage.a")) == 1000
    assert len(dw.rows("loadsmith.batch")) == 1
    model(dw, incremental("a", "id"), READERS[0], joined, entity("history", "a"))
    dw.run(d(23))
    for table in ("dw.replaced", "dw.joined", "dw.t"):
        assert loaded(dw, table) == sorted((row[:2] for row in rows.values()), key=repr)


def test_a_purged_row_that_the_source_still_has_is_not_loaded_again(dw):
    model(dw, incremental("a", "id"), APPEND)
    fill(dw, a=[(1, "A", d(1, 0)), (1, "B", d(1, 22)), (1, "C", d(1, 22, 30))])
    for day in (2, 12, 22):
        dw.run(d(day))
    assert loaded(dw, "stage.a") == [(1, "B"), (1, "C")]
    full(dw, 23)
    assert loaded(dw, "dw.appended") == [(1, "A"), (1, "B"), (1, "C")]


def test_a_load_that_comes_back_after_a_purge_catches_up(dw):
    rows = []
    for day, entities in [(1, [READERS[1]]), (2, []), (12, []), (22, []), (23, [READERS[1]])]:
        model(dw, incremental("a", "id"), *entities)
        fill(dw, a=(rows := [*rows, (day, "A", d(day, 0))]))
        dw.run(d(day))
    assert len(loaded(dw, "dw.merged")) == 5


def files(lab, *entities, **incremental):
    source = {"name": "stage.a", "source": "crm", "columns": COLUMNS, "extract": {"file": "*.csv"}}
    source["extract"] |= {"incremental": incremental} if incremental else {}
    lab.connect(crm={"files": "drop"})
    model(lab, source, *entities)
    return lambda name, *rows: lab.write(f"drop/{name}.csv", "id,city\n" + "".join(f"{k},{c}\n" for k, c in rows))


def test_only_new_files_are_loaded_and_a_file_that_comes_again_adds_what_is_new(dw):
    deliver = files(dw, APPEND, READERS[0], new_files=True)
    first = deliver("1", (1, "A"), (1, "A"))
    dw.run(d(1))
    deliver("2", (1, "A"))
    os.utime(first, (0, 0))
    dw.run(d(2))
    first.unlink()
    dw.run(d(3))
    deliver("2", (1, "A"), (2, "B"))
    dw.run(d(3))
    assert "--full does not apply" in full(dw, 4)
    assert loaded(dw, "dw.appended") == loaded(dw, "dw.replaced") == [(1, "A")] * 3 + [(2, "B")]


def test_a_later_file_has_a_keys_latest_row(dw):
    deliver = files(dw, *READERS, new_files=True, key=["id"])
    deliver("1", (1, "A"), (2, "A"))
    deliver("2", (1, "B"))
    dw.run(d(1))
    deliver("3", (2, "B"), (1, "C"))
    deliver("4", (1, "B"))
    dw.run(d(2))
    assert loaded(dw, "dw.merged") == loaded(dw, "dw.replaced") == [(1, "B"), (2, "B")]


def test_h17_a_mended_file_gets_its_reader_going_with_the_good_rows_of_the_bad_one(dw):
    deliver = files(dw, APPEND | {"tests": [{"not_null": "city"}]}, new_files=True)
    deliver("1", (1, "A"), (2, ""))
    dw.run(d(1), expect=1)
    deliver("1", (1, "A"), (2, "B"))
    deliver("2", (3, "C"))
    dw.run(d(2))
    assert loaded(dw, "dw.appended") == [(1, "A"), (2, "B"), (3, "C")]


def test_going_over_to_new_files_doubles_nothing(dw):
    files(dw, APPEND, READERS[0])("1", (1, "A"))
    dw.run(d(1))
    files(dw, APPEND, READERS[0], new_files=True)("2", (2, "B"))
    dw.run(d(2))
    dw.run(d(3))
    assert loaded(dw, "dw.appended") == loaded(dw, "dw.replaced") == [(1, "A"), (2, "B")]


def test_an_old_file_that_comes_again_takes_back_nothing_newer(dw):
    deliver = files(dw, *READERS, APPEND, new_files=True, key=["id"])
    for day, name, rows in [(1, "1", [(1, "old"), (2, "typo")]), (2, "2", [(1, "new")]), (12, "3", [(3, "A")])]:
        deliver(name, *rows)
        dw.run(d(day))
    deliver("1", (1, "old"), (2, "mended"))
    dw.run(d(22))
    assert loaded(dw, "dw.merged") == loaded(dw, "dw.replaced") == [(1, "new"), (2, "mended"), (3, "A")]
    assert len(loaded(dw, "dw.appended")) == 5


def test_a_file_that_is_overwritten_each_day_may_go_back_to_a_value(dw):
    deliver = files(dw, *READERS, new_files=True, key=["id"])
    for day, city in enumerate("ABA", 1):
        deliver("delta", (1, city), (day + 1, "X"))
        dw.run(d(day))
        assert loaded(dw, "dw.merged")[0] == loaded(dw, "dw.replaced")[0] == (1, city)


def test_a_column_added_since_a_file_was_read_makes_none_of_its_rows_new(dw):
    files(dw, APPEND, new_files=True)
    dw.write("drop/1.csv", "id,city,zip\n1,A,x\n")
    dw.run(d(1))
    dw.edit('"city": "text"}, "extract"', '"city": "text", "zip": "text"}, "extract"')
    dw.run(d(2))
    dw.write("drop/1.csv", "id,city,zip\n1,A,x\n2,B,y\n")
    dw.run(d(3))
    assert loaded(dw, "dw.appended") == [(1, "A"), (2, "B")]


def test_a_column_that_apply_has_added_makes_no_staged_row_new(dw):
    source = incremental("a")
    dw.source("a", "id, city, stamp, zip", [(1, "A", d(1, 0), "x")])
    for day, columns in enumerate([source["columns"], source["columns"] | {"zip": "text"}], 1):
        model(dw, source | {"columns": columns}, APPEND)
        dw.cli("apply")
        dw.run(d(day))
    assert loaded(dw, "dw.appended") == [(1, "A")]
