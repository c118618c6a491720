"""Runs loads without Airflow: the sources' batches, then the areas that are ready."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from loadsmith.bundle.graph import Graph, Node
from loadsmith.errors import LoadsmithError, UsageError
from loadsmith.model.schedule import show_time
from loadsmith.runtime.agenda import Agenda, Step
from loadsmith.runtime.context import Runtime
from loadsmith.runtime.crew import Crew
from loadsmith.runtime.loads import run_load
from loadsmith.runtime.readiness import Readiness, assess, involved
from loadsmith.runtime.records import LoadState
from loadsmith.runtime.resuming import is_undone, resumed_ticks
from loadsmith.runtime.selection import select
from loadsmith.warehouses.connection import Deadlock

DEFAULT_PARALLEL = 4
_DEADLOCK_RETRIES = 2


@dataclass
class Outcome:
    failed: dict[str, LoadsmithError] = field(default_factory=dict)
    held_back: dict[str, str] = field(default_factory=dict)  # each by the failed load that it waits for
    areas: list[Readiness] = field(default_factory=list)  # as they stood when their turn came
    exit_status: int = 0
    in_part: set[str] = field(default_factory=set)  # areas of which only some loads were selected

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
    runtime: Runtime,
    selectors: Sequence[str],
    at: datetime,
    *,
    again: bool = False,
    full: bool = False,
    resume: bool = False,
    parallel: int = DEFAULT_PARALLEL,
) -> Outcome:
    """With `again`, selected areas publish even if they have published for their cutoff.

    With `resume`, only what is undone runs, and no batch begins a new tick.
    """
    graph = runtime.graph
    selection = select(graph, selectors)
    ticks = {load: graph.schedule(load).latest(at) for load in selection.loads}
    refuse_future(runtime, ticks.values())
    in_areas = [load for load in ticks if graph.loads[load].area]
    if resume:
        states = runtime.states(graph.loads)
        in_batches = resumed_ticks(graph, states, ticks, at)
        forced = {load for load in in_areas if load in states and _has_failed_again(states[load])}
    else:
        in_batches = {load: tick for load, tick in ticks.items() if not graph.loads[load].area}
        forced = set(in_areas) if again else selection.named
    size = 1 if runtime.warehouse.is_exclusive else parallel
    agenda = Agenda(graph, [*in_batches, *in_areas], long_chains_first=size > 1)
    work = _Run(agenda, graph, at, set(in_areas), forced, {"": in_batches}, full, resume)
    outcome = work.carry_out(Crew(runtime, size))
    outcome.in_part = {area for area, loads in graph.area_loads.items() if not work.in_areas.issuperset(loads)}
    if outcome.failed:
        outcome.exit_status = max(error.exit_status for error in outcome.failed.values())
    elif selectors and any(readiness.missing for readiness in outcome.areas):
        outcome.exit_status = 3
    return outcome


def _has_failed_again(state: LoadState) -> bool:
    """For a cutoff that it had published, which readiness therefore takes as done."""
    return state.failed_tick is not None and state.failed_tick == state.tick


@dataclass
class _Run:
    """Only the thread that calls `carry_out` changes it. `_check` and `_load` run on the crew's."""

    agenda: Agenda
    graph: Graph
    at: datetime
    in_areas: set[str]
    forced: set[str]
    due: dict[str, dict[str, datetime]]  # the loads to run and their ticks, by their steps' area
    full: bool
    resume: bool
    outcome: Outcome = field(default_factory=Outcome)

    def carry_out(self, crew: Crew) -> Outcome:
        with crew.working():
            while not self.agenda.is_done:
                if (has_next := self.agenda.has_next()) and crew.has_room:
                    self._start(crew, self.agenda.take())
                else:
                    crew.wait(wants_room=has_next)
        # In the model's order, whichever ended first.
        failed, held_back, areas = self.outcome.failed, self.outcome.held_back, list(self.graph.areas)
        return Outcome(
            {load: failed[load] for load in self.graph.loads if load in failed},
            {load: held_back[load] for load in self.graph.loads if load in held_back},
            sorted(self.outcome.areas, key=lambda readiness: areas.index(readiness.area)),
        )

    def _start(self, crew: Crew, step: Step) -> None:
        if not step.load:
            crew.start(partial(self._check, step), is_job=False)
            return
        due, node = self.due[step.area], self.graph.loads[step.load]
        # What an area needs from outside it, readiness has judged.
        if node.id not in due or self.outcome.holds_back(node.id, (read for read in node.inputs if read in due)):
            self.agenda.finish(step)
        else:
            crew.start(partial(self._load, step, due[node.id]), is_job=node.is_job)

    def _check(self, step: Step, runtime: Runtime) -> Callable[[], None]:
        chosen = self.in_areas.intersection(self.graph.area_loads[step.area])
        states = runtime.states(involved(self.graph, step.area))
        forced = {load for load in chosen if load in self.forced or _lacks_table(runtime, load)}
        return partial(self._checked, step, assess(self.graph, states, step.area, self.at, chosen, forced))

    def _checked(self, step: Step, readiness: Readiness) -> None:
        self.outcome.areas.append(readiness)
        self.due[step.area] = dict.fromkeys(readiness.due_loads, readiness.due) if readiness.due else {}
        self.agenda.finish(step)

    def _load(self, step: Step, tick: datetime, runtime: Runtime) -> Callable[[], None]:
        node = self.graph.loads[step.load]
        try:
            # Whether a re-run has corrected what this one reads is known only now.
            if step.area or not self.resume or is_undone(node, runtime.states([node.id, *node.inputs]), tick):
                _run_past_deadlocks(runtime, node, tick, full=self.full and not step.area)
        except LoadsmithError as error:
            return partial(self._failed, step, error)
        finally:
            runtime.observer.ended()
        return partial(self.agenda.finish, step)

    def _failed(self, step: Step, error: LoadsmithError) -> None:
        self.outcome.failed[step.load] = error
        self.agenda.finish(step)


def _run_past_deadlocks(runtime: Runtime, node: Node, tick: datetime, *, full: bool) -> None:
    """Loads that reshape tables under one view can deadlock. A job may have done things that no rollback undoes."""
    for _ in range(0 if node.is_job else _DEADLOCK_RETRIES):
        try:
            return run_load(runtime, node.id, tick, full=full)
        except Deadlock:
            runtime.observer.noted(f"{node.id} gave way in a deadlock, and runs again.")
    return run_load(runtime, node.id, tick, full=full)


def _lacks_table(runtime: Runtime, load: str) -> bool:
    if runtime.graph.loads[load].is_job:
        return False
    table = runtime.bundle.plan(load).table
    with runtime.warehouse.session() as session:
        return session.describe(runtime.environment.schemas[table.layer], table.name) is None
