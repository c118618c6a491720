"""Which of the ledger's states is each load's. A load that is renamed goes on from where it was."""

from collections.abc import Sequence

from loadsmith.bundle.graph import Node
from loadsmith.runtime.records import LoadState


def assign_states(loads: Sequence[Node], states: Sequence[LoadState]) -> dict[str, LoadState]:
    """For one entity, by load id. A state keeps its former name until its heir has succeeded."""
    by_name = {state.name: state for state in states}
    assigned = {load.id: by_name[load.name] for load in loads if load.name in by_name}
    claims = claimed_states(loads, states)
    return assigned | {load: state for load, state in claims.items() if not is_contested(load, claims)}


def claimed_states(loads: Sequence[Node], states: Sequence[LoadState]) -> dict[str, LoadState]:
    """For each load that has never succeeded: the former load that read the same, or that it alone replaces."""
    succeeded = {state.name: state for state in sorted(states, key=lambda s: str(s.finished_at)) if state.finished_at}
    former = [state for name, state in succeeded.items() if all(load.name != name for load in loads)]
    claims = {}
    for load in loads:
        candidates = [state for state in former if state.origin == load.origin] or (former if len(loads) == 1 else [])
        if candidates and load.name not in succeeded:
            claims[load.id] = candidates[-1]
    return claims


def is_contested(load: str, claims: dict[str, LoadState]) -> bool:
    return load in claims and sum(state is claims[load] for state in claims.values()) > 1
