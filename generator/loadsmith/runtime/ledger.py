"""The ledger: what ran, where each load stands, and which batches each stage table holds."""

import json
from collections import defaultdict
from collections.abc import Collection
from dataclasses import fields
from datetime import UTC, datetime
from typing import Any, TypeVar

from loadsmith.bundle.environment import LEDGER_SCHEMA
from loadsmith.bundle.graph import Graph
from loadsmith.errors import UsageError
from loadsmith.model.types import BIGINT, BOOLEAN, TEXT, TIMESTAMPTZ, ColumnType
from loadsmith.runtime.records import Alert, Batch, LoadState, Owned, Run
from loadsmith.runtime.succession import assign_states
from loadsmith.warehouses.connection import Session
from loadsmith.warehouses.dialect import Value

FORMAT = 1


Row = TypeVar("Row", Run, LoadState, Batch, Owned, Alert)
_TABLES: dict[type, str] = {Run: "run", LoadState: "load_state", Batch: "batch", Owned: "relation", Alert: "alert"}
_INDEXES = {"load_state": ("entity",), "relation": ("entity",), "batch": ("entity", "batch")}
_JSON_FIELDS = ("corrections", "seen", "source_columns", "grants", "columns", "former_names", "former_columns", "loads")
_SCOPE = ("project", "environment")


def _column_type(annotation: Any) -> ColumnType:
    candidates = ((datetime, TIMESTAMPTZ), (bool, BOOLEAN), (int, BIGINT))
    return next((type_ for kind, type_ in candidates if annotation in (kind, kind | None)), TEXT)


class Ledger:
    """One project's rows in one environment."""

    def __init__(self, session: Session, graph: Graph, environment: str) -> None:
        self._graph = graph
        self._session = session
        self._dialect = session.dialect
        self._scope = (graph.project, environment)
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

    def add(self, row: Run | LoadState | Batch | Owned | Alert) -> None:
        values = [json.dumps(value) if name in _JSON_FIELDS else value for name, value in vars(row).items()]
        listed = ", ".join(map(self._literal, (*self._scope, *values)))
        self._session.execute(self._dialect.insert(_table(type(row)), (*_SCOPE, *vars(row)), f"VALUES ({listed})"))

    def states(self, loads: Collection[str] | None = None) -> dict[str, LoadState]:
        """By load id, for these loads and their siblings."""
        entities = self._graph.entity_loads.keys() if loads is None else {self._graph.loads[n].entity for n in loads}
        listed = ", ".join(map(self._literal, entities or (None,)))
        by_entity = defaultdict(list)
        for state in self._select(LoadState, "TRUE" if loads is None else f"entity IN ({listed})"):
            by_entity[state.entity].append(state)
        return {
            load: state
            for entity in entities
            for load, state in assign_states(self._graph.entity_loads[entity], by_entity[entity]).items()
        }

    def entity_states(self, entity: str) -> list[LoadState]:
        """Also those of loads that the entity no longer has."""
        return self._select(LoadState, self._equal(entity=entity))

    def save(self, state: LoadState) -> None:
        self.remove(state)
        self.add(state)

    def remove(self, state: LoadState) -> None:
        self._delete(LoadState, entity=state.entity, name=state.name)

    def forget(self, entity: str) -> None:
        """For an entity whose table is gone: its loads start over, which corrects every tick before."""
        for state in self.entity_states(entity):
            corrections = state.with_correction(datetime.min.replace(tzinfo=UTC))
            self.save(LoadState(entity, state.name, corrections=corrections, grants=state.grants))
        self._delete(Owned, entity=entity)
        self.supersede(entity)

    def owned(self, entity: str) -> Owned | None:
        return next(iter(self._select(Owned, self._equal(entity=entity))), None)

    def all_owned(self) -> list[Owned]:
        return self._select(Owned, "TRUE", "ORDER BY entity")

    def heir_of(self, entity: str) -> Owned | None:
        return next((each for each in self._select(Owned, "former_names <> '[]'") if entity in each.former_names), None)

    def save_owned(self, owned: Owned) -> None:
        self._delete(Owned, entity=owned.entity)
        self.add(owned)

    def rename(self, entity: str, new_name: str) -> None:
        self._delete(Owned, entity=entity)
        self._delete(LoadState, entity=new_name)
        for kind, column in ((Batch, "entity"), (LoadState, "entity"), (LoadState, "consumes"), (LoadState, "origin")):
            where = f"{self._in_scope} AND {self._equal(**{column: entity})}"
            self._session.execute(self._dialect.update(_table(kind), {column: self._literal(new_name)}, where))

    def alerts(self) -> list[Alert]:
        return self._select(Alert, "TRUE", "ORDER BY raised_at, subject")

    def save_alert(self, alert: Alert) -> None:
        self.remove_alert(alert)
        self.add(alert)

    def remove_alert(self, alert: Alert) -> None:
        self._delete(Alert, subject=alert.subject, route=alert.route)

    def earliest_refused(self, load: str) -> Batch | None:
        """The oldest batch of an extract that one of its readers can't take as it is."""
        entity, readers = self._graph.loads[load].entity, self.states(self._graph.readers[load]).values()
        stuck = [state.stuck_at for state in readers if state.refused and state.consumes == entity and state.stuck_at]
        found = self.batches(entity, start=min(stuck), limit=1) if stuck else []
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
        latest = f"SELECT finished_at FROM {_table(LoadState)} WHERE {self._in_scope}"
        return {run.load: run for run in self._select(Run, f"finished_at IN ({latest})", "ORDER BY finished_at")}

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
