from collections.abc import Sequence
from typing import ClassVar

from loadsmith.warehouses.dialect import Dialect


class PostgresDialect(Dialect):
    sqlglot_name = "postgres"
    # JSON rather than JSONB, which rewrites the text that it is given.
    native_types: ClassVar = {"double": "DOUBLE PRECISION", "binary": "BYTEA"}

    def microseconds(self, expression: str) -> str:
        return f"CAST(EXTRACT(EPOCH FROM {expression}) * 1000000 AS BIGINT)"

    def md5(self, text: str) -> str:
        return f"MD5(CONVERT_TO({text}, 'UTF8'))"

    def hex(self, expression: str) -> str:
        return f"ENCODE({expression}, 'hex')"

    def hex_to_number(self, expression: str) -> str:
        return f"CAST(CAST('x' || {expression} AS BIT(60)) AS BIGINT)"

    def create_index(self, table: str, columns: Sequence[str]) -> list[str]:
        return [f"CREATE INDEX ON {table} ({self.names(columns)})"]

    def create_range_index(self, table: str, columns: Sequence[str]) -> list[str]:
        return [f"CREATE INDEX ON {table} USING BRIN ({self.names(columns)}) WITH (autosummarize = on)"]

    def analyze(self, table: str, columns: Sequence[str] = ()) -> list[str]:
        return [f"ANALYZE {table} ({self.names(columns)})" if columns else f"ANALYZE {table}"]

    def expect_updates(self, table: str) -> list[str]:
        # An updated row that fits in its page needs no new index entry.
        return [f"ALTER TABLE {table} SET (fillfactor = 90)"]
