"""Writes a new project."""

import re
from pathlib import Path

from loadsmith.errors import UsageError
from loadsmith.resources import TEMPLATES

_STARTER = TEMPLATES / "project"


def init(folder: Path) -> list[Path]:
    """Returns the files written. Overwrites nothing."""
    name = re.sub(r"\W+", "_", folder.resolve().name.lower()).strip("_")[:30] or "warehouse"
    files = {
        folder / path.relative_to(_STARTER): path.read_text("utf-8").replace("PROJECT_NAME", name)
        for path in sorted(_STARTER.rglob("*"))
        if path.is_file()
    }
    if taken := [str(path) for path in files if path.exists()]:
        raise UsageError(f"{taken[0]} exists already. Choose another folder.")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    return [*files, ignore_state(folder)]


def ignore_state(folder: Path) -> Path:
    ignore = folder / ".gitignore"
    lines = ignore.read_bytes().splitlines() if ignore.exists() else []
    if b".loadsmith/" not in lines:
        ignore.write_bytes(b"\n".join([*lines, b".loadsmith/", b""]))
    return ignore
