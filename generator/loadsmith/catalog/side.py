"""The model as one side has it: the files, or the metadata DB."""

import hashlib
import json
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

from loadsmith.catalog.shapes import read_shape
from loadsmith.model.definitions import SECTIONS, Definition
from loadsmith.model.problems import Problem, Ref


class Side(ABC):
    def __init__(self) -> None:
        self.objects: dict[Ref, Definition] = {}
        self.unreadable: dict[Ref, Any] = {}  # as they were written
        self.problems: list[Problem] = []

    @abstractmethod
    def where(self, problem: Problem) -> str:
        """The place of a problem of one of its objects."""

    def add(self, ref: Ref, data: Any) -> None:
        definition, problems = read_shape(SECTIONS[ref[0]], data, ref)
        if definition:
            self.objects[ref] = definition
        if problems or not definition:
            self.unreadable[ref] = data
        self.problems += (problem.at(self.where(problem)) for problem in problems)

    @cached_property
    def documents(self) -> dict[Ref, Any]:
        return {ref: definition.document() for ref, definition in self.objects.items()} | self.unreadable

    @cached_property
    def digests(self) -> dict[Ref, str]:
        return {
            ref: hashlib.sha256(json.dumps(document, default=str).encode()).hexdigest()[:16]
            for ref, document in self.documents.items()
        }
