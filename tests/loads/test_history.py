import hashlib

import pytest
from support.customers import Customers
from support.lab import d


def test_h3_an_absent_key_is_closed_and_comes_back_as_a_new_version(dw):
    customers = Customers(dw)
    for day, rows in enumerate([[(1, "A")], [], [], [(1, "A")]], 1):
        customers.load(d(day), [*rows, (2, "B")])
    assert customers.versions == [(1, "A", d(1), d(2)), (1, "A", d(4), None), (2, "B", d(1), None)]


@pytest.mark.parametrize(
    "values",
    [("A", "B", "A"), (None, "x", None), (None, "", None), ("mcdonald", "McDonald"), (" x", "x", "x ")],
    ids=["h4", "h5", "h5 empty", "h6 case", "h6 blanks"],
)
def test_every_difference_makes_a_version(dw, values):
    customers = Customers(dw)
    for day, value in enumerate(values, 1):
        customers.load(d(day), [(1, value)])
    assert [(city, start) for _, city, start, _ in customers.versions] == [(v, d(n)) for n, v in enumerate(values, 1)]


def test_h8_an_older_tick_changes_nothing_and_says_why(dw):
    customers = Customers(dw)
    customers.load(d(1), [(1, "A")])
    customers.load(d(3), [(1, "C")])
    output = customers.load(d(2), [(1, "B")])
    assert "has loaded 2026-03-03 02:00 UTC already" in output
    assert customers.versions == [(1, "A", d(1), d(3)), (1, "C", d(3), None)]


def test_h9_an_emptied_full_extract_fails(dw):
    customers = Customers(dw)
    customers.load(d(1), [(1, "A")])
    assert "allow_empty" in customers.load(d(2), [], expect=1)
    assert customers.versions == [(1, "A", d(1), None)]


def test_h9_allow_empty_closes_every_key(dw):
    customers = Customers(dw, extract="allow_empty: true")
    customers.load(d(1), [(1, "A")])
    customers.load(d(2), [])
    assert customers.versions == [(1, "A", d(1), d(2))]


def test_h9_an_empty_incremental_batch_succeeds(dw):
    customers = Customers(dw, incremental=True)
    customers.load(d(1), [(1, "A", d(1, 0))])
    customers.load(d(2), [])
    assert customers.versions == [(1, "A", d(1), None)]
    assert dw.succeeded("dw.customer") == [d(1), d(2)]


def test_h10_a_rerun_corrects_its_ticks_versions(dw):
    customers = Customers(dw)
    customers.load(d(1), [(1, "A"), (2, "A"), (3, "A")])
    customers.load(d(2), [(1, "wrong"), (2, "wrong"), (4, "wrong")])
    customers.load(d(2), [(1, "B"), (2, "A"), (3, "A")])
    assert customers.versions == [
        (1, "A", d(1), d(2)),
        (1, "B", d(2), None),
        (2, "A", d(1), None),
        (3, "A", d(1), None),
    ]
    assert dw.rows("stage.customer", "DISTINCT _batch") == [(1,), (3,)]


def test_more_changes_within_a_tick_leave_no_empty_interval(dw):
    customers = Customers(dw, incremental=True)
    customers.load(d(1), [(1, "A", d(1, 0)), (2, "A", d(1, 0))])
    customers.load(d(2), [(1, "B", d(2, 0)), (2, "B", d(2, 0))])
    customers.load(d(2, 15), [(1, "A", d(2, 14)), (2, "B", d(2, 0))])
    assert customers.versions == [(1, "A", d(1), None), (2, "A", d(1), d(2)), (2, "B", d(2), None)]


@pytest.mark.parametrize("incremental", [False, True])
def test_h11_a_load_that_failed_catches_up_batch_by_batch(dw, incremental):
    customers = Customers(dw, incremental=incremental, load="map: {city: city}")

    def load(day, city, expect=0):
        return customers.load(d(day), [(1, city, d(day, 0))[: 2 + incremental]], expect=expect)

    load(1, "A")
    dw.edit("{city: city}", "{city: no_such_function(city)}")
    assert "no_such_function" in load(2, "B", expect=1)
    load(3, "C", expect=1)
    dw.edit("no_such_function(city)", "city")
    dw.run(d(3), "dw.customer")
    assert customers.versions == [(1, "A", d(1), d(2)), (1, "B", d(2), d(3)), (1, "C", d(3), None)]


def test_a_load_that_failed_on_its_first_night_catches_up_too(dw):
    customers = Customers(dw, load="map: {city: no_such_function(city)}")
    customers.load(d(1), [(1, "A")], expect=1)
    dw.edit("no_such_function(city)", "city")
    customers.load(d(2), [(1, "B")])
    assert customers.versions == [(1, "A", d(1), d(2)), (1, "B", d(2), None)]


@pytest.mark.parametrize("incremental", [False, True])
def test_h12_processes_that_run_one_load_at_once_leave_one_current_row(dw, incremental):
    customers = Customers(dw, incremental=incremental)
    for day in (1, 2):
        rows = [(key, f"day {day}", d(day, 0))[: 2 + incremental] for key in range(5000)]
        dw.source("customer", "id, city" + ", updated_at" * incremental, rows)
        processes = [dw.spawn("run", "--at", d(day).isoformat()) for _ in range(3)]
        for process in processes:
            output, _ = process.communicate()
            assert process.returncode == 0, output
    assert customers.versions == [
        version for key in range(5000) for version in ((key, "day 1", d(1), d(2)), (key, "day 2", d(2), None))
    ]
    assert dw.query("SELECT count(*) FROM stage.customer") == [(10_000,)]


def test_h16_a_row_that_stops_matching_where_is_closed(dw):
    customers = Customers(dw, load="where: city <> 'gone'")
    customers.load(d(1), [(1, "A")])
    customers.load(d(2), [(1, "gone")])
    assert customers.versions == [(1, "A", d(1), d(2))]


def test_a_versions_key_follows_the_documented_rule_and_survives_a_rerun(dw):
    customers = Customers(dw)
    customers.load(d(1), [(42, "A")])
    customers.load(d(1), [(42, "B")])
    assert dw.rows("dw.customer", "customer_key") == [(hashlib.md5(b"2:4216:1772330400000000").hexdigest(),)]
