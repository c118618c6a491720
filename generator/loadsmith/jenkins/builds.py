"""Starts one build, and follows it from the queue to its result."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from loadsmith.errors import LoadsmithError, Unavailable, UsageError
from loadsmith.jenkins.server import NotFound, Server, job_path

Result = TypeVar("Result")

POLL_SECONDS = 1.0
OUTAGE_SECONDS = 300.0  # a pipeline outlives a restart of Jenkins, so its follower should too


@dataclass(frozen=True)
class Outcome:
    number: int
    result: str  # in Jenkins's words: SUCCESS, UNSTABLE, FAILURE, ABORTED or NOT_BUILT
    url: str


class Build:
    def __init__(
        self, server: Server, job: str, say: Callable[[str], None], sleep: Callable[[float], None] = time.sleep
    ) -> None:
        self._server = server
        self._job = job
        self._path = job_path(job)
        self._url = server.url + self._path
        self._show = say
        self._sleep = sleep
        self._queue_id: int | None = None
        self._number: int | None = None
        self.was_requested = False

    def run(self, parameters: dict[str, str]) -> Outcome:
        self._queue_id = self._enqueue(parameters)
        self._number = number = self._wait_for_start(self._queue_id)
        path = f"{self._path}{number}/"
        self._say(f"Build {number} of {self._job} has started: {self._server.url}{path}")
        self._follow_log(path)
        # A pipeline can have a result while it still runs, and a worse one by its end.
        while (state := self._poll(path, "building,result"))["building"] or not state["result"]:
            self._sleep(POLL_SECONDS)
        return Outcome(number, state["result"], self._server.url + path)

    def stop(self) -> None:
        """Takes the build out of the queue, or aborts it."""
        try:
            if self._queue_id and not self._number:
                # Some versions answer 404 although they have cancelled it.
                with suppress(NotFound):
                    self._server.post(f"queue/cancelItem?id={self._queue_id}", {})
                # It may have started since the last look.
                item = self._server.describe(f"queue/item/{self._queue_id}/", "executable[number]")
                self._number = (item.get("executable") or {}).get("number")
            if self._number:
                self._server.post(f"{self._path}{self._number}/stop", {})
        except LoadsmithError as error:
            self._say(f"The build could not be stopped, and may still be running: {error}")

    def _say(self, line: str) -> None:
        self._show(self._server.scrub(line))

    def _enqueue(self, parameters: dict[str, str]) -> int:
        known = self._parameter_names()
        if unknown := sorted(parameters.keys() - known):
            # Jenkins would drop them, and run another build than the one that was asked for.
            raise UsageError(f"{self._job} has no parameter {', '.join(unknown)}. {self._server.mends.parameter}")
        self.was_requested = True
        try:
            # The job decides the address, also when no parameter is given.
            response = self._server.post(self._path + ("buildWithParameters" if known else "build"), parameters)
        except Unavailable as error:
            raise Unavailable(f"{error} The build may have started all the same: look at {self._url} first.") from error
        if not (item := re.search(r"/queue/item/(\d+)", response.headers.get("Location", ""))):
            raise LoadsmithError(f"Jenkins didn't say that it queued {self._job}. Look at {self._url}")
        return int(item[1])

    def _parameter_names(self) -> set[str]:
        try:
            job = self._server.describe(self._path, "buildable,jobs[name],property[parameterDefinitions[name]]")
        except NotFound as error:
            raise UsageError(
                f"Jenkins has no job {self._job}, or hides it from this user. {self._server.mends.job}"
            ) from error
        if "jobs" in job:
            raise UsageError(f"{self._job} holds other jobs. Name one of them: see {self._url}")
        if not job.get("buildable"):
            raise UsageError(f"{self._job} is disabled. Enable it at {self._url}")
        return {each["name"] for part in job.get("property", ()) for each in part.get("parameterDefinitions", ())}

    def _wait_for_start(self, queue_id: int) -> int:
        has_said_why = False
        while True:
            try:
                item = self._poll(f"queue/item/{queue_id}/", "cancelled,why,executable[number]")
            except NotFound:
                return self._find_build(queue_id)
            if item.get("cancelled"):
                raise LoadsmithError(f"The build of {self._job} was cancelled in the queue, and never started.")
            if item.get("executable"):
                return int(item["executable"]["number"])
            # Once only, as the reason often holds a countdown.
            if item.get("why") and not has_said_why:
                self._say(f"Waiting in the queue: {item['why']}")
                has_said_why = True
            self._sleep(POLL_SECONDS)

    def _find_build(self, queue_id: int) -> int:
        """Jenkins forgets a queue item minutes after it has left, but the build remembers its id."""
        for build in self._poll(self._path, "builds[number,queueId]")["builds"]:
            if build.get("queueId") == queue_id:
                return int(build["number"])
        raise LoadsmithError(f"Queue item {queue_id} is gone, and no build came of it. Look at {self._url}")

    def _follow_log(self, path: str) -> None:
        start, unfinished = "0", b""
        while True:
            response = self._patiently(partial(self._server.get, f"{path}logText/progressiveText", start=start))
            # Jenkins counts its hidden markup too, so the text's own length is not the offset.
            start = response.headers.get("X-Text-Size", start)
            # Only whole lines are shown: a piece may end within a character, or a token.
            *lines, unfinished = (unfinished + response.content).split(b"\n")
            is_last = response.headers.get("X-More-Data") != "true"
            for line in [*lines, unfinished] if is_last and unfinished else lines:
                self._say(line.decode(errors="replace").rstrip("\r"))
            if is_last:
                return
            self._sleep(POLL_SECONDS)

    def _poll(self, path: str, tree: str) -> dict[str, Any]:
        return self._patiently(lambda: self._server.describe(path, tree))

    def _patiently(self, read: Callable[[], Result]) -> Result:
        deadline = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                return read()
            except Unavailable as error:
                if time.monotonic() >= deadline:
                    raise Unavailable(f"{error} The build may still be running: see {self._url}") from error
            self._sleep(POLL_SECONDS)
