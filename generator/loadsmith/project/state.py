"""A project's local state, and what is kept there so that it need not be worked out again."""

import hashlib
import json
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from loadsmith.disk import write_atomically
from loadsmith.resources import PACKAGE

STATE = ".loadsmith"
EMBEDDED_DB = f"{STATE}/metadata.db"
EMBEDDED_URL = f"sqlite:///{EMBEDDED_DB}"


def key_of(*values: object) -> str:
    """Changes with these values, and with Loadsmith's own code."""
    return hashlib.sha256(repr((values, sys.version, _code())).encode()).hexdigest()


@cache
def _code() -> list[tuple[str, int]]:
    return sorted((path.name, path.stat().st_mtime_ns) for path in PACKAGE.rglob("*.py"))


def remembered(root: Path, file: Path, read: Callable[[], tuple[dict[str, Any], bool]]) -> dict[str, Any]:
    """What `read` makes of a settings file. It also says whether that may be kept until the file changes.

    Checking settings imports libraries that would take a third of a small load's time.
    """
    kept = root / STATE / "settings" / f"{file.relative_to(root)}.json"
    with file.open("rb") as content:
        key = key_of(root, hashlib.file_digest(content, "sha256").digest())
    with suppress(OSError, ValueError, KeyError):
        return dict(json.loads(kept.read_bytes())[key])
    values, may_be_kept = read()
    if may_be_kept and (root / STATE).is_dir():
        with suppress(OSError):  # Whoever may only read the project can still ask for its status.
            write_atomically(kept, json.dumps({key: values}).encode())
    return values
