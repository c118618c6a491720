"""Checks that need the loads' schedules."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from loadsmith.bundle.graph import Graph
from loadsmith.compile.units import Unit
from loadsmith.model.problems import Findings, Problem
from loadsmith.model.schedule import Schedule

_ONE_NIGHT = timedelta(hours=12)
# Any week would do. A fixed one keeps the warning the same from day to day.
_SAMPLE_WEEK = [datetime(2024, 1, 8 + day, 12, tzinfo=UTC) for day in range(7)]


def check_date_slices(graph: Graph, units: Mapping[str, Unit], problems: list[Problem]) -> None:
    for unit in (unit for unit in units.values() if unit.date_slices):
        for node in graph.entity_loads[unit.name]:
            if not all(part.isdigit() for part in graph.schedule(node.id).cron.split()[:2]):
                Findings(problems, ("entities", unit.name)).error(
                    f"{unit.date_slices} is a date, but {node.area or node.source} has several ticks a day. "
                    "Partition by a timestamp, or load it in a subject area with a daily cutoff.",
                    "partition_by",
                )


def check_window_inputs(graph: Graph, units: Mapping[str, Unit], problems: list[Problem]) -> None:
    forgetful = {load.id for unit in units.values() for load in unit.loads if load.forgets}
    for unit in (unit for unit in units.values() if unit.pattern == "partition" and forgetful):
        for load in unit.loads:
            for other in sorted(graph.upstream([load.id]) & forgetful):
                if graph.schedule(other) != graph.schedule(load.id):
                    Findings(problems, ("entities", unit.name)).error(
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
