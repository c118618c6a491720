"""Writing files so that no reader ever sees half of one."""

import os
from collections.abc import Mapping
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    write_files(path.parent, {path.name: content})


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """A file that has the content already is left alone, so that nothing that watches it stirs."""
    drafts: dict[str, Path] = {}
    for name, content in files.items():
        path, within = folder / name, name.rpartition("/")[0]
        if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
            continue
        if within not in drafts:
            path.parent.mkdir(parents=True, exist_ok=True)
            drafts[within] = path.with_name(f".{os.getpid()}.draft")
        drafts[within].write_bytes(content)
        drafts[within].replace(path)
