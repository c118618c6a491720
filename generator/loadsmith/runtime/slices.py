"""A partition's slices that were built before an input had covered their end, and when each is built again."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from loadsmith.bundle.graph import Node
from loadsmith.runtime.context import Runtime
from loadsmith.runtime.ledger import Ledger
from loadsmith.runtime.records import LoadState, Window

Ticks = Mapping[str, datetime]


def source_ticks(runtime: Runtime, ledger: Ledger, node: Node) -> Ticks:
    """How far each source's load had come in the rows that a load reads now, through the areas' loads in between."""
    graph = runtime.graph
    upstream = graph.upstream(node.inputs)
    states = ledger.states(upstream)
    seen = [(load, tick) for load in node.inputs if load in states and (tick := states[load].tick)]
    for between in (state for load, state in states.items() if load in upstream and graph.loads[load].area):
        seen += ((load, datetime.fromisoformat(tick)) for load, (tick, _) in between.seen.items())
    earliest_last = sorted(seen, key=lambda pair: pair[1], reverse=True)
    return {load: tick for load, tick in earliest_last if load in upstream and not graph.loads[load].area}


def due_slice(state: LoadState, ticks: Ticks) -> Window | None:
    for end, (start, *lagging) in sorted(state.open_slices.items()):
        window = Window(datetime.fromisoformat(start), datetime.fromisoformat(end))
        if any(ticks.get(load, window.end) >= window.end for load in lagging):
            return window
    return None


def with_slice(state: LoadState, window: Window, ticks: Ticks) -> LoadState:
    """The state once a slice has been built from inputs at these ticks."""
    slices = {end: slice_ for end, slice_ in state.open_slices.items() if end != window.end.isoformat()}
    if lagging := sorted(load for load, tick in ticks.items() if tick < window.end):
        slices[window.end.isoformat()] = [window.start.isoformat(), *lagging]
    return replace(state, open_slices=slices)


def forgetful_input(runtime: Runtime, node: Node) -> str | None:
    """A load upstream that holds its last window only, so that an older slice built from it would be empty."""
    return next(
        (load for load in sorted(runtime.graph.upstream(node.inputs)) if runtime.bundle.plan(load).forgets), None
    )
