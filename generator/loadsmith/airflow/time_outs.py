"""Follows the alarm signal with which Airflow enforces a task's execution_timeout."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event
from types import FrameType

from loadsmith.warehouses.interrupting import Interrupter


class TimedOut(Exception):
    """Airflow's time-out has ended the block."""


@contextmanager
def following_time_out() -> Iterator[None]:
    """Left alone, DuckDB would go on with its query, and raise an error of its own in the place of Airflow's."""
    airflows_handler, rang = signal.getsignal(signal.SIGALRM), Event()
    if not callable(airflows_handler):
        yield
        return
    (interrupter := Interrupter(Event())).adopt_thread()

    def on_alarm(number: int, frame: FrameType | None) -> None:
        rang.set()
        interrupter.cancel_queries()
        airflows_handler(number, frame)

    signal.signal(signal.SIGALRM, on_alarm)
    try:
        yield
    except BaseException as error:
        if rang.is_set():
            raise TimedOut from error
        raise
    finally:
        signal.signal(signal.SIGALRM, airflows_handler)
