"""A renamed load takes over the rows and the state that it had under its former name."""

from dataclasses import replace

from loadsmith.bundle.graph import Node
from loadsmith.bundle.plan import LOAD
from loadsmith.errors import LoadsmithError
from loadsmith.runtime.records import LoadState
from loadsmith.runtime.succession import claimed_states, is_contested
from loadsmith.runtime.tables import Site


def inherit(site: Site, node: Node, state: LoadState) -> LoadState:
    dialect = site.session.dialect
    if not state.finished_at:
        _refuse_unclear_heir(site, node)
    if state.name != node.name:
        for table in site.plan.tables:
            if any(column.name == LOAD for column in table.columns):
                owner = f"t.{LOAD} = {dialect.literal(state.name)}"
                site.session.execute(
                    dialect.update(site.runtime.table_name(table), {LOAD: dialect.literal(node.name)}, owner)
                )
        site.ledger.remove(state)
    return replace(state, name=node.name, origin=node.origin)


def _refuse_unclear_heir(site: Site, node: Node) -> None:
    claims = claimed_states(site.runtime.graph.entity_loads[node.entity], site.ledger.entity_states(node.entity))
    if site.plan.contract and is_contested(node.id, claims):
        name = claims[node.id].name
        raise LoadsmithError(
            f"Several new loads read {node.origin}, as the former load {name} did. "
            f"Say which one goes on with its rows: give that one name: {name}"
        )
