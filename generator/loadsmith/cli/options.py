"""Options that several commands share."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from loadsmith.errors import UsageError

ProjectOption = Annotated[
    Path | None,
    typer.Option(
        "--project", metavar="DIR", help="The project. Default: the nearest folder upward with a loadsmith.yaml."
    ),
]
EnvOption = Annotated[str, typer.Option("--env", metavar="NAME", help="The environment.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Report as JSON.")]
ScratchOption = Annotated[
    bool,
    typer.Option("--scratch", help="Use a metadata DB and releases of this checkout's own, as for a pull request."),
]
PromotedOption = Annotated[
    bool | None,
    typer.Option(
        "--promoted/--model",
        help="Use the environment's release, or the model as it is. Default: the release, after the first environment.",
        show_default=False,
    ),
]
Version = Annotated[str, typer.Argument(metavar="VERSION", help="A release's number, latest, or built (here, last).")]
AtOption = Annotated[
    str | None,
    typer.Option("--at", metavar="TIME", help="As in 2027-01-15T02:00, in the project's time zone. Default: now."),
]
Selectors = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[SELECTOR]...",
        help="A source, subject area or entity. +name adds its upstream, and name+ its downstream.",
        show_default=False,
    ),
]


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
