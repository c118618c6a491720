"""Which of the ledger's states is each load's. A load that is renamed goes on from where it was."""

from collections.abc import Sequence

from loadsmith.bundle.graph import Node
from loadsmith.runtime.records import LoadState


def assign_states(loads: Sequence[Node], states: Sequence[LoadState]) -> dict[str, LoadState]:
    """For one entity, by load id. A state keeps its former name until its heir has run."""
    by_name = {state.name: state for state in states}
    assigned = {load.id: by_name.pop(load.name) for load in loads if load.name in by_name}
    former = sorted(
        (state for state in by_name.values() if state.finished_at), key=lambda state: str(state.finished_at)
    )
    new = [load for load in loads if load.id not in assigned]
    for load in new:
        candidates = [state for state in former if state.origin == load.origin] or (former if len(loads) == 1 else [])
        if candidates and not rivals(load, new):
            assigned[load.id] = candidates[-1]
    return assigned


def rivals(load: Node, new: Sequence[Node]) -> list[Node]:
    """Other new loads with as good a claim to a former one's state."""
    return [other for other in new if other is not load and other.origin == load.origin]
