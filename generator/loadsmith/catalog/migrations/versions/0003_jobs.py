"""Jobs, and time-outs."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def _name(name: str) -> sa.Column[str]:
    return sa.Column(name, sa.String(200), primary_key=True)


def _texts(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text()) for name in names]


def _tie() -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(["job"], ["job.name"], onupdate="CASCADE", ondelete="CASCADE")


def upgrade() -> None:
    for table in ("source", "subject_area", "entity"):
        op.add_column(table, sa.Column("timeout", sa.Text()))
    op.create_table(
        "job",
        _name("name"),
        *_texts("kind", "source", "subject_area", "connection", "timeout", "owner", "description"),
        sa.Column("retries", sa.Integer()),
    )
    position = sa.Column("position", sa.Integer(), primary_key=True, autoincrement=False)
    op.create_table("job_setting", _name("job"), _name("setting"), position, *_texts("name", "value"), _tie())
    op.create_table("job_dependency", _name("job"), _name("kind"), _name("name"), _tie())
