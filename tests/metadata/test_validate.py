"""Each mistake is found, with its place and its mend."""

import pytest
from support.lab import d
from support.models import model, stage

MODEL = """\
sources:
  - name: crm
    connection: crm
    schedule: "0 2 * * *"
subject_areas:
  - name: sales
entities:
  - name: stage.customer
    source: crm
    extract:
      table: customer
      incremental: {column: updated_at, key: [id]}
    columns:
      id: bigint
      name: text
      updated_at: timestamptz
  - name: dw.customer
    pattern: history
    key: [customer_id]
    columns:
      customer_id: bigint
      name: varchar
    loads:
      - from: stage.customer
        map: {customer_id: id}
        where: id > 0
  - name: publish.names
    subject_area: sales
    loads:
      - sql: |
          select c.name
          from dw.customer as c
          where is_current
"""

MISTAKES = [
    ("connection: crm", "connection: cmr", 3, "No connection is named cmr"),
    ('"0 2 * * *"', '"0 25 * * *"', 4, "0 25 * * * is not a schedule"),
    ('"0 2 * * *"', '"0 2 30 2 *"', 4, "never comes"),
    ('"0 2 * * *"', "*/5 * * * *", 4, "put quotes around"),
    ('"0 2 * * *"', '"0 2 * * *"\n    timezone: Helsinki', 5, "Did you mean Europe/Helsinki?"),
    ("name: sales", "name: sales\n    deadline: 7", 7, "7 is not a length of time"),
    ("source: crm", "source: crn", 9, "No source is named crn. Did you mean crm?"),
    ("table: customer", "file: c.csv", 10, "The connection crm is a database"),
    ("column: updated_at", "column: updated", 12, "Did you mean updated_at?"),
    ("column: updated_at", "column: name", 12, "name is text, which has no order"),
    ("key: [id]}", "key: [id], lookbak: 1h}", 12, "lookbak is not a key here. Did you mean lookback?"),
    ("      name: text", "      name: txt", 15, "txt is not a type. Did you mean text?"),
    ("      name: text", "      name: text\n      amount: decimal", 16, "as in decimal(12,2)"),
    ("      name: text", "      name: text\n      name: date", 16, "name is given twice, here and on line 15"),
    ("      name: text", "      name: text\n      _batch: text", 16, "Give yours another name"),
    ("      name: text", "\tname: text", 15, "not tabs"),
    ("    source: crm", "    source:\xa0crm", 9, "has a no-break space"),
    ("pattern: history", "patern: history", 18, "patern is not a key here. Did you mean pattern?"),
    ("pattern: history", "pattern: histroy", 18, "Did you mean history?"),
    ("    key: [customer_id]\n", "", 18, "The pattern history needs a key"),
    ("key: [customer_id]", "key: [customerid]", 19, "Did you mean customer_id?"),
    ("customer_id: bigint", "customer_id: integer", 21, "is integer, which can't hold every bigint"),
    ("name: varchar", "name: varchar(5)", 22, "is varchar(5), which can't hold every text"),
    ("customer_id: bigint", "customer_id: {type: decimal(22,2)}", 21, 'Quote it: type: "decimal(22,2)"'),
    ("name: varchar", "name: text\n      city: text", 23, "The column city is not mapped"),
    ("from: stage.customer", "from: stage.costumer", 24, "Did you mean stage.customer?"),
    ("{customer_id: id}", "{customer_id: idd}", 25, "idd is not a column of stage.customer. Did you mean id?"),
    ("{customer_id: id}", "{customer_idd: id}", 25, "Did you mean customer_id?"),
    ("{customer_id: id}", "{customer_id: coalesce(id, 0)}", 25, 'customer_id: "coalesce(id, 0)"'),
    ("{customer_id: id}", "{customer_id: id, name: max(name)}", 25, "a mapping sees one at a time"),
    ("{customer_id: id}", "{customer_id: id, name: 'unknown'}", 25, "If it is meant as text"),
    ("where: id > 0", "where: customer_id > 0", 26, "customer_id is not a column of stage.customer"),
    ("where: id > 0", "where: id > 0; drop table x", 26, "Write exactly one"),
    ("    subject_area: sales\n", "", 29, "A publish entity needs a subject area"),
    ("subject_area: sales", "subject_area: sale", 28, "Did you mean sales?"),
    ("c.name", "c.nmae", 31, "nmae is not a column of dw.customer. Did you mean name?"),
    ("c.name", "x.name", 31, "No table here is called x"),
    ("c.name", "count(*)", 30, "Name it with AS"),
    ("c.name", "c.name, {{ window_begin }} as w", 30, "{{ window_begin }} is not known"),
    ("dw.customer as c", "customer as c", 32, "Did you mean dw.customer or stage.customer?"),
    ("where is_current", "where is_curent", 33, "Did you mean is_current?"),
    ("where is_current", "join stage.customer s on name = 'x'", 33, "name is a column of both c and s"),
    ("where is_current", "where (is_current", 33, "The SQL can't be read"),
]


