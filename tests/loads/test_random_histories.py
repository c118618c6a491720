"""Random changes, re-runs, failed loads and missed nights, against a simple model of what each pattern means."""

import os
import random
from collections import Counter
from datetime import timedelta
from itertools import pairwise

import pytest
from support.lab import d
from support.models import IN_WINDOW, STAMPED, entity, fill, incremental, model, stage

# More seeds, for a longer search: SEEDS=50 pytest tests/loads/test_random_histories.py
SEEDS = range(int(os.environ.get("SEEDS", 2)))
CITIES = ["A", "a", "", None, "gone"]
GONE = object()
DELETES = {"deleted_when": "city = 'gone'"}
SATELLITE = {"parent": "dw.hub", "columns": {"city": "text"}}
READERS = [
    entity("replace", "a", name="dw.replaced"),
    entity("view", "a", name="dw.viewed"),
    entity("append", "a", name="dw.appended"),
    entity("merge", "a", name="dw.merged", **DELETES),
    entity("history", "a", name="dw.history", **DELETES),
    entity("history", "a", name="dw.stamped", changed_at="stamp", **DELETES),
    entity("hub", "a", name="dw.hub", key=["id"], columns={"id": "bigint"}),
    entity("hub", "a", name="dw.town", key=["city"], columns={"city": "text"}),
    entity("link", "a", name="dw.link", hubs=["dw.hub", "dw.town"], columns={}),
    entity("satellite", "a", name="dw.sat", **SATELLITE, **DELETES),
    entity("satellite", "a", name="dw.stamped_sat", changed_at="stamp", **SATELLITE, **DELETES),
]


def changes(events):
    """Of events (key, time, value), those that change their key's value."""
    last, found = {}, []
    for key, at, value in sorted(events, key=lambda event: event[:2]):
        if (value := GONE if value == "gone" else value) != last.get(key, GONE):
            found.append((key, at, value))
            last[key] = value
    return found


def as_history(events):
    steps = pairwise([*changes(events), (None, None, None)])
    return [
        (key, city, at, end if other == key else None) for (key, at, city), (other, end, _) in steps if city is not GONE
    ]


def as_satellite(events):
    return [(key, None if city is GONE else city, at, city is GONE) for key, at, city in changes(events)]


def assert_holds(lab, expected):
    for query, rows in expected.items():
        assert Counter(lab.query(f"SELECT {query}")) == Counter(rows), query


def break_a_load(lab, chance):
    """Until the returned edit is made, one reader fails to insert rows, through no fault of theirs."""
    table = chance.choice([reader["name"] for reader in READERS if reader["pattern"] != "view"])
    fault = "current_setting('no.such')" if lab.is_postgres else "currval('unused')"
    lab.query("CREATE SEQUENCE IF NOT EXISTS unused")
    lab.query(f"ALTER TABLE {table} ADD broken text; ALTER TABLE {table} ALTER broken SET DEFAULT {fault}")
    return f"ALTER TABLE {table} DROP COLUMN broken"


