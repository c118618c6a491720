"""Options that several commands share."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import click

from loadsmith.errors import UsageError

PATH = click.Path(path_type=Path)

project_option = click.option(
    "--project", type=PATH, metavar="DIR", help="The project. Default: the nearest folder upward with a loadsmith.yaml."
)
env_option = click.option("--env", default="dev", show_default=True, metavar="NAME", help="The environment.")
json_option = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")
scratch_option = click.option(
    "--scratch", is_flag=True, help="Use a metadata DB and releases of this checkout's own, as for a pull request."
)
promoted_option = click.option(
    "--promoted/--model",
    default=None,
    help="Use the environment's release, or the model as it is. Default: the release, after the first environment.",
)
at_option = click.option(
    "--at", metavar="TIME", help="As in 2027-01-15T02:00, in the project's time zone. Default: now."
)
selectors_argument = click.argument(
    "selectors",
    nargs=-1,
    metavar="[SELECTOR]...",
    help="A source, subject area, entity or job. +name adds its upstream, and name+ its downstream.",
)


def version_argument(**more: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.argument("version", help="A release's number, latest, or built (here, last).", **more)


def parse_end(text: str, zone: str) -> datetime:
    """The last moment of a range. A date by itself takes in the whole day."""
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", text.strip()):
        return parse_time(text, zone, "--to")
    return parse_time(f"{text.strip()}T23:59:59", zone, "--to")


def parse_time(text: str | None, zone: str, option: str = "--at") -> datetime:
    if text is None or text == "now":
        return datetime.now(UTC)
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        moment = None
    if not moment or not 1970 <= moment.year <= 9000:
        raise UsageError(
            f"{option} {text} is not a time. Write it as 2027-01-15T02:00, with an offset such as Z if you like."
        )
    if moment.tzinfo:
        return moment.astimezone(UTC)
    # Around a clock change a time has two readings. Ticks take the later one, and so does this.
    return max(moment.replace(tzinfo=ZoneInfo(zone), fold=fold).astimezone(UTC) for fold in (0, 1))
