import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from support.areas import model

from loadsmith.bundle.graph import Graph, Node
from loadsmith.model.schedule import Schedule
from loadsmith.runtime.readiness import assess
from loadsmith.runtime.records import LoadState

CRONS = [
    "30 3 * * *",
    "0 0 * * *",
    "15 * * * *",
    "*/20 2-4 * * *",
    "0 2 * * 1-5",
    "0 2 1 * *",
    "0 1 1,15 * 0",
    "0 3 L * *",
]


def ticks(schedule, start, count):
    return [start := schedule.after(start) for _ in range(count)]


@pytest.mark.parametrize(("day", "hour"), [(datetime(2027, 3, 28), 1), (datetime(2027, 10, 31), 1)])
def test_r8_a_skipped_or_repeated_time_ticks_once(day, hour):
    day = day.replace(tzinfo=UTC)
    _, tick, after = ticks(Schedule.of("30 3 * * *", "Europe/Helsinki"), day - timedelta(days=1, hours=6), 3)
    assert tick == day.replace(hour=hour, minute=30)
    assert after.day != tick.day


@pytest.mark.parametrize("zone", ["Europe/Helsinki", "America/Los_Angeles", "Australia/Lord_Howe"])
@pytest.mark.parametrize("cron", ["30 3 * * *", "30 2 * * *", "30 1 * * *", "15 * * * *", "0 2 1 * 0-6", "0 2 * * 1#2"])
def test_r8_ticks_are_airflows(cron, zone, airflow_home):
    import pendulum
    from airflow.timetables.base import DataInterval, TimeRestriction
    from airflow.timetables.trigger import CronTriggerTimetable

    schedule, timetable = Schedule.of(cron, zone), CronTriggerTimetable(cron, timezone=zone)
    for month, day in ((3, 13), (3, 27), (4, 2), (10, 1), (10, 30), (11, 6)):
        ours = ticks(schedule, datetime(2027, month, day, tzinfo=UTC), 60)
        for tick, following in pairwise(ours):
            last = DataInterval.exact(pendulum.instance(tick))
            run = timetable.next_dagrun_info(
                last_automated_data_interval=last, restriction=TimeRestriction(None, None, True)
            )
            assert run.run_after == following
            assert schedule.before(following) == schedule.latest(following - timedelta(seconds=1)) == tick


def test_r8_run_files_a_repeated_time_under_one_tick(lab):
    model(lab, {"orders": "30 3 * * *"}, {"sales": ["orders"]})
    lab.write("loadsmith.yaml", "{name: acme, timezone: Europe/Helsinki}")
    for moment in ("2026-10-25T03:45+03:00", "2026-10-25 03:30"):
        lab.cli("run", "--at", moment)
    assert [f"{tick:%d %H:%M}" for tick in lab.succeeded("stage.orders")] == ["24 00:30", "25 01:30"]


def test_different_schedules_have_different_names():
    crons = [*CRONS, "* * * * *", "*/5 * * * *", "5 * * * *", "0 2 * * 1", "0 2 1 1 *", "0 2,3 * * *", "0 23 * * *"]
    schedules = [Schedule.of(cron, zone) for cron in crons for zone in ("UTC", "Etc/GMT+3", "Etc/GMT-3")]
    assert len({schedule.name for schedule in schedules}) == len(schedules)


def covers(schedule, succeeded, cutoff, following):
    """The rule as the manual words it."""
    has_tick = schedule.earliest(cutoff) < following
    return succeeded >= cutoff or (not has_tick and succeeded >= schedule.before(cutoff))


@pytest.mark.parametrize("seed", range(5))
def test_the_due_cutoff_is_the_newest_that_every_load_covers(seed):
    chance = random.Random(seed)
    for _ in range(40):
        cutoffs, *schedules = (Schedule.of(chance.choice(CRONS), "Europe/Helsinki") for _ in range(3))
        sources = {f"s{number}": schedule for number, schedule in enumerate(schedules)}
        nodes = {name: Node(name, name, "", "", name, None, (), "") for name in sources}
        graph = Graph(
            "p",
            "UTC",
            "",
            sources,
            {"a": cutoffs},
            {},
            nodes | {"m": Node("m", "m", "", "", None, "a", tuple(nodes), "")},
        )
        now = datetime(2027, 3, 25, tzinfo=UTC) + timedelta(hours=chance.uniform(0, 240))
        done = {
            name: each.latest(now - timedelta(hours=chance.choice([0, 0, 5, 30]))) for name, each in sources.items()
        }

        cutoff = cutoffs.latest(now)
        while not all(covers(sources[name], tick, cutoff, cutoffs.after(cutoff)) for name, tick in done.items()):
            cutoff = cutoffs.before(cutoff)
        readiness = assess(graph, {name: LoadState(name, "", tick=tick) for name, tick in done.items()}, "a", now)
        assert readiness.due == cutoff
        assert bool(readiness.missing) == (cutoff != cutoffs.latest(now))
