"""Finds {{ window_start }} and {{ window_end }} in SQL, but not in its strings, names or comments."""

import re
from collections.abc import Callable

import sqlglot
from sqlglot import TokenType

from loadsmith.bundle.slots import WINDOW_SLOTS
from loadsmith.errors import suggest

_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")


def replace_window(sql: str, dialect: str, replacement: Callable[[str], str]) -> str:
    """Raises ValueError with the mend."""
    if "{{" not in sql:
        return sql
    braces = (TokenType.L_BRACE, TokenType.BLOCK_START)
    in_code = {token.start for token in sqlglot.tokenize(sql, dialect) if token.token_type in braces}

    def replace(match: re.Match[str]) -> str:
        if match.start() not in in_code:
            return match[0]
        if match[1] not in WINDOW_SLOTS:
            raise ValueError(f"{match[0]} is not known. {suggest(match[1], WINDOW_SLOTS)}")
        return replacement(match[1])

    return _PLACEHOLDER.sub(replace, sql)
