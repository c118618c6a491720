"""Lets a subject area publish one cutoff without some of the loads that it needs: `waive`."""

from collections.abc import Sequence
from datetime import UTC, datetime

from loadsmith.bundle.graph import Graph, reach
from loadsmith.errors import UsageError, suggest
from loadsmith.model.schedule import show_time
from loadsmith.runtime.context import Runtime
from loadsmith.runtime.readiness import Readiness, assess, involved
from loadsmith.runtime.records import Waiver
from loadsmith.runtime.runner import refuse_future
from loadsmith.runtime.selection import select


def waive(runtime: Runtime, area: str, names: Sequence[str], at: datetime, *, by: str, reason: str) -> Readiness:
    """Takes no entity's lock, as the load that is waived may be holding it. Returns how the area then stands."""
    graph = runtime.graph
    if area not in graph.areas:
        raise UsageError(f"No subject area is named {area}. {suggest(area, graph.areas)}")
    if not reason.strip():
        raise UsageError("--reason is empty. Say why, for those who wonder about the area's rows later.")
    cutoff = graph.areas[area].latest(at)
    refuse_future(runtime, [cutoff])
    with runtime.warehouse.session() as session:
        states = runtime.states(involved(graph, area))
        readiness = assess(graph, states, area, at)
        if readiness.published and readiness.published > cutoff:
            raise UsageError(
                f"{area} has published for {show_time(readiness.published, graph.zone)}, which is a later cutoff. "
                "Leave out --at."
            )
        missing = {each.load: each.tick for each in readiness.missing}
        named = {load for name in names for load in _named(graph, readiness, name)}
        loads = sorted(_left_out(graph, area, named).intersection(missing))
        if never := [load for load in loads if load not in states or not states[load].tick]:
            raise UsageError(
                f"{', '.join(never)} has never loaded, so {area} has no older rows to publish with. Load it first."
            )
        _refuse_lost_windows(runtime, area, cutoff, loads)
        now = datetime.now(UTC)
        runtime.prepare(session, [])
        with session.transaction():
            runtime.ledger(session).add(
                *(Waiver(area, cutoff, load, missing[load], load in named, by, now, reason) for load in loads)
            )
        return assess(graph, runtime.states(involved(graph, area)), area, at)


def _named(graph: Graph, readiness: Readiness, name: str) -> set[str]:
    area, chosen = readiness.area, set(select(graph, [name]).loads)
    if not (needed := chosen.intersection(graph.needs(graph.area_loads[area]))):
        is_own = chosen.intersection(graph.area_loads[area])
        raise UsageError(
            f"{name} is {area}'s own, and only what an area waits for can be waived. Mend it and run it again."
            if is_own
            else f"{area} doesn't need {name}. To see what it waits for, run: loadsmith status {area}"
        )
    if needed.isdisjoint([*(each.load for each in readiness.missing), *(each.load for each in readiness.waived)]):
        raise UsageError(
            f"{name} has covered {show_time(readiness.cutoff, graph.zone)} already, so there is nothing to waive. "
            f"To see what {area} waits for, run: loadsmith status {area}"
        )
    return needed


def _left_out(graph: Graph, area: str, named: set[str]) -> set[str]:
    """The named loads, those in between that they hold back, and those that the area needs only through them."""
    own = graph.area_loads[area]
    needs = set(graph.needs(own))

    def inputs(load: str) -> tuple[str, ...]:
        node = graph.loads[load]
        return node.inputs if load not in named and node.area in (None, area) else ()

    held_back = reach(named, lambda load: (each for each in graph.readers[load] if not graph.loads[each].area))
    return (held_back & needs) | (needs - reach(own, inputs))


def _refuse_lost_windows(runtime: Runtime, area: str, cutoff: datetime, loads: list[str]) -> None:
    """Only a partition can go back further than its last window. Another load must not pass one that lacks rows."""
    graph = runtime.graph
    upstream = graph.upstream(loads)
    areas = {area, *(graph.loads[load].area for load in upstream)}
    unmet = [
        waiver
        for state in runtime.states([*upstream, *graph.area_loads[area]]).values()
        for waiver in state.waivers
        if waiver.area in areas and waiver.cutoff < cutoff and state.tick and state.tick < waiver.tick
    ]
    for load in loads if unmet else ():
        own = graph.upstream([load])
        owed = [waiver for waiver in unmet if waiver.load in own]
        readers = graph.downstream(set(graph.readers[load]).intersection(graph.area_loads[area])) if owed else ()
        for reader in sorted(readers):
            plan = runtime.bundle.plan(reader)
            if plan.kind == "window" and (plan.job or plan.contract) and plan.pattern != "partition":
                raise UsageError(
                    f"{owed[-1].load} has not come in since it was waived for "
                    f"{show_time(owed[-1].cutoff, graph.zone)}. "
                    f"{reader} can redo only its last window, so a second waiver would lose rows for good. "
                    f"Mend it{'' if plan.job else f', or give {reader} the pattern partition'}."
                )
