"""The threads that carry out a run's work, each with its own connection."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from queue import SimpleQueue
from threading import Thread

from loadsmith.errors import Unavailable
from loadsmith.runtime.context import Runtime
from loadsmith.warehouses.connection import Session
from loadsmith.warehouses.interrupting import Interrupter

# Runs on any thread. What it returns is then called on the thread that hands out the work.
Work = Callable[[Runtime], Callable[[], None]]

# Some sources' drivers can't be cancelled. Their threads are left to end with the process.
_PATIENCE_SECONDS = 3
_CANCEL_EVERY_SECONDS = 0.1


@dataclass
class _Worker:
    runtime: Runtime
    interrupter: Interrupter
    inbox: SimpleQueue[Work | None] = field(default_factory=SimpleQueue)
    has_job: bool = False


class Crew:
    """Threads are started as work for them turns up.

    Even one load at a time gets a thread, as DuckDB holds a signal back until its query ends.
    """

    def __init__(self, runtime: Runtime, size: int) -> None:
        self._runtime = runtime
        self._size = size
        self._threads: list[tuple[Thread, _Worker]] = []
        self._idle: list[_Worker] = []
        self._is_hiring = False
        self._reports: SimpleQueue[tuple[_Worker | None, Callable[[], None] | BaseException]] = SimpleQueue()

    @property
    def has_room(self) -> bool:
        return bool(self._idle)

    def start(self, work: Work, *, is_job: bool) -> None:
        worker = self._idle.pop()
        worker.has_job = is_job
        worker.inbox.put(work)

    def wait(self, *, wants_room: bool) -> None:
        """Until some work has ended, or there is room for more."""
        if wants_room and not self._is_hiring and len(self._threads) < self._size:
            self._hire()
        worker, report = self._reports.get()
        if worker:
            worker.has_job = False
            self._idle.append(worker)
        if isinstance(report, BaseException):
            raise report
        report()

    @contextmanager
    def working(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._runtime.stopping.set()
            raise
        finally:
            self._dismiss()

    def _hire(self) -> None:
        runtime = self._runtime.for_another_thread() if self._threads else self._runtime
        worker = _Worker(runtime, Interrupter(runtime.stopping))
        thread = Thread(target=self._serve, args=[worker], daemon=True)
        self._is_hiring = True
        thread.start()
        self._threads.append((thread, worker))

    def _hired(self) -> None:
        self._is_hiring = False

    def _serve(self, worker: _Worker) -> None:
        worker.interrupter.adopt_thread()
        try:
            warehouse = worker.runtime.warehouse
            with ExitStack() as stack:
                try:
                    session: Session | None = stack.enter_context(warehouse.session())
                except Unavailable as error:
                    if worker.runtime is self._runtime:
                        raise
                    # The hiring never ends, so no other thread is tried.
                    worker.runtime.observer.noted(f"Fewer loads run at once, as no more connections open: {error}")
                    return
                self._reports.put((worker, self._hired))
                while work := worker.inbox.get():
                    # A job may itself open an embedded warehouse, which an open session would keep it from.
                    if worker.has_job and warehouse.is_exclusive:
                        stack.close()
                        session = None
                    elif not session:
                        session = stack.enter_context(warehouse.session())
                    self._reports.put((worker, work(worker.runtime)))
        except BaseException as error:
            self._reports.put((None, error))

    def _dismiss(self) -> None:
        for _, worker in self._threads:
            worker.inbox.put(None)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        # A job is waited for, as it has another tool to stop. A second Ctrl-C ends that wait.
        while left := [
            (thread, worker)
            for thread, worker in self._threads
            if thread.is_alive() and (worker.has_job or time.monotonic() < deadline)
        ]:
            # Again and again, as a cancel that comes just before its query does nothing.
            for _, worker in left if self._runtime.stopping.is_set() else ():
                worker.interrupter.cancel_queries()
            left[0][0].join(_CANCEL_EVERY_SECONDS)
