"""Cron schedules in a time zone. Their ticks are the same instants as Airflow's, clock changes included."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from itertools import groupby
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from croniter import CroniterError, croniter

from loadsmith.errors import suggest

_LARGEST_CLOCK_CHANGE = timedelta(hours=3)
_INSTANT = timedelta(microseconds=1)
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_FIELD_SIZES = (60, 24, 31, 12, 7)
_PRESETS = {"@quarterly": "0 0 1 */3 *"}


@dataclass(frozen=True, order=True)
class Schedule:
    cron: str  # normalised, so that schedules with the same ticks are equal
    zone: str

    def after(self, moment: datetime) -> datetime:
        """The first tick later than `moment`."""
        return _nearest_tick(self, moment.astimezone(UTC), 1)

    def before(self, moment: datetime) -> datetime:
        """The last tick earlier than `moment`."""
        return _nearest_tick(self, moment.astimezone(UTC), -1)

    def latest(self, moment: datetime) -> datetime:
        """The last tick at or before `moment`."""
        return self.before(moment.astimezone(UTC) + _INSTANT)

    def earliest(self, moment: datetime) -> datetime:
        """The first tick at or after `moment`."""
        return self.after(moment.astimezone(UTC) - _INSTANT)

    @classmethod
    def of(cls, cron: str, zone: str) -> "Schedule":
        return cls(normal_cron(cron), check_zone(zone))

    @property
    def name(self) -> str:
        """A readable name that no other schedule has, such as daily_0200_europe_helsinki."""
        zone = re.sub(r"[/-]", "_", self.zone.lower().replace("+", "_plus_"))
        return f"{_cron_name(self.cron)}_{zone}"


def check_zone(name: str) -> str:
    """Raises ValueError with the mend."""
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        zones = available_timezones()
        city = next((zone for zone in sorted(zones) if zone.lower().endswith(f"/{name.lower()}")), name)
        raise ValueError(f"{name} is not a time zone. {suggest(city, zones)}") from None
    return "UTC" if name == "Etc/UTC" else name


@cache
def normal_cron(text: str) -> str:
    """One spelling for all that mean the same. Raises ValueError with the mend."""
    cron = _PRESETS.get(text.strip().lower(), text.strip().lower())
    mend = 'Write five cron fields (minute, hour, day, month, weekday), as in "30 4 * * 1-5".'
    written = cron.split()
    # R and H pick a value at random, which would differ from one process to the next.
    if not (cron.startswith("@") or len(written) == 5) or re.search(r"\b[rh]\b", cron):
        raise ValueError(f"{text} is not a schedule. {mend}")
    try:
        expanded, nth_weekdays = croniter.expand(cron)
    except CroniterError:
        raise ValueError(f"{text} is not a schedule: a field is misspelt or out of range. {mend}") from None
    fields = [_field(values, size) for values, size in zip(expanded, _FIELD_SIZES, strict=True)]
    # Cron takes a restricted day OR a restricted weekday, so listing all of either means every day.
    if len(expanded[2]) >= 31 or len(expanded[4]) == 7:
        fields[2] = fields[4] = "*"
    if nth_weekdays:
        fields[4] = written[4]
    if len(written) == 5 and "w" in written[2]:
        fields[2] = written[2]
    normal = " ".join(fields)
    try:
        croniter(normal, datetime(2000, 1, 1)).get_next(datetime)
    except CroniterError:
        raise ValueError(f"{text} never comes: that month has no such day. Choose another day.") from None
    return normal


def _field(values: Sequence[int | str], size: int) -> str:
    numbers = sorted(value for value in values if isinstance(value, int))
    if values == ["*"] or len(numbers) == size:
        return "*"
    step = numbers[1] if len(numbers) > 2 else 0
    if step > 1 and size in (60, 24) and numbers == list(range(0, size, step)):
        return f"*/{step}"
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    parts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ",".join([*parts, *(["l"] if "l" in values else [])])


def _cron_name(cron: str) -> str:
    minute, hour, day, month, weekday = fields = cron.split()
    if fields[1:] == ["*"] * 4:
        if minute.isdigit():
            return f"hourly_{minute:0>2}"
        if minute.startswith("*"):
            return f"every_{minute[2:] or 1}_min"
    if minute.isdigit() and hour.isdigit() and month == "*":
        clock = f"{hour:0>2}{minute:0>2}"
        if day == "*" and weekday in ("*", "1-5"):
            return f"{'daily' if weekday == '*' else 'weekdays'}_{clock}"
        if day == "*" and weekday.isdigit():
            return f"weekly_{_WEEKDAYS[int(weekday)]}_{clock}"
        if day.isdigit() and weekday == "*":
            return f"monthly_{day:0>2}_{clock}"
    words = {"*/": "every", "*": "any", ",": "and", "#": "nth", " ": "_"}
    name = "cron_" + re.sub(r"\*/|[*,# ]", lambda match: words[match[0]], cron)
    return name if len(name) <= 60 else f"{name[:51]}_{hashlib.sha256(cron.encode()).hexdigest()[:8]}"


@lru_cache(maxsize=4096)
def _nearest_tick(schedule: Schedule, moment: datetime, direction: int) -> datetime:
    zone = ZoneInfo(schedule.zone)
    offsets = {(moment + side * _LARGEST_CLOCK_CHANGE).astimezone(zone).utcoffset() for side in (-1, 1)}
    # Around a clock change, the order on the wall is not the order in time: look further both ways.
    margin = _LARGEST_CLOCK_CHANGE if len(offsets) > 1 else timedelta(0)
    wall = moment.astimezone(zone).replace(tzinfo=None)
    start = wall.replace(second=0, microsecond=0) - direction * (margin + timedelta(minutes=1))
    walls = croniter(schedule.cron, start)
    found: list[datetime] = []
    while True:
        tick = walls.get_next(datetime) if direction > 0 else walls.get_prev(datetime)
        instants = _instants(tick, zone, hourly=schedule.cron.split()[1] == "*")
        found += [instant for instant in instants if (instant - moment) * direction > timedelta(0)]
        if found and (tick - wall) * direction >= margin:
            return min(found) if direction > 0 else max(found)


def _instants(wall: datetime, zone: ZoneInfo, *, hourly: bool) -> set[datetime]:
    """A skipped time runs after the change and a repeated one the second time; hourly ones follow the clock."""
    readings = {wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1)}
    if not hourly:
        return {max(readings)}
    return {instant for instant in readings if instant.astimezone(zone).replace(tzinfo=None) == wall}


def show_time(moment: datetime, zone: str) -> str:
    return moment.astimezone(ZoneInfo(zone)).strftime("%Y-%m-%d %H:%M %Z")
