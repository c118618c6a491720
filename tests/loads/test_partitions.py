import threading

import psycopg
import pytest
from support.lab import d
from support.models import IN_WINDOW, STAMPED, entity, fill, incremental, loaded, model, stage

DAYS = (
    "cast(stamp as date) >= cast({{ window_start }} as date) and cast(stamp as date) < cast({{ window_end }} as date)"
)
WINDOWED = stage("a", table=None, sql=f"select * from a where {IN_WINDOW}")


def mart(source="stage.a", where=DAYS, **more):
    sql = f"select cast(stamp as date) as day, count(*) as events from {source} where {where} group by 1"
    settings = {"name": "publish.m", "subject_area": "sales", "partition_by": "day", "columns": {}}
    return entity("partition", {"sql": sql}, **settings | more)


def events(lab, table="publish.m"):
    return {day.day: count for day, count in lab.query(f"SELECT day, events FROM {table}")}


def noons(*days):
    return [(number, "A", d(day, 12)) for number, day in enumerate(days)]


def backfill(lab, selector, first, last, *options, expect=0):
    return lab.cli(
        "backfill", selector, "--from", f"2026-03-{first:02}", "--to", f"2026-03-{last:02}", *options, expect=expect
    )


def test_a_slice_is_replaced_and_the_others_stay(dw):
    model(dw, stage("a"), mart())
    for day, rows in [(2, noons(1)), (3, noons(2, 2)), (3, noons(2, 2, 2)), (6, noons(3, 5))]:
        fill(dw, a=rows)
        dw.run(d(day))
    assert events(dw) == {1: 1, 2: 3, 3: 1, 5: 1}


@pytest.mark.parametrize("stamp", [d(2, 1), None])
def test_a_row_outside_the_slice_fails_the_load(dw, stamp):
    model(dw, stage("a"), mart(where="true"))
    fill(dw, a=[*noons(1), (9, "B", stamp)])
    day = "2026-03-02" if stamp else "NULL"
    assert f"outside the slice: day = {day} (the slice is from 2026-03-01 to 2026-03-02)" in dw.run(d(2), expect=1)


def test_a_date_needs_ticks_a_day_apart(lab):
    model(lab, stage("a"), mart(name="dw.m", subject_area=None), schedule="0 * * * *")
    assert "day is a date, but crm has several ticks a day" in lab.cli("validate", expect=2)


def test_r16_fridays_slice_is_whole_after_mondays_load(dw):
    between = entity("replace", "a", name="publish.inner_one", subject_area="sales", columns=STAMPED)
    model(dw, incremental("a", "id"), between, mart("publish.inner_one"), schedule="0 2 * * 1-5")
    rows = [(1, "A", d(6, 1))]
    fill(dw, a=rows)
    for day in (6, 7, 8):
        dw.run(d(day, 3), *(["sales"] if day > 6 else []))
    assert events(dw) == {6: 1}
    fill(dw, a=[*rows, (2, "A", d(6, 12)), (3, "A", d(7, 12)), (4, "A", d(8, 12))])
    assert dw.run(d(9, 3)).count("Built again") == 2
    assert events(dw) == {6: 2, 7: 1, 8: 1}
    assert "Built again" not in dw.run(d(10, 3))


def test_r13_a_publish_sees_one_state_while_the_next_batch_writes(dw):
    sql = "select (select min(city) from dw.t) as a, (select max(city) from dw.t) as b, count(*) as n from dw.t"
    tests = [{"sql": "select * from publish.m where a <> b or n <> 2000"}]
    published = entity("replace", {"sql": sql}, name="publish.m", subject_area="sales", columns={}, tests=tests)
    model(dw, stage("a"), entity("replace", "a"), published)
    fill(dw, a=[(key, "1") for key in range(2000)])
    dw.run(d(1))
    fill(dw, a=[(key, "2") for key in range(2000)])
    batch = dw.spawn("run", "crm", "--at", d(2).isoformat())
    while batch.poll() is None:
        assert "published" in dw.cli("run", "sales", "--again", "--at", d(1).isoformat())
    assert batch.returncode == 0


