"""The kinds of job: Loadsmith's own, and those that packages add through an entry point."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING, ClassVar

from loadsmith.bundle.plan import Setting

if TYPE_CHECKING:
    from loadsmith.jobs.call import Call

ENTRY_POINT = "loadsmith.job_kinds"
_OWN = {
    "command": "loadsmith.jobs.command:Command",
    "container": "loadsmith.jobs.container:Container",
    "jenkins": "loadsmith.jenkins.job:Jenkins",
    "procedure": "loadsmith.jobs.procedures:Procedure",
    "sql_agent": "loadsmith.jobs.sql_agent:SqlAgent",
}


class Kind(ABC):
    # The keys that a job of this kind takes, each with the forms that its value may have.
    keys: ClassVar[Mapping[str, tuple[type, ...]]] = {}
    required: ClassVar[tuple[str, ...]] = ()  # may include connection

    def check(self, settings: Mapping[str, Setting]) -> Iterator[tuple[str, str]]:
        """For `validate`, once keys and forms are right: each faulty key, with what is wrong and the mend."""
        yield from ()

    @abstractmethod
    def run(self, call: "Call") -> None:
        """Returns when the job has succeeded. Raises Unavailable only if trying again can do no harm."""


def uses_window(settings: Mapping[str, Setting]) -> bool:
    """Whether each tick is work of its own, which a backfill must then do."""
    return re.search(r"\{\{\s*window_(start|end)\s*\}\}|LOADSMITH_WINDOW_", str(settings)) is not None


def kind_names() -> list[str]:
    return sorted({*_OWN, *entry_points(group=ENTRY_POINT).names})


def kind_of(name: str) -> Kind | None:
    own = [EntryPoint(name, _OWN[name], ENTRY_POINT)] if name in _OWN else []
    return next((each.load()() for each in own or entry_points(group=ENTRY_POINT, name=name)), None)
