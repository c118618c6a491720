"""Which files under metadata/ hold the model."""

import os
from pathlib import Path

FOLDER = "metadata"
YAML_SUFFIXES = (".yaml", ".yml")
MAX_FILE_BYTES = 64 * 1024 * 1024


def model_files(root: Path, suffixes: tuple[str, ...] = (*YAML_SUFFIXES, ".sql")) -> list[str]:
    """Their names from the root. As paths, thousands would take longer to list than to read."""
    top = str(root / FOLDER)
    found = [
        f"{FOLDER}{folder.removeprefix(top)}/{name}".replace(os.sep, "/")
        for folder, _, names in os.walk(top)
        for name in names
        if name.lower().endswith(suffixes) and not name.startswith(".") and os.path.isfile(f"{folder}/{name}")  # noqa: PTH113
    ]
    return sorted(found, key=lambda name: name.split("/"))


def content_of(root: Path, name: str) -> bytes:
    """Of a file that is too large, only enough to tell."""
    with open(f"{root}/{name}", "rb") as file:  # noqa: PTH123
        return file.read(min(os.fstat(file.fileno()).st_size, MAX_FILE_BYTES) + 1)
