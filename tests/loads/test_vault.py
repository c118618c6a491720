import hashlib
import re
from pathlib import Path

import pytest
from support.lab import d
from support.models import entity, fill, incremental, model, stage

ZERO = "0" * 32


def md5(text):
    return hashlib.md5(text.encode()).hexdigest()


def hub(*loads, name="dw.hub", key="id", type_="bigint", **more):
    return entity("hub", *loads, name=name, key=[key], columns={key: type_}, **more)


def satellite(*loads, parent="dw.hub", **more):
    return entity("satellite", *loads, **{"name": "dw.sat", "parent": parent, "columns": {"city": "text"}} | more)


def link(*loads, hubs=("dw.hub", "dw.town"), **more):
    return entity("link", *loads, **{"name": "dw.link", "hubs": hubs, "columns": {}} | more)


TOWN = hub("a", name="dw.town", key="city", type_="text")


def versions(lab):
    where = "dw.sat JOIN dw.hub USING (hub_key) ORDER BY id, valid_from"
    return lab.query(f"SELECT id, city, valid_from, is_deleted FROM {where}")


def test_a_hub_holds_each_key_of_several_sources_once(dw):
    model(dw, stage("a"), stage("b"), hub("a", "b"))
    fill(dw, a=[(1, "x"), (1, "y"), (2, "x")], b=[(2, "z"), (3, "z")])
    dw.run(d(1))
    fill(dw, a=[(4, "x")])
    dw.run(d(2))
    assert dw.query("SELECT id, hub_key, _load, _tick FROM dw.hub ORDER BY 1") == [
        (key, md5(f"1:{key}"), load, d(day)) for key, load, day in [(1, "a", 1), (2, "a", 1), (3, "b", 1), (4, "a", 2)]
    ]


def test_a_link_has_its_hubs_hashes_and_a_missing_key_loses_no_row(dw):
    model(dw, stage("a"), hub("a"), hub("b", name="dw.town", key="city", type_="text"), stage("b"), link("a"))
    fill(dw, a=[(1, "Oulu"), (1, "Oulu"), (2, None)], b=[(9, "Oulu")])
    for day in (1, 1, 2):
        dw.run(d(day))
    joined = "dw.link JOIN dw.hub USING (hub_key) JOIN dw.town USING (town_key)"
    assert dw.query(f"SELECT id, city, town_key, link_key FROM {joined} ORDER BY 1") == [
        (1, "Oulu", md5("4:Oulu"), md5("1:14:Oulu")),
        (2, None, ZERO, md5("1:2-")),
    ]
    assert len(dw.rows("dw.link")[0]) == 5


def test_a_link_may_have_roles_a_key_of_its_own_and_a_satellite(dw):
    load = {"from": "stage.a", "map": {"buyer_id": "id", "seller_id": "id + 1", "line": "7"}}
    trade = link(load, hubs=["dw.hub as buyer", "dw.hub AS seller"], key=["line"], columns={"line": "integer"})
    model(dw, stage("a"), hub("a"), trade, satellite(load, parent="dw.link"))
    fill(dw, a=[(1, "Oulu")])
    dw.run(d(1))
    joined = "dw.link JOIN dw.sat_current USING (link_key)"
    assert dw.rows(joined, "buyer_key, seller_key, line, link_key, city") == [
        (md5("1:1"), md5("1:2"), 7, md5("1:11:21:7"), "Oulu")
    ]


def test_a_satellite_only_gains_rows_and_tracks_deletions(dw):
    mart = {"name": "publish.m", "subject_area": "sales", "loads": [{"sql": "select * from dw.sat_current"}]}
    model(dw, stage("a"), hub("a"), satellite("a"), mart)
    for day, rows in enumerate([[(1, "A")], [(1, "A")], [(1, "B")], [], [], [(1, "B")], []], 1):
        fill(dw, a=[*rows, (2, "K")])
        dw.run(d(day))
    assert versions(dw) == [
        *((1, city, d(day), city is None) for city, day in [("A", 1), ("B", 3), (None, 4), ("B", 6), (None, 7)]),
        (2, "K", d(1), False),
    ]
    assert dw.rows("publish.m") == dw.rows("dw.sat_current") == [(md5("1:2"), "K", d(1))]


def test_h4_a_satellite_takes_several_changes_from_one_batch(dw):
    model(dw, incremental("a"), hub("a"), satellite("a", changed_at="stamp", deleted_when="city = 'gone'"))
    cities = ["A", "B", "B", "A", "gone"]
    fill(dw, a=[(1, city, d(1, 0, minute)) for minute, city in enumerate(cities)])
    dw.run(d(1))
    expected = [("A", 0), ("B", 1), ("A", 3), (None, 4)]
    assert versions(dw) == [(1, city, d(1, 0, minute), city is None) for city, minute in expected]


