"""Runs loads without Airflow: the sources' batches, then the areas that are ready."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from loadsmith.errors import LoadsmithError, UsageError
from loadsmith.model.schedule import show_time
from loadsmith.runtime.context import Runtime
from loadsmith.runtime.loads import run_load
from loadsmith.runtime.readiness import Readiness, assess, involved
from loadsmith.runtime.selection import select


@dataclass
class Outcome:
    failed: dict[str, LoadsmithError] = field(default_factory=dict)
    held_back: dict[str, str] = field(default_factory=dict)  # each by the failed load that it waits for
    areas: list[Readiness] = field(default_factory=list)  # as they stood when their turn came
    exit_status: int = 0

    def holds_back(self, load: str, inputs: Iterable[str]) -> bool:
        """Whether a load reads one that has failed or is held back. It is then held back too."""
        causes = (read if read in self.failed else self.held_back.get(read) for read in inputs)
        if cause := next(filter(None, causes), None):
            self.held_back[load] = cause
        return bool(cause)


def refuse_future(runtime: Runtime, ticks: Iterable[datetime]) -> None:
    if (last := max(ticks, default=None)) and last > datetime.now(UTC):
        raise UsageError(
            f"The tick {show_time(last, runtime.graph.zone)} is in the future, and loads read the present. "
            "Give a time that has passed."
        )


def run(
    runtime: Runtime, selectors: Sequence[str], at: datetime, *, again: bool = False, full: bool = False
) -> Outcome:
    """With `again`, selected areas publish even if they have published for their cutoff."""
    graph = runtime.graph
    selection = select(graph, selectors)
    ticks = {load: graph.schedule(load).latest(at) for load in selection.loads}
    refuse_future(runtime, ticks.values())
    outcome = Outcome()
    with runtime.warehouse.session():
        in_batches = {load: tick for load, tick in ticks.items() if not graph.loads[load].area}
        _run_in_order(runtime, in_batches, outcome, full=full)
        for area, loads in graph.area_loads.items():
            if chosen := ticks.keys() & loads:
                states = runtime.states(involved(graph, area))
                forced = chosen if again else selection.named | {n for n in chosen if _lacks_table(runtime, n)}
                readiness = assess(graph, states, area, at, chosen, forced)
                outcome.areas.append(readiness)
                if readiness.due:
                    _run_in_order(runtime, dict.fromkeys(readiness.due_loads, readiness.due), outcome)
    if outcome.failed:
        outcome.exit_status = max(error.exit_status for error in outcome.failed.values())
    elif selectors and any(readiness.missing for readiness in outcome.areas):
        outcome.exit_status = 3
    return outcome


def _lacks_table(runtime: Runtime, load: str) -> bool:
    table = runtime.bundle.plan(load).table
    with runtime.warehouse.session() as session:
        return session.describe(runtime.environment.schemas[table.layer], table.name) is None


def _run_in_order(runtime: Runtime, ticks: Mapping[str, datetime], outcome: Outcome, *, full: bool = False) -> None:
    for load, tick in ticks.items():
        # What an area needs from outside it, readiness has judged.
        if outcome.holds_back(load, (read for read in runtime.graph.loads[load].inputs if read in ticks)):
            continue
        try:
            run_load(runtime, load, tick, full=full)
        except LoadsmithError as error:
            outcome.failed[load] = error
