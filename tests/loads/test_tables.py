"""Creating tables, following the model's harmless changes, and refusing the others."""

from decimal import Decimal

import pytest
from support.customers import Customers
from support.lab import Lab, d

ROWS = [(1, "Oulu")]
MART = """
entities:
  - {name: dw.mart, loads: [{sql: "select id + 1 as n from stage.customer"}]}
  - {name: dw.over_mart, pattern: view, loads: [{sql: "select n from dw.mart"}]}
"""


def test_h7_a_new_column_makes_a_version_only_where_it_is_filled(dw):
    customers = Customers(dw)
    customers.load(d(1), rows := [(1, "Oulu"), (2, "Pori")])
    dw.edit("key: [id]\n    columns: {id: bigint", "key: [id]\n    columns: {north: boolean, id: bigint")
    dw.edit("- from: stage.customer", "- {from: stage.customer, map: {north: case when id = 1 then true end}}")
    customers.load(d(2), rows)
    assert dw.rows("dw.customer", "id, north") == [(1, None), (1, True), (2, None)]


def test_a_widened_column_keeps_its_rows_and_its_views(dw):
    customers = Customers(
        dw, more="entities: [{name: dw.v, pattern: view, loads: [{sql: select id from dw.customer}]}]"
    )
    dw.edit("bigint", "integer")
    customers.load(d(1), ROWS)
    dw.edit("integer", "bigint")
    customers.load(d(2), [*ROWS, (2**40, "Pori")])
    assert dw.rows("dw.v") == [(1,), (2**40,)]
    assert customers.versions[0] == (1, "Oulu", d(1), None)


def test_a_mart_follows_its_querys_types_and_columns(dw):
    customers = Customers(dw, more=MART)
    customers.load(d(1), ROWS)
    dw.edit("id + 1 as n", "id + 0.25 as n, city", "metadata/more.yaml")
    dw.edit("select n", "select city, n", "metadata/more.yaml")
    customers.load(d(2), ROWS)
    assert dw.rows("dw.over_mart") == [("Oulu", Decimal("1.25"))]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pattern: history", "pattern: replace", "holds rows loaded as history by id"),
        ("key: [id]", "key: [city]", "the model now says history by city"),
        ("city: text", "city: date", "could change its values"),
    ],
)
def test_a_change_that_could_lose_history_is_refused(dw, old, new, message):
    customers = Customers(dw)
    customers.load(d(1), ROWS)
    dw.edit(old, new)
    assert message in customers.load(d(2), [(2, "Pori")], expect=1)
    assert customers.versions == [(1, "Oulu", d(1), None)]


def test_a_dropped_table_is_loaded_from_the_present_state(dw):
    customers = Customers(dw, "merge", incremental=True)
    customers.load(d(1), rows := [(1, "Oulu", d(1, 0))])
    dw.query("DROP TABLE dw.customer")
    assert "started over" in customers.load(d(2), rows)
    assert customers.rows == ROWS


def test_replace_and_view_can_take_each_others_place(dw):
    customers = Customers(dw, "replace")
    for day, (old, new) in enumerate([("replace", "replace"), ("replace", "view"), ("view", "replace")], 1):
        dw.edit(old, new)
        customers.load(d(day), [(day, new)])
        assert customers.rows == [(day, new)]


def test_grants_survive_replacing_and_redefining(tmp_path, postgres_server):
    lab = Lab(tmp_path, postgres_server.new_database())
    customers = Customers(lab, more=MART)
    customers.load(d(1), ROWS)
    lab.query("GRANT SELECT ON dw.mart, dw.over_mart TO pg_monitor; CREATE VIEW theirs AS SELECT n FROM dw.over_mart")
    lab.edit("id + 1", "id + 0.5", "metadata/more.yaml")
    lab.edit("select n", "select 1 as one, n", "metadata/more.yaml")
    customers.load(d(2), ROWS)
    assert lab.rows("theirs") == [(Decimal("1.5"),)]
    for table in ("dw.mart", "dw.over_mart"):
        assert lab.query(f"SELECT has_table_privilege('pg_monitor', '{table}', 'SELECT')") == [(True,)]


def test_environments_that_share_a_database_keep_apart(dw):
    customers = Customers(dw, "append", incremental=True, entity="table: Client List")
    settings = (dw.root / "environments/dev.yaml").read_text()
    dw.write("environments/test.yaml", settings[:-1] + ", schemas: {stage: t stage, dw: T_dw, publish: t_publish}}")
    customers.load(d(2), [(1, "Oulu", d(1, 0))])
    dw.run(d(1), "--env", "test")
    assert dw.rows('dw."Client List"', "id, _tick") == [(1, d(2))]
    assert dw.rows('"T_dw"."Client List"', "id, _tick") == [(1, d(1))]


@pytest.mark.parametrize("pattern", ["replace", "append", "merge", "history"])
def test_a_failed_test_undoes_the_load_and_holds_back_its_readers(dw, pattern):
    reader = "entities: [{name: dw.reader, loads: [{from: dw.customer}]}]"
    customers = Customers(dw, pattern, entity="tests: [{not_null: [city]}]", more=reader)
    customers.load(d(1), ROWS)
    output = customers.load(d(2), [(1, "Kemi"), (2, None)], expect=1)
    assert "not_null failed for city: id = 2" in output
    assert "held back  dw.reader" in output
    assert customers.rows == ROWS


def test_a_test_that_only_warns_lets_the_rows_through(dw):
    customers = Customers(dw, entity="tests: [{unique: [city], severity: warn}]")
    assert "Warning: The test unique failed: city = Oulu" in customers.load(d(1), rows := [(1, "Oulu"), (2, "Oulu")])
    assert customers.rows == rows


def test_a_newer_ledger_is_not_touched(dw):
    customers = Customers(dw)
    customers.load(d(1), ROWS)
    dw.query("UPDATE loadsmith.format SET version = 99")
    assert "Upgrade Loadsmith" in customers.load(d(2), [(2, "Pori")], expect=2)
    assert dw.query("SELECT count(*) FROM loadsmith.run") == [(2,)]
