"""Shows loads as they finish, and what the slow ones are doing meanwhile."""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from loadsmith.cli.output import say
from loadsmith.runtime.context import Observer
from loadsmith.runtime.records import Run

_CLEAR_LINE = "\r\x1b[K"


@dataclass
class _Activity:
    name: str
    doing: str = ""
    since: float = field(default_factory=time.monotonic)


class Progress(Observer):
    def __init__(self, show: Callable[[Run], None] | None) -> None:
        self.runs: list[Run] = []
        self._show = show
        self._opening: _Activity | None = _Activity("Opening the warehouse")
        self._by_thread: dict[int, _Activity] = {}
        self._is_terminal = sys.stderr.isatty()
        self._printing = threading.Lock()

    def started(self, load: str) -> None:
        self._opening, self._by_thread[threading.get_ident()] = None, _Activity(load)

    def progressed(self, text: str) -> None:
        if activity := self._by_thread.get(threading.get_ident(), self._opening):
            activity.doing = text

    def ended(self) -> None:
        self._by_thread.pop(threading.get_ident(), None)

    def noted(self, text: str) -> None:
        with self._printing:
            self._clear()
            say(text, colour="yellow", err=True)

    def said(self, load: str, line: str) -> None:
        with self._printing:
            self._clear()
            say(f"{load} | {line}", err=True)

    def finished(self, run: Run) -> None:
        self.runs.append(run)
        with self._printing:
            self._clear()
            if self._show:
                self._show(run)

    @contextmanager
    def ticking(self) -> Iterator[None]:
        done = threading.Event()
        thread = threading.Thread(target=self._tick, args=[done], daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            self._clear()

    def _tick(self, done: threading.Event) -> None:
        # A terminal has one line that changes. A log gets a new line now and then.
        every = 0.5 if self._is_terminal else 5
        while not done.wait(every):
            if line := self._slow_ones(every):
                with self._printing:
                    if self._is_terminal:
                        self._clear()
                        print(line[: shutil.get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True)
                    else:
                        say(line, err=True)

    def _slow_ones(self, seconds: float) -> str:
        now, activities = time.monotonic(), filter(None, (self._opening, *self._by_thread.copy().values()))
        slow = sorted((each for each in activities if now - each.since >= seconds), key=lambda each: each.since)
        # A terminal's line has room for the names of several, or for what one is doing.
        has_room = len(slow) == 1 or not self._is_terminal
        parts = (
            f"{each.name}, {now - each.since:.0f} s" + (f": {each.doing}" if each.doing and has_room else "")
            for each in slow
        )
        return f"... {'; '.join(parts)}" if slow else ""

    def _clear(self) -> None:
        if self._is_terminal:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
