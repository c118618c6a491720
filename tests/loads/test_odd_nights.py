"""Bad batches, late rows and inputs that are out of step."""

import subprocess
import sys

import pytest
from support.lab import Lab, d
from support.models import IN_WINDOW, STAMPED, entity, fill, incremental, loaded, model, stage

NOT_NULL = [{"not_null": ["city"]}]


def nights(lab, *batches, failing=()):
    for day, rows in enumerate(batches, 1):
        fill(lab, c=rows)
        output = lab.run(d(day), expect=int(day in failing))
    return output


def test_a_merge_keeps_the_good_rows_of_a_folded_full_batch(dw):
    model(dw, stage("c"), entity("merge", "c"))
    nights(dw, [(1, "a")], [(2, "good"), (3, "x"), (3, "y")], [(3, "z")], failing=[2])
    assert loaded(dw) == [(1, "a"), (2, "good"), (3, "z")]


@pytest.mark.parametrize("pattern", ["merge", "append"])
def test_a_full_batch_that_nothing_mends_is_left_out_and_the_ledger_says_so(dw, pattern):
    model(dw, stage("c"), entity(pattern, "c", tests=NOT_NULL))
    assert "were left out; they are still staged" in nights(dw, [(1, "a")], [(2, None)], [(3, "c")], failing=[2])
    assert loaded(dw) == [(1, "a"), (3, "c")]
    assert (2, None) in loaded(dw, "stage.c")


def test_a_good_batch_after_several_bad_ones_keeps_its_own_tick(dw):
    model(dw, stage("c"), entity("history", "c"))
    for day in range(1, 7):
        fill(dw, c=[(1, f"d{day}")] + [(1, "twice")] * (2 <= day <= 4))
        dw.run(d(day), *["stage.c"] * (1 < day < 6))
    assert dw.rows("dw.t", "city, valid_from") == [("d1", d(1)), ("d5", d(5)), ("d6", d(6))]


def test_a_keyless_row_mended_in_the_source_unblocks_its_reader(dw):
    model(dw, incremental("c"), entity("append", "c", tests=NOT_NULL))
    first, good = (1, "a", d(1, 1)), (3, "c", d(2, 1))
    nights(dw, [first], [first, (2, None, d(1, 9)), good], [first, (2, "b", d(1, 9)), good], failing=[2])
    assert loaded(dw) == [(1, "a"), (2, "b"), (3, "c")]


def test_h17_a_duplicate_deleted_from_the_source_unblocks_its_reader(dw):
    model(dw, incremental("c", "city"), entity("history", "c"))
    rows = [(1, "a", d(1, 1)), (2, "b", d(2, 1))]
    nights(dw, rows[:1], [*rows, (2, "twice", d(1, 9))], rows, failing=[2])
    assert loaded(dw) == [(1, "a"), (2, "b")]


def test_a_source_that_empties_itself_mends_nothing_and_loses_nothing(dw):
    model(dw, incremental("c"), entity("append", "c", tests=NOT_NULL))
    nights(dw, [(1, "a", d(1, 1))], [(2, None, d(2, 1)), (3, "c", d(2, 1))], [(4, "d", d(3, 1))], failing=[2, 3])
    model(dw, incremental("c"), entity("append", {"from": "stage.c", "where": "city is not null"}, tests=NOT_NULL))
    dw.run(d(3), "dw.t")
    assert loaded(dw) == [(1, "a"), (3, "c"), (4, "d")]


def test_a_removed_reader_no_longer_makes_the_extract_read_again(lab):
    model(lab, incremental("c", "id"), entity("append", "c", tests=NOT_NULL))
    nights(lab, [(1, None, d(1, 1))], failing=[1])
    model(lab, incremental("c", "id"))
    lab.run(d(2))
    assert lab.rows("loadsmith.batch", "batch, since") == [(1, None), (2, str(d(1, 0)))]


def test_a_late_older_row_overwrites_no_newer_one(dw):
    by_stamp = entity("merge", "c", name="dw.log", key=["id", "stamp"], columns=STAMPED)
    model(dw, incremental("c", "id"), entity("merge", "c"), entity("history", "c", name="dw.h"), by_stamp)
    nights(dw, rows := [(1, "new", d(1, 1, 30))], [*rows, (1, "old", d(1, 1, 20))])
    assert loaded(dw) == loaded(dw, "dw.h") == [(1, "new")]
    assert loaded(dw, "dw.log") == [(1, "new"), (1, "old")]


def test_a_history_waits_until_its_inputs_are_at_one_tick(dw):
    model(
        dw, stage("c"), stage("e"), entity("history", {"sql": "select id, c.city from stage.c join stage.e using (id)"})
    )
    fill(dw, c=[(1, "d1")], e=[(1, "e")])
    dw.run(d(1))
    fill(dw, c=[(1, "d2")])
    assert "It waits for stage.e" in dw.run(d(2), "stage.c+")
    dw.run(d(2))
    assert dw.rows("dw.t", "city, valid_from") == [("d1", d(1)), ("d2", d(2))]


def test_a_corrected_window_is_done_again_before_the_next(dw):
    model(dw, stage("c"), entity("append", {"sql": f"select id, city from stage.c where {IN_WINDOW}"}))
    nights(dw, [(1, "wrong", d(1, 1))])
    fill(dw, c=[(1, "right", d(1, 1)), (2, "next", d(2, 1))])
    dw.run(d(1), "stage.c")
    dw.run(d(2))
    assert loaded(dw) == [(1, "right"), (2, "next")]


@pytest.mark.parametrize("extract", [stage("c"), incremental("c", "id")], ids=["full", "incremental"])
def test_a_mapping_filtered_by_the_window_takes_each_row_once(dw, extract):
    mart = entity("append", {"from": "stage.c", "where": IN_WINDOW}, subject_area="sales")
    model(dw, extract, mart, schedule="0 */8 * * *")
    fill(dw, c=[(1, "a", d(1, 5))])
    for moment in (d(1, 0), d(1, 8), d(1, 16), d(2, 0)):
        dw.run(moment)
    assert loaded(dw) == [(1, "a")]


def test_a_load_killed_in_its_transaction_leaves_nothing_behind(dw):
    model(dw, incremental("c", "id"), entity("history", "c"))
    nights(dw, [(1, "a", d(1, 1))])
    fill(dw, c=[(1, "b", d(2, 1))])
    kill_before_ledger = (
        "import os, sys; from loadsmith.runtime.ledger import Ledger; from loadsmith.cli.main import main;"
        "Ledger.save = lambda *_: os.kill(os.getpid(), 9); main(sys.argv[1:])"
    )
    for load in ("stage.c", "dw.t"):
        command = [sys.executable, "-c", kill_before_ledger, "run", load, "--at", str(d(2)), "--project", dw.root]
        assert subprocess.run(command).returncode == -9
        dw.run(d(2), load)
    assert dw.rows("dw.t", "city, valid_from") == [("a", d(1)), ("b", d(2))]
    assert len(loaded(dw, "stage.c")) == 2


def test_a_dropped_connection_fails_one_load_and_is_recorded(tmp_path, postgres_server):
    lab = Lab(tmp_path, postgres_server.new_database())
    cut = {"from": "stage.c", "where": "pg_terminate_backend(pg_backend_pid())"}
    model(lab, stage("c"), entity("merge", cut, name="dw.a"), entity("merge", "c", name="dw.b"))
    nights(lab, [(1, "a")], failing=[1])
    assert lab.rows("loadsmith.run", "load, outcome") == [
        ("dw.a", "failed"),
        ("dw.b", "succeeded"),
        ("stage.c", "succeeded"),
    ]