def test_r13_rows_that_commit_between_a_loads_steps_do_not_reach_it(postgres_server, lab):
    lab.warehouse = postgres_server.new_database()
    lab.connect()
    published = entity("merge", {"from": "dw.t"}, name="publish.m", subject_area="sales")
    model(lab, stage("a"), entity("replace", "a"), published)
    fill(lab, a=[(1, "A")])
    lab.run(d(1))
    with psycopg.connect(lab.warehouse) as other:
        other.execute("LOCK publish.m IN EXCLUSIVE MODE")
        publish = threading.Thread(target=lab.cli, args=("run", "sales", "--again", "--at", d(1).isoformat()))
        publish.start()
        while not lab.query("SELECT 1 FROM pg_locks WHERE NOT granted"):
            assert publish.is_alive()
        other.execute("INSERT INTO dw.t VALUES (2, 'B'), (2, 'C')")
    publish.join()
    assert loaded(lab, "publish.m") == [(1, "A")]
    assert len(lab.succeeded("publish.m")) == 2


def test_a_backfill_builds_old_slices_and_republishes_their_readers(dw):
    total = {
        "name": "publish.total",
        "subject_area": "sales",
        "loads": [{"sql": "select sum(events) as n from publish.m"}],
    }
    model(dw, stage("a"), mart(), total)
    fill(dw, a=noons(1, 2, 2, 3, 8))
    dw.run(d(9))
    backfill(dw, "publish.m", 2, 3)
    assert events(dw) == {1: 1, 2: 2, 8: 1}
    assert dw.rows("publish.total") == [(4,)]
    assert dw.succeeded("publish.m") == [d(9, 0), d(2, 0), d(3, 0)]
    assert "sales has published for 2026-03-09" in dw.run(d(9), "sales")


def test_a_backfill_goes_on_after_a_failure(dw):
    model(dw, stage("a"), mart(tests=[{"sql": "select * from publish.m where events > 2"}]))
    fill(dw, a=noons(1, 2, 3, 3, 3, 4))
    assert "events = 3" in backfill(dw, "+sales", 2, 5, expect=1)
    assert events(dw) == {1: 1, 2: 1}
    fill(dw, a=noons(1, 2, 3, 3, 4))
    assert "goes on after 2026-03-03" in backfill(dw, "+sales", 2, 5)
    assert events(dw) == {1: 1, 2: 1, 3: 2, 4: 1}
    assert dw.succeeded("publish.m").count(d(2, 0)) == 1
    assert "goes on" not in backfill(dw, "publish.m", 2, 5)


def test_a_backfill_names_what_is_missing(dw):
    model(dw, stage("a"), mart())
    fill(dw, a=noons(1, 2, 3))
    dw.run(d(2), "crm")
    assert "stage.a for 2026-03-03 02:00" in backfill(dw, "sales", 2, 4, expect=3)
    assert events(dw) == {1: 1}


def test_an_old_window_is_extracted_again_and_every_reader_follows(dw):
    appended = entity("append", "a", name="dw.events", columns=STAMPED)
    model(dw, WINDOWED, appended, entity("merge", "a"), entity("history", "a", name="dw.h"), mart("dw.events"))
    rows = [(1, "old", d(1, 12)), (2, "B", d(2, 12)), (1, "new", d(5, 12))]
    fill(dw, a=rows)
    for day in (2, 3, 6):
        dw.run(d(day))
    fill(dw, a=[*rows, (3, "late", d(1, 13)), (4, "late", d(3, 13)), (5, "before", d(1, 1))])
    backfill(dw, "stage.a", 1, 4)
    dw.run(d(6))
    expected = [(1, "new"), (2, "B"), (3, "late"), (4, "late"), (5, "before")]
    assert loaded(dw) == loaded(dw, "dw.h WHERE is_current") == expected
    assert loaded(dw, "dw.events") == loaded(dw, "stage.a") == sorted([*expected, (1, "old")], key=repr)
    assert events(dw) == {1: 3, 2: 1, 3: 1, 5: 1}


def test_a_backfill_gets_a_reader_past_a_bad_window(dw):
    model(dw, WINDOWED, entity("append", "a", tests=[{"not_null": "city"}]))
    fill(dw, a=[(1, "A", d(1, 12)), (2, None, d(2, 12)), (3, "C", d(3, 12))])
    for day in (2, 3, 4):
        dw.run(d(day), expect=int(day > 2))
    fill(dw, a=[(2, "B", d(2, 12))])
    backfill(dw, "crm", 3, 3)
    assert loaded(dw) == [(1, "A"), (2, "B"), (3, "C")]


