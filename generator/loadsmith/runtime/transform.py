"""Runs a load inside the warehouse: one transaction for each stage batch that it has to take."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from loadsmith.errors import DataFault, LoadsmithError
from loadsmith.runtime.attempt import Attempt
from loadsmith.runtime.batches import Portion, next_portion, with_inherited_position
from loadsmith.runtime.ledger import LoadState, Run
from loadsmith.runtime.readiness import is_behind, seen_now
from loadsmith.runtime.tables import find_table, shape_tables
from loadsmith.warehouses.connection import Relation, Session


def run_transform(attempt: Attempt) -> Iterator[Run]:
    runtime = attempt.runtime
    with runtime.warehouse.session() as session:
        runtime.prepare(session, (table.layer for table in attempt.plan.tables))
        fold, fault = 0, ""
        while True:
            attempt.begin()
            turn = _Turn(attempt, session, fold, fault)
            try:
                with session.transaction():
                    run = turn.take()
            except DataFault as error:
                if not turn.has_more:
                    raise
                # Doubling keeps the retries few when many batches in a row are bad.
                fold, fault = max(1, fold * 2), fault or str(error)
                continue
            attempt.stuck_at = None
            yield run
            if not turn.has_more:
                return
            fold, fault = 0, ""


class _Turn:
    """One transaction of a load."""

    def __init__(self, attempt: Attempt, session: Session, fold: int, fault: str) -> None:
        self._attempt = attempt
        self._session = session
        self._fold = fold
        self._fault = fault
        self.has_more = False

    def take(self) -> Run:
        attempt, session = self._attempt, self._session
        runtime, node, plan = attempt.runtime, attempt.node, attempt.plan
        runtime.lock(session, node.entity)
        if plan.consumes:
            # A re-run of the extract must not remove a batch between its choosing and its reading.
            runtime.lock(session, plan.consumes, shared=True)
        relation = find_table(attempt, session)
        ledger = runtime.ledger(session)
        states = ledger.states([node.id, *node.inputs])
        state = with_inherited_position(attempt, ledger, attempt.state_in(states))
        if skipped := attempt.outdated(state):
            return skipped
        tick = self._reachable_tick(states, state)
        behind = is_behind(node, states)
        if attempt.once and state.tick == tick and state.digest == node.digest and not behind:
            return attempt.skipped("It has loaded this tick already.")

        portion = None
        if plan.consumes:
            portion = next_portion(attempt, ledger, state, None if node.area else tick, self._fold)
        if portion:
            self.has_more = bool(portion.later)
            attempt.stuck_at = (portion.folded or [portion.last])[0].batch
            if portion.later and not node.area:
                tick = max(portion.last.tick, state.tick or portion.last.tick)
            self._note(portion)
        rows_tick = portion.last.tick if portion else tick
        rows_tick = max(rows_tick, state.rows_tick or rows_tick)
        has_work = bool(portion) or not plan.consumes
        changed = has_work and self._apply(relation, state, tick, rows_tick, portion)

        new = replace(
            state,
            consumes=plan.consumes,
            consumed=portion.last.batch if portion else state.consumed,
            rows_tick=rows_tick if has_work else state.rows_tick,
        )
        # Until its last batch of a tick is in, a load has not covered that tick.
        if not (portion and portion.later and (node.area or portion.later[0].tick <= tick)):
            seen = seen_now(node, states, None if node.area else tick)
            new = attempt.covering(replace(new, seen=seen), tick, corrected=behind or (changed and state.tick == tick))
        return attempt.succeeded(session, new, tick, portion.last.batch if portion else None)

    def _reachable_tick(self, states: dict[str, LoadState], state: LoadState) -> datetime:
        """In a batch, a load's rows are as of the tick that its inputs have reached, whichever was asked for."""
        attempt = self._attempt
        ticks = {load: states[load].tick if load in states else None for load in attempt.node.inputs}
        if never := [load for load, tick in ticks.items() if not tick]:
            raise LoadsmithError(
                f"It reads {', '.join(never)}, which has never loaded. Run: loadsmith run +{attempt.node.entity}"
            )
        if attempt.node.area:
            return attempt.tick
        reached = min(filter(None, ticks.values()))
        if reached < attempt.tick:
            late = ", ".join(load for load, tick in ticks.items() if tick == reached)
            attempt.notes.append(f"{late} has not loaded {attempt.show(attempt.tick)} yet.")
        return max(reached, state.tick or reached)

    def _note(self, portion: Portion) -> None:
        if portion.folded:
            numbers = ", ".join(str(batch.batch) for batch in portion.folded)
            self._attempt.notes.append(
                f"Batch {numbers} of {portion.last.entity} could not be loaded by itself and was folded into "
                f"batch {portion.last.batch}. The fault was: {self._fault}"
            )

    def _apply(
        self, relation: Relation | None, state: LoadState, tick: datetime, rows_tick: datetime, portion: Portion | None
    ) -> bool:
        """Executes the steps. Returns whether the rows changed."""
        attempt, session = self._attempt, self._session
        moments = {"window_start": attempt.window_start(state, tick), "window_end": tick, "tick": rows_tick}
        values = {name: session.dialect.literal(moment) for name, moment in moments.items()}
        values["tick_in_microseconds"] = str(int(rows_tick.timestamp()) * 1_000_000)
        if attempt.plan.pattern == "view":
            return self._define_view(relation, state, values)
        kind = portion.kind if portion else attempt.plan.kind
        flags: set[str] = {kind}
        if portion:
            values |= {"first_batch": str(portion.first), "last_batch": str(portion.last.batch)}
            flags |= {"restaged"} if portion.is_restaged and kind == "changes" else set()
        if state.rows_tick == rows_tick:
            flags.add("amending" if kind == "changes" else "replacing")
        shape_tables(attempt, session, relation, values)
        # A re-run takes its rows out and puts them back, so its counts don't tell whether anything changed.
        before = attempt.fingerprint(session) if "replacing" in flags else None
        attempt.execute(session, values, flags)
        return attempt.fingerprint(session) != before if before else attempt.rows_written > 0

    def _define_view(self, relation: Relation | None, state: LoadState, values: dict[str, str]) -> bool:
        attempt, session = self._attempt, self._session
        if relation and relation.is_view and state.digest == attempt.node.digest:
            attempt.execute(session, values)
            return False
        with session.reshaping(attempt.table):
            if relation:
                session.execute(session.dialect.drop(attempt.table, stored=not relation.is_view))
            attempt.execute(session, values, ["redefined"])
        return True
