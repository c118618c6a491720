import pytest
from support.lab import d
from support.models import entity, fill, loaded, model, stage

GOOD = [(1, "Oulu"), (2, "Pori")]
KNOWN = entity("replace", "known", name="dw.known")
CASES = {
    "not_null": ({"not_null": ["city"]}, [(1, "Oulu"), (2, None)], "not_null failed for city: "),
    "unique": ({"unique": ["city"]}, [(1, "Oulu"), (2, "Oulu")], "unique failed: city = Oulu"),
    "accepted": ({"accepted": {"city": ["Oulu", "Pori", "it's"]}}, [(1, None), (2, "oulu")], "city = oulu"),
    "accepted numbers": ({"accepted": {"id": [1, 2]}}, [(1, "Oulu"), (3, "Pori")], "id = 3, city = Pori"),
    "references": ({"references": {"city": "dw.known.city"}}, [(1, None), (2, "Kemi")], "city = Kemi"),
    "references by two": ({"references": {"id": "dw.known", "city": "dw.known"}}, [(1, "Pori")], "lacks the city, id"),
    "too few": ({"row_count": {"min": 2}}, [(1, "Oulu")], "1 rows, fewer than 2"),
    "too many": ({"row_count": {"min": 0, "max": 2}}, [*GOOD, (3, "Kemi")], "3 rows, more than 2"),
    "sql": (
        {"sql": "select * from dw.t left join dw.known k on k.id = t.id where k.id is null and t.id > 2"},
        [(1, "Oulu"), (7, "{{ x }}")],
        "id = 7, city = {{ x }}",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_failure_shows_rows_undoes_the_load_and_holds_back_its_readers(dw, case):
    test, bad, message = CASES[case]
    reader = entity("replace", {"from": "dw.t"}, name="dw.reader")
    warned = entity("replace", "a", name="dw.warned", tests=[test | {"severity": "warn"}] if case != "sql" else [])
    model(dw, stage("a"), stage("known"), KNOWN, entity("replace", "a", tests=[test]), reader, warned)
    fill(dw, a=GOOD, known=GOOD)
    assert "Warning" not in dw.run(d(1))
    fill(dw, a=bad)
    output = dw.run(d(2), expect=1)
    assert output.count(message) == 1 + (case != "sql")
    assert "held back  dw.reader" in output
    assert loaded(dw) == loaded(dw, "dw.reader") == GOOD
    assert loaded(dw, "dw.warned") == sorted(bad, key=repr)


def test_an_extracts_tests_see_its_new_batch_only(dw):
    tests = [{"row_count": {"max": 2}}, {"sql": "select count(*) as n from stage.a having count(*) <> 2"}]
    model(dw, stage("a") | {"tests": tests})
    fill(dw, a=GOOD)
    dw.run(d(1))
    dw.run(d(2))
    fill(dw, a=GOOD[:1])
    assert "The test sql gave rows: n = 1." in dw.run(d(3), expect=1)


def test_every_kind_comes_back_whole_from_the_metadata_db(lab):
    model(lab, stage("a"), stage("known"), KNOWN, entity("replace", "a", tests=[test for test, *_ in CASES.values()]))
    before = lab.cli("sql", "dw.t")
    lab.metadata_db("UPDATE accepted_value SET value = 'Kemi' WHERE value = 'Pori'")
    lab.cli("metadata", "pull")
    assert "Kemi" in (lab.root / "metadata/model.yaml").read_text()
    assert lab.cli("sql", "dw.t") == before.replace("'Pori'", "'Kemi'")


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ({"references": {"city": "dw.knwn.city"}}, "Did you mean dw.known?"),
        ({"references": {"city": "dw.known.town"}}, "town is not one of the columns of dw.known"),
        ({"references": {"city": "dw.known.id"}}, "city is text, but dw.known.id is bigint"),
        ({"accepted": {"cty": ["x"]}}, "Did you mean city?"),
        ({"row_count": {"min": 3, "max": 2}}, "with the min no greater"),
        ({"accepted": {"id": ["1.4"]}}, "id is bigint, so it is never 1.4"),
        ({"row_count": 5}, "as in row_count: {min: 1"),
        ({"sql": "delete from dw.t"}, "Give a SELECT"),
        ({"sql": "select cty from dw.t"}, "Did you mean city?"),
        ({"sql": "select 1", "unique": "id"}, "exactly one of"),
    ],
)
def test_mistakes_are_named(lab, test, message):
    model(lab, stage("a"), stage("known"), KNOWN, entity("replace", "a", tests=[test]))
    assert message in lab.cli("validate", expect=2)


def test_an_appends_old_rows_are_tested_only_after_an_edit(dw):
    known = {"references": {"id": "dw.known"}}
    for day, tests, status in [(1, [known], 0), (2, [known], 0), (3, [known, {"not_null": "id"}], 1)]:
        model(dw, stage("a"), stage("known"), KNOWN, entity("append", "a", tests=tests))
        fill(dw, a=[(day, "A")], known=[(day, "A")])
        output = dw.run(d(day), expect=status)
    assert "id = 1, city = A" in output


def test_a_least_count_holds_once_every_load_has_run(dw):
    model(dw, stage("a"), stage("b"), entity("replace", "a", "b", tests=[{"row_count": {"min": 3}}]))
    fill(dw, a=GOOD, b=GOOD[:1])
    dw.run(d(1))
    fill(dw, a=GOOD[:1])
    assert "2 rows, fewer than 3" in dw.run(d(2), expect=1)
