"""The runtime of a task, from the bundle beside its DAG file."""

import time
from collections.abc import Callable
from pathlib import Path

from loadsmith.bundle.environment import Environment
from loadsmith.bundle.files import SETTINGS_FILE, Bundle, decode, folder_name
from loadsmith.errors import Unavailable
from loadsmith.model.schedule import show_time
from loadsmith.runtime.context import Observer, Runtime
from loadsmith.runtime.records import Run

_PROGRESS_EVERY_SECONDS = 10


class _LogObserver(Observer):
    def __init__(self, log: Callable[..., object], zone: str) -> None:
        self._log = log
        self._zone = zone
        self._quiet_until = time.monotonic() + _PROGRESS_EVERY_SECONDS

    def progressed(self, text: str) -> None:
        if (now := time.monotonic()) >= self._quiet_until:
            self._quiet_until = now + _PROGRESS_EVERY_SECONDS
            self._log("%s", text)

    def executing(self, title: str, sql: str) -> None:
        self._log("%s:\n%s", title, sql)

    def said(self, load: str, line: str) -> None:
        self._log("%s", line)

    def finished(self, run: Run) -> None:
        self._log("%s", f"{run.load} {run.outcome} for {show_time(run.tick, self._zone)}: {run.summary}")


def deployed_runtime(dags_folder: Path, project: str, log: Callable[..., object]) -> Runtime:
    # A promotion switches a link. Following it once keeps the whole task on one release.
    folder = dags_folder.resolve() / folder_name(project)

    def read(name: str) -> bytes:
        try:
            return (folder / name).read_bytes()
        except FileNotFoundError:
            raise Unavailable(
                f"{folder / name} is missing. Unless a release has just replaced it, deploy it again."
            ) from None

    environment = Environment(**decode(read(SETTINGS_FILE)))
    bundle = Bundle(read, environment.dialect)
    return Runtime(bundle, environment, _LogObserver(log, bundle.graph.zone))
