"""Which loads exist, what each reads, and when each runs."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from loadsmith.model.schedule import Schedule

JOB = "job."  # starts a job's id
DEFAULT_RETRIES = 2


@dataclass(frozen=True)
class Node:
    """A load or a job. It runs in its source's batch, or else when its subject area publishes."""

    id: str  # the entity's name, and the load's too if the entity has several
    entity: str  # for a job, its id
    name: str  # within the entity
    origin: str  # the first entity that it reads
    source: str | None
    area: str | None
    inputs: tuple[str, ...]  # the loads of the entities that it reads, and the jobs that write what it reads
    digest: str  # changes when its plan does
    owner: str = ""
    is_extract: bool = False
    retries: int = DEFAULT_RETRIES  # after a fault that may pass
    timeout: float | None = None  # in seconds

    @property
    def is_job(self) -> bool:
        return self.id.startswith(JOB)


@dataclass(frozen=True)
class Graph:
    project: str
    zone: str
    release: str
    sources: dict[str, Schedule]
    areas: dict[str, Schedule]  # those that have loads, each after those that it reads
    deadlines: dict[str, float]  # seconds after an area's cutoff
    loads: dict[str, Node]  # each after those that it reads
    area_owners: dict[str, str] = field(default_factory=dict)
    max_parallel: dict[str, int] = field(default_factory=dict)  # extracts at once, for the sources that have a limit

    def schedule(self, load: str) -> Schedule:
        node = self.loads[load]
        return self.areas[node.area] if node.area else self.sources[node.source or ""]

    @cached_property
    def readers(self) -> dict[str, list[str]]:
        readers = defaultdict(list)
        for node in self.loads.values():
            for load in node.inputs:
                readers[load].append(node.id)
        return readers

    @cached_property
    def entity_loads(self) -> dict[str, list[Node]]:
        loads: dict[str, list[Node]] = {}
        for node in self.loads.values():
            loads.setdefault(node.entity, []).append(node)
        return loads

    @cached_property
    def entities(self) -> list[str]:
        """Those whose tables Loadsmith keeps, each after those that it reads."""
        return [entity for entity in self.entity_loads if not entity.startswith(JOB)]

    @cached_property
    def area_loads(self) -> dict[str, list[str]]:
        loads: dict[str, list[str]] = {area: [] for area in self.areas}
        for node in self.loads.values():
            if node.area:
                loads[node.area].append(node.id)
        return loads

    def upstream(self, loads: Iterable[str]) -> set[str]:
        return reach(loads, lambda load: self.loads[load].inputs)

    def downstream(self, loads: Iterable[str]) -> set[str]:
        return reach(loads, lambda load: self.readers[load])

    def needs(self, loads: Iterable[str]) -> list[str]:
        """What must be in before these loads of an area run. It looks no further up than another area load."""
        own = set(loads)

        def inputs(load: str) -> tuple[str, ...]:
            node = self.loads[load]
            return node.inputs if load in own or not node.area else ()

        return sorted(reach(own, inputs) - own)

    def to_json(self) -> dict[str, Any]:
        return {
            "project": self.project,
            "zone": self.zone,
            "release": self.release,
            "sources": {name: vars(schedule) for name, schedule in self.sources.items()},
            "areas": {name: vars(schedule) for name, schedule in self.areas.items()},
            "deadlines": self.deadlines,
            "area_owners": self.area_owners,
            "max_parallel": self.max_parallel,
            "loads": [vars(node) for node in self.loads.values()],
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Graph":
        return cls(
            data["project"],
            data["zone"],
            data["release"],
            {name: Schedule(**schedule) for name, schedule in data["sources"].items()},
            {name: Schedule(**schedule) for name, schedule in data["areas"].items()},
            data["deadlines"],
            {node["id"]: Node(**node | {"inputs": tuple(node["inputs"])}) for node in data["loads"]},
            data["area_owners"],
            data.get("max_parallel", {}),
        )


def batch_dag_id(project: str, schedule: Schedule) -> str:
    return f"{project}.load.{schedule.name}"


def publish_dag_id(project: str, area: str) -> str:
    return f"{project}.publish.{area}"


def reach(starts: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """The starts, and everything that can be reached from them."""
    found = set(starts)
    waiting = list(found)
    while waiting:
        for neighbour in neighbours(waiting.pop()):
            if neighbour not in found:
                found.add(neighbour)
                waiting.append(neighbour)
    return found
