"""Random changes, re-runs and missed nights, against what each pattern means."""

import random

import pytest
from support.customers import Customers
from support.lab import d

OTHERS = """
entities:
  - {name: dw.merged, pattern: merge, key: [id], loads: [{from: stage.customer}]}
  - {name: dw.appended, pattern: append, loads: [{from: stage.customer}]}
  - {name: dw.replaced, loads: [{from: stage.customer}]}
"""


def versions_of(states):
    versions, open_ = [], {}
    for tick, state in states.items():
        for key in list(open_):
            if key not in state or state[key] != open_[key][0]:
                versions.append((key, *open_.pop(key), tick))
        open_ = {key: (city, tick) for key, city in state.items()} | open_
    return sorted([*versions, *((key, *version, None) for key, version in open_.items())], key=lambda v: (v[0], v[2]))


@pytest.mark.parametrize("incremental", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_every_pattern_equals_its_meaning(dw, seed, incremental):
    chance = random.Random(seed)
    customers = Customers(dw, incremental=incremental, more=OTHERS)
    source, states, extracted, day = {0: ("kept", d(1, 0))}, {}, [], 1
    for step in range(12):
        day += chance.random() < 0.6 and step > 0
        for key in chance.sample(range(1, 6), 2):
            if not incremental and chance.random() < 0.3:
                source.pop(key, None)
            else:
                source[key] = (chance.choice(["A", "a", "", None]), d(day, 0, step))
        rows = [(key, *row)[: 2 + incremental] for key, row in source.items()]
        customers.load(d(day), rows, *(["stage.customer"] if step and chance.random() < 0.4 else []))
        states[d(day)] = {key: city for key, (city, _) in source.items()}
        extracted += [row for row in rows if row not in extracted]
    dw.run(d(day), "dw.customer", "dw.merged", "dw.appended", "dw.replaced")

    every_night = [row for state in states.values() for row in state.items()]
    expected = {
        "merged": dict(every_night).items(),
        "appended": [row[:2] for row in extracted] if incremental else every_night,
        "replaced": states[d(day)].items(),
    }
    assert customers.versions == versions_of(states)
    for table, rows in expected.items():
        assert dw.rows(f"dw.{table}", "id, city") == sorted(rows, key=repr), table
