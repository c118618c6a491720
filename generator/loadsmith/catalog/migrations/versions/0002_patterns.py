"""Data Vault, dimensional and partitioned entities, more kinds of test, and more ways to extract files."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_ADDED: dict[str, dict[str, sa.types.TypeEngine[Any]]] = {
    "entity": dict.fromkeys(("changed_at", "deleted_when", "partition_by", "parent"), sa.Text()),
    "attribute": {"track": sa.Boolean()},
    "extract": {"sheet": sa.Text(), "new_files": sa.Boolean()},
    "data_test": {"sql": sa.Text(), "min_rows": sa.BigInteger(), "max_rows": sa.BigInteger()},
    "data_test_attribute": {"refers_to": sa.Text()},
}


def _key(name: str, type_: sa.types.TypeEngine[Any]) -> sa.Column[Any]:
    return sa.Column(name, type_, primary_key=True, autoincrement=False)


def _tie(columns: list[str], referred: list[str]) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(columns, referred, onupdate="CASCADE", ondelete="CASCADE")


def upgrade() -> None:
    for table, columns in _ADDED.items():
        for name, type_ in columns.items():
            op.add_column(table, sa.Column(name, type_))
    op.create_table(
        "link_hub",
        _key("entity", sa.String(200)),
        _key("position", sa.Integer()),
        sa.Column("hub", sa.Text()),
        sa.Column("role", sa.Text()),
        _tie(["entity"], ["entity.name"]),
    )
    op.create_table(
        "accepted_value",
        _key("entity", sa.String(200)),
        _key("test_position", sa.Integer()),
        _key("position", sa.Integer()),
        sa.Column("attribute", sa.Text()),
        sa.Column("value", sa.Text()),
        _tie(["entity"], ["entity.name"]),
        _tie(["entity", "test_position"], ["data_test.entity", "data_test.position"]),
    )
