"""What merge and history have in common: keys, bad batches and catching up."""

import pytest
from support.customers import Customers
from support.lab import CRM, d

keyed = pytest.mark.parametrize("pattern", ["history", "merge"])


@keyed
def test_h1_two_rows_for_one_key_fail_and_name_it(dw, pattern):
    customers = Customers(dw, pattern)
    customers.load(d(1), [(2, "Pori")])
    output = customers.load(d(2), [(1, "Oulu"), (1, "Turku"), (2, "Kemi")], expect=1)
    assert "same key: id = 1." in output
    assert customers.rows == [(2, "Pori")]


@keyed
def test_identical_rows_count_as_one(dw, pattern):
    customers = Customers(dw, pattern)
    customers.load(d(1), [(1, None), (1, None)])
    assert customers.rows == [(1, None)]


@keyed
def test_order_by_picks_the_latest_by_a_column_that_is_not_loaded(dw, pattern):
    customers = Customers(dw, pattern, incremental=True, entity="order_by: updated_at")
    customers.load(d(1), [(1, "Turku", d(1, 1)), (1, "Oulu", d(1, 0))])
    assert customers.rows == [(1, "Turku")]
    assert "id = 2" in customers.load(d(2), [(2, "Kemi", d(2, 1)), (2, "Pori", d(2, 1))], expect=1)


@keyed
def test_h2_a_null_in_the_key_fails_every_time_and_names_the_column(dw, pattern):
    customers = Customers(dw, pattern)
    customers.load(d(1), [(1, "Oulu")])
    for day in (2, 3):
        assert "key column id is NULL" in customers.load(d(day), [(1, "Oulu"), (None, "Turku")], expect=1)
    assert customers.rows == [(1, "Oulu")]


def test_a_null_in_an_incremental_key_fails_the_extract_and_keeps_the_watermark(dw):
    customers = Customers(dw, "merge", incremental=True)
    customers.load(d(1), [(1, "Oulu", d(1, 0))])
    assert "key column id is NULL" in customers.load(d(2), [(None, "Kemi", d(1, 9)), (3, "Pori", d(2, 1))], expect=1)
    customers.load(d(3), [(2, "Kemi", d(1, 9)), (3, "Pori", d(2, 1))])
    assert customers.rows == [(1, "Oulu"), (2, "Kemi"), (3, "Pori")]


def test_h17_a_bad_night_is_folded_into_the_next(dw):
    customers = Customers(dw)
    customers.load(d(1), [(1, "Oulu")])
    customers.load(d(2), [(1, "Kemi"), (1, "Turku")], expect=1)
    customers.load(d(3), [(1, "Turku")])
    assert customers.versions == [(1, "Oulu", d(1), d(3)), (1, "Turku", d(3), None)]
    [(message,)] = dw.query("SELECT message FROM loadsmith.run WHERE load = 'dw.customer' AND batch = 3")
    assert "Batch 2 of stage.customer" in message
    assert "folded into batch 3" in message


@pytest.mark.parametrize(
    "mended",
    [(1, "Turku", d(2, 12)), (1, "Turku", d(1, 9))],
    ids=["with a new stamp", "by deleting the other row"],
)
def test_h17_an_incremental_bad_night_keeps_its_good_rows(dw, mended):
    customers = Customers(dw, "merge", incremental=True)
    customers.load(d(1), [(1, "Oulu", d(1, 0))])
    customers.load(d(2), [(1, "Kemi", d(1, 9)), (1, "Turku", d(1, 9)), (2, "Pori", d(2, 1))], expect=1)
    customers.load(d(3), [mended, (2, "Pori", d(2, 1))])
    assert customers.rows == [(1, "Turku"), (2, "Pori")]


def test_h17_also_on_the_first_night(dw):
    customers = Customers(dw)
    customers.load(d(1), [(1, "Kemi"), (1, "Turku")], expect=1)
    customers.load(d(2), [(1, "Turku")])
    assert customers.versions == [(1, "Turku", d(2), None)]


TWO_SOURCES = """
  - {name: web, connection: crm, schedule: "0 3 * * *"}
entities:
  - {name: stage.a, source: crm, extract: {table: a}, columns: {id: bigint, city: text}}
  - {name: stage.b, source: web, extract: {table: b}, columns: {id: bigint, city: text}}
  - name: dw.customer
    pattern: PATTERN
    key: [id]
    columns: {id: bigint, city: text}
    loads: [{from: stage.a}, {from: stage.b}]
"""


def load_both(lab, day, a, b, expect=0):
    lab.source("a", "id, city", a)
    lab.source("b", "id, city", b)
    return lab.run(d(day, 4), expect=expect)


def test_h13_a_full_extract_closes_only_its_own_keys(dw):
    dw.model(CRM + TWO_SOURCES.replace("PATTERN", "history"))
    load_both(dw, 1, [(1, "Oulu"), (3, "Kemi")], [(2, "Pori")])
    load_both(dw, 2, [(1, "Oulu")], [(2, "Pori")])
    assert dw.rows("dw.customer", "id, valid_to") == [(1, None), (2, None), (3, d(2))]


@pytest.mark.parametrize("pattern", ["history", "merge", "replace"])
def test_a_key_claimed_by_two_loads_fails(dw, pattern):
    dw.model(CRM + TWO_SOURCES.replace("PATTERN", pattern))
    load_both(dw, 1, [(1, "Oulu")], [(2, "Pori")])
    assert "id = 1 (from a)" in load_both(dw, 2, [(1, "Oulu")], [(1, "Kemi"), (2, "Pori")], expect=1)
    assert dw.rows("dw.customer", "id, city") == [(1, "Oulu"), (2, "Pori")]


def test_a_load_that_gets_a_sibling_goes_on_from_where_it_was(dw):
    customers = Customers(dw, "append", incremental=True)
    customers.load(d(1), [(1, "Oulu", d(1, 0))])
    dw.edit("- from: stage.customer", "- {from: stage.customer}\n      - {from: stage.customer, where: id < 0}")
    customers.load(d(2), [(1, "Oulu", d(1, 0)), (2, "Pori", d(2, 0))])
    assert customers.rows == [(1, "Oulu"), (2, "Pori")]


def test_merge_keeps_absent_keys_and_a_rerun_takes_back_the_bad_batch(dw):
    customers = Customers(dw, "merge")
    customers.load(d(1), [(1, "Oulu"), (2, "Pori"), (3, "Kemi")])
    customers.load(d(2), [(1, "wrong"), (2, "wrong"), (9, "wrong")])
    customers.load(d(2), [(1, "Turku")])
    assert customers.rows == [(1, "Turku"), (2, "Pori"), (3, "Kemi")]


def test_an_edited_mapping_reaches_keys_that_have_not_changed(dw):
    customers = Customers(dw, "merge", incremental=True, load="map: {city: city}")
    customers.load(d(1), rows := [(1, "Oulu", d(1, 0))])
    dw.edit("{city: city}", "{city: upper(city)}")
    customers.load(d(2), rows)
    assert customers.rows == [(1, "OULU")]
