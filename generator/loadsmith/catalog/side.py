"""The model as one side has it: the files, or the metadata DB."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from loadsmith.catalog.shapes import read_shape
from loadsmith.model.definitions import SECTIONS, Definition
from loadsmith.model.lazy import Lazy
from loadsmith.model.problems import Problem, Ref

Digests = dict[Ref, str]
# By the fingerprint of a file or of an object's rows: what it was found to hold, with no problem.
Known = dict[bytes, Any]


def fingerprint(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:16]


class Side(ABC):
    """What is known from an earlier reading is read again only if it is asked for."""

    def __init__(self) -> None:
        self.digests: Digests = {}
        self.unreadable: dict[Ref, Any] = {}  # as they were written
        self.problems: list[Problem] = []
        self.known: Known = {}  # for the next reading
        self._objects: dict[Ref, Definition] = {}
        self._documents: dict[Ref, Any] = {}
        self._unread: dict[Ref, Callable[[], object]] = {}

    @abstractmethod
    def where(self, problem: Problem) -> str:
        """The place of a problem of one of its objects."""

    def add(self, ref: Ref, data: Any) -> None:
        definition, problems = read_shape(SECTIONS[ref[0]], data, ref)
        if definition:
            self._objects[ref] = definition
        if problems or not definition:
            self.add_unreadable(ref, data)
        else:
            self._add_document(ref, definition.document())
        self.problems += (problem.at(self.where(problem)) for problem in problems)

    def add_unreadable(self, ref: Ref, data: Any) -> None:
        self.unreadable[ref] = data
        self._add_document(ref, data)

    def _add_document(self, ref: Ref, document: Any) -> None:
        self._documents[ref] = document
        self.digests[ref] = hashlib.sha256(json.dumps(document, default=str).encode()).hexdigest()[:16]

    def add_unread(self, digests: Digests, read: Callable[[], object]) -> None:
        def read_once() -> None:
            for ref in digests:
                del self._unread[ref]
            read()

        self.digests |= digests
        self._unread |= dict.fromkeys(digests, read_once)

    def read(self, ref: Ref) -> Ref:
        if ref in self._unread:
            self._unread[ref]()
        return ref

    @cached_property
    def objects(self) -> Mapping[Ref, Definition]:
        return Lazy((*self._objects, *self._unread), lambda ref: self._objects[self.read(ref)])

    @cached_property
    def documents(self) -> Mapping[Ref, Any]:
        return Lazy(self.digests, lambda ref: self._documents[self.read(ref)])
