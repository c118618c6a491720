"""What a kind of job gets for one run: its settings and connection, a place for output, and when to stop."""

import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from threading import Event, Thread

from loadsmith.bundle.environment import Environment, OdbcString, Url, expand, fill, is_secret, scrubber, variables_in
from loadsmith.bundle.plan import JobPlan, Setting
from loadsmith.errors import LoadsmithError, UsageError
from loadsmith.sources.read import address_of

# Elsewhere ${NAME} is left for the shell, so that a secret is never part of a command line.
_WITH_VARIABLES = ("env", "parameters", "arguments")
_WINDOW = re.compile(r"\{\{\s*(window_start|window_end)\s*\}\}")
_CONTROLS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f]")
_LINE_CHARACTERS = 4000
_LAST_LINES, _LAST_CHARACTERS = 12, 1500
# An inherited variable with a shorter value is more likely a switch, such as USE_KEYRING=false.
_SHORTEST_INHERITED_SECRET = 8
_CHECK_SECONDS = 0.1
_CANCEL_SECONDS = 15


class Stopped(LoadsmithError):
    """The job's time is up, or the run was interrupted."""


class Call:
    def __init__(
        self,
        name: str,
        plan: JobPlan,
        environment: Environment,
        *,
        project: str,
        zone: str,
        window: tuple[datetime, datetime],
        timeout: float | None,
        stopping: Event,
        show: Callable[[str], None],
    ) -> None:
        self.name = name
        self.plan = plan
        self.environment = environment
        self.project = project
        self.zone = zone
        start, end = (f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" for moment in window)
        self.window = {"window_start": start, "window_end": end}
        self._timeout = timeout
        self._started = time.monotonic()
        self._stopping = stopping
        self._show = show
        self._last: deque[str] = deque(maxlen=_LAST_LINES)
        self._secrets = environment.secrets()
        self.hide(value for key, value in os.environ.items() if _is_inherited_secret(key, value))
        self.settings = {key: self._filled(key, value) for key, value in plan.settings.items()}

    def text(self, key: str) -> str:
        value = self.settings.get(key, "")
        return value if isinstance(value, str) else ""

    def words(self, key: str) -> list[str]:
        """A list, or text as a list of one."""
        value = self.settings.get(key, [])
        return [value] if isinstance(value, str) else list(value)

    def mapping(self, key: str) -> dict[str, str]:
        value = self.settings.get(key)
        return value if isinstance(value, dict) else {}

    def address(self) -> Url | OdbcString:
        """Of the job's connection, or of the warehouse if it names none."""
        name, connections = self.plan.connection, self.environment.connections
        if name and name not in connections:
            raise UsageError(f"No connection is named {name}. Add it to environments/{self.environment.name}.yaml.")
        written = connections[name] if name else self.environment.warehouse
        if isinstance(written, dict) and "files" in written:
            raise self.wrong_connection("a server, not a folder")
        address = address_of(written)
        self.hide(address.passwords)
        return address

    def wrong_connection(self, wanted: str) -> UsageError:
        return UsageError(
            f"A {self.plan.kind} job's connection must be {wanted}. "
            f"Mend {self.plan.connection} in environments/{self.environment.name}.yaml."
        )

    @property
    def folder(self) -> Path | str:
        """Where its source's extracts read files: a path, a bucket's URL, or empty."""
        written = self.environment.connections.get(self.plan.source_connection)
        if not isinstance(written, dict) or "files" not in written:
            return ""
        place = expand(written["files"])
        return place if "://" in place else Path(self.environment.root, place)

    def hide(self, secrets: Iterable[str]) -> None:
        """Keeps these out of the output and the error from now on."""
        self._secrets.update(line for secret in secrets for line in secret.splitlines())
        self.scrub = scrubber(self._secrets)

    def say(self, text: str) -> None:
        for line in text.splitlines():
            plain = _CONTROLS.sub("", line).encode(errors="replace").decode()
            if shown := self.scrub(plain).rstrip():
                shown = shown if len(shown) <= _LINE_CHARACTERS else f"{shown[:_LINE_CHARACTERS]}..."
                self._last.append(shown)
                self._show(shown)

    @property
    def last_lines(self) -> str:
        return "\n".join(self._last)[-_LAST_CHARACTERS:]

    def check(self) -> None:
        """Raises Stopped if the job must end now. A kind then stops what it has started, and lets the error pass."""
        if self._stopping.is_set():
            raise Stopped("It was stopped, as the run was interrupted.")
        if self._timeout and time.monotonic() - self._started > self._timeout:
            raise Stopped(
                f"It was stopped at its timeout of {timedelta(seconds=round(self._timeout))}. "
                "Find what holds it up, or give the job a longer timeout."
            )

    def sleep(self, seconds: float) -> None:
        """Checks meanwhile."""
        end = time.monotonic() + seconds
        self.check()
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, _CHECK_SECONDS))
            self.check()

    def wait_for(self, work: Callable[[], object], cancel: Callable[[], object]) -> None:
        """Does work that blocks in another thread, and checks meanwhile. `cancel` must make that work end."""
        result: Future[object] = Future()

        def do() -> None:
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)

        self.check()
        Thread(target=do, daemon=True).start()
        try:
            while not wait([result], _CHECK_SECONDS).done:
                self.check()
        except BaseException:
            with suppress(Exception):
                cancel()
            if not wait([result], _CANCEL_SECONDS).done:
                self.say("It has not answered the request to stop, and may still be running.")
            raise
        result.result()

    def _filled(self, key: str, value: Setting) -> Setting:
        def filled(text: str, name: str = "") -> str:
            text = _WINDOW.sub(lambda match: self.window[match[1]], text)
            if key not in _WITH_VARIABLES:
                return text
            self.hide(os.environ.get(each, "") for each in variables_in(text) if is_secret(each) or is_secret(name))
            return fill(text)

        if isinstance(value, dict):
            return {name: filled(text, name) for name, text in value.items()}
        return filled(value) if isinstance(value, str) else [filled(text) for text in value]


def _is_inherited_secret(name: str, value: str) -> bool:
    return is_secret(name) and name not in ("PWD", "OLDPWD") and len(value) >= _SHORTEST_INHERITED_SECRET
