"""Renders each load's plan for one kind of warehouse, from its pattern's template."""

from collections.abc import Mapping
from typing import Any

from sqlglot import exp

from loadsmith.bundle.environment import LEDGER_SCHEMA
from loadsmith.bundle.plan import (
    BATCH,
    GONE_IN,
    KEYED_PATTERNS,
    LANDING,
    LOAD,
    OUTDATED_IN,
    ExtractPlan,
    Plan,
    Step,
    Table,
    undo_table_name,
)
from loadsmith.bundle.slots import slot
from loadsmith.compile.columns import key_type, needs_guard
from loadsmith.compile.extracts import batch_kind
from loadsmith.compile.loads import ReadLoad, order_columns
from loadsmith.compile.shapes import Shape, history_columns
from loadsmith.compile.steps import Fragments, Steps
from loadsmith.compile.templates import Templates
from loadsmith.model.definitions import Entity
from loadsmith.model.types import BIGINT
from loadsmith.warehouses.dialect import Dialect


class Planner:
    def __init__(self, dialect: Dialect, templates: Templates, shapes: Mapping[str, Shape], zone: str) -> None:
        self._zone = zone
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
            **{name: slot(name) for name in ("batch", "base", "is_new", "refused_batch")},
        }
        table = Table("stage", entity.table_name, (*shape.columns, *shape.hidden), tuple(c.name for c in key))
        return Plan(
            entity.load_pattern,
            kind,
            (table,),
            self._steps(shape, values),
            extract,
            key=table.index,
            **_renames(entity),
        )

    def query(self, read: ReadLoad) -> str:
        def relation(name: str, is_main: bool) -> str:
            return self._relation(name, self._portion(read) if is_main and read.consumes else self._present(name))

        assert read.query is not None
        zone = self._zone if read.entity.pattern == "view" else ""
        return read.query.translate(self._dialect.sqlglot_name, relation, zone)

    def load(self, read: ReadLoad, siblings: list[ReadLoad]) -> Plan:
        assert read.query is not None
        entity, dialect = read.entity, self._dialect
        shape = self._shapes[entity.name]
        key = shape.named(entity.key)
        query = self.query(read)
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
            "stage", dialect.fit_name(undo_table_name(entity.layer, entity.table_name)), (*shape.columns, *shape.hidden)
        )
        values = {
            "query": query,
            "consumes": read.consumes,
            # Only a locked stage table is sure to give each step the same rows.
            "is_steady": read.query.inputs == (read.consumes,),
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
            "has_siblings": bool(others),
            "owned": f"t.{LOAD} = {dialect.literal(read.name)}",
            "of_sibling": f"t.{LOAD} IN ({others})" if others else "FALSE",
            "last_load": slot("last_load"),
            "undo": self._name(undo.layer, undo.name) if has_undo else "",
            "tested_rows": "is_current" if entity.pattern == "history" else "TRUE",
            "tick": slot("tick"),
        }
        is_typed = all(column.type for column in shape.columns)
        table = Table(
            entity.layer,
            entity.table_name,
            (*shape.visible, *shape.hidden),
            index=tuple(column.name for column in key) if entity.pattern in KEYED_PATTERNS else (),
            shape="" if is_typed else f"SELECT {', '.join(casts)} FROM (\n{query}\n) AS s LIMIT 0",
            disposable=entity.load_pattern == "replace" and not entity.columns,
        )
        return Plan(
            entity.load_pattern,
            "window" if read.query.uses_window and not read.consumes else "full",
            (table, undo) if has_undo else (table,),
            self._steps(shape, values),
            consumes=read.consumes,
            key=tuple(sorted(column.name for column in key)),
            **_renames(entity),
        )

    def _steps(self, shape: Shape, values: dict[str, Any]) -> tuple[Step, ...]:
        entity, steps = shape.entity, Steps(self._dialect)
        common = {
            "step": steps,
            "sql": self._sql,
            "target": self._name(entity.layer, entity.table_name),
            "columns": list(shape.columns),
            "attributes": [column for column in shape.columns if column not in values["key"]],
            "is_view": entity.pattern == "view",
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

    def _relation(self, name: str, where: str) -> str:
        """What an entity's name stands for in a query: some of its rows, with its columns' names in lower case."""
        shape, quote = self._shapes[name], self._dialect.quote
        table = self._name(shape.entity.layer, shape.entity.table_name)
        rows = f"{table} AS t WHERE {where}" if where else table
        if all(folded == column.name for folded, column in shape.by_name.items()):
            return f"(SELECT * FROM {rows})" if where else table
        columns = ", ".join(f"{quote(column.name)} AS {quote(folded)}" for folded, column in shape.by_name.items())
        return f"(SELECT {columns} FROM {rows})"

    def _present(self, name: str) -> str:
        """The rows of a stage entity's present state."""
        entity = self._shapes[name].entity
        if not entity.extract:
            return ""
        return (
            f"{BATCH} >= (SELECT COALESCE(MAX(b.batch), 0) FROM {LEDGER_SCHEMA}.batch AS b"
            f" WHERE b.project = {slot('project')} AND b.environment = {slot('environment')}"
            f" AND b.entity = {self._dialect.literal(name)} AND b.kind = 'full')"
        ) + (f" AND {OUTDATED_IN} IS NULL" if entity.extract.incremental else "")

    def _portion(self, read: ReadLoad) -> str:
        """The rows of the batches that a load is consuming."""
        stage, last = self._shapes[read.consumes], slot("last_batch")
        assert stage.entity.extract is not None
        batches = f"{BATCH} BETWEEN {slot('first_batch')} AND {last}"
        if not (incremental := stage.entity.extract.incremental):
            return batches
        in_last = f"{BATCH} = {last}"
        if read.entity.pattern in KEYED_PATTERNS and _key_follows(read, stage, incremental.key):
            # A row that came late, after a newer one of its key, must not overwrite that one.
            in_last += (
                f" AND EXISTS (SELECT 1 FROM {self._name('stage', stage.entity.table_name)} AS n"
                f" WHERE {self._sql.same_key(stage.named(incremental.key), 'n', 't')}"
                f" AND n.{BATCH} = {last} AND (n.{OUTDATED_IN} IS NULL OR n.{OUTDATED_IN} > {last}))"
            )
        return (
            f"{batches} AND ({OUTDATED_IN} IS NULL OR {OUTDATED_IN} > {last} OR {in_last})"
            f" AND ({GONE_IN} IS NULL OR NOT {slot('only_in_source')})"
        )


def _renames(entity: Entity) -> dict[str, Any]:
    columns = {each.renamed_from: name for name, each in entity.columns.items() if each.renamed_from}
    if entity.renamed_from and entity.pattern == "history":
        former = entity.model_copy(update={"name": entity.renamed_from})
        columns[history_columns(former)[0].name] = history_columns(entity)[0].name
    return {"renamed_from": entity.renamed_from or "", "renamed_columns": columns}


def _key_follows(read: ReadLoad, stage: Shape, stage_key: tuple[str, ...]) -> bool:
    """Whether the entity's key is made of its stage entity's key and nothing else."""
    assert read.query is not None
    key = {name.lower() for name in read.entity.key}
    parts = (value for value in read.query.tree.selects if value.alias_or_name in key)
    used = {column.name for part in parts for column in part.find_all(exp.Column)}
    # A misspelt stage key is reported elsewhere.
    return bool(stage_key) and used <= {name.lower() for name in stage_key} <= stage.by_name.keys()
