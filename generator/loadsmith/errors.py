"""Every error that Loadsmith explains to its user, and the exit status of each."""

from collections.abc import Iterable
from difflib import get_close_matches


class LoadsmithError(Exception):
    """A load failed, and would fail in the same way if it were tried again."""

    exit_status = 1


class DataFault(LoadsmithError):
    """The rows themselves are at fault: a duplicate key, a value that doesn't fit, a failed test."""


class Unavailable(LoadsmithError):
    """A fault that may pass by itself, such as a lost connection or a file that has not arrived."""


class Unreachable(Unavailable):
    """A whole database or folder can't be reached, so every load of it would fail alike."""


class UsageError(LoadsmithError):
    """Bad usage, metadata or settings."""

    exit_status = 2


def suggest(name: str, known: Iterable[str], limit: int = 12) -> str:
    """The mend for an unknown name: the nearest known one, or the choices when they are few."""
    choices = sorted(known)
    if match := nearest(name, choices):
        return f"Did you mean {match}?"
    return f"Use one of: {', '.join(choices)}." if 0 < len(choices) <= limit else "Check the spelling."


def nearest(name: str, known: Iterable[str], likeness: float = 0.66) -> str | None:
    by_folded = {choice.lower(): choice for choice in known}
    matches = get_close_matches(name.lower(), by_folded, n=1, cutoff=likeness)
    return by_folded[matches[0]] if matches else None


def missing_extra(purpose: str, extra: str) -> UsageError:
    return UsageError(
        f"{purpose} needs Loadsmith's {extra} extra. In Loadsmith's source folder, run: pip install '.[{extra}]'"
    )
