"""Defines an entity's view, and changes tables and views that other views depend on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from loadsmith.runtime.attempt import Attempt
from loadsmith.runtime.records import LoadState
from loadsmith.warehouses.connection import Relation, Session


def define_view(
    attempt: Attempt, session: Session, relation: Relation | None, state: LoadState, values: dict[str, str]
) -> bool:
    """Returns whether the view is new or has changed."""
    if relation and relation.is_view and state.digest == attempt.node.digest:
        attempt.execute(session, values)
        return False
    with reshaping(attempt, session, attempt.table):
        if relation:
            session.execute(session.dialect.drop(attempt.table, stored=not relation.is_view))
        attempt.execute(session, values, ["redefined"])
    for statement in state.grants:
        session.execute(statement)
    return True


@contextmanager
def reshaping(attempt: Attempt, session: Session, table: str) -> Iterator[None]:
    """One of the model's views that can't follow the change is left for its own load, which has its new query."""
    runtime = attempt.runtime
    ledger = runtime.ledger(session)

    def leave_to_its_load(schema: str, name: str, grants: list[str]) -> bool:
        for load, state in ledger.states(runtime.graph.downstream([attempt.node.id])).items():
            view = runtime.bundle.plan(load).table
            if (runtime.environment.schemas[view.layer], view.name) == (schema, name):
                # With no digest, it is due whether or not its own definition has changed.
                ledger.save(replace(state, grants=grants, digest=""))
                attempt.notes.append(f"The view {load} is gone until its own load has run.")
                return True
        return False

    with session.reshaping(table, leave_to_its_load):
        yield
