"""Jobs in the model: what waits for what, their mistakes, and their rows in the metadata DB."""

import json

import pytest
from support.models import COLUMNS, entity, stage

from loadsmith.project.cache import current_bundle
from loadsmith.project.settings import Project


def job(name="j", **more):
    return {"name": name, "kind": "command", "command": "true", "source": "crm"} | more


def define(lab, *jobs, entities=()):
    sources = [{"name": name, "connection": "crm", "schedule": "0 2 * * *"} for name in ("crm", "erp")]
    own = [stage("a"), entity("merge", "a"), *entities]
    content = {"sources": sources, "subject_areas": [{"name": "sales"}], "entities": own, "jobs": jobs}
    lab.write("metadata/model.yaml", json.dumps(content, indent=1))


def nodes(lab):
    return current_bundle(Project.open(lab.root)).graph.loads


def test_reads_and_writes_give_the_order(lab):
    define(
        lab,
        job("fetch", writes=["stage.a", "//share/raw"]),
        job("fill", reads=["DW.t", "//share/RAW"], writes="dw.legacy"),
        job("tidy", reads="dw.legacy", writes="dw.legacy", depends_on="fill"),
        job("tell", source=None, subject_area="sales", reads="publish.m", timeout="5m", retries=0),
        entities=[
            {"name": "dw.legacy", "columns": COLUMNS},
            {"name": "dw.copy", "loads": {"from": "dw.legacy"}},
            {"name": "publish.m", "subject_area": "sales", "loads": {"from": "dw.t"}, "depends_on": "job.fetch"},
        ],
    )
    found = nodes(lab)
    assert {name: (node.inputs, node.source or node.area) for name, node in found.items()} == {
        "job.fetch": ((), "crm"),
        "stage.a": (("job.fetch",), "crm"),
        "dw.t": (("stage.a",), "crm"),
        "job.fill": (("dw.t", "job.fetch"), "crm"),
        "job.tidy": (("job.fill",), "crm"),
        "dw.copy": (("job.fill", "job.tidy"), "crm"),
        "publish.m": (("dw.t", "job.fetch"), "sales"),
        "job.tell": (("publish.m",), "sales"),
    }
    assert all(list(found).index(each) < place for place, node in enumerate(found.values()) for each in node.inputs)
    assert [(found[name].timeout, found[name].retries) for name in ("job.tell", "dw.t")] == [(300, 0), (43200, 2)]


@pytest.mark.parametrize(
    ("jobs", "message"),
    [
        ([job(kind="comand")], "No kind of job is named comand. Did you mean command?"),
        ([job(command=None)], "needs command"),
        ([job(write="stage.a")], "write is not a key of a job of the kind command. Did you mean writes?"),
        ([job(env="A=1")], "env must be a mapping"),
        ([job(command=[["a"]])], "must be a text, a list of texts or a mapping of them"),
        ([job(source=None)], "Give either source or subject_area"),
        ([job(subject_area="sales")], "Give either source or subject_area"),
        ([job(source="crn")], "No source is named crn. Did you mean crm?"),
        ([job(connection="box")], "No connection is named box"),
        ([job("sales")], "a selector would be ambiguous"),
        ([job(timeout="0")], "Nothing ends in no time"),
        ([job(reads="dw.tt")], "No entity is named dw.tt. Did you mean dw.t?"),
        ([job(writes="dw.t")], "Loadsmith loads dw.t, and a table has one keeper"),
        ([job(depends_on="k")], "No job is named k"),
        ([job(depends_on="dw.t")], "dw.t is an entity. List it under reads."),
        ([job(source="erp", reads="dw.t")], "It runs in the batch of erp, but waits for dw.t in the batch of crm"),
        ([job(source="erp", writes="stage.a")], "waits for job.j in the batch of erp. Give that job source: crm."),
        ([job(reads="dw.t", writes="stage.a")], "These wait for each other in a cycle: "),
        ([job(reads="x", writes="x"), job("k", reads="x", writes="x")], "order jobs with depends_on"),
    ],
)
def test_a_mistake_is_found_once_with_its_line(lab, jobs, message):
    define(lab, *jobs)
    [problem] = lab.json("validate", expect=2)["problems"]
    assert message in problem["message"]
    assert problem["where"].startswith("metadata/model.yaml:")


def test_a_jobs_table_needs_typed_columns_and_a_job(lab):
    define(
        lab, job(writes="dw.x"), entities=[{"name": "dw.x", "pattern": "view"}, {"name": "dw.y", "columns": COLUMNS}]
    )
    output = lab.cli("validate", expect=2)
    assert "List them with their types" in output and "it takes no pattern" in output
    assert "dw.y: Nothing loads it" in output


def test_an_extract_takes_no_connection_that_is_for_jobs(lab):
    define(lab)
    lab.connect(crm="https://api.example/")
    assert "The connection crm is a host for jobs" in lab.cli("validate", expect=2)


def test_a_misspelt_outside_name_is_warned_of(lab):
    define(lab, job(writes="erp.dbo.orders"), job("k", reads="erp.dbo.order"))
    assert "No job writes erp.dbo.order, so it waits for none. Did you mean erp.dbo.orders?" in lab.cli("validate")


def test_settings_keep_their_form_in_the_metadata_db_and_are_pulled(lab):
    define(
        lab, job(command=["echo", "", "010", "a\r\nb"], env={"B": "1", "A": None}), job("k", command=["one"]), job("l")
    )
    lab.cli("metadata", "push")
    assert lab.json("metadata", "diff")["changes"] == []
    lab.metadata_db("UPDATE job_setting SET value = 'false' WHERE job = 'l'")
    lab.metadata_db("INSERT INTO job_dependency VALUES ('k', 'reads', 'dw.t')")
    assert nodes(lab)["job.k"].inputs == ("dw.t",)
    lab.cli("metadata", "pull")
    assert "false" in (lab.root / "metadata/model.yaml").read_text()
    assert lab.json("metadata", "diff")["changes"] == []
    lab.metadata_db("INSERT INTO job_setting VALUES ('l', 'comand', 0, NULL, 'x'), ('m', 'command', 0, NULL, 'x')")
    output = lab.cli("validate", expect=2)
    assert "table job_setting, row (job = l, setting = comand, position = 0)" in output
    assert "No job is named m" in output
