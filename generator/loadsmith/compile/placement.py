"""Orders the loads and jobs, and decides in which source's batch or subject area each runs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

from loadsmith.bundle.graph import JOB
from loadsmith.model.problems import Findings


class Place(NamedTuple):
    source: str | None = None
    area: str | None = None


class Member(NamedTuple):
    """A load or a job on its way to being a node of the graph."""

    id: str
    entity: str
    name: str
    origin: str
    inputs: tuple[str, ...]
    digest: str
    named_place: Place
    is_whole: bool  # no mistake hides what it reads
    findings: Findings
    owner: str | None
    timeout: str | None
    retries: int | None = None
    is_extract: bool = False


def in_order(reads: Mapping[str, Iterable[str]], on_cycle: Callable[[list[str]], None]) -> list[str]:
    """Each name after those that it reads. A cycle is reported as a path, in which each name reads the next."""
    edges = {name: sorted({each for each in inputs if each in reads}) for name, inputs in sorted(reads.items())}
    while True:
        try:
            return list(TopologicalSorter(edges).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            on_cycle(cycle)
            edges[cycle[0]].remove(cycle[1])


def place_members(members: Sequence[Member]) -> dict[str, Place]:
    """By id. One whose place can't be told, because of another mistake, is left out."""
    places: dict[str, Place] = {}
    for member in members:
        upstream = {each: places.get(each) for each in member.inputs}
        if member.named_place.area:
            places[member.id] = Place(area=member.named_place.area)
        elif member.is_extract or member.id.startswith(JOB):
            if member.is_whole and member.named_place.source:
                places[member.id] = member.named_place
                _check_same_batch(member, upstream)
        elif place := _inherited_place(member, set(upstream.values())):
            places[member.id] = place
    return places


def _check_same_batch(member: Member, upstream: Mapping[str, Place | None]) -> None:
    source = member.named_place.source
    for name, place in upstream.items():
        if place and place != member.named_place:
            runs_in = f"the batch of {place.source}" if place.source else f"the subject area {place.area}"
            mend = (
                f"Give that job source: {source}."
                if member.is_extract
                else "Give it a subject_area in place of source."
            )
            member.findings.error(
                f"It runs in the batch of {source}, but waits for {name} in {runs_in}. {mend}", "source"
            )
            return


def _inherited_place(member: Member, upstream: set[Place | None]) -> Place | None:
    sources = sorted(place.source for place in upstream if place and place.source)
    areas = sorted(place.area for place in upstream if place and place.area)
    if member.entity.startswith("publish."):
        why = "A publish entity needs a subject area."
    elif areas:
        why = f"It reads what the subject area {areas[0]} loads, so it needs a subject area too."
    elif len(sources) > 1:
        why = f"It reads from the sources {' and '.join(sources)}, so it needs a subject area to wait for them."
    elif None in upstream or not member.is_whole:
        return None
    elif not sources:
        why = "It reads no source, so it needs a subject area to run in."
    else:
        return Place(sources[0])
    member.findings.error(f"{why} Add subject_area: <name> to the entity.")
    return None


def order_areas(members: Sequence[Member], places: Mapping[str, Place]) -> list[str]:
    """The areas that have loads, each after those that it reads."""
    by_id = {member.id: member for member in members}
    area_of = {name: place.area for name, place in places.items() if place.area}
    reads: dict[str, set[str]] = {area: set() for area in area_of.values()}
    evidence: dict[tuple[str, str], tuple[Member, str]] = {}
    for name, area in sorted(area_of.items()):
        for other in (other for other in by_id[name].inputs if area_of.get(other, area) != area):
            reads[area].add(area_of[other])
            evidence.setdefault((area, area_of[other]), (by_id[name], by_id[other].entity))

    def report(cycle: list[str]) -> None:
        links = [evidence[pair] for pair in pairwise(cycle)]
        because = ", and ".join(f"{member.entity} reads {name}" for member, name in links)
        links[0][0].findings.error(
            f"Subject areas wait for each other: {' -> '.join(cycle)}, as {because}. "
            "Move the shared entities into one area."
        )

    return in_order(reads, report)
