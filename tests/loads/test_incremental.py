from datetime import UTC, datetime, timedelta

import pytest
from support import postgres
from support.customers import Customers
from support.lab import CRM, d

EVENTS = """
entities:
  - name: stage.event
    source: crm
    extract: {table: event, incremental: {column: stamp}}
    columns: {what: text, stamp: TYPE}
  - {name: dw.event, pattern: append, loads: [{from: stage.event}]}
"""


def load_events(lab, at, rows):
    lab.source("event", "what, stamp", rows)
    lab.run(at)
    return [what for (what,) in lab.rows("dw.event", "what")]


@pytest.fixture(params=["timestamptz", "timestamp"])
def events(request, dw):
    dw.model(CRM, EVENTS.replace("TYPE", request.param))
    return dw


def test_x1_a_second_row_with_the_watermarks_stamp_arrives(events):
    load_events(events, d(2), rows := [("a", d(1, 10))])
    assert load_events(events, d(3), [*rows, ("b", d(1, 10)), ("a", d(1, 10))]) == ["a", "a", "b"]


def test_x2_a_late_commit_is_caught_by_the_default_lookback(events):
    load_events(events, d(2), rows := [("b", d(1, 10, 2))])
    assert load_events(events, d(3), [*rows, ("a", d(1, 10))]) == ["a", "b"]


def test_rows_before_the_lookback_are_not_read(events):
    load_events(events, d(2), rows := [("b", d(1, 10))])
    assert load_events(events, d(3), [*rows, ("too old", d(1, 8))]) == ["b"]


def test_x4_rows_without_a_stamp_load_once(events):
    load_events(events, d(2), rows := [("a", None), ("b", d(1, 10))])
    assert load_events(events, d(3), [*rows, ("c", None)]) == ["a", "b", "c"]


def test_x12_a_row_from_the_future_loads_once_and_hides_no_later_change(events):
    load_events(events, d(2), rows := [("a", d(1, 10)), ("future", datetime(2099, 1, 1, tzinfo=UTC))])
    assert load_events(events, d(3), [*rows, ("b", d(2, 10))]) == ["a", "b", "future"]


def test_x12_the_watermark_never_passes_the_extracts_start(events):
    now = datetime.now(UTC)
    load_events(events, now, rows := [("a", d(1)), ("soon", now + timedelta(hours=3))])
    assert load_events(events, now, [*rows, ("b", now)]) == ["a", "b", "soon"]


def test_x13_a_tick_run_again_adds_only_the_new_rows(events):
    load_events(events, d(2), rows := [("morning", d(2, 1))])
    assert load_events(events, d(2, 15), [*rows, ("afternoon", d(2, 14))]) == ["afternoon", "morning"]
    assert events.succeeded("stage.event") == [d(2), d(2)]


@pytest.mark.parametrize(
    ("type_", "first", "late"), [("bigint", 5000, 4990), ("date", "2026-03-02", "2026-03-01")], ids=["number", "date"]
)
def test_numbers_and_dates_have_a_lookback_too(dw, type_, first, late):
    dw.model(CRM, EVENTS.replace("TYPE", type_))
    load_events(dw, d(2), [("b", first)])
    assert load_events(dw, d(3), [("b", first), ("a", late)]) == ["a", "b"]


def test_a_key_that_goes_back_to_an_earlier_row_is_seen(dw):
    customers = Customers(dw, incremental=True)
    for day, city in enumerate("ABA", 1):
        customers.load(d(day), [(1, city, None)])
    assert [city for _, city, *_ in customers.versions] == ["A", "B", "A"]


def test_a_change_log_adds_each_row_once(dw):
    customers = Customers(dw, "append", incremental=True)
    rows = []
    for day, city in enumerate("ABC", 1):
        rows.append((1, city, d(1, 0, day)))
        customers.load(d(day), rows)
    assert customers.rows == [(1, "A"), (1, "B"), (1, "C")]


def test_a_new_stage_column_is_filled_for_old_rows_and_doubles_none(dw):
    dw.model(CRM, EVENTS.replace("TYPE", "timestamptz"))
    load_events(dw, d(2), rows := [("a", d(1, 0)), ("b", d(1, 10))])
    dw.edit("what: text", "what: text, who: text")
    dw.source("event", "what, stamp, who", [(*row, "x") for row in rows])
    dw.run(d(3))
    assert dw.rows("stage.event", "what, who") == [("a", "x"), ("b", "x")]
    assert dw.rows("dw.event", "what") == [("a",), ("b",)]


