"""Orders the entities, and decides in which source's batch or subject area each load runs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from zoneinfo import ZoneInfo

from loadsmith.bundle.graph import Graph
from loadsmith.bundle.plan import Plan
from loadsmith.compile.loads import ReadLoad
from loadsmith.compile.shapes import Shape
from loadsmith.model.definitions import Model
from loadsmith.model.problems import Findings, Problem
from loadsmith.model.schedule import Schedule
from loadsmith.model.types import ColumnType

_ONE_NIGHT = timedelta(hours=12)
# Any week would do. A fixed one keeps the warning the same from day to day.
_SAMPLE_WEEK = [datetime(2024, 1, 8 + day, 12, tzinfo=UTC) for day in range(7)]


@dataclass(frozen=True)
class Place:
    source: str | None = None
    area: str | None = None


def in_order(reads: Mapping[str, Iterable[str]], on_cycle: Callable[[list[str]], None]) -> list[str]:
    """Each name after those that it reads. A cycle is reported as a path, in which each name reads the next."""
    edges = {name: sorted(set(inputs) & reads.keys()) for name, inputs in sorted(reads.items())}
    while True:
        try:
            return list(TopologicalSorter(edges).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            on_cycle(cycle)
            edges[cycle[0]].remove(cycle[1])


def place_loads(model: Model, order: Sequence[str], loads: Mapping[str, list[ReadLoad]]) -> dict[str, Place]:
    """By load id. A load whose place can't be told, because of another mistake, is left out."""
    places: dict[str, Place] = {}
    of_entity: dict[str, set[Place | None]] = {}
    for name in order:
        entity = model.entities[name]
        if not entity.loads:
            found = {name: Place(entity.source) if entity.source in model.sources else None}
        else:
            found = {read.id: _place(read, of_entity) for read in loads[name]}
        of_entity[name] = set(found.values())
        places |= {load: place for load, place in found.items() if place}
    return places


def _place(read: ReadLoad, of_entity: Mapping[str, set[Place | None]]) -> Place | None:
    if area := read.load.subject_area or read.entity.subject_area:
        return Place(area=area)
    upstream = {place for name in read.inputs for place in of_entity.get(name, {None})}
    sources = sorted(place.source for place in upstream if place and place.source)
    areas = sorted(place.area for place in upstream if place and place.area)
    if read.entity.layer == "publish":
        why = "A publish entity needs a subject area."
    elif areas:
        why = f"It reads what the subject area {areas[0]} loads, so it needs a subject area too."
    elif len(sources) > 1:
        why = f"It reads from the sources {' and '.join(sources)}, so it needs a subject area to wait for them."
    elif None in upstream or not read.query or not read.query.is_whole:
        return None
    elif not sources:
        why = "It reads no source, so it needs a subject area to run in."
    else:
        return Place(sources[0])
    read.findings.error(f"{why} Add subject_area: <name> to the entity.")
    return None


def order_areas(loads: Mapping[str, list[ReadLoad]], places: Mapping[str, Place]) -> list[str]:
    """The areas that have loads, each after those that it reads."""

    def area_of(read: ReadLoad) -> str | None:
        return places[read.id].area if read.id in places else None

    reads: dict[str, set[str]] = {}
    evidence: dict[tuple[str, str], tuple[ReadLoad, str]] = {}
    for read in (read for each in loads.values() for read in each):
        if area := area_of(read):
            reads.setdefault(area, set())
            for other in (other for name in read.inputs for other in loads.get(name, ())):
                if (other_area := area_of(other)) and other_area != area:
                    reads[area].add(other_area)
                    evidence.setdefault((area, other_area), (read, other.entity.name))

    def report(cycle: list[str]) -> None:
        links = [evidence[pair] for pair in pairwise(cycle)]
        because = ", and ".join(f"{read.entity.name} reads {name}" for read, name in links)
        links[0][0].findings.error(
            f"Subject areas wait for each other: {' -> '.join(cycle)}, as {because}. "
            "Move the shared entities into one area."
        )

    return in_order(reads, report)


def check_date_slices(graph: Graph, shapes: Mapping[str, Shape], problems: list[Problem]) -> None:
    for node in graph.loads.values():
        shape = shapes[node.entity]
        for column in shape.named([shape.entity.partition_by] if shape.entity.partition_by else []):
            is_daily_at_most = all(part.isdigit() for part in graph.schedule(node.id).cron.split()[:2])
            if shape.type_of(column) == ColumnType("date") and not is_daily_at_most:
                Findings(problems, shape.entity.ref).error(
                    f"{column.name} is a date, but {node.area or node.source} has several ticks a day. "
                    "Partition by a timestamp, or load it in a subject area with a daily cutoff.",
                    "partition_by",
                )


def check_window_inputs(graph: Graph, plans: Mapping[str, Plan], problems: list[Problem]) -> None:
    for load in (load for load, plan in plans.items() if plan.pattern == "partition"):
        for other in sorted(graph.upstream([load]) & plans.keys()):
            if plans[other].forgets and graph.schedule(other) != graph.schedule(load):
                Findings(problems, ("entities", graph.loads[load].entity)).error(
                    f"It reads {other}, which holds its last window only and has other ticks, so each slice would "
                    "lack rows. Give that the pattern partition or append.",
                    "pattern",
                )


def warn_of_split_nights(graph: Graph, problems: list[Problem]) -> None:
    for area, cutoffs in graph.areas.items():
        needed = [graph.loads[load] for load in graph.needs(graph.area_loads[area])]
        schedules = {name: graph.schedule(node.id) for node in needed if (name := node.area or node.source)}
        gap, ticks = _widest_gap(cutoffs, schedules)
        if gap <= _ONE_NIGHT:
            continue
        zone = ZoneInfo(cutoffs.zone)
        walls = {name: tick.astimezone(zone) for name, tick in ticks.items()}
        days = cutoffs.cron.split(" ", 2)[2]
        options = [Schedule(f"{wall.minute} {wall.hour} {days}", cutoffs.zone) for wall in walls.values()]
        best = min(options, key=lambda option: _widest_gap(option, schedules)[0])
        mend = "Move the sources' schedules closer together if they belong to one night."
        if _widest_gap(best, schedules)[0] < gap:
            mend = f'To make them one night, set cutoff: "{best.cron}".'
        first, *_, last = sorted(walls, key=lambda name: walls[name])
        Findings(problems, ("subject_areas", area)).warn(
            f"It waits for {first} at {walls[first]:%H:%M} and then for {last} at {walls[last]:%H:%M}, "
            f"{gap / timedelta(hours=1):g} hours later. {mend}",
            "cutoff",
        )


def _widest_gap(cutoffs: Schedule, schedules: Mapping[str, Schedule]) -> tuple[timedelta, dict[str, datetime]]:
    """The longest time from the first to the last tick that one cutoff waits for, and those ticks."""
    widest: tuple[timedelta, dict[str, datetime]] = (timedelta(0), {})
    for cutoff in map(cutoffs.latest, _SAMPLE_WEEK):
        end = cutoffs.after(cutoff)
        ticks = {name: tick for name, each in schedules.items() if (tick := each.earliest(cutoff)) < end}
        if ticks and (gap := max(ticks.values()) - min(ticks.values())) > widest[0]:
            widest = (gap, ticks)
    return widest
