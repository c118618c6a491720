"""push, pull and diff, with the embedded metadata DB and a shared one."""

import random
import shutil

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from support import postgres
from support.lab import Lab

from loadsmith.catalog import schema
from loadsmith.resources import SHIPPED

MODEL = """\
# Our sources.
sources:
  - {name: crm,   connection: crm, schedule: '0 2 * * *'}   # nightly

entities:
  # Straight from the CRM.
  - name: stage.customer
    source: crm
    extract: {table: customer, allow_empty: no}
    columns:
      id:   bigint    # never reused
      # Free text.
      city: text

  - name: dw.customer
    loads:
    - sql_file: customer.sql
"""


class Shared(Lab):
    def __init__(self, root, url):
        super().__init__(root)
        self.url = url
        self.write("loadsmith.yaml", f"name: acme\nmetadata_db: {url}")

    def metadata_db(self, sql):
        return postgres.execute(self.url, sql)


def with_model(lab):
    lab.model(MODEL)
    lab.write("metadata/customer.sql", "select id from stage.customer\n")
    return lab


@pytest.fixture
def shared(tmp_path, postgres_server):
    return with_model(Shared(tmp_path / "one", postgres_server.new_database()))


@pytest.fixture(params=["sqlite", "postgresql"])
def pushed(request, tmp_path):
    lab = with_model(Lab(tmp_path)) if request.param == "sqlite" else request.getfixturevalue("shared")
    lab.cli("metadata", "push")
    return lab


def text(lab, name="model.yaml"):
    return (lab.root / "metadata" / name).read_bytes().decode()


def changes(lab):
    return [(change["name"], change["side"], change["kind"]) for change in lab.json("metadata", "diff")["changes"]]


def test_the_migrations_make_the_schema(pushed):
    url = getattr(pushed, "url", f"sqlite:///{pushed.root}/.loadsmith/metadata.db").replace(
        "postgresql", "postgresql+psycopg"
    )
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.REVISION


def test_an_updated_schedule_moves_its_loads_to_another_dag(pushed):
    def dag_files():
        pushed.cli("generate", "--out", pushed.root / "out")
        return {path.name: "'stage.customer'" in path.read_text() for path in pushed.root.glob("out/dags/*.py")}

    assert dag_files() == {"acme.load.daily_0200_utc.py": True}
    pushed.metadata_db("UPDATE source SET schedule = '30 4 * * 1-5' WHERE name = 'crm'")
    assert dag_files() == {"acme.load.weekdays_0430_utc.py": True}


def test_run_notices_an_edit_in_the_metadata_db(pushed):
    assert "upper" not in pushed.cli("sql", "dw.customer").lower()
    pushed.metadata_db("UPDATE load SET sql = 'select upper(city) as city from stage.customer'")
    assert "upper" in pushed.cli("sql", "dw.customer").lower()


def test_a_pull_changes_only_what_was_edited(pushed):
    pushed.metadata_db("UPDATE source SET schedule = '0 3 * * *', owner = 'on'")
    pushed.metadata_db("UPDATE attribute SET type = 'integer' WHERE name = 'id'")
    pushed.metadata_db("INSERT INTO attribute (entity, name, type) VALUES ('stage.customer', 'zip', 'varchar(5)')")
    pushed.metadata_db("UPDATE load SET sql = 'select city from stage.customer'")
    pushed.cli("metadata", "pull")
    assert text(pushed) == (
        MODEL.replace("'0 2 * * *'}", "0 3 * * *, owner: 'on'}")
        .replace("bigint", "integer")
        .replace("city: text\n", "city: text\n      zip: varchar(5)\n")
    )
    assert text(pushed, "customer.sql") == "select city from stage.customer"
    assert changes(pushed) == []


def test_a_pull_keeps_windows_line_ends(pushed):
    pushed.write("metadata/model.yaml", b"\xef\xbb\xbf" + MODEL.replace("\n", "\r\n").encode())
    pushed.metadata_db("UPDATE attribute SET type = 'integer' WHERE name = 'id'")
    pushed.cli("metadata", "pull")
    assert text(pushed) == "\ufeff" + MODEL.replace("bigint", "integer").replace("\n", "\r\n")


def test_edits_on_both_sides_are_both_kept(pushed):
    pushed.metadata_db("INSERT INTO subject_area (name) VALUES ('sales')")
    pushed.metadata_db("UPDATE source SET retries = 5")
    pushed.edit("city: text", "city: varchar(80)")
    assert changes(pushed) == [
        ("stage.customer", "files", "edited"),
        ("crm", "database", "edited"),
        ("sales", "database", "added"),
    ]
    assert "+    type: varchar(80)" in pushed.cli("metadata", "diff")
    for command in ("push", "push", "pull"):
        pushed.cli("metadata", command)
    assert changes(pushed) == []
    assert "retries: 5" in text(pushed)
    assert text(pushed, "subject_areas/sales.yaml") == "subject_areas:\n  - name: sales\n"
    assert ("varchar(80)",) in pushed.metadata_db("SELECT type FROM attribute")


@pytest.mark.parametrize(("winner", "schedule"), [("push", "0 4 * * *"), ("pull", "0 3 * * *")])
def test_edits_of_one_object_on_both_sides_are_a_conflict(pushed, winner, schedule):
    pushed.metadata_db("UPDATE source SET schedule = '0 3 * * *'")
    pushed.edit("0 2 * * *", "0 4 * * *")
    for command in (["metadata", "push"], ["metadata", "pull"], ["validate"]):
        assert "crm: It was edited both in the files and in the metadata DB" in pushed.cli(*command, expect=2)
    pushed.cli("metadata", winner, "--force", "crm")
    assert schedule in text(pushed)
    assert pushed.metadata_db("SELECT schedule FROM source") == [(schedule,)]


