"""Jinja templates: the project's own where it has one, else the built-in."""

import hashlib
import traceback
from pathlib import Path
from typing import Any

import jinja2

from loadsmith.errors import UsageError
from loadsmith.resources import TEMPLATES


class Templates:
    def __init__(self, overrides: Path | None = None, compiled: Path | None = None) -> None:
        """`compiled` is a folder in which to keep them compiled."""
        self._environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader([*([overrides] if overrides else []), TEMPLATES]),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
            bytecode_cache=jinja2.FileSystemBytecodeCache(str(compiled)) if compiled else None,
        )
        self._environment.filters["python"] = python_literal
        own = sorted(overrides.glob("sql/*.j2")) if overrides and overrides != TEMPLATES else []
        # A digest of the project's own SQL templates, which decide its loads' rows as much as the model does.
        self.sql_overrides = hashlib.sha256(b"".join(path.read_bytes() for path in own)).hexdigest()

    def render(self, name: str, values: dict[str, Any]) -> str:
        try:
            return self._environment.get_template(name).render(values)
        except (jinja2.TemplateError, TypeError) as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith(".j2")]
            where = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else f"templates/{name}"
            raise UsageError(
                f"{where}: error: {error}. Mend the template, or delete it to use the built-in one."
            ) from error


def python_literal(value: object, indent: int = 0) -> str:
    """Any text stays text. One with several lines is written line by line, to stay readable."""
    if not isinstance(value, str) or "\n" not in value.rstrip("\n"):
        return repr(value)
    margin = " " * indent
    return "(\n" + "".join(f"{margin}    {line!r}\n" for line in value.splitlines(keepends=True)) + f"{margin})"
