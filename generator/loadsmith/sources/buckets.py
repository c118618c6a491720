"""A folder in an object store: the objects whose keys start alike, matched as a local folder's files are."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import ClassVar

from loadsmith.errors import Unavailable, Unreachable


class Bucket(ABC):
    _faults: ClassVar[tuple[type[Exception], ...]]  # what the store's SDK raises

    def __init__(self, url: str, connection: str) -> None:
        self._url = url
        self._connection = connection
        self._bucket, _, prefix = url.partition("://")[2].partition("/")
        self._prefix = prefix if not prefix or prefix.endswith("/") else f"{prefix}/"

    def __str__(self) -> str:
        return self._url

    def stamps(self, pattern: str) -> dict[str, str]:
        # The store leaves out what it can, as the bucket may hold far more than this extract's files.
        start = re.split(r"[*?\[]", pattern, maxsplit=1)[0]
        try:
            objects = self._list(self._prefix + start, is_deep="/" in pattern[len(start) :])
            named = ((key.removeprefix(self._prefix), stamp) for key, stamp in objects if not key.endswith("/"))
            return {name: stamp for name, stamp in named if _matches(name.split("/"), pattern.split("/"))}
        except self._faults as error:
            raise Unreachable(
                f"{self} can't be listed. Check the connection {self._connection} and its credentials. {error}"
            ) from error

    def copy(self, name: str, target: Path) -> str:
        try:
            return self._download(self._prefix + name, target)
        except self._faults as error:
            raise Unavailable(
                f"{name} in {self} can't be read. Check that it is still there, and that you may read it. {error}"
            ) from error

    @abstractmethod
    def _list(self, prefix: str, *, is_deep: bool) -> Iterator[tuple[str, str]]:
        """Each key and its stamp. Unless deep, only of keys with no slash after the prefix."""

    @abstractmethod
    def _download(self, key: str, target: Path) -> str:
        """Writes one version of the object, and returns its stamp."""


def _matches(parts: list[str], steps: list[str]) -> bool:
    if not parts or not steps:
        return not parts and not steps
    if steps[0] == "**":
        return any(_matches(parts[skipped:], steps[1:]) for skipped in range(len(parts)))
    return fnmatchcase(parts[0], steps[0]) and _matches(parts[1:], steps[1:])
