"""Runs a program under sh, here or over SSH, so that it never outlives the process that waits for it."""

import os
import re
import secrets
import selectors
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from loadsmith.bundle.plan import Setting
from loadsmith.errors import LoadsmithError, Unavailable, UsageError
from loadsmith.jobs import ssh
from loadsmith.jobs.call import Call

GRACE_SECONDS = 5  # between SIGTERM and SIGKILL
_CLEANUP_SECONDS = 20
_TRY_AGAIN = 75  # EX_TEMPFAIL
_LINE_BYTES = 64 * 1024

# It comes through standard input, so no process list shows its secrets. That input then stays open, and closes
# however the waiting process ends: the watcher takes this as the order to end the process group.
# The program starts only on our word, so without that word it has surely not run.
_WRAPPER = """{{
exec 3<&0 </dev/null 2>&1
printf '\\n%s\\n' '{mark} ready'
read -r word <&3 || exit
stopped=
trap stopped=1 TERM
(trap '' TERM; read -r word <&3; kill -s TERM 0; sleep {grace}; ({exports}
{cleanup}); kill -s KILL 0) >/dev/null 2>&1 &
({exports}
{program}) 3<&-
status=$?
[ -z "$stopped" ] || exit "$status"
printf '\\n%s\\n' "{mark} $status"
kill -s KILL 0
}}
"""


def check_env(settings: Mapping[str, Setting]) -> Iterator[tuple[str, str]]:
    for name in settings.get("env", ()):
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            yield "env", f"{name!r} can't name an environment variable. Use letters, digits and underscores."


def variables(call: Call) -> dict[str, str]:
    own = {**call.window, "environment": call.environment.name, "project": call.project, "folder": str(call.folder)}
    return {f"LOADSMITH_{name.upper()}": value for name, value in own.items() if value} | call.mapping("env")


def run_program(call: Call, program: str, env: Mapping[str, str], cleanup: str = ":") -> None:
    """`program` and `cleanup` are sh's text. The second runs if the first has to be stopped."""
    mark = f"loadsmith-{secrets.token_hex(8)}"
    exports = "\n".join(f"export {shlex.quote(f'{name}={value}')}" for name, value in env.items())
    script = _WRAPPER.format(mark=mark, exports=exports, grace=GRACE_SECONDS, cleanup=cleanup, program=program)
    call.check()
    session = _Session(call, mark)
    try:
        status = session.run(script)
    finally:
        session.end()
    if not session.has_started:
        raise ssh.refusal(call) if call.plan.connection else Unavailable("sh ended before it could start the job.")
    if status is None:
        cause = "the SSH connection was lost" if call.plan.connection else "its shell was killed"
        raise LoadsmithError(f"It ended without an exit status, as {cause}. See what it did, and run it again.")
    if status:
        raise (Unavailable if status == _TRY_AGAIN else LoadsmithError)(f"It ended with exit status {status}.")


class _Session:
    def __init__(self, call: Call, mark: str) -> None:
        self._call = call
        self._mark = f"{mark} "
        self._unfinished = b""
        self._status: int | None = None
        self.has_started = False
        self._process = _start(call)
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout

    def run(self, script: str) -> int | None:
        self._send(script)
        for line in self._lines(self._call.check):
            if line == f"{self._mark}ready":
                self.has_started = True
                self._send("go\n")
            elif line.startswith(self._mark):
                self._status = int(line.removeprefix(self._mark))
                break
            else:
                self._call.say(line)
        return self._status

    def end(self) -> None:
        """Waits until what still runs has ended, and shows its last words."""
        self._input.close()
        deadline = time.monotonic() + GRACE_SECONDS + _CLEANUP_SECONDS

        def check() -> None:
            if time.monotonic() > deadline:
                raise TimeoutError

        try:
            for line in self._lines(check) if self.has_started and self._status is None else ():
                if not line.startswith(self._mark):
                    self._call.say(line)
        except TimeoutError:
            self._call.say("A process of the job has not ended, and may still be running.")
        finally:
            self._output.close()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
            self._process.kill()
            self._process.wait()

    def _send(self, text: str) -> None:
        rest = os.fsencode(text)
        # If it has gone, its output says why.
        with suppress(BrokenPipeError):
            while rest:
                rest = rest[self._input.write(rest) :]

    def _lines(self, check: Callable[[], None]) -> Iterator[str]:
        with selectors.DefaultSelector() as selector:
            selector.register(self._output, selectors.EVENT_READ)
            while True:
                check()
                if not selector.select(0.1):
                    continue
                chunk = self._output.read(_LINE_BYTES)
                *lines, rest = re.split(rb"[\r\n]", self._unfinished + (chunk or b"\n"))
                self._unfinished = rest[:_LINE_BYTES]
                yield from (line[:_LINE_BYTES].decode(errors="replace") for line in lines)
                if not chunk:
                    return


def _start(call: Call) -> subprocess.Popen[bytes]:
    root = Path(call.environment.root)
    command = [*ssh.command(call), "sh -s"] if call.plan.connection else ["sh", "-s"]
    path = os.pathsep.join((str(Path(sys.executable).parent), *os.get_exec_path()))
    try:
        # Outside the project, a missing folder may be a share that is not mounted.
        if isinstance(call.folder, Path) and root.is_dir() and call.folder.is_relative_to(root):
            call.folder.mkdir(parents=True, exist_ok=True)
        return subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=root if root.is_dir() else None,
            env={**os.environ, "PATH": path},
            start_new_session=True,  # the wrapper kills its whole process group
        )
    except OSError as error:
        if isinstance(error, FileNotFoundError) and error.filename == "ssh":
            raise UsageError("ssh is missing. On Debian or Ubuntu, run: apt-get install openssh-client") from None
        raise Unavailable(f"It can't be started: {error}.") from None
