"""Carries a table's rows, and all that the ledger knows of them, over to an entity's or a column's new name."""

from dataclasses import dataclass, replace

from loadsmith.bundle.plan import undo_table_name
from loadsmith.errors import Unavailable
from loadsmith.runtime.changes import Change
from loadsmith.runtime.records import Owned
from loadsmith.runtime.tables import Site
from loadsmith.warehouses.connection import Relation


@dataclass(frozen=True)
class Renames:
    """Those that the plan asks for and the warehouse has not had yet."""

    owned: Owned  # as it is now, perhaps under the entity's former name
    relation: Relation
    columns: dict[str, str]  # each new name by the old one
    is_reversal: bool  # it takes an earlier rename back, as for a release from before that

    def changes(self, entity: str) -> list[Change]:
        former = self.owned.entity
        whole = [Change(entity, "", "rename", f"rename it from {former}")] if former != entity else []
        return whole + [Change(entity, new, "rename", f"rename it from {old}") for old, new in self.columns.items()]

    def renamed(self, columns: dict[str, str]) -> dict[str, str]:
        return {self.columns.get(name, name): type_ for name, type_ in columns.items()}

    @property
    def contract(self) -> str:
        pattern, by, key = self.owned.contract.partition(" by ")
        return pattern + by + ", ".join(sorted(self.columns.get(name, name) for name in key.split(", ")))


def pending_renames(site: Site) -> Renames | None:
    plan, wanted = site.plan, {column.name for column in site.plan.table.columns}
    owned, relation, is_reversal = site.owned, site.relation, False
    if not owned:
        owned = site.ledger.owned(plan.renamed_from) if plan.renamed_from else None
        if (
            not owned
            and (heir := site.ledger.heir_of(site.entity))
            and heir.entity not in site.runtime.graph.entity_loads
        ):
            owned, is_reversal = heir, True
        relation = site.session.describe(owned.table_schema, owned.table_name) if owned else None
    if not owned or not relation:
        return None

    def is_due(old: str, new: str) -> bool:
        return old in relation.columns and old not in wanted and new in wanted and new not in relation.columns

    # A view is defined anew, so its columns need no renaming.
    asked = {} if relation.is_view else {old: new for old, new in plan.renamed_columns.items() if is_due(old, new)}
    undone = {new: old for old, new in owned.former_columns.items() if is_due(new, old) and new not in asked}
    if owned.entity == site.entity and not asked and not undone:
        return None
    return Renames(owned, relation, asked | undone, is_reversal or bool(undone))


def follow_renames(site: Site) -> None:
    """What a load does before it writes. Only a promotion takes a rename back, or makes one again after that."""
    if not (renames := pending_renames(site)):
        return
    if renames.is_reversal or (renames.owned.is_reversed and site.runtime.environment.release):
        raise Unavailable(
            f"{site.entity} has other names in the warehouse than in this task's release, as another release was "
            "applied since. Run it again with that one, or apply this one: loadsmith apply"
        )
    carry(site, renames)
    site.notes += (
        f"{change.name}: {change.text.replace('rename it', 'renamed')}." for change in renames.changes(site.entity)
    )


def carry(site: Site, renames: Renames) -> None:
    session, dialect, old, table = site.session, site.session.dialect, renames.owned, site.plan.table
    stage = site.runtime.environment.schemas["stage"]
    undo, new_undo = (dialect.fit_name(undo_table_name(table.layer, name)) for name in (old.table_name, table.name))
    helpers = [(stage, undo, new_undo, False)] if session.describe(stage, undo) else []
    for schema, name, new_name, is_view in (
        (old.table_schema, old.table_name, table.name, renames.relation.is_view),
        *helpers,
    ):
        qualified = f"{dialect.quote(schema)}.{dialect.quote(name)}"
        present = ((found := session.describe(schema, name)) and found.columns) or {}
        for column in renames.columns.keys() & present.keys():
            session.execute(dialect.rename_column(qualified, column, renames.columns[column]))
        if name != new_name:
            session.execute(dialect.rename(qualified, new_name, stored=not is_view))
    former_columns = {name: renames.columns.get(now, now) for name, now in old.former_columns.items()}
    owned = replace(
        old,
        entity=site.entity,
        table_name=table.name,
        contract=renames.contract,
        columns=renames.renamed(old.columns),
        former_entity=old.entity if old.entity != site.entity else old.former_entity,
        former_columns=former_columns | renames.columns,
        is_reversed=renames.is_reversal,
    )
    if old.entity != site.entity:
        site.ledger.rename(old.entity, site.entity)
    site.ledger.save_owned(owned)
    site.look()
