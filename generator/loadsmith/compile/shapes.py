"""An entity's columns, as its readers see them and as its table holds them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from sqlglot import exp

from loadsmith.bundle.plan import BATCH, BOOKKEEPING, GONE_IN, LOAD, OUTDATED_IN, TICK
from loadsmith.model.definitions import Entity
from loadsmith.model.types import BIGINT, BOOLEAN, TEXT, TIMESTAMPTZ, Column, ColumnType

# Names that the patterns' SQL gives to columns of its own.
RESERVED = (*BOOKKEEPING, "_rank", "_copy", "_latest", "_is_new", "_order")
HASH = ColumnType("varchar", 32)


@dataclass(frozen=True)
class Shape:
    entity: Entity
    columns: tuple[Column, ...]  # those that its loads fill
    # The likely types of the columns whose type only the warehouse knows.
    hints: dict[str, exp.DataType] = field(default_factory=dict)

    @cached_property
    def visible(self) -> tuple[Column, ...]:
        """What `select *` gives."""
        if self.entity.pattern != "history":
            return self.columns
        version_key, *validity = history_columns(self.entity)
        return (version_key, *self.columns, *validity)

    @cached_property
    def hidden(self) -> tuple[Column, ...]:
        """Bookkeeping, which a query gets only by naming it."""
        pattern = self.entity.load_pattern
        if self.entity.extract:
            names = (BATCH, OUTDATED_IN, GONE_IN) if pattern == "incremental" else (BATCH,)
            return tuple(Column(name, BIGINT) for name in names)
        if pattern in ("append", "merge"):
            return (Column(LOAD, TEXT), Column(TICK, TIMESTAMPTZ))
        return (Column(LOAD, TEXT),) if pattern == "history" or len(self.entity.loads) > 1 else ()

    @cached_property
    def by_name(self) -> dict[str, Column]:
        """By the name in lower case: SQL and mappings may spell a column in any case."""
        return {column.name.lower(): column for column in (*self.visible, *self.hidden)}

    def named(self, names: Sequence[str]) -> list[Column]:
        return [self.by_name[name.lower()] for name in names]


def history_columns(entity: Entity) -> tuple[Column, ...]:
    return (
        Column(f"{entity.short_name}_key", HASH),
        Column("valid_from", TIMESTAMPTZ),
        Column("valid_to", TIMESTAMPTZ),
        Column("is_current", BOOLEAN),
    )