def test_h10_a_corrected_tick_corrects_hub_link_and_satellite(dw):
    model(dw, stage("a"), hub("a"), TOWN, link("a"), satellite("a"))
    for day, rows in [(1, [(1, "A")]), (2, [(1, "wrong"), (99, "wrong")]), (2, [(1, "B")])]:
        fill(dw, a=rows)
        dw.run(d(day))
    assert versions(dw) == [(1, "A", d(1), False), (1, "B", d(2), False)]
    assert dw.rows("dw.hub", "id") == [(1,), (None,)]
    assert len(dw.rows("dw.link")) == len(dw.rows("dw.sat")) == 2


def test_h1_two_rows_for_a_satellites_key_fail_and_name_the_business_key(dw):
    model(dw, stage("a"), hub("a"), satellite("a"))
    fill(dw, a=[(1, "Oulu"), (1, "Turku")])
    assert "the same key: id = 1." in dw.run(d(1), expect=1)


def test_h13_two_loads_of_a_satellite_end_none_of_each_others_keys(dw):
    model(dw, stage("a"), stage("b"), hub("a", "b"), satellite("a", "b"))
    fill(dw, a=[(1, "A")], b=[(2, "B")])
    dw.run(d(1))
    dw.run(d(2))
    assert versions(dw) == [(1, "A", d(1), False), (2, "B", d(1), False)]
    fill(dw, b=[(1, "B")])
    assert "id = 1 (from a)" in dw.run(d(3), expect=1)


def test_a_satellite_with_a_key_holds_several_rows_of_a_parent(dw):
    model(dw, stage("a"), hub("a"), satellite("a", key=["city"]))
    for day, rows in enumerate([[(1, "A"), (1, "B")], [(1, "B")]], 1):
        fill(dw, a=rows)
        dw.run(d(day))
    assert dw.rows("dw.sat_current", "city") == [("B",)]
    assert (1, "A", d(2), True) in versions(dw)


def test_k1_no_character_lets_two_keys_collide(dw):
    rows = [pair for char in "-|:;,^\\1 \t'\"" for pair in ((f"a{char}", "b"), ("a", f"{char}b"))]
    rows += [("1:a", None), (None, "1:a"), ("-", None), (None, "-"), ("", None), (None, ""), ("", ""), ("-", "-")]
    columns = {"id": "text", "city": "text"}
    model(dw, stage("a", columns), entity("hub", "a", key=["id", "city"], columns=columns))
    fill(dw, a=rows)
    dw.run(d(1))
    assert len(set(dw.rows("dw.t", "t_key"))) == len(rows)


def test_k2_null_empty_text_and_the_hashs_markers_are_all_different(dw):
    model(dw, stage("a"), hub("a"), TOWN, satellite("a"))
    values = [None, "", "-", "0:", ZERO]
    for day, value in enumerate(values, 1):
        fill(dw, a=[(1, value)])
        dw.run(d(day))
    assert [city for _, city, *_ in versions(dw)] == values
    assert len(set(dw.rows("dw.town", "town_key"))) == len(values)


VECTORS = re.findall(
    r"^\| `([\w(),]+)` \| `(.+?)` \| `(.+?)` \| `(\w{32})` \|$",
    (Path(__file__).parents[2] / "docs/vault.md").read_text(),
    re.MULTILINE,
)


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kathmandu"])
def test_k3_the_documented_vectors_hold_under_any_settings(dw, zone, monkeypatch):
    monkeypatch.setenv("PGOPTIONS", "-c DateStyle=German -c extra_float_digits=-3 -c bytea_output=escape")
    dw.write("loadsmith.yaml", f"{{name: acme, timezone: {zone}}}")
    columns = {f"c{n}": type_ for n, (type_, *_) in enumerate(VECTORS)}
    hubs = [hub("a", name=f"dw.{name}", key=name, type_=type_) for name, type_ in columns.items()]
    model(dw, stage("a", columns), *hubs)
    dw.source("a", ", ".join(columns), [[value for _, value, *_ in VECTORS]])
    dw.run(d(2))
    assert len(VECTORS) > 10
    for name, (_, _, text, digest) in zip(columns, VECTORS, strict=True):
        assert dw.rows(f"dw.{name}", f"{name}_key") == [(digest,)] == [(md5(text),)], text


