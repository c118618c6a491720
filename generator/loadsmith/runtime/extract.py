"""Runs an extract: adds one numbered batch of a source's rows to its stage table."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from loadsmith.bundle.plan import BATCH, LANDING
from loadsmith.errors import DataFault, UsageError
from loadsmith.model.types import BIGINT, Column
from loadsmith.runtime.attempt import Attempt
from loadsmith.runtime.records import Batch, LoadState, Run
from loadsmith.runtime.tables import Site
from loadsmith.runtime.watermark import Cursor, Mark
from loadsmith.sources.read import read
from loadsmith.sources.request import Extraction, Request, loose
from loadsmith.warehouses.connection import Session


@dataclass(frozen=True)
class _Start:
    """What the ledger said before the source was read."""

    state: LoadState
    last: Batch | None
    watermark: str | None
    since: Mark | None
    refused: Batch | None = None

    @property
    def batch(self) -> int:
        return self.last.batch + 1 if self.last else 1


def run_extract(attempt: Attempt) -> Run:
    runtime = attempt.runtime
    if attempt.tick > datetime.now(UTC):
        raise UsageError(
            f"The tick {attempt.show(attempt.tick)} is in the future, and an extract reads the present. "
            "Run it when that time has come."
        )
    # The source is read without a lock, so that an embedded warehouse is free for others meanwhile.
    while True:
        with runtime.warehouse.session() as session:
            runtime.prepare(session, ["stage"])
            with session.transaction():
                site = attempt.open_site(session)
                start, found, is_wider = _start(attempt, session), site.relation, site.has_wider_columns()
        if skipped := attempt.outdated(start.state):
            return skipped
        if attempt.once and start.state.tick == attempt.tick:
            return attempt.skipped("It has loaded this tick already.")
        began = datetime.now(UTC)
        with (
            TemporaryDirectory(prefix="loadsmith-") as scratch,
            read(runtime.environment, request := _request(attempt, start, Path(scratch), is_wider)) as extraction,
            runtime.warehouse.session() as session,
            session.streaming(len(request.columns)),
            session.transaction(),
        ):
            site = attempt.open_site(session)
            # If another process has added a batch since, its rows may be newer than these: read again.
            if site.ledger.last_batch(attempt.node.entity) == start.last and site.relation == found:
                return _land(attempt, site, start, request, extraction, began)


def _start(attempt: Attempt, session: Session) -> _Start:
    ledger, entity = attempt.runtime.ledger(session), attempt.node.entity
    state, last = attempt.state_in(ledger.states([attempt.node.id])), ledger.last_batch(entity)
    if attempt.plan.kind != "changes":
        return _Start(state, last, None, None)
    cursor = Cursor(attempt.plan)
    refused = ledger.earliest_refused(attempt.node.id)
    if not state.watermark or state.watermark_of != cursor.digest:
        return _Start(state, last, None, None, refused)
    since: Mark | None = cursor.look_back(state.watermark)
    # A refused batch is read again, so that a mend that left the incremental column alone is seen too.
    if refused:
        since = cursor.parse(refused.since) if refused.since else None
    return _Start(state, last, state.watermark, since, refused)


def _request(attempt: Attempt, start: _Start, scratch: Path, is_wider: bool) -> Request:
    assert attempt.plan.extract is not None
    window = {"window_start": attempt.window_start(start.state, attempt.tick), "window_end": attempt.tick}
    return Request(
        attempt.plan.extract,
        attempt.plan.own_columns,
        start.since,
        window.__getitem__,
        start.batch,
        # A binary COPY needs the very types of the table's columns.
        attempt.runtime.warehouse.takes_binary_copy and not is_wider,
        scratch,
        attempt.runtime.observer.progressed,
    )


def _land(
    attempt: Attempt, site: Site, start: _Start, request: Request, extraction: Extraction, began: datetime
) -> Run:
    plan, entity, session, ledger = attempt.plan, attempt.node.entity, site.session, site.ledger
    dialect, added = session.dialect, site.shape({})
    columns = (*plan.own_columns, Column(BATCH, BIGINT))
    values = {
        "batch": str(start.batch),
        "base": str(ledger.base_of(entity, start.batch)),
        "is_new": request.is_new(dialect, f"t.{dialect.quote(request.plan.cursor)}"),
    }
    is_rerun = start.state.tick == attempt.tick
    watermark, watermark_of = None, ""
    if plan.kind == "changes":
        types = {column.name: dialect.type_name(column.type) for column in columns if column.type}
        session.execute(dialect.create_table(LANDING, types, temporary=True))
        attempt.analyze(session, LANDING, session.copy_in(LANDING, columns, extraction.rows))
        cursor = Cursor(plan)
        watermark, watermark_of = cursor.advance(session, start.watermark, began), cursor.digest
        _fill_added_columns(attempt, session, added)
        refused = {"refused_batch": str(start.refused.batch)} if start.refused else {}
        attempt.execute(session, values | refused, ["rereading"] if refused else [])
        session.execute(dialect.drop(LANDING, stored=True))
        changed = attempt.rows_written > 0
    else:
        attempt.counts["inserted"] = session.copy_in(attempt.table, columns, extraction.rows)
        _refuse_emptied(attempt, start, request)
        changed = not is_rerun or _supersede(attempt, session, start)
        attempt.execute(session, values)
    since = None if start.since is None else str(start.since)
    is_restaged = plan.kind == "changes" and start.last is not None and start.last.superseded
    window_start, count = attempt.window_start(start.state, attempt.tick), attempt.counts["inserted"]
    ledger.add(Batch(entity, start.batch, attempt.tick, plan.kind, count, window_start, since, is_restaged))
    _note_drift(attempt, start.state.source_columns, extraction.source_columns)
    state = replace(
        start.state,
        watermark=watermark,
        watermark_of=watermark_of,
        source_columns=extraction.source_columns or start.state.source_columns,
    )
    state = attempt.covering(state, attempt.tick, corrected=is_rerun and changed)
    return attempt.succeeded(site, state, attempt.tick, start.batch)


def _refuse_emptied(attempt: Attempt, start: _Start, request: Request) -> None:
    had_rows = start.last and not start.last.superseded and start.last.row_count
    if attempt.plan.kind == "full" and had_rows and not attempt.counts["inserted"] and not request.plan.allow_empty:
        raise DataFault(
            f"The extract is empty, but the one before it had {had_rows:,} rows. "
            "Check the source, or set allow_empty: true in the extract if it may be empty."
        )


def _supersede(attempt: Attempt, session: Session, start: _Start) -> bool:
    """Removes the tick's earlier batch. Returns whether the new one differs from it."""
    if not start.last or start.last.kind != attempt.plan.kind:
        return True
    old, new = (f"t.{BATCH} = {batch}" for batch in (start.last.batch, start.batch))
    changed = attempt.fingerprint(session, old) != attempt.fingerprint(session, new)
    session.execute(session.dialect.delete(attempt.table, old))
    attempt.runtime.ledger(session).supersede(attempt.node.entity, batch=start.last.batch)
    attempt.notes.append(f"Supersedes batch {start.last.batch}{'' if changed else ', which had the same rows'}.")
    return changed


def _fill_added_columns(attempt: Attempt, session: Session, added: list[str]) -> None:
    """Gives staged rows their values of new columns, so that they don't pass for changed rows."""
    dialect = session.dialect
    old = [column for column in attempt.plan.own_columns if column.name not in added]
    if added and old:
        same = f"{dialect.row_digest(old, 't')} = {dialect.row_digest(old, 's')}"
        values = {name: f"s.{dialect.quote(name)}" for name in added}
        attempt.counts["updated"] += session.execute(dialect.update(attempt.table, values, same, LANDING))


def _note_drift(attempt: Attempt, before: list[str], now: list[str]) -> None:
    known = set(map(loose, (*before, *(column.name for column in attempt.plan.own_columns))))
    if before and (new := [name for name in now if loose(name) not in known]):
        attempt.notes.append(f"The source has new columns, which are not loaded: {', '.join(new)}.")