def test_a_dropped_stage_table_is_read_anew_and_doubles_no_appended_row(dw):
    dw.model(CRM, EVENTS.replace("TYPE", "timestamptz"))
    load_events(dw, d(2), rows := [("a", d(1, 0)), ("b", d(1, 10))])
    dw.query("DROP TABLE stage.event")
    assert load_events(dw, d(3), [*rows, ("c", d(2, 10))]) == ["a", "b", "c"]
    assert len(dw.rows("stage.event")) == 3


@pytest.mark.parametrize("dropped_on", [3, 4])
def test_a_dropped_stage_table_doubles_no_row_of_an_earlier_mapping(dw, dropped_on):
    events = EVENTS.replace("TYPE", "timestamptz")
    dw.model(CRM, events)
    load_events(dw, d(2), rows := [("a", d(1, 0)), ("b", d(1, 10))])
    dw.model(
        CRM,
        events.replace("append,", "append, columns: {what: text, stamp: timestamptz},").replace(
            "{from: stage.event}", "{from: stage.event, map: {what: upper(what)}}"
        ),
    )
    if dropped_on == 4:
        assert load_events(dw, d(3), rows) == ["a", "b"]
    dw.query("DROP TABLE stage.event")
    dw.source("event", "what, stamp", rows := [*rows, ("c", d(2, 10))])
    assert "what = a" in dw.run(d(dropped_on), expect=1)
    assert dw.rows("dw.event", "what") == [("a",), ("b",)]
    dw.query("UPDATE dw.event SET what = upper(what)")
    assert load_events(dw, d(5), rows) == ["A", "B", "C"]


def test_a_dropped_stage_table_keeps_appended_rows_that_the_source_has_purged(events):
    load_events(events, d(2), rows := [("a", d(1, 0)), ("b", d(1, 10))])
    events.query("DROP TABLE stage.event")
    assert load_events(events, d(3), [rows[1], ("c", d(2, 10))]) == ["a", "b", "c"]


@pytest.mark.parametrize("declared", ["timestamptz", "timestamp"])
@pytest.mark.parametrize("found", ["timestamptz", "timestamp"])
def test_x3_the_source_connections_zone_changes_nothing(dw, postgres_server, found, declared):
    source = postgres_server.new_database()
    dw.connect(crm=source)
    dw.model(CRM, EVENTS.replace("TYPE", declared))
    postgres.execute(
        source, f"CREATE TABLE event (what text, stamp {found}); INSERT INTO event VALUES ('a', '{d(1, 10)}')"
    )
    dw.run(d(2))
    postgres.execute(source, f"ALTER DATABASE {source.rpartition('/')[2]} SET timezone = 'America/Los_Angeles'")
    postgres.execute(source, f"INSERT INTO event VALUES ('b', '{d(1, 11)}')")
    dw.run(d(3))
    assert [(what, stamp.hour) for what, stamp in dw.rows("dw.event", "what, stamp")] == [("a", 10), ("b", 11)]


READERS = """
entities:
  - {name: dw.replaced, loads: [{from: stage.customer}]}
  - {name: dw.viewed, pattern: view, loads: [{from: stage.customer}]}
  - name: dw.joined
    loads: [{sql: "select a.id, b.city from stage.customer a join stage.customer b using (id)"}]
"""


def test_h18_every_other_reader_sees_the_present_state(dw):
    customers = Customers(dw, "merge", incremental=True, more=READERS)
    rows = [(key, "old", d(1, 0)) for key in range(1000)]
    customers.load(d(1), rows)
    rows[:3] = [(key, "new", d(2, 0)) for key in range(3)]
    customers.load(d(2), rows)
    # What a purge leaves: the present state, without the rows that it has outdated.
    dw.query("DELETE FROM stage.customer WHERE _outdated_in IS NOT NULL")
    late = "  - {name: dw.PATTERN, pattern: PATTERN, key: [id], loads: [{from: stage.customer}]}\n"
    dw.write("metadata/more.yaml", READERS + late.replace("PATTERN", "history") + late.replace("PATTERN", "append"))
    customers.load(d(3), rows)
    for table in ("customer", "replaced", "viewed", "joined", "history", "append"):
        assert dw.rows(f"dw.{table}", "id, city") == sorted((row[:2] for row in rows), key=repr), table


def test_h18_outdated_rows_are_hidden_before_a_purge_too(dw):
    customers = Customers(dw, "merge", incremental=True)
    customers.load(d(1), [(1, "old", d(1, 0)), (2, "old", d(1, 0))])
    dw.write("metadata/more.yaml", READERS + "  - {name: dw.late, pattern: append, loads: [{from: stage.customer}]}")
    customers.load(d(2), [(1, "new", d(2, 0)), (2, "old", d(1, 0))])
    for table in ("replaced", "viewed", "joined", "late"):
        assert dw.rows(f"dw.{table}", "id, city") == [(1, "new"), (2, "old")], table
