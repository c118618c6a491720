"""What a folder of files offers, and the kind of folder that is on this machine."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Protocol

from loadsmith.errors import LoadsmithError, Unavailable, Unreachable


@dataclass(frozen=True)
class SourceFile:
    name: str  # its path within the folder, as people know it
    path: Path  # where its bytes are on this machine


class Folder(Protocol):
    """Files are named by their paths within the folder, with forward slashes."""

    def stamps(self, pattern: str) -> dict[str, str]:
        """The stamp of each file that matches."""

    def copy(self, name: str, target: Path) -> str:
        """Returns the stamp of the version that was copied."""


def is_stray(name: str, pattern: str) -> bool:
    """Editors leave lock files beside the real ones. Snapshots and unfinished jobs keep copies in folders."""
    *folders, file = name.split("/")
    unnamed = set(folders).difference(pattern.split("/"), (".", ".."))
    return bool(unnamed & {"_temporary", "lost+found"}) or any(step.startswith((".", "~")) for step in (*unnamed, file))


class LocalFolder:
    def __init__(self, path: Path, connection: str) -> None:
        self.path = path
        self._connection = connection

    def __str__(self) -> str:
        return str(self.path)

    def stamps(self, pattern: str) -> dict[str, str]:
        self._check(self.path)
        with reading(str(self)):
            for start in reversed(PurePosixPath(pattern).parents[:-1]):
                for folder in filter(Path.is_dir, self.path.glob(str(start))):
                    if folder != self.path and not is_stray(f"{folder.relative_to(self.path)}/", pattern):
                        self._check(folder)
            files = (file for file in self.path.glob(pattern) if file.is_file())
            return {self._name(file): _stamp(file.stat()) for file in files}

    def copy(self, name: str, target: Path) -> str:
        with reading(name), (self.path / name).open("rb") as source, target.open("wb") as copy:
            stamp = _stamp(os.fstat(source.fileno()))
            shutil.copyfileobj(source, copy)
            if _stamp(os.fstat(source.fileno())) != stamp:
                raise Unavailable(f"{name} is still being written. Run the extract again when the file is whole.")
        return stamp

    def _check(self, folder: Path) -> None:
        """A glob finds nothing in a folder that it may not read, which would pass for an empty one."""
        if not (folder.is_dir() and os.access(folder, os.R_OK | os.X_OK)):
            fault = "can't be opened" if folder.exists() else "does not exist"
            raise Unreachable(f"The folder {folder} {fault}. Check the connection {self._connection}.")

    def _name(self, file: Path) -> str:
        name = file.relative_to(self.path).as_posix()
        if (shown := name.encode(errors="replace").decode()) != name:
            raise LoadsmithError(f"The name of {shown} in {self} is not UTF-8. Rename the file.")
        return name


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"{name} can't be read: {error.strerror}.") from error


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns}"
