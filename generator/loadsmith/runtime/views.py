"""Changes tables and views that other views depend on."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from loadsmith.runtime.context import Runtime
from loadsmith.runtime.records import LoadState
from loadsmith.warehouses.connection import Session


@contextmanager
def reshaping(
    runtime: Runtime, session: Session, entity: str, table: str, notes: list[str], *, is_needed: bool = True
) -> Iterator[None]:
    """One of the model's views that can't follow the change is left for its own load, which has its new query."""
    ledger, graph = runtime.ledger(session), runtime.graph

    def leave_to_its_load(schema: str, name: str, grants: list[str]) -> bool:
        for load in graph.downstream(node.id for node in graph.entity_loads.get(entity, ())):
            if graph.loads[load].is_job:
                continue
            view, node = runtime.bundle.plan(load).table, graph.loads[load]
            if (runtime.environment.schemas[view.layer], view.name) == (schema, name):
                state = ledger.states([load]).get(load) or LoadState(node.entity, node.name)
                # With no digest, it is due whether or not its own definition has changed.
                ledger.save(replace(state, grants=grants, digest=""))
                notes.append(f"The view {load} is gone until its own load has run.")
                return True
        return False

    with session.reshaping(table, leave_to_its_load) if is_needed else nullcontext():
        yield