@pytest.mark.parametrize("is_incremental", [False, True], ids=["full", "incremental"])
@pytest.mark.parametrize("seed", SEEDS)
def test_every_pattern_that_consumes_batches_equals_its_meaning(dw, seed, is_incremental):
    chance = random.Random(seed)
    model(dw, incremental("a", "id") if is_incremental else stage("a"), *READERS)
    dw.environment(retention={"batches": "0"})
    source, nights, seen, day, mend = {0: ("kept", d(1, 0))}, {}, [], 1, None
    for step in range(12):
        day += chance.choice([0, 1, 1, 2]) * (step > 0)
        for key in chance.sample(range(1, 6), 2):
            if not is_incremental and chance.random() < 0.3:
                source.pop(key, None)
            else:
                source[key] = (chance.choice(CITIES), d(day, 0, step))
        fill(dw, a=(rows := [(key, *row) for key, row in source.items()]))
        selectors = ["stage.a"] if step and chance.random() < 0.3 else []
        dw.run(d(day), *selectors, expect=None if mend else 0)
        nights[d(day)] = dict(source)
        seen += [row for row in rows if row not in seen]
        if mend and (chance.random() < 0.4 or step == 11):
            dw.query(mend)
            mend = None
        elif not mend and step < 10 and chance.random() < 0.5:
            mend = break_a_load(dw, chance)
    dw.run(d(day), *(reader["name"] for reader in READERS))

    nightly = [(key, tick, night.get(key, ("gone",))[0]) for tick, night in nights.items() for key in range(6)]
    extracted = seen if is_incremental else [(key, *row) for night in nights.values() for key, row in night.items()]
    stamped = {(key, at, city) for key, city, at in extracted}
    stamped |= {(key, tick, "gone") for tick, night in nights.items() for key in range(6) if key not in night}
    latest = {key: city for key, city, _ in extracted}
    present = [(key, city) for key, (city, _) in source.items()]
    assert_holds(
        dw,
        {
            "id, city FROM dw.replaced": present,
            "id, city FROM dw.viewed": present,
            "id, city FROM dw.appended": [row[:2] for row in extracted],
            "id, city FROM dw.merged": [row for row in latest.items() if row[1] != "gone"],
            "id, city, valid_from, valid_to FROM dw.history": as_history(nightly),
            "id, city, valid_from, valid_to FROM dw.stamped": as_history(stamped),
            "id FROM dw.hub": [(key,) for key in (None, *latest)],
            "id, city FROM dw.link JOIN dw.hub USING (hub_key) JOIN dw.town USING (town_key)": {
                r[:2] for r in extracted
            },
            "id, city, valid_from, is_deleted FROM dw.sat JOIN dw.hub USING (hub_key)": as_satellite(nightly),
            "id, city, valid_from, is_deleted FROM dw.stamped_sat JOIN dw.hub USING (hub_key)": as_satellite(stamped),
        },
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_changes_that_come_in_any_order_give_each_moments_value(dw, seed):
    chance = random.Random(seed)
    source = stage("a", incremental={"column": "stamp", "lookback": "9d"})
    model(dw, source, *(reader for reader in READERS if reader["name"] in ("dw.hub", "dw.stamped", "dw.stamped_sat")))
    events = [(key, chance.choice(CITIES), d(1, 0, minute)) for key in (1, 2, 3) for minute in range(10)]
    chance.shuffle(events)
    day = 1
    for count in range(3, len(events) + 1, 3):
        fill(dw, a=events[:count])
        dw.run(d(day := day + chance.randint(0, 1)))

    history = dw.query("SELECT id, city, valid_from, valid_to FROM dw.stamped")
    satellite = dw.query("SELECT id, city, valid_from, is_deleted FROM dw.stamped_sat JOIN dw.hub USING (hub_key)")
    for key, city, at in events:
        valid = [value for of, value, start, end in history if of == key and start <= at < (end or d(30))]
        newest = sorted((start, value, gone) for of, value, start, gone in satellite if of == key and start <= at)[-1:]
        assert valid == [value for _, value, gone in newest if not gone] == [city] * (city != "gone"), (key, at)


@pytest.mark.parametrize("seed", SEEDS)
def test_windows_hold_each_row_once_through_outages_and_backfills(dw, seed):
    chance = random.Random(seed)
    sliced = {"partition_by": "stamp", "columns": STAMPED, "subject_area": "sales"}
    model(
        dw,
        stage("a", table=None, sql=f"select * from a where {IN_WINDOW}"),
        entity("append", "a", name="dw.appended", columns=STAMPED),
        entity("merge", "a", name="dw.merged", changed_at="stamp"),
        entity("partition", {"from": "dw.appended", "where": IN_WINDOW}, name="dw.sliced", **sliced),
    )
    rows, day = [], 3
    for _ in range(8):
        past = chance.randint(2, day) if rows and chance.random() < 0.5 else None
        if past:
            rows = [row for row in rows if not d(past - 1) <= row[2] < d(past) or chance.random() < 0.7]
        start, end = (past - 1, past) if past else (day, day := day + chance.randint(1, 2))
        start = start if rows or past else day - 1
        minutes = chance.sample(range((end - start) * 1440), 4)
        rows += [
            (chance.randint(1, 9), chance.choice("AB"), d(start) + timedelta(minutes=n, seconds=len(rows)))
            for n in minutes
        ]
        fill(dw, a=rows)
        if past:
            dw.cli("backfill", "stage.a", "--from", d(past).isoformat(), "--to", d(past).isoformat())
        else:
            dw.run(d(day))
    dw.cli("backfill", "sales", "--from", d(day - 1, 0).isoformat(), "--to", d(day, 0).isoformat())

    first = min(dw.rows("dw.sliced", "stamp"))[0]
    assert_holds(
        dw,
        {
            "id, city, stamp FROM dw.appended": rows,
            "id, city, stamp FROM dw.sliced": [row for row in rows if first <= row[2] < d(day, 0)],
        },
    )
    latest = {key: city for key, city, _ in sorted(rows, key=lambda row: row[2])}
    assert latest.items() <= set(dw.rows("dw.merged", "id, city"))
