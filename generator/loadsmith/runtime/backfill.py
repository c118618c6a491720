"""Runs a range of ticks: `backfill`. Each load does all of its ticks before the loads that read it do theirs."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice, pairwise

from loadsmith.bundle.graph import Node
from loadsmith.errors import DataFault, LoadsmithError, UsageError
from loadsmith.model.schedule import Schedule, show_time
from loadsmith.runtime.context import Runtime
from loadsmith.runtime.loads import run_load
from loadsmith.runtime.readiness import NOT_DUE, NOT_RUN, Missing, Readiness, States, assess, involved, is_behind
from loadsmith.runtime.records import Progress, Window
from loadsmith.runtime.runner import Outcome, refuse_future
from loadsmith.runtime.selection import select

MAX_TICKS = 100_000


def backfill(runtime: Runtime, selectors: Sequence[str], first: datetime, last: datetime, *, restart: bool) -> Outcome:
    graph = runtime.graph
    if first > last:
        raise UsageError("--from is later than --to. Swap them.")
    chosen = select(graph, selectors).loads
    ticks = {schedule: _ticks(schedule, first, last) for schedule in map(graph.schedule, chosen)}
    if not any(ticks.values()):
        raise UsageError(
            f"No selected load has a tick from {show_time(first, graph.zone)} to {show_time(last, graph.zone)}. "
            "Widen the range: a date by itself means the whole day."
        )
    refuse_future(runtime, (each[-1] for each in ticks.values() if each))
    asked = {load: ticks[graph.schedule(load)] for load in chosen}
    reached = graph.downstream(chosen)
    for load in chosen:
        if graph.readers[load] and len(asked[load]) > 1 and runtime.bundle.plan(load).forgets:
            raise UsageError(
                f"{load} holds only its last window, so what reads it would miss the others. "
                "Give it the pattern partition, or use run --at for each tick."
            )
    # With another definition, the ticks that were done have to be done again.
    what = [(load, each[:1], each[-1:], graph.loads[load].digest) for load, each in asked.items()]
    request = hashlib.sha256(repr(what).encode()).hexdigest()[:16]
    with runtime.warehouse.session() as session:
        runtime.prepare(session, [])
        ledger = runtime.ledger(session)
        if restart:
            ledger.end_backfill(request)
        work = _Backfill(runtime, request, ledger.progress(request), last)
    with runtime.staying_connected():
        for node in (node for node in graph.loads.values() if node.id in reached):
            work.bring(node, asked.get(node.id))
    if not work.outcome.failed and not work.outcome.areas:
        with runtime.warehouse.session() as session:
            runtime.ledger(session).end_backfill(request)
    work.outcome.exit_status = max(
        (error.exit_status for error in work.outcome.failed.values()), default=3 if work.outcome.areas else 0
    )
    return work.outcome


def _each_tick(schedule: Schedule, first: datetime, last: datetime) -> Iterator[datetime]:
    tick = schedule.earliest(first)
    while tick <= last:
        yield tick
        tick = schedule.after(tick)


def _ticks(schedule: Schedule, first: datetime, last: datetime) -> list[datetime]:
    if len(ticks := list(islice(_each_tick(schedule, first, last), MAX_TICKS + 1))) > MAX_TICKS:
        raise UsageError(f"The range has more than {MAX_TICKS:,} ticks. Backfill it in parts.")
    return ticks


@dataclass
class _Backfill:
    runtime: Runtime
    request: str
    done: dict[str, datetime]  # by an earlier try of the same request
    last: datetime

    def __post_init__(self) -> None:
        self.outcome = Outcome()
        # For each load: the time whose rows this backfill, or an earlier try of it, has touched.
        self._touched: dict[str, Window] = {}

    def bring(self, node: Node, asked: list[datetime] | None) -> None:
        """`asked` is None for a load that is only downstream of the selected ones."""
        if self.outcome.holds_back(node.id, node.inputs):
            return
        spans = [self._touched[load] for load in node.inputs if load in self._touched]
        if asked:
            spans.append(Window(self.runtime.graph.schedule(node.id).before(asked[0]), asked[-1]))
        if not spans:
            return
        span = Window(min(each.start for each in spans), max(each.end for each in spans))
        try:
            if self.runtime.bundle.plan(node.id).goes_by_windows:
                span = self._run_windows(node, span, asked)
            self._catch_up(node, asked)
        except LoadsmithError as error:
            self.outcome.failed[node.id] = error
            if isinstance(error, DataFault):
                self._rewind_inputs(node)
        self._touched[node.id] = span

    def _rewind_inputs(self, node: Node) -> None:
        """The mend may be in the source, so the next try reads again the windows that the load failed on."""
        with self.runtime.warehouse.session() as session:
            ledger = self.runtime.ledger(session)
            if not (state := ledger.states([node.id]).get(node.id)) or not state.failed_tick:
                return
            stuck = ledger.batches(state.consumes, start=state.stuck_at, limit=1) if state.stuck_at else []
            start = stuck[0].window_start if stuck else self.runtime.graph.schedule(node.id).before(state.failed_tick)
            upstream = self.runtime.graph.upstream(node.inputs)
            for load, done in ledger.progress(self.request).items():
                if load in upstream and done > start:
                    ledger.save_progress(Progress(self.request, load, start))

    def _run_windows(self, node: Node, span: Window, asked: list[datetime] | None) -> Window:
        windows = self._windows(node, span)
        if done := self.done.get(node.id):
            self.runtime.observer.noted(
                f"{node.id} goes on after {show_time(done, self.runtime.graph.zone)}, where this backfill stopped."
            )
        for window in (window for window in windows if not done or window.end > done):
            is_asked = bool(asked and asked[0] <= window.end <= asked[-1])
            if window.end > datetime.now(UTC) or not self._is_ready(node, window.end, is_asked):
                break
            run_load(self.runtime, node.id, window.end, backfill_from=window.start)
            with self.runtime.warehouse.session() as session:
                self.runtime.ledger(session).save_progress(Progress(self.request, node.id, window.end))
        return Window(windows[0].start, windows[-1].end)

    def _windows(self, node: Node, span: Window) -> list[Window]:
        """Those that overlap the span. An extract's are as they were staged, so that none overlaps another."""
        schedule = self.runtime.graph.schedule(node.id)
        edges = set(_each_tick(schedule, schedule.latest(span.start), schedule.earliest(span.end)))
        staged = []
        if self.runtime.bundle.plan(node.id).extract:
            with self.runtime.warehouse.session() as session:
                batches = self.runtime.ledger(session).batches(node.entity, start=0)
            staged = [
                Window(batch.window_start, batch.tick)
                for batch in batches
                if batch.kind == "window" and batch.window_start < span.end and batch.tick > span.start
            ]
        long = [window for window in staged if schedule.after(window.start) < window.end or window.end not in edges]
        edges -= {edge for window in long for edge in edges if window.start < edge < window.end}
        return [Window(*pair) for pair in pairwise(sorted(edges.union(*staged)))]

    def _catch_up(self, node: Node, asked: list[datetime] | None) -> None:
        """A load that reads the present state runs once, and any load once more if what it read has changed."""
        states = self.runtime.states([node.id, *node.inputs])
        tick = states[node.id].tick if node.id in states else None
        wanted = asked[-1] if asked else self.runtime.graph.schedule(node.id).latest(min(self.last, datetime.now(UTC)))
        is_windowed = self.runtime.bundle.plan(node.id).goes_by_windows
        if not is_windowed and (not tick or tick < wanted) and self._is_ready(node, wanted, bool(asked)):
            run_load(self.runtime, node.id, wanted)
        elif tick and is_behind(node, states) and self._is_ready(node, tick, is_asked=False):
            run_load(self.runtime, node.id, tick)
        elif tick and asked and not is_windowed and tick >= wanted:
            # Unless the range ends at its last tick, this only tells why it is left as it is.
            run_load(self.runtime, node.id, wanted)

    def _is_ready(self, node: Node, tick: datetime, is_asked: bool) -> bool:
        """Where a tick that was asked for is not covered, the outcome says what is missing."""
        graph = self.runtime.graph
        states = self.runtime.states(involved(graph, node.area) if node.area else node.inputs)
        readiness = assess(graph, states, node.area, tick, [node.id]) if node.area else _in_batch(node, states, tick)
        if readiness.missing and is_asked:
            # Readiness was asked as of the tick, which is long past.
            missing = [replace(each, reason=each.reason.replace(NOT_DUE, NOT_RUN)) for each in readiness.missing]
            self.outcome.areas.append(replace(readiness, missing=missing))
        return not readiness.missing


def _in_batch(node: Node, states: States, tick: datetime) -> Readiness:
    reached = {load: states[load].tick for load in node.inputs if load in states}
    late = [load for load in node.inputs if not (at := reached.get(load)) or at < tick]
    return Readiness(node.id, tick, [Missing(load, tick, NOT_RUN) for load in late], None, None, [])