def test_h8_a_backfill_files_no_present_state_under_an_old_tick(dw):
    model(dw, stage("a"), entity("history", "a"))
    fill(dw, a=[(1, "A")])
    dw.run(d(5))
    fill(dw, a=[(1, "B")])
    assert "would falsify history" in backfill(dw, "crm", 1, 3)
    assert dw.rows("dw.t", "city, valid_from") == [("A", d(5))]


def test_no_old_slice_is_built_from_a_table_that_holds_one_window(dw):
    last = entity("replace", {"from": "stage.a", "where": IN_WINDOW}, subject_area="sales", columns=STAMPED)
    model(dw, stage("a"), last, mart("dw.t"))
    fill(dw, a=noons(1, 2))
    dw.run(d(2))
    dw.run(d(3))
    assert "holds its last window only" in backfill(dw, "publish.m", 2, 2, expect=1)
    assert "holds only its last window" in backfill(dw, "sales", 2, 3, expect=2)
    assert events(dw) == {1: 1, 2: 1}


@pytest.mark.parametrize(
    ("first", "last", "message"),
    [
        ("2026-03-05", "2026-03-01", "Swap them"),
        ("2026-03-01T03:00", "2026-03-01", "No selected load has a tick"),
        ("2026-03-01", "2099-01-01", "in the future"),
        ("1.3.2026", "2026-03-02", "--from 1.3.2026 is not a time"),
    ],
)
def test_a_bad_range_is_refused(lab, first, last, message):
    model(lab, stage("a"))
    assert message in lab.cli("backfill", "crm", "--from", first, "--to", last, expect=2)


def test_a_backfill_of_a_bad_window_reaches_the_slices_behind_those_that_queue(dw):
    appended = entity("append", "a", columns=STAMPED, tests=[{"not_null": "city"}])
    model(dw, WINDOWED, appended, mart("dw.t"))
    fill(dw, a=[*noons(1, 2, 3, 4), (9, None, d(2, 13))])
    for day in (2, 3, 4, 5):
        dw.run(d(day), expect=int(day > 2))
    fill(dw, a=noons(1, 2, 2, 3, 4))
    assert "skipped" not in backfill(dw, "crm", 3, 3)
    dw.run(d(5))
    assert events(dw) == {1: 1, 2: 2, 3: 1, 4: 1}


def test_a_backfill_that_goes_on_reads_the_bad_window_again(dw):
    model(dw, WINDOWED, entity("append", "a", tests=[{"not_null": "city"}]))
    fill(dw, a=[(1, "A", d(1, 12)), (2, None, d(2, 12)), (3, "C", d(3, 12))])
    backfill(dw, "crm", 2, 4, expect=1)
    fill(dw, a=[(2, "B", d(2, 12)), (3, "C", d(3, 12))])
    backfill(dw, "crm", 2, 4)
    assert loaded(dw) == [(1, "A"), (2, "B"), (3, "C")]


def test_no_old_slice_is_emptied_because_its_input_has_moved_on(dw):
    so_far = {"from": "stage.a", "where": "stamp < {{ window_end }}"}
    model(dw, stage("a"), entity("replace", so_far, subject_area="sales", columns=STAMPED), mart("dw.t"))
    fill(dw, a=noons(1, 2))
    backfill(dw, "+sales", 2, 3)
    fill(dw, a=noons(3))
    dw.run(d(4))
    assert "ends at 2026-03-02 00:00 UTC can't be built" in backfill(dw, "publish.m", 2, 2, expect=1)
    assert events(dw) == {1: 1, 2: 1, 3: 1}


def test_windows_that_can_not_give_a_slice_are_refused(lab):
    model(lab, WINDOWED, entity("partition", "a", partition_by="stamp", columns=STAMPED))
    assert "Add where: stamp >= {{ window_start }} and" in lab.cli("validate", expect=2)
    model(lab, stage("a"), entity("replace", {"from": "stage.a", "where": IN_WINDOW}, columns=STAMPED), mart("dw.t"))
    assert "each slice would lack rows" in lab.cli("validate", expect=2)
