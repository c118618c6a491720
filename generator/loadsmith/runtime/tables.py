"""Creates a load's tables, and makes those changes to them that lose nothing."""

from loadsmith.bundle.plan import BATCH, BOOKKEEPING, TICK, Table
from loadsmith.errors import LoadsmithError
from loadsmith.model.types import known_type
from loadsmith.runtime.attempt import Attempt
from loadsmith.runtime.views import reshaping
from loadsmith.warehouses.connection import Relation, Session

_START_OVER = "To start over, rename or drop the table: the next run creates it."


def find_table(attempt: Attempt, session: Session) -> Relation | None:
    """The load's table, if it may write to it. If it is gone, so is all that the ledger says of its rows."""
    ledger, plan, table = attempt.runtime.ledger(session), attempt.plan, attempt.table
    relation = session.describe(attempt.schema, plan.table.name)
    loaded = [state for state in ledger.entity_states(attempt.node.entity) if state.finished_at]
    # A table that was renamed by hand, along with the model, is still the same table.
    is_ours = any(
        (state.table_schema, state.table_name) == (attempt.schema, plan.table.name)
        or not session.describe(state.table_schema, state.table_name)
        for state in loaded
    )
    if relation and not is_ours and (relation.is_view or session.fetch(f"SELECT 1 FROM {table} LIMIT 1")):
        raise LoadsmithError(
            f"{table} exists, but the ledger has no record that {attempt.node.entity} filled it in this project and "
            f"environment. Give the entity another table, or the environment other schemas. {_START_OVER}"
        )
    if loaded and not (relation and is_ours) and plan.pattern != "view":
        ledger.forget(attempt.node.entity)
        attempt.notes.append(f"{table} was new or gone, so the load started over.")
        return relation
    for state in loaded if relation else ():
        if state.contract not in ("", plan.contract):
            raise LoadsmithError(
                f"{table} holds rows loaded as {state.contract}, but the model now says "
                f"{plan.contract or plan.pattern}. Change the model back. {_START_OVER}"
            )
    return relation


def shape_tables(attempt: Attempt, session: Session, relation: Relation | None, values: dict[str, str]) -> list[str]:
    """Brings the load's tables to its plan. Returns the columns that its own table gained."""
    own, *helpers = attempt.plan.tables
    wanted = _wanted_types(attempt, session, own, values)
    added = _shape(attempt, session, own, relation, wanted)
    for helper in helpers:
        found = session.describe(attempt.runtime.environment.schemas[helper.layer], helper.name)
        if found and not relation:
            session.execute(session.dialect.drop(table_name(attempt, helper), stored=True))
        _shape(attempt, session, helper, found if relation else None, wanted)
    return added


def table_name(attempt: Attempt, table: Table) -> str:
    quote = attempt.runtime.dialect.quote
    return f"{quote(attempt.runtime.environment.schemas[table.layer])}.{quote(table.name)}"


def _wanted_types(attempt: Attempt, session: Session, table: Table, values: dict[str, str]) -> dict[str, str]:
    dialect = session.dialect
    found: dict[str, str] = {}
    if table.shape:
        session.execute(dialect.create_scratch("_shape", attempt.runtime.bound(table.shape, values), stored=True))
        shape = session.describe(None, "_shape")
        assert shape is not None
        found = shape.columns
        session.execute(dialect.drop("_shape", stored=True))
    return {c.name: dialect.type_name(c.type) if c.type else found[c.name] for c in table.columns}


def _shape(
    attempt: Attempt, session: Session, table: Table, relation: Relation | None, wanted: dict[str, str]
) -> list[str]:
    dialect, name = session.dialect, table_name(attempt, table)
    create = dialect.create_table(name, wanted)
    added: list[str] = []
    reshapes: list[str] = []
    if not relation:
        additions = [create]
    elif relation.is_view:
        reshapes, additions = [dialect.drop(name, stored=False), create], []
    else:
        added = [column for column in wanted if column not in relation.columns]
        needs_values = attempt.plan.contract and (set(added) & {BATCH, TICK, "valid_from"})
        if needs_values and session.fetch(f"SELECT 1 FROM {name} LIMIT 1"):
            raise LoadsmithError(f"{name} holds rows that were not loaded as {attempt.plan.contract}. {_START_OVER}")
        additions = [dialect.add_column(name, column, wanted[column]) for column in added]
        reshapes = _retypes(attempt, table, relation, wanted)
        gone = [column for column in relation.columns if column not in wanted] if table.disposable else []
        reshapes += [dialect.drop_column(name, column) for column in gone]
        added = [column for column in added if column not in BOOKKEEPING]
        if added and table is attempt.plan.table:
            attempt.notes.append(f"Added to the table: {', '.join(added)}.")
    if table.index and (not relation or relation.is_view):
        attempt.closing_statements += dialect.create_index(name, table.index)
    for statement in additions:
        session.execute(statement)
    if reshapes:
        with reshaping(attempt, session, name):
            for statement in reshapes:
                session.execute(statement)
    return added


def _retypes(attempt: Attempt, table: Table, relation: Relation, wanted: dict[str, str]) -> list[str]:
    dialect, name = attempt.runtime.dialect, table_name(attempt, table)
    statements = []
    for column, spelling in wanted.items():
        actual = relation.columns.get(column, spelling)
        has, wants = known_type(actual), known_type(spelling)
        if actual == spelling or (has and wants and dialect.type_name(has) == dialect.type_name(wants)):
            continue
        is_wider = bool(has and wants and wants.holds(has))
        if not is_wider and attempt.plan.contract:
            raise LoadsmithError(
                f"The column {column} of {name} is {has or actual}, and making it {wants or spelling} could "
                f"change its values. Change the model back, or alter the column yourself. {_START_OVER}"
            )
        statements.append(dialect.retype_column(name, column, spelling, keep_values=is_wider))
    return statements