@pytest.mark.parametrize(("old", "new", "line", "message"), MISTAKES, ids=[mistake[3] for mistake in MISTAKES])
def test_m2_one_mistake_gives_one_error_at_its_line(lab, old, new, line, message):
    assert old in MODEL
    lab.write("metadata/model.yaml", MODEL.replace(old, new, 1).encode())
    [problem] = lab.json("validate", expect=2)["problems"]
    assert message in problem["message"]
    assert problem["where"] == f"metadata/model.yaml:{line}"


@pytest.mark.parametrize("command", [["validate"], ["run"], ["generate", "--out", "unused"]])
def test_m3_five_unrelated_mistakes_come_in_one_run(lab, command):
    lab.model(MODEL.replace("0 2 * *", "0 2 *").replace("pattern", "patern").replace("c.name", "c.nmae"))
    lab.write(
        "metadata/more.yaml",
        """
        entities:
          - {name: dw.a, loads: [{from: dw.b}]}
          - {name: dw.b, loads: [{sql: select * from dw.c}]}
          - {name: dw.c, loads: [{from: dw.a}]}
          - {name: dw.d, pattern: merge, loads: [{from: stage.customer}]}
        """,
    )
    errors = [line for line in lab.cli(*command, expect=2).splitlines() if ": error: " in line]
    expected = ["not a schedule", "patern", "nmae", "dw.a -> dw.b -> dw.c -> dw.a", "needs a key"]
    assert len(errors) == len(expected)
    assert all(text in error for text, error in zip(expected, errors, strict=True)), errors


def test_a_mistake_in_a_sql_file_is_at_its_line_there(lab):
    lab.model(MODEL[: MODEL.index("      - sql: |")] + "      - sql_file: names.sql\n")
    assert "There is no file names.sql" in lab.cli("validate", expect=2)
    lab.write("metadata/names.sql", b"\xef\xbb\xbf-- names\r\nselect nmae\r\nfrom dw.customer;\r\n")
    assert "metadata/names.sql:2: error" in lab.cli("validate", expect=2)


def test_a_mistake_in_the_metadata_db_names_its_table_and_row(lab):
    lab.model(MODEL)
    lab.cli("validate")
    lab.metadata_db("UPDATE mapping SET expression = 'idd'")
    lab.metadata_db("UPDATE source SET schedule = 'nightly'")
    lab.metadata_db("INSERT INTO attribute (entity, name) VALUES ('dw.custmer', 'x')")
    for command in ("validate", "run"):
        output = lab.cli(command, expect=2)
        assert "table mapping, row (entity = dw.customer, load_position = 1, attribute = customer_id): error" in output
        assert "table source, row (name = crm): error: crm: nightly is not a schedule" in output
        assert "table attribute, row (entity = dw.custmer, name = x): error" in output


def test_loads_of_two_sources_need_an_area_and_areas_no_cycle(lab):
    lab.model(MODEL)
    more = """
        sources: [{name: web, connection: crm, schedule: "0 23 * * *"}]
        subject_areas: [{name: other}]
        entities:
          - {name: stage.visit, source: web, extract: {table: v}, columns: {id: bigint}}
          - {name: dw.both, loads: [{sql: select id from stage.visit join stage.customer using (id)}]}
        """
    lab.write("metadata/more.yaml", more)
    assert "It reads from the sources crm and web" in lab.cli("validate", expect=2)
    lab.edit("name: dw.both,", "name: dw.both, subject_area: other,", "metadata/more.yaml")
    assert 'hours later. To make them one night, set cutoff: "0 23 * * *"' in lab.cli("validate")
    lab.edit("name: dw.both,", "name: dw.both, depends_on: publish.names,", "metadata/more.yaml")
    lab.write("metadata/last.yaml", "entities: [{name: publish.z, subject_area: sales, loads: [{from: dw.both}]}]")
    assert "other -> sales -> other" in lab.cli("validate", expect=2)


