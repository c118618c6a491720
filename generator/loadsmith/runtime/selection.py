"""Selectors: the name of a source, an area, an entity, a load or a job, with + for its upstream or downstream."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from loadsmith.bundle.graph import JOB, Graph
from loadsmith.bundle.plan import current_view_name
from loadsmith.errors import UsageError, suggest


@dataclass(frozen=True)
class Selection:
    loads: list[str]  # each after those that it reads
    named: set[str]  # those asked for by their own or their entity's name


def select(graph: Graph, selectors: Sequence[str]) -> Selection:
    """No selector selects everything."""
    if not selectors:
        return Selection(list(graph.loads), set())
    by_name: dict[str, set[str]] = defaultdict(set, {source: set() for source in graph.sources})
    for node in graph.loads.values():
        for name in (node.id, node.entity, node.area or node.source or ""):
            by_name[name].add(node.id)
    chosen: set[str] = set()
    named: set[str] = set()
    for selector in selectors:
        name = selector.removeprefix("+").removesuffix("+")
        if name not in by_name and JOB + name in by_name:
            name = JOB + name
        if name not in by_name and (satellite := name.removesuffix(current_view_name(""))) in graph.entity_loads:
            raise UsageError(f"No entity is named {name}. A current view is made by its satellite: name {satellite}.")
        if name not in by_name:
            in_layers = [known for known in by_name if known.partition(".")[2] == name]
            mend = f"Did you mean {' or '.join(in_layers)}?" if in_layers else suggest(name, by_name)
            raise UsageError(f"No source, subject area, entity or job is named {name}. {mend}")
        loads = by_name[name]
        named |= loads if "." in name else set()
        chosen |= loads
        chosen |= graph.upstream(loads) if selector.startswith("+") else set()
        chosen |= graph.downstream(loads) if selector.endswith("+") else set()
    return Selection([load for load in graph.loads if load in chosen], named)
