"""Shows loads as they finish, and what a slow one is doing meanwhile."""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from loadsmith.cli.output import say
from loadsmith.runtime.context import Observer
from loadsmith.runtime.records import Run

_CLEAR_LINE = "\r\x1b[K"


class Progress(Observer):
    def __init__(self, show: Callable[[Run], None] | None) -> None:
        self.runs: list[Run] = []
        self._show = show
        self._load = "Opening the warehouse"
        self._doing = ""
        self._since = time.monotonic()
        self._is_terminal = sys.stderr.isatty()
        self._printing = threading.Lock()

    def started(self, load: str) -> None:
        self._load, self._doing, self._since = load, "", time.monotonic()

    def progressed(self, text: str) -> None:
        self._doing = text

    def noted(self, text: str) -> None:
        with self._printing:
            self._clear()
            say(text, colour="yellow", err=True)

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
            if (seconds := time.monotonic() - self._since) >= every:
                line = f"... {self._load}, {seconds:.0f} s" + (f": {self._doing}" if self._doing else "")
                with self._printing:
                    if self._is_terminal:
                        print(
                            _CLEAR_LINE + line[: shutil.get_terminal_size().columns - 1],
                            end="",
                            file=sys.stderr,
                            flush=True,
                        )
                    else:
                        say(line, err=True)

    def _clear(self) -> None:
        if self._is_terminal:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