def test_m1_yaml_values_stay_the_text_that_was_typed(lab):
    words = ["22:30", "NO", "on", "010", "1.10"]
    lab.model(
        MODEL.replace(
            "      name: text\n", "".join(f"      {w}: {{type: text, description: {w}}}\n" for w in ["name", *words])
        )
    )
    lab.cli("validate")
    assert set(lab.metadata_db("SELECT name, description FROM attribute")) >= {(word, word) for word in words}


QUERIES = {
    "m7: a CTE and an alias named like entities": (
        """-- from dw.missing
        with customer as (select 1 as id), "dw.customer" as (select 2 as id)
        select dw.id, 'from stage.customer' as customer from customer as dw, "dw.customer" /* dw.customer */""",
        [(1, "from stage.customer")],
    ),
    "names with their layer": ("select dw.customer.name from DW.Customer", [("Aava",)]),
    "a star without bookkeeping": ("select * exclude (updated_at) from stage.customer", [(1, "Aava")]),
    "an alias used again": ("select id * 2 as a, a + 1 as b from stage.customer where a > 0 order by b", [(2, 3)]),
    "grouping by an alias": (
        "select upper(name) as u, count(*) as n from dw.customer group by u having n > 0",
        [("AAVA", 1)],
    ),
    "group by all": ("select name, count(*) as n from dw.customer group by all", [("Aava", 1)]),
    "qualify": ("select id from stage.customer qualify row_number() over (order by name) = 1", [(1,)]),
    "a correlated subquery": (
        "select (select max(name) from dw.customer c where c.customer_id = id) as m from stage.customer",
        [("Aava",)],
    ),
    "a union": ("select id from stage.customer union all select 2 order by id", [(1,), (2,)]),
    "recursion": (
        "with recursive r(n) as (select 1 union all select n + 1 from r where n < 2) select n from r",
        [(1,), (2,)],
    ),
    "values": ("select v.b from (values (1, 'x')) as v(a, b)", [("x",)]),
    "a table function": ("select n from generate_series(1, 2) as g(n)", [(1,), (2,)]),
    "division": ("select id / 2 as half, round(id / 3, 2) as third from stage.customer", [(0.5, 0.33)]),
    "a subquery in FROM": ("select * from (select id as a from stage.customer) where a in (select 1)", [(1,)]),
}


@pytest.mark.parametrize(("sql", "rows"), QUERIES.values(), ids=QUERIES)
def test_a_query_gives_the_same_rows_on_every_warehouse(dw, sql, rows):
    dw.model(MODEL[: MODEL.index("      - sql: |")] + "      - sql_file: names.sql\n")
    dw.write("metadata/names.sql", sql)
    dw.source("customer", "id, name, updated_at", [(1, "Aava", d(1))])
    dw.run(d(1))
    assert [tuple(v if isinstance(v, str) else float(v) for v in row) for row in dw.rows("publish.names")] == rows


def test_m7_no_false_dependency_holds_an_area_back(lab):
    lab.model(MODEL[: MODEL.index("      - sql: |")] + "      - sql_file: names.sql\n")
    lab.write("metadata/names.sql", next(iter(QUERIES.values()))[0])
    assert [run["load"] for run in lab.json("run", "+publish.names")["runs"]] == ["publish.names"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("entities: " + "[" * 100, "nested more than"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)), "fewer aliases"),
        (f"entities: [{{name: dw.x, loads: [{{sql: 'select {'(' * 5000}1{')' * 5000}'}}]}}]", "nested too deeply"),
    ],
    ids=["deep YAML", "aliases", "deep SQL"],
)
def test_input_past_a_limit_is_refused(lab, content, message):
    lab.write("metadata/model.yaml", content)
    assert message in lab.cli("validate", expect=2)


def test_an_extracts_sql_may_quote_as_mysql_does(lab):
    sql = r"select id from t where note <> 'it\'s; {{ window_end }}' and at < {{ window_end }}"
    model(lab, stage("a", {"id": "bigint"}, table=None, sql=sql))
    lab.write("loadsmith.yaml", "{name: acme, dialect: DuckDB}")
    assert sql in lab.cli("sql", "stage.a")
