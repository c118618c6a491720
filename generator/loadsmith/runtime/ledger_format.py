"""The ledger's tables: creating them, and bringing those of an older format up to date."""

import json
from dataclasses import MISSING, Field
from datetime import datetime
from typing import Any, get_origin

from loadsmith.bundle.environment import LEDGER_SCHEMA
from loadsmith.errors import UsageError
from loadsmith.model.types import BIGINT, BOOLEAN, TEXT, TIMESTAMPTZ
from loadsmith.runtime.ledger_views import VIEWS
from loadsmith.runtime.records import Alert, Batch, File, LoadState, Owned, Progress, Run, Waiver, columns_of
from loadsmith.warehouses.connection import Session

FORMAT = 3
SCOPE = ("project", "environment")

_VERSION = f"{LEDGER_SCHEMA}.format"
# Each table's name, and the format that brought it.
_TABLES: dict[type, tuple[str, int]] = {
    Run: ("run", 1),
    LoadState: ("load_state", 1),
    Batch: ("batch", 1),
    Owned: ("relation", 1),
    Alert: ("alert", 1),
    File: ("file", 2),
    Progress: ("backfill", 2),
    Waiver: ("waiver", 3),
}
_INDEXES: list[tuple[type, tuple[str, ...], int]] = [
    (LoadState, ("entity",), 1),
    (Owned, ("entity",), 1),
    (Batch, ("entity", "batch"), 1),
    (Run, ("load", "finished_at"), 2),
    (File, ("entity", "name"), 2),
    (Run, ("finished_at",), 3),
    (Waiver, ("load",), 3),
]


def table_of(kind: type) -> str:
    return f"{LEDGER_SCHEMA}.{_TABLES[kind][0]}"


def first_format(kind: type) -> int:
    return _TABLES[kind][1]


def is_json(column: Field[Any]) -> bool:
    return get_origin(column.type) in (dict, list)


def found_format(session: Session) -> int:
    """0 where there is no ledger."""
    if not session.describe(LEDGER_SCHEMA, "format"):
        return 0
    [(found,)] = session.fetch(f"SELECT version FROM {_VERSION}")
    if found > FORMAT:
        raise UsageError(f"The ledger has format {found}, from a newer Loadsmith. Upgrade Loadsmith.")
    return int(found)


def upgrade(session: Session) -> None:
    if (found := found_format(session)) == FORMAT:
        return
    dialect, statements = session.dialect, []
    for kind, (_, since) in _TABLES.items():
        types = dict.fromkeys(SCOPE, dialect.type_name(TEXT)) | {c.name: _type(session, c) for c in columns_of(kind)}
        if since > found:
            statements.append(dialect.create_table(table_of(kind), types))
            continue
        for column in (column for column in columns_of(kind) if column.metadata.get("format", 1) > found):
            default = json.dumps(column.default_factory()) if column.default_factory is not MISSING else column.default
            assert isinstance(default, str | int | None)
            type_ = f"{types[column.name]} DEFAULT {dialect.literal(default)}"
            statements.append(dialect.add_column(table_of(kind), column.name, type_))
    for kind, columns, since in _INDEXES:
        statements += dialect.create_index(table_of(kind), columns) if since > found else ()
    statements += (dialect.create_view(f"{LEDGER_SCHEMA}.{name}", select) for name, select in VIEWS.items())
    statements.append(
        dialect.delete(_VERSION, "TRUE") if found else dialect.create_table(_VERSION, {"version": "INTEGER"})
    )
    for statement in (*statements, dialect.insert(_VERSION, ["version"], f"VALUES ({FORMAT})")):
        session.execute(statement)


def _type(session: Session, column: Field[Any]) -> str:
    candidates = ((datetime, TIMESTAMPTZ), (bool, BOOLEAN), (int, BIGINT))
    return session.dialect.type_name(next((t for kind, t in candidates if column.type in (kind, kind | None)), TEXT))
