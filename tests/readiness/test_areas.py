"""When subject areas publish, through `run` and `status`."""

from datetime import UTC, datetime

import pytest
from support.areas import break_source, model
from support.lab import CRM, d

TWO = {"orders": "0 2 * * *", "customers": "0 3 * * *"}
SALES = {"sales": ["orders", "customers"]}


def cutoffs(*days):
    return [d(day, 0) for day in days]


def test_an_area_publishes_once_when_its_last_source_is_in(dw):
    model(dw, TWO, SALES)
    dw.run(d(1, 4))
    assert "stage.customers for 2026-03-02 03:00 UTC: not due yet" in dw.run(d(2, 2, 30))
    for _ in range(2):
        dw.run(d(2, 4))
        dw.run(d(2, 4), "sales")
    assert dw.succeeded("publish.sales") == cutoffs(1, 2)


def test_r2_a_rerun_of_an_old_tick_covers_no_new_cutoff(dw):
    model(dw, TWO, SALES)
    dw.run(d(1, 4))
    dw.run(d(2, 4), "orders")
    dw.run(d(1, 4), "customers")
    output = dw.run(d(2, 4), "sales", expect=3)
    assert "dw.customers for 2026-03-02 03:00 UTC: has not run" in output
    assert "orders" not in output
    assert dw.succeeded("publish.sales") == cutoffs(1)


def test_r3_a_daily_area_over_an_hourly_source_publishes_once(lab):
    model(lab, {"web": "15 * * * *"}, {"sales": ["web"]})
    for moment in (d(1, 23, 15), d(2, 0, 10), d(2, 0, 15), d(2, 1, 15), d(2, 1, 20), d(2, 2, 15)):
        if moment >= d(2, 1):
            lab.source("web", "id", [(moment.hour * 60 + moment.minute,)])
        lab.run(moment)
    assert lab.succeeded("publish.sales") == cutoffs(1, 2)


def test_r4_a_weekday_source_serves_the_weekend_unless_its_last_tick_failed(lab):
    model(lab, {"bank": "0 2 * * 1-5"}, {"sales": ["bank"]})
    lab.run(d(6, 4))
    lab.run(d(7, 0), "sales")
    lab.run(d(8, 0), "sales")
    lab.run(d(9, 1), "sales", expect=3)
    lab.run(d(12, 4))
    break_source(lab, "bank")
    lab.run(d(13, 4), expect=1)
    assert "stage.bank for 2026-03-13 02:00 UTC: failed" in lab.run(d(14, 4), "sales", expect=3)
    assert lab.succeeded("publish.sales") == cutoffs(6, 7, 8, 12)


def test_r4_a_monthly_source_serves_the_month(lab):
    model(lab, {"budget": "0 2 1 * *", "orders": "0 2 * * *"}, {"sales": ["budget", "orders"]})
    lab.run(d(1, 4))
    for day in (2, 31):
        lab.run(d(day, 4), "orders", "sales")
    assert "stage.budget" in lab.run(datetime(2026, 4, 1, 4, tzinfo=UTC), "orders", "sales", expect=3)
    assert lab.succeeded("publish.sales") == cutoffs(1, 2, 31)


def test_r6_r7_only_a_needed_load_holds_an_area_back(lab):
    model(lab, dict.fromkeys(("orders", "hr"), "0 2 * * *"), {"sales": ["orders"], "people": ["hr"]})
    break_source(lab, "hr")
    lab.run(d(1, 4), expect=1)
    report = lab.json("status", "--at", d(1, 4).isoformat())
    assert {area["area"]: area["state"] for area in report["areas"]} == {"sales": "published", "people": "waiting"}
    assert "has no column id" in next(load["error"] for load in report["loads"] if load["load"] == "stage.hr")
    lab.source("hr", "id", [(1,)])
    lab.run(d(1, 15), "hr+")
    assert lab.succeeded("publish.people") == lab.succeeded("publish.sales") == cutoffs(1)


def test_r9_moving_a_source_doubles_no_row_and_loses_no_publish(lab):
    model(lab, {"orders": "15 1 * * *"}, {"sales": ["orders"]})
    lab.edit('"table": "orders"', '"table": "orders", "incremental": {"column": "id"}')
    lab.edit('"name": "dw.orders"', '"name": "dw.orders", "pattern": "append"')
    lab.run(d(1, 1, 30), "orders")
    lab.edit("15 1 * * *", "15 2 * * *")
    lab.run(d(1, 2), "sales")
    lab.run(d(1, 2, 30))
    lab.source("orders", "id", [(1,), (2,)])
    lab.run(d(2, 2, 30))
    assert lab.succeeded("publish.sales") == cutoffs(1, 2)
    assert lab.rows("publish.sales") == [(1,), (2,)]


def test_r15_the_newest_covered_cutoff_publishes_even_after_the_next_has_passed(lab):
    model(lab, TWO, SALES)
    lab.run(d(1, 4))
    for day in (2, 3):
        lab.run(d(day, 4), "orders")
    lab.run(d(4, 1), "customers")
    lab.run(d(4, 1), "sales", expect=3)
    assert lab.succeeded("publish.sales") == cutoffs(1, 3)


