"""Runs one load, whoever asks: the command line or an Airflow task."""

from contextlib import suppress
from datetime import datetime

from loadsmith.errors import LoadsmithError
from loadsmith.runtime.attempt import Attempt
from loadsmith.runtime.context import Runtime
from loadsmith.runtime.extract import run_extract
from loadsmith.runtime.transform import run_transform


def run_load(runtime: Runtime, load: str, tick: datetime, *, once: bool = False) -> None:
    """Tells the observer of each run that it makes. A failure is recorded, told, and raised."""
    runtime.observer.started(load)
    attempt = Attempt(runtime, load, tick, once=once)
    try:
        for run in [run_extract(attempt)] if attempt.plan.extract else run_transform(attempt):
            if run.outcome == "skipped":
                with runtime.warehouse.session() as session:
                    runtime.ledger(session).add(run)
            runtime.observer.finished(run)
    except LoadsmithError as error:
        run = attempt.failed(error)
        # The warehouse itself may be what failed, and then the first error is the one to report.
        with suppress(LoadsmithError):
            attempt.record_failure(run, error)
        runtime.observer.finished(run)
        raise
