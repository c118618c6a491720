"""The model's tables, and the record of exchanges with files."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

# Each table's key, then its other columns. A column is text unless it is listed in _OTHER_TYPES.
_TABLES = {
    "source": ("name", "connection schedule timezone owner description max_parallel retries"),
    "subject_area": ("name", "cutoff timezone deadline owner description"),
    "entity": ("name", "pattern source subject_area table_name order_by owner description renamed_from"),
    "attribute": ("entity name", "position type description renamed_from"),
    "entity_key": ("entity position", "attribute"),
    "extract": (
        "entity",
        "source_table sql sql_file file_pattern incremental_column lookback allow_empty "
        "encoding date_format decimal_mark",
    ),
    "load": ("entity position", "name from_entity sql sql_file where_clause subject_area"),
    "mapping": ("entity load_position attribute", "expression"),
    "dependency": ("entity load_position depends_on", ""),
    "data_test": ("entity position", "kind severity"),
    "data_test_attribute": ("entity test_position position", "attribute"),
    "exchange": ("checkout", "digests"),
}
_OTHER_TYPES: dict[str, sa.types.TypeEngine[Any]] = {
    "allow_empty": sa.Boolean(),
    **dict.fromkeys(("position", "load_position", "test_position", "max_parallel", "retries"), sa.Integer()),
}
_OTHER_TIES = {
    "mapping": [(["entity", "load_position"], ["load.entity", "load.position"])],
    "data_test_attribute": [(["entity", "test_position"], ["data_test.entity", "data_test.position"])],
}


def upgrade() -> None:
    for table, (key, others) in _TABLES.items():
        items: list[sa.schema.SchemaItem] = [
            sa.Column(name, _OTHER_TYPES.get(name, sa.String(200)), primary_key=True, autoincrement=False)
            for name in key.split()
        ]
        items += (sa.Column(name, _OTHER_TYPES.get(name, sa.Text())) for name in others.split())
        ties = [(["entity"], ["entity.name"])] if key.startswith("entity") else []
        for columns, referred in (*ties, *_OTHER_TIES.get(table, ())):
            items.append(sa.ForeignKeyConstraint(columns, referred, onupdate="CASCADE", ondelete="CASCADE"))
        op.create_table(table, *items)
