"""The order of a run's steps. A step is a load, or an area's check that comes before its loads."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from loadsmith.bundle.graph import Graph


@dataclass(frozen=True, order=True)
class Step:
    area: str  # empty in a batch
    load: str  # empty for the area's check


class Agenda:
    def __init__(self, graph: Graph, loads: Collection[str], *, long_chains_first: bool) -> None:
        self._graph = graph
        before = _predecessors(graph, loads)
        self._unmet = {step: len(steps) for step, steps in before.items()}
        self._after: dict[Step, list[Step]] = defaultdict(list)
        chain: Counter[Step] = Counter()
        for step in reversed(before):
            for earlier in before[step]:
                self._after[earlier].append(step)
                chain[earlier] = max(chain[earlier], chain[step] + 1)
        self._rank = {
            step: (not step.area, -chain[step] if long_chains_first else 0, number)
            for number, step in enumerate(before)
        }
        self._ready = sorted((self._rank[step], step) for step, unmet in self._unmet.items() if not unmet)
        self._extracting: Counter[str] = Counter()
        self._over_limit: dict[str, list[tuple[tuple[bool, int, int], Step]]] = defaultdict(list)

    @property
    def is_done(self) -> bool:
        return not self._unmet

    def has_next(self) -> bool:
        while self._ready:
            source = self._limited_source(self._ready[0][1])
            if not source or self._extracting[source] < self._graph.max_parallel[source]:
                return True
            heapq.heappush(self._over_limit[source], heapq.heappop(self._ready))
        return False

    def take(self) -> Step:
        """After `has_next`."""
        _, step = heapq.heappop(self._ready)
        if source := self._limited_source(step):
            self._extracting[source] += 1
        return step

    def finish(self, step: Step) -> None:
        del self._unmet[step]
        if source := self._limited_source(step):
            self._extracting[source] -= 1
            if self._over_limit[source]:
                heapq.heappush(self._ready, heapq.heappop(self._over_limit[source]))
        for later in self._after[step]:
            self._unmet[later] -= 1
            if not self._unmet[later]:
                heapq.heappush(self._ready, (self._rank[later], later))

    def _limited_source(self, step: Step) -> str | None:
        node = self._graph.loads.get(step.load)
        return node.source if node and node.is_extract and node.source in self._graph.max_parallel else None


def _predecessors(graph: Graph, loads: Collection[str]) -> dict[Step, set[Step]]:
    """Each step comes after its own."""
    groups: dict[str, list[str]] = {area: [] for area in ("", *graph.areas)}
    for load in loads:
        groups[graph.loads[load].area or ""].append(load)
    steps = {load: Step(area, load) for area, own in groups.items() for load in own}
    before: dict[Step, set[Step]] = {}
    last_writer: dict[str, Step] = {}
    for area, own in groups.items():
        check = {Step(area, "")} if area and own else set()
        for step in check:
            before[step] = {steps[need] for need in graph.needs(own) if need in steps}
        for load in own:
            node, step = graph.loads[load], steps[load]
            before[step] = check | {steps[read] for read in node.inputs if read in steps and steps[read].area == area}
            # An entity's loads take turns anyway. In a fixed order, chance doesn't decide which owns a shared key.
            if node.entity in last_writer:
                before[step].add(last_writer[node.entity])
            last_writer[node.entity] = step
    return before