def test_a_correction_publishes_again_once_the_loads_between_have_caught_up(dw):
    model(dw, TWO, SALES | {"finance": ["publish.sales"]})
    dw.run(d(1, 4))
    dw.source("orders", "id", [(7,)])
    dw.run(d(1, 9), "stage.orders")
    assert "dw.orders for 2026-03-01 02:00 UTC: must run again" in dw.run(d(1, 9), "sales", expect=3)
    dw.run(d(1, 9), "dw.orders+")
    assert dw.succeeded("publish.sales") == dw.succeeded("publish.finance") == cutoffs(1, 1)
    assert dw.rows("publish.finance") == [(1,), (7,)]


def test_a_load_run_ahead_of_its_input_does_not_cover_the_tick(lab):
    model(lab, {"orders": "0 2 * * *"}, {"sales": ["orders"]})
    lab.run(d(1, 4))
    lab.run(d(2, 4), "dw.orders")
    lab.run(d(2, 4), "stage.orders")
    assert "dw.orders" in lab.run(d(2, 4), "sales", expect=3)


def test_an_area_looks_no_further_up_than_another_area(lab):
    model(lab, TWO, SALES | {"finance": ["publish.sales"]}, finance="0 0 * * 1")
    lab.run(d(2, 4), "orders", "customers")
    assert "publish.sales for 2026-03-02 00:00 UTC" in (output := lab.run(d(2, 4), "finance", expect=3))
    assert "orders" not in output
    for day in (2, 3):
        lab.run(d(day, 4))
    assert lab.succeeded("publish.finance") == cutoffs(2)


def test_an_edited_mart_publishes_again_and_its_neighbour_does_not(lab):
    model(lab, TWO, SALES)
    lab.write("metadata/more.yaml", "entities: [{name: publish.n, subject_area: sales, loads: [{sql: select 1 as n}]}]")
    lab.run(d(1, 4))
    lab.edit("1 as n", "2 as n", "metadata/more.yaml")
    lab.run(d(1, 5), "sales")
    assert (lab.rows("publish.n"), lab.succeeded("publish.sales")) == ([(2,)], cutoffs(1))
    lab.run(d(1, 5), "publish.sales")
    lab.run(d(1, 5), "sales", "--again")
    assert lab.succeeded("publish.sales") == cutoffs(1, 1, 1)


def test_status_tells_of_a_missed_deadline(lab):
    model(lab, TWO, SALES)
    lab.edit('"cutoff": null', '"deadline": "7h"')
    assert "deadline" not in lab.cli("status", "sales", "--at", "2026-03-01 06:59")
    assert "sales is past its deadline" in lab.cli("status", "sales", "--at", "2026-03-01 07:01")


def test_a_future_tick_is_refused(lab):
    model(lab, TWO, SALES)
    assert "in the future" in lab.cli("run", "--at", "2999-01-01", expect=2)


WINDOWS = """
subject_areas: [{name: sales}]
entities:
  - name: stage.event
    source: crm
    extract:
      sql: select id from event where stamp >= {{ window_start }} and stamp < {{window_end}};
    columns: {id: bigint}
  - {name: dw.event, pattern: append, loads: [{from: stage.event}]}
  - name: publish.windows
    subject_area: sales
    pattern: append
    loads:
      - sql: select {{ window_start }} as opens, {{ window_end }} as closes, count(*) as n from dw.event
"""


def test_r10_r14_windows_are_the_same_on_a_rerun_and_leave_no_gap(dw):
    dw.model(CRM, WINDOWS)
    dw.source("event", "id, stamp", [(day, d(day, 1)) for day in range(1, 7)])
    for moment in (d(2), d(2, 9), d(5), d(5, 9)):
        dw.run(moment, "--again")
    assert dw.rows("dw.event", "id, _tick") == [(2, d(2)), (3, d(5)), (4, d(5)), (5, d(5))]
    assert dw.rows("publish.windows", "opens, closes, n") == [(d(1, 0), d(2, 0), 1), (d(2, 0), d(5, 0), 4)]


def test_a_later_correction_hides_no_earlier_one(lab):
    model(lab, {"orders": "0 2 * * *"}, {"sales": ["orders"]}, sales="0 0 * * 1")
    lab.run(d(2))
    for day, value in ((2, 2), (3, 2), (3, 3)):
        lab.source("orders", "id", [(value,)])
        lab.run(d(day), "orders")
    lab.run(d(3), "sales")
    assert lab.succeeded("publish.sales") == cutoffs(2, 2)


@pytest.mark.parametrize("table", ["dw.orders", "publish.sales"])
def test_an_area_publishes_again_after_a_table_was_dropped(lab, table):
    model(lab, {"orders": "0 2 * * *"}, {"sales": ["orders"]})
    lab.run(d(1))
    lab.query(f"DROP TABLE {table}")
    lab.run(d(1))
    assert (lab.succeeded("publish.sales"), lab.rows("publish.sales")) == (cutoffs(1, 1), [(1,)])


def test_a_load_moved_into_an_area_loses_no_publish(lab):
    model(lab, TWO, SALES)
    lab.run(d(1, 4))
    lab.run(d(2, 2, 30))
    lab.edit('"name": "dw.orders"', '"name": "dw.orders", "subject_area": "sales"')
    lab.run(d(2, 4))
    assert lab.succeeded("publish.sales") == cutoffs(1, 2)
