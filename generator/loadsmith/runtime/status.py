"""What ran, what failed and why, and what each area is waiting for."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from loadsmith.runtime.context import Runtime
from loadsmith.runtime.readiness import Readiness, assess, is_behind, missed_cutoff
from loadsmith.runtime.records import LoadState, Run
from loadsmith.runtime.selection import select


@dataclass(frozen=True)
class LoadStatus:
    load: str
    group: str  # its source or subject area
    state: str  # loaded, failed, behind (its latest tick is not in) or new
    tick: datetime | None  # the latest that it has succeeded for
    failed_tick: datetime | None
    error: str
    last_success: Run | None


@dataclass(frozen=True)
class AreaStatus:
    state: str  # published, ready, waiting or failed
    is_late: bool
    readiness: Readiness


@dataclass(frozen=True)
class Status:
    loads: list[LoadStatus]
    areas: list[AreaStatus]


def status(runtime: Runtime, selectors: Sequence[str], at: datetime) -> Status:
    """A selected area comes with the loads that it needs."""
    graph = runtime.graph
    chosen = set(select(graph, selectors).loads)
    with runtime.warehouse.session() as session:
        ledger = runtime.ledger(session)
        states, successes = (ledger.states(), ledger.last_successes()) if ledger.exists() else ({}, {})

    areas = []
    for area, loads in graph.area_loads.items():
        if chosen.intersection(loads):
            readiness = assess(graph, states, area, at)
            if any(load in states and states[load].error for load in readiness.due_loads):
                word = "failed"
            else:
                word = "ready" if readiness.due else "waiting" if readiness.missing else "published"
            areas.append(AreaStatus(word, missed_cutoff(graph, readiness, at) is not None, readiness))
    chosen.update(need for area in selectors if area in graph.areas for need in graph.needs(graph.area_loads[area]))

    statuses = []
    for node in graph.loads.values():
        if node.id in chosen:
            state = states.get(node.id) or LoadState(node.entity, node.name)
            if state.error or not state.tick:
                word = "failed" if state.error else "new"
            else:
                is_current = state.tick >= graph.schedule(node.id).latest(at) and not is_behind(node, states)
                word = "loaded" if is_current else "behind"
            group = node.area or node.source or ""
            statuses.append(
                LoadStatus(node.id, group, word, state.tick, state.failed_tick, state.error, successes.get(node.id))
            )
    return Status(statuses, areas)