def test_a_broken_file_removes_nothing(pushed):
    pushed.edit("entities:", "entities: [")
    pushed.cli("metadata", "push", expect=2)
    assert len(pushed.metadata_db("SELECT * FROM entity")) == 2


def test_nothing_is_written_to_a_shared_db_unasked(shared):
    assert "metadata push" in shared.cli("sql", "dw.customer", expect=2)
    assert "Run `loadsmith metadata push`" in shared.cli("validate")
    assert shared.metadata_db("SELECT * FROM information_schema.tables WHERE table_schema = 'public'") == []
    shared.cli("metadata", "push")
    shared.edit("0 2 * * *", "0 4 * * *")
    assert "daily_0200" in shared.cli("generate", "--out", shared.root / "out")


def test_a_stale_checkout_reverts_nobodys_edit(shared, tmp_path):
    other = with_model(Shared(tmp_path / "two", shared.url))
    for lab in (shared, other):
        lab.cli("metadata", "push")
    shared.edit("0 2 * * *", "0 4 * * *")
    shared.cli("metadata", "push")
    shared.metadata_db("UPDATE entity SET owner = 'sales-data'")
    shared.cli("metadata", "pull")
    assert "Nothing to push" in other.cli("metadata", "push")


def test_read_only_views_work_as_the_metadata_db(shared):
    shutil.rmtree(shared.root / "metadata")
    shared.metadata_db(
        """
        CREATE VIEW source AS SELECT 'crm' AS name, 'crm' AS connection, '0 2 * * *' AS schedule, 1 AS their_id;
        CREATE VIEW entity AS SELECT 'stage.customer' AS name, 'crm' AS source;
        CREATE VIEW extract AS SELECT 'stage.customer' AS entity, 'customer' AS source_table;
        CREATE VIEW attribute AS SELECT 'stage.customer' AS entity, 'id' AS name, 'bigint' AS type, 1 AS position;
        """
    )
    shared.source("customer", "id", [(7,)])
    shared.cli("validate")
    shared.cli("run")
    assert shared.rows("stage.customer", "id") == [(7,)]
    assert "only reads it" in shared.cli("metadata", "push", expect=2)
    shared.cli("metadata", "pull")
    assert "table: customer" in text(shared, "stage/customer.yaml")


def test_a_newer_metadata_db_is_not_touched(pushed):
    pushed.metadata_db("UPDATE loadsmith_version SET version_num = '9999'")
    assert "Upgrade Loadsmith" in pushed.cli("metadata", "push", expect=2)


TEXTS = [
    "plain",
    "NO",
    "010",
    "null",
    "a: b, {c} #d",
    "two\nlines\n",
    " padded ",
    "'\"",
    "- x",
    "a\n\n b\n\n",
    "ä\u2028🙂",
]
EDITS = [
    "UPDATE entity SET description = {text} WHERE name = {entity}",
    "UPDATE entity SET description = NULL, owner = {text} WHERE name = {entity}",
    "UPDATE attribute SET description = {text} WHERE entity = {entity} AND position <= 2",
    "UPDATE attribute SET position = -position WHERE entity = {entity}",
    "DELETE FROM attribute WHERE entity = {entity} AND position = {number}",
    "INSERT OR IGNORE INTO attribute VALUES ({entity}, {text}, {number}, 'decimal(5,2)', NULL, NULL, NULL)",
    "INSERT OR REPLACE INTO mapping SELECT entity, position, 'name', {text} FROM load WHERE entity = {entity}",
    "INSERT OR IGNORE INTO load (entity, position, sql) VALUES ({entity}, {number} + 1, {text})",
    "UPDATE load SET sql = {text} WHERE entity = {entity} AND sql IS NOT NULL",
    "DELETE FROM mapping WHERE entity = {entity}",
    "UPDATE entity_key SET attribute = {text} WHERE entity = {entity}",
    "UPDATE source SET description = {text}, max_parallel = NULL WHERE rowid = {number}",
    "DELETE FROM subject_area WHERE rowid = {number}",
]


@pytest.mark.parametrize("seed", range(4))
def test_random_edits_are_pulled_whole_and_keep_the_comments(lab, seed):
    shutil.copytree(SHIPPED / "metadata", lab.root / "metadata")
    lab.cli("metadata", "push")
    chance = random.Random(seed)
    entities = [name for (name,) in lab.metadata_db("SELECT name FROM entity ORDER BY 1")]

    def comments():
        return sorted(
            line.partition("# ")[2]
            for path in lab.root.rglob("*.yaml")
            for line in path.read_text().split("\n")
            if line.lstrip().startswith("# ")
        )

    before = comments()
    for _ in range(3):
        for _ in range(25):
            literal = "'" + chance.choice(TEXTS).replace("'", "''") + "'"
            values = {"text": literal, "entity": repr(chance.choice(entities)), "number": chance.randint(1, 3)}
            lab.metadata_db(chance.choice(EDITS).format(**values))
        assert changes(lab)
        lab.cli("metadata", "pull")
        assert changes(lab) == []
    assert comments() == before


def test_a_new_checkout_of_older_files_reverts_and_removes_nothing(shared, tmp_path):
    shared.cli("metadata", "push")
    shared.edit("0 2 * * *", "0 4 * * *")
    shared.write("metadata/new.yaml", "subject_areas: [{name: sales}]")
    shared.cli("metadata", "push")
    older = with_model(Shared(tmp_path / "two", shared.url))
    older.edit("city: text", "city: varchar(80)")
    assert [change["name"] for change in older.json("metadata", "push")["carried"]] == ["stage.customer"]
    assert changes(older) == [("crm", "database", "edited"), ("sales", "database", "added")]
