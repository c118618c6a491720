"""Renders each load's plan for one kind of warehouse, from its pattern's template."""

from collections.abc import Mapping
from typing import Any

from loadsmith.bundle.environment import LEDGER_SCHEMA
from loadsmith.bundle.plan import BATCH, LANDING, OUTDATED_IN, ExtractPlan, Plan, Step, Table
from loadsmith.bundle.slots import slot
from loadsmith.compile.columns import key_type, needs_guard
from loadsmith.compile.extracts import batch_kind
from loadsmith.compile.loads import ReadLoad, order_columns
from loadsmith.compile.shapes import Shape
from loadsmith.compile.steps import Fragments, Steps
from loadsmith.compile.templates import Templates
from loadsmith.model.types import BIGINT, Column
from loadsmith.warehouses.dialect import Dialect


class Planner:
    def __init__(self, dialect: Dialect, templates: Templates, shapes: Mapping[str, Shape]) -> None:
        self._dialect = dialect
        self._templates = templates
        self._shapes = shapes
        self._sql = Fragments(dialect)

    def extract(self, shape: Shape, extract: ExtractPlan) -> Plan:
        entity = shape.entity
        assert entity.extract is not None
        key = shape.named(entity.extract.incremental.key) if entity.extract.incremental else []
        kind = batch_kind(extract)
        # The batch that is being added is not in the ledger yet.
        tested = f"{BATCH} >= {slot('batch' if kind == 'full' else 'base')}"
        values = {
            "key": key,
            "landing": LANDING,
            "cursor": self._dialect.quote(extract.cursor),
            "tested_rows": tested + (f" AND {OUTDATED_IN} IS NULL" if extract.cursor else ""),
            **{name: slot(name) for name in ("batch", "base", "is_new")},
        }
        table = Table("stage", entity.table_name, (*shape.columns, *shape.hidden), tuple(c.name for c in key))
        return Plan(entity.load_pattern, kind, (table,), self._steps(shape, values), extract)

    def load(self, read: ReadLoad, siblings: list[ReadLoad]) -> Plan:
        assert read.query is not None
        entity, dialect = read.entity, self._dialect
        shape = self._shapes[entity.name]
        key = shape.named(entity.key)
        query = read.query.translate(
            dialect.sqlglot_name, lambda name, is_main: self._relation(name, is_main and bool(read.consumes))
        )
        given = {column.name: f"s.{dialect.quote(column.name.lower())}" for column in shape.columns}
        casts = [
            (given[c.name] if read.outputs[c.name.lower()].type == c.type else dialect.cast(given[c.name], c.type))
            + f" AS {dialect.quote(c.name)}"
            for c in shape.columns
        ]
        order = [name.lower() for name in (*([BATCH] if read.consumes else []), *order_columns(entity))]
        others = ", ".join(dialect.literal(other.name) for other in siblings if other is not read)

        stage = self._shapes[read.consumes].entity if read.consumes else None
        has_undo = entity.pattern == "merge" and not (stage and stage.load_pattern == "incremental")
        undo = Table(
            "stage", dialect.fit_name(f"_undo_{entity.layer}_{entity.table_name}"), (*shape.columns, *shape.hidden)
        )
        values = {
            "query": query,
            "is_mapping": bool(read.main),
            "given": given,
            "casts": casts,
            "guarded": [c for c in shape.columns if needs_guard(c.type, read.outputs[c.name.lower()])],
            "key": key,
            "version_parts": [
                *((f"s.{dialect.quote(column.name)}", key_type(shape, column)) for column in key),
                (slot("tick_in_microseconds"), BIGINT),
            ],
            "order": [f"s.{dialect.quote(name)}" for name in order],
            "load": dialect.literal(read.name),
            "is_shared": bool(others),
            # Rows of a load that the entity no longer has pass to whichever load comes by.
            "owned": f"COALESCE(t._load, '') NOT IN ({others})" if others else "TRUE",
            "undo": self._name(undo.layer, undo.name) if has_undo else "",
            "tested_rows": "is_current" if entity.pattern == "history" else "TRUE",
            "tick": slot("tick"),
        }
        is_typed = all(column.type for column in shape.columns)
        table = Table(
            entity.layer,
            entity.table_name,
            (*shape.visible, *shape.hidden),
            index=tuple(column.name for column in key) if entity.pattern in ("merge", "history") else (),
            shape="" if is_typed else f"SELECT {', '.join(casts)} FROM (\n{query}\n) AS s LIMIT 0",
            disposable=entity.load_pattern == "replace" and not entity.columns,
        )
        return Plan(
            entity.load_pattern,
            "window" if read.query.uses_window else "full",
            (table, undo) if has_undo else (table,),
            self._steps(shape, values),
            consumes=read.consumes,
            key=tuple(sorted(column.name for column in key)),
        )

    def _steps(self, shape: Shape, values: dict[str, Any]) -> tuple[Step, ...]:
        entity, steps = shape.entity, Steps(self._dialect)
        common = {
            "step": steps,
            "sql": self._sql,
            "target": self._name(entity.layer, entity.table_name),
            "columns": list(shape.columns),
            "attributes": [column for column in shape.columns if column not in values["key"]],
            "table_columns": [*shape.visible, *shape.hidden],
            "tests": [
                {
                    "not_null": shape.named(test.not_null),
                    "unique": shape.named(test.unique),
                    "warn": test.severity == "warn",
                }
                for test in entity.tests
            ],
        }
        for template in (entity.load_pattern, *(["tests"] if entity.tests else [])):
            self._templates.render(f"sql/{template}.sql.j2", common | values)
        return steps.collected()

    def _name(self, layer: str, table: str) -> str:
        return f"{slot(layer)}.{self._dialect.quote(table)}"

    def _relation(self, name: str, by_batches: bool) -> str:
        """What an entity's name stands for in a query, with its columns' names in lower case."""
        shape = self._shapes[name]
        entity = shape.entity
        table = self._name(entity.layer, entity.table_name)
        where = ""
        if by_batches:
            last = slot("last_batch")
            where = f" WHERE {BATCH} BETWEEN {slot('first_batch')} AND {last}"
            if entity.load_pattern == "incremental":
                where += f" AND ({OUTDATED_IN} IS NULL OR {OUTDATED_IN} > {last} OR {BATCH} = {last})"
        elif entity.extract:
            where = (
                f" WHERE {BATCH} >= (SELECT COALESCE(MAX(b.batch), 0) FROM {LEDGER_SCHEMA}.batch AS b"
                f" WHERE b.project = {slot('project')} AND b.environment = {slot('environment')}"
                f" AND b.entity = {self._dialect.literal(name)} AND b.kind = 'full')"
            ) + (f" AND {OUTDATED_IN} IS NULL" if entity.load_pattern == "incremental" else "")
        if all(folded == column.name for folded, column in shape.by_name.items()):
            return f"(SELECT * FROM {table}{where})" if where else table
        return f"(SELECT {', '.join(map(self._folded, shape.by_name.values()))} FROM {table}{where})"

    def _folded(self, column: Column) -> str:
        return f"{self._dialect.quote(column.name)} AS {self._dialect.quote(column.name.lower())}"
