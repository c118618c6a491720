"""The kinds of job: Loadsmith's own, and those that packages add through an entry point."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from importlib.metadata import EntryPoint, entry_points
from typing import ClassVar

from loadsmith.bundle.plan import Setting

ENTRY_POINT = "loadsmith.job_kinds"
_OWN: dict[str, str] = {}


class Kind(ABC):
    # The keys that a job of this kind takes, each with the forms that its value may have.
    keys: ClassVar[Mapping[str, tuple[type, ...]]] = {}
    required: ClassVar[tuple[str, ...]] = ()  # may include connection

    def check(self, settings: Mapping[str, Setting]) -> Iterator[tuple[str, str]]:
        """For `validate`, once keys and forms are right: each faulty key, with what is wrong and the mend."""
        yield from ()

    @abstractmethod
    def run(self, call: object) -> None: ...


def kind_names() -> list[str]:
    return sorted({*_OWN, *entry_points(group=ENTRY_POINT).names})


def kind_of(name: str) -> Kind | None:
    own = [EntryPoint(name, _OWN[name], ENTRY_POINT)] if name in _OWN else []
    return next((each.load()() for each in own or entry_points(group=ENTRY_POINT, name=name)), None)
