"""Carries Ctrl-C, which Python gives only to the main thread, to the queries of other threads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from threading import Event, Lock


class Interrupter:
    """For one thread."""

    def __init__(self, stopping: Event) -> None:
        self.stopping = stopping
        self._cancels: list[Callable[[], object]] = []
        # A connection must not be closed in the middle of its cancelling.
        self._lock = Lock()

    def adopt_thread(self) -> None:
        _CURRENT.set(self)

    def cancel_queries(self) -> None:
        with self._lock:
            for cancel in self._cancels:
                # Whatever keeps a server from being told, the run ends all the same.
                with suppress(Exception):
                    cancel()

    @contextmanager
    def watching(self, cancel: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            self._cancels.append(cancel)
        try:
            yield
        finally:
            with self._lock:
                self._cancels.remove(cancel)


_CURRENT: ContextVar[Interrupter | None] = ContextVar("interrupter", default=None)


@contextmanager
def cancellable(cancel: Callable[[], object]) -> Iterator[None]:
    """For as long as a connection is open."""
    if interrupter := _CURRENT.get():
        with interrupter.watching(cancel):
            yield
    else:
        yield


def raise_if_interrupted() -> None:
    """The thread then unwinds as the main one would, and its load doesn't count as failed."""
    if (interrupter := _CURRENT.get()) and interrupter.stopping.is_set():
        raise KeyboardInterrupt
