"""Compares a whole bundle with the warehouse: `plan`."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from loadsmith.bundle.plan import KEYED_PATTERNS
from loadsmith.errors import LoadsmithError
from loadsmith.runtime.changes import Change
from loadsmith.runtime.context import Runtime
from loadsmith.runtime.renames import pending_renames
from loadsmith.runtime.tables import Site
from loadsmith.warehouses.connection import Session


class NotApproved(LoadsmithError):
    def __init__(self, changes: Iterable[Change]) -> None:
        refused = list(changes)
        lines = [f"  {change.name}: {change.text}" for change in refused]
        names = ",".join(dict.fromkeys(change.name for change in refused))
        mend = f"For a rename, add renamed_from to the model. Otherwise approve each by name: --approve {names}"
        super().__init__("\n".join(["Nothing was changed. These steps lose data or change a key:", *lines, mend]))


def plan_schema(runtime: Runtime) -> list[Change]:
    """Changes nothing."""
    with runtime.warehouse.session() as session:
        if not (ledger := runtime.ledger(session)).exists():
            return [_creation(entity) for entity in runtime.graph.entities]
        changes, renamed = list[Change](), set[str]()
        for entity in runtime.graph.entities:
            site = site_of(runtime, session, entity)
            renamed.add(renames.owned.entity if (renames := pending_renames(site)) else "")
            changes += entity_changes(site)
        for owned in ledger.all_owned():
            is_gone = owned.entity not in runtime.graph.entity_loads and owned.entity not in renamed
            if is_gone and session.describe(owned.table_schema, owned.table_name):
                changes.append(Change(owned.entity, "", "drop", "drop it, as the model no longer has it"))
    return changes


def require_approval(changes: Iterable[Change], approved: Collection[str]) -> None:
    if refused := [change for change in changes if change.needs_approval and change.name not in approved]:
        raise NotApproved(refused)


def site_of(runtime: Runtime, session: Session, entity: str) -> Site:
    return Site(runtime, session, entity, runtime.bundle.plan(runtime.graph.entity_loads[entity][0].id), [])


def _creation(entity: str) -> Change:
    return Change(entity, "", "create", "create it")


def entity_changes(site: Site) -> Iterator[Change]:
    plan, entity, dialect = site.plan, site.entity, site.session.dialect
    if renames := pending_renames(site):
        yield from renames.changes(site)
        relation, contract = renames.relation, renames.contract
        actual, recorded = renames.renamed(relation.columns), renames.renamed(renames.owned.columns)
    elif site.relation:
        site.refuse_foreign()
        relation, contract, actual = site.relation, site.broken_contract, site.relation.columns
        recorded = site.owned.columns if site.owned else {}
    else:
        yield replace(_creation(entity), text="create it again, as it is gone") if site.owned else _creation(entity)
        return
    if plan.pattern == "view" and contract == "" and not site.is_view_current:
        yield Change(entity, "", "redefine", "define the view anew")
    if contract == "" and site.owned and not relation.is_view and site.lacks_history(actual):
        contract = "replace"
    if contract not in ("", plan.contract):
        now = plan.contract or plan.pattern
        if plan.pattern not in KEYED_PATTERNS or not contract.startswith(plan.pattern):
            yield Change(entity, "", "restart", f"drop its rows, to change it from {contract} to {now}")
            return
        yield Change(entity, "", "rekey", f"change its key, from {contract} to {now}")
    if not relation.is_view and plan.pattern != "view":
        # A type that only the query can tell is its load's business.
        wanted = {
            c.name: dialect.type_name(c.type) if c.type else actual.get(c.name, "its query gives it")
            for c in plan.table.columns
        }
        yield from site.changes(plan.table, actual, wanted, recorded)
