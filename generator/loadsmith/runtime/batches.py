"""Which of a stage entity's batches a load takes next."""

from dataclasses import dataclass, replace
from datetime import datetime

from loadsmith.bundle.plan import BatchKind
from loadsmith.runtime.attempt import Attempt
from loadsmith.runtime.ledger import Batch, Ledger, LoadState


@dataclass(frozen=True)
class Portion:
    """The stage rows that one transaction applies: the state that batches `first` to `last` add up to."""

    first: int
    last: Batch
    kind: BatchKind
    folded: list[Batch]  # those before `last` that could not be taken by themselves
    later: list[Batch]  # still waiting afterwards
    is_restaged: bool  # the stage table was made anew, so its rows may have been consumed before


def with_inherited_position(attempt: Attempt, ledger: Ledger, state: LoadState) -> LoadState:
    """A load that was renamed, or got a sibling and so a new id, goes on from where it was."""
    consumes, loads = attempt.plan.consumes, attempt.runtime.graph.loads
    former = [each for each in ledger.entity_states(state.entity) if each.load not in loads]
    own = [state, *former]
    return replace(
        state,
        rows_tick=max((each.rows_tick for each in own if each.rows_tick), default=None),
        consumed=max((each.consumed for each in own if each.consumed and each.consumes == consumes), default=None),
        stuck_at=state.stuck_at if state.consumes == consumes else None,
    )


def next_portion(
    attempt: Attempt, ledger: Ledger, state: LoadState, until: datetime | None, fold: int
) -> Portion | None:
    """The next batch, folded into as many as `fold` later ones. None if there is nothing to take."""
    stage = attempt.plan.consumes
    newest = ledger.last_batch(stage, superseded=False)
    if not newest:
        return None
    # A merge or history whose mapping changed applies it to every key, not only to those that change next.
    remaps = state.digest != attempt.node.digest and (attempt.plan.pattern != "append" or newest.kind != "changes")
    if state.consumed is None:
        # A new load starts from the present state. Windows add up to theirs one by one.
        start = 0 if newest.kind == "window" else state.stuck_at or newest.batch
    else:
        start = min(state.consumed + 1, newest.batch) if remaps else state.consumed + 1
    pending = [batch for batch in ledger.batches(stage, start=start) if not until or batch.tick <= until]
    if not pending:
        return None
    *folded, last = pending[: fold + 1]
    from_base = last.kind == "changes" and (state.consumed is None or remaps)
    first = max(0 if from_base else pending[0].batch, ledger.base_of(stage, last.batch))
    return Portion(
        first,
        last,
        "window" if last.kind == "full" and attempt.plan.kind == "window" else last.kind,
        folded,
        pending[fold + 1 :],
        is_restaged=bool(state.consumed) and ledger.batches(stage, start=0, limit=1) == pending[:1],
    )