def test_renames_reach_links_satellites_and_current_views(dw):
    model(dw, stage("a"), hub("a"), TOWN, link("a"), satellite("a"))
    fill(dw, a=[(1, "A")])
    dw.run(d(1))
    load = {"from": "stage.a", "map": {"number": "id"}}
    renamed = hub(load, name="dw.person", key="number", type_={"type": "bigint", "renamed_from": "id"})
    details = satellite(load, parent="dw.person", name="dw.details", renamed_from="dw.sat")
    model(
        dw, stage("a"), renamed | {"renamed_from": "dw.hub"}, TOWN, link(load, hubs=["dw.person", "dw.town"]), details
    )
    dw.cli("apply")
    dw.run(d(2))
    joined = "dw.person JOIN dw.link USING (person_key) JOIN dw.details_current USING (person_key)"
    assert dw.rows(joined, "number, city, valid_from") == [(1, "A", d(1))]
    assert dw.query("SELECT 1 FROM information_schema.tables WHERE table_name LIKE 'sat%'") == []


def test_the_current_view_follows_its_satellites_columns_and_goes_with_it(dw):
    fill(dw, a=[(1, "A", d(1, 0))])
    for columns in ({"city": "text"}, {"city": "text", "stamp": "timestamptz"}, {"stamp": "timestamptz"}):
        model(dw, stage("a"), hub("a"), satellite("a", columns=columns, changed_at="stamp"))
        dw.cli("apply", "--approve", "dw.sat.city")
        dw.run(d(1))
        assert len(dw.rows("dw.sat_current")[0]) == len(columns) + 2
    model(dw, stage("a"), hub("a"))
    dw.cli("apply", "--approve", "dw.sat")
    assert (
        dw.query("SELECT 1 FROM information_schema.tables WHERE table_name ~ '.*sat.*' AND table_name !~ 'pg.*'") == []
    )


def test_a_change_that_would_give_other_hashes_is_refused(dw):
    model(dw, stage("a"), hub("a"), TOWN, link("a"))
    fill(dw, a=[(1, "A")])
    dw.run(d(1))
    model(dw, stage("a"), hub("a"), TOWN, link("a", hubs=["dw.town", "dw.hub"]))
    assert "holds rows loaded as link by id, city, link_key" in dw.run(d(2), expect=1)

    days = [
        hub({"from": "stage.a", "map": {"day": "date '2026-01-01'"}}, key="day", type_=t) for t in ("date", "timestamp")
    ]
    model(dw, stage("a"), days[0] | {"name": "dw.day"})
    dw.run(d(2))
    model(dw, stage("a"), days[1] | {"name": "dw.day"})
    assert "no longer give their hashes" in dw.run(d(3), expect=1)


@pytest.mark.parametrize(
    ("entities", "message"),
    [
        ([satellite("a", parent="dw.hubb")], "No entity is named dw.hubb. Did you mean dw.hub?"),
        ([satellite("a", parent="stage.a")], "stage.a is not a hub or a link"),
        ([satellite("a", parent=None)], "needs parent"),
        ([link("a", hubs=["dw.hub", "dw.hub"])], "Give each a role"),
        ([link("a", hubs=["dw.hub as buyer"])], "The column buyer_id is not mapped"),
        ([link("a", hubs=["dw.hub"], columns={"city": "text"})], "city is not one. Move it to a satellite"),
        ([satellite("a", columns={"id": "text"})], "The business key id is bigint in its hub"),
        ([satellite("a"), entity("replace", "a", name="dw.sat_current")], "share its name or table with dw.sat"),
        ([satellite("a", columns={"city": {"track": False}})], "track goes with the pattern history"),
    ],
)
def test_mistakes_are_named(lab, entities, message):
    model(lab, stage("a"), hub("a"), *entities)
    assert message in lab.cli("validate", expect=2)


def test_h2_a_satellite_refuses_a_missing_business_key(dw):
    model(dw, stage("a"), hub("a"), satellite("a"))
    fill(dw, a=[(1, "A"), (None, "X")])
    assert "The business key is missing: id = NULL, city = X." in dw.run(d(1), expect=1)


def test_another_parent_is_refused_although_it_has_the_same_business_key(dw):
    model(dw, stage("a"), hub("a"), satellite("a"))
    fill(dw, a=[(1, "A")])
    dw.run(d(1))
    model(dw, stage("a"), hub("a", name="dw.other"), satellite("a", parent="dw.other"))
    assert "holds rows loaded as satellite by id, hub_key" in dw.run(d(2), expect=1)
    assert len(dw.rows("dw.sat_current")) == 1
