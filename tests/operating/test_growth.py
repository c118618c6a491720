"""`status` does no more work for each load in a larger model. Calls are counted, as times vary."""

import cProfile
import pstats
from types import SimpleNamespace

from support.lab import d

from loadsmith.bundle.environment import Environment
from loadsmith.bundle.graph import Graph, Node
from loadsmith.model.schedule import Schedule
from loadsmith.runtime.context import Runtime
from loadsmith.runtime.status import status


def calls_for(areas, folder):
    """Each area reads ten loads, in chains of ten areas. Nothing has run."""
    nodes = []
    for area in range(areas):
        stages = [Node(name := f"stage.s{area}_{n}", name, "", "", "crm", None, (), "") for n in range(10)]
        inputs = tuple(node.id for node in (*(nodes[-1:] if area % 10 else ()), *stages))
        nodes += [*stages, Node(name := f"publish.p{area}", name, "", "", None, f"a{area}", inputs, "")]
    daily = Schedule("0 0 * * *", "UTC")
    cutoffs = {f"a{area}": daily for area in range(areas)}
    graph = Graph("acme", "UTC", "", {"crm": daily}, cutoffs, {}, {node.id: node for node in nodes})
    runtime = Runtime(SimpleNamespace(graph=graph), Environment("dev", folder, "duckdb:///dw.duckdb", "duckdb", {}, {}))
    status(runtime, ["a0"], d(1))  # imports the driver
    with cProfile.Profile() as profile:
        found = status(runtime, [], d(1))
    assert len(found.areas[-1].outlook.critical_path) == 11
    return pstats.Stats(profile).total_calls


def test_ten_times_the_model_takes_about_ten_times_the_calls(tmp_path):
    assert calls_for(200, tmp_path) < 11 * calls_for(20, tmp_path)
