"""The ledger: what ran, where each load stands, and which batches each stage table holds."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Any, TypeVar

from loadsmith.bundle.environment import LEDGER_SCHEMA
from loadsmith.bundle.plan import BatchKind
from loadsmith.errors import UsageError
from loadsmith.model.types import BIGINT, BOOLEAN, TEXT, TIMESTAMPTZ, ColumnType
from loadsmith.warehouses.connection import Session
from loadsmith.warehouses.dialect import Value

FORMAT = 1


@dataclass(frozen=True)
class Run:
    """One attempt of one load."""

    load: str
    tick: datetime
    outcome: str  # succeeded, failed, or skipped
    release: str
    started_at: datetime
    finished_at: datetime
    rows_inserted: int = 0
    rows_updated: int = 0
    rows_deleted: int = 0
    batch: int | None = None  # the stage batch that it added, or the last that it consumed
    watermark: str | None = None
    window_start: datetime | None = None
    message: str = ""

    @property
    def counts(self) -> str:
        counts = {"inserted": self.rows_inserted, "updated": self.rows_updated, "deleted": self.rows_deleted}
        return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "no rows written"

    @property
    def summary(self) -> str:
        return f"{self.counts}. {self.message}".strip() if self.outcome == "succeeded" else self.message


@dataclass(frozen=True)
class LoadState:
    """Where a load stands after all of its runs."""

    load: str
    entity: str
    tick: datetime | None = None  # the latest that it has succeeded for
    window_start: datetime | None = None
    finished_at: datetime | None = None
    digest: str = ""
    contract: str = ""
    # How often its rows have changed for a tick that was done already, and for which tick last.
    corrections: int = 0
    corrected_tick: datetime | None = None
    # Each input's tick and corrections when this load last read it.
    seen: dict[str, list[Any]] = field(default_factory=dict)
    # The time given to the rows written last. Never moves back, so that no interval is inverted.
    rows_tick: datetime | None = None
    consumes: str = ""
    consumed: int | None = None
    watermark: str | None = None
    watermark_of: str = ""  # a digest of what was read; the watermark says nothing of anything else
    source_columns: list[str] = field(default_factory=list)
    # Set by a failure and cleared by the next success.
    failed_tick: datetime | None = None
    error: str = ""
    stuck_at: int | None = None  # the batch that it could not consume
    refused: bool = False  # because of that batch's own rows


@dataclass(frozen=True)
class Batch:
    entity: str
    batch: int
    tick: datetime
    kind: BatchKind
    row_count: int
    since: str | None = None  # from where an incremental extract read
    superseded: bool = False


Row = TypeVar("Row", Run, LoadState, Batch)
_TABLES: dict[type, str] = {Run: "run", LoadState: "load_state", Batch: "batch"}
_INDEXES = {"load_state": ("load",), "batch": ("entity", "batch")}
_JSON_FIELDS = ("seen", "source_columns")
_SCOPE = ("project", "environment")


def _column_type(annotation: Any) -> ColumnType:
    candidates = ((datetime, TIMESTAMPTZ), (bool, BOOLEAN), (int, BIGINT))
    return next((type_ for kind, type_ in candidates if annotation in (kind, kind | None)), TEXT)


class Ledger:
    """One project's rows in one environment."""

    def __init__(self, session: Session, project: str, environment: str) -> None:
        self._session = session
        self._dialect = session.dialect
        self._scope = (project, environment)
        self._literal = session.dialect.literal

    def exists(self) -> bool:
        if not self._session.describe(LEDGER_SCHEMA, "format"):
            return False
        [(found,)] = self._session.fetch(f"SELECT version FROM {LEDGER_SCHEMA}.format")
        if found > FORMAT:
            raise UsageError(f"The ledger has format {found}, from a newer Loadsmith. Upgrade Loadsmith.")
        return True

    def create(self) -> None:
        dialect = self._dialect
        for kind, name in _TABLES.items():
            table = f"{LEDGER_SCHEMA}.{name}"
            types = dict.fromkeys(_SCOPE, TEXT) | {each.name: _column_type(each.type) for each in fields(kind)}
            self._session.execute(dialect.create_table(table, {n: dialect.type_name(t) for n, t in types.items()}))
            for statement in dialect.create_index(table, _INDEXES[name]) if name in _INDEXES else ():
                self._session.execute(statement)
        self._session.execute(dialect.create_table(f"{LEDGER_SCHEMA}.format", {"version": "INTEGER"}))
        self._session.execute(f"INSERT INTO {LEDGER_SCHEMA}.format VALUES ({FORMAT})")

    def add(self, row: Run | LoadState | Batch) -> None:
        values = [json.dumps(value) if name in _JSON_FIELDS else value for name, value in vars(row).items()]
        listed = ", ".join(map(self._literal, (*self._scope, *values)))
        self._session.execute(self._dialect.insert(_table(type(row)), (*_SCOPE, *vars(row)), f"VALUES ({listed})"))

    def states(self, loads: Collection[str] | None = None) -> dict[str, LoadState]:
        listed = ", ".join(map(self._literal, loads or (None,)))
        where = "TRUE" if loads is None else f'"load" IN ({listed})'
        return {state.load: state for state in self._select(LoadState, where)}

    def entity_states(self, entity: str) -> list[LoadState]:
        """Also those of loads that the entity no longer has."""
        return self._select(LoadState, self._equal(entity=entity))

    def save(self, state: LoadState) -> None:
        self._delete(LoadState, load=state.load)
        self.add(state)

    def forget(self, entity: str) -> None:
        """For an entity whose table is gone: its loads start over."""
        self._delete(LoadState, entity=entity)
        self.supersede(entity)

    def earliest_refused(self, entity: str) -> Batch | None:
        """The oldest batch of a stage entity that one of its readers can't take as it is."""
        stuck = [state.stuck_at for state in self._select(LoadState, self._equal(consumes=entity, refused=True))]
        found = self.batches(entity, start=min(filter(None, stuck)), limit=1) if stuck else []
        return found[0] if found else None

    def batches(self, entity: str, *, start: int, limit: int | None = None) -> list[Batch]:
        where = f"{self._equal(entity=entity, superseded=False)} AND batch >= {start}"
        return self._select(Batch, where, "ORDER BY batch" + (f" LIMIT {limit}" if limit else ""))

    def last_batch(self, entity: str, **equal: Value) -> Batch | None:
        found = self._select(Batch, self._equal(entity=entity, **equal), "ORDER BY batch DESC LIMIT 1")
        return found[0] if found else None

    def base_of(self, entity: str, batch: int) -> int:
        """The batch at which the entity's state starts, as it was after `batch`: its last full one."""
        where = f"{self._in_scope} AND {self._equal(entity=entity, kind='full')} AND batch <= {batch}"
        [(base,)] = self._session.fetch(f"SELECT COALESCE(MAX(batch), 0) FROM {_table(Batch)} WHERE {where}")
        return int(base)

    def supersede(self, entity: str, **equal: Value) -> None:
        where = f"{self._in_scope} AND {self._equal(entity=entity, **equal)}"
        self._session.execute(self._dialect.update(_table(Batch), {"superseded": "TRUE"}, where))

    def last_successes(self) -> dict[str, Run]:
        """Each load's latest successful run."""
        latest = f'SELECT "load", finished_at FROM {_table(LoadState)} WHERE {self._in_scope}'
        return {run.load: run for run in self._select(Run, f'("load", finished_at) IN ({latest})')}

    @property
    def _in_scope(self) -> str:
        return self._equal(**dict(zip(_SCOPE, self._scope, strict=True)))

    def _equal(self, **values: Value) -> str:
        return " AND ".join(f"{self._dialect.quote(n)} = {self._literal(v)}" for n, v in values.items())

    def _delete(self, kind: type, **equal: Value) -> None:
        self._session.execute(self._dialect.delete(_table(kind), f"{self._in_scope} AND {self._equal(**equal)}"))

    def _select(self, kind: type[Row], where: str, tail: str = "") -> list[Row]:
        names = [each.name for each in fields(kind)]
        rows = self._session.fetch(
            f"SELECT {self._dialect.names(names)} FROM {_table(kind)} WHERE {self._in_scope} AND {where} {tail}"
        )
        return [kind(*map(_decode, names, row)) for row in rows]


def _table(kind: type) -> str:
    return f"{LEDGER_SCHEMA}.{_TABLES[kind]}"


def _decode(name: str, value: Any) -> Any:
    if isinstance(value, datetime):
        # Python compares two times of one zone by the wall clock, which a clock change repeats.
        return value.astimezone(UTC)
    return json.loads(value) if name in _JSON_FIELDS else value
