"""The commands that drive Jenkins."""

from collections.abc import Callable

COMMANDS: list[Callable[..., None]] = []
