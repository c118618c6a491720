"""Runs a real Airflow for one project on this machine, reachable only through loopback."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout

from loadsmith.bundle.files import POOLS_FILE, folder_name
from loadsmith.errors import LoadsmithError, UsageError, missing_extra
from loadsmith.project.cache import database_digest, inputs_digest
from loadsmith.project.generate import generate
from loadsmith.project.settings import Project
from loadsmith.project.state import STATE

HOST = "127.0.0.1"
USER = "admin"
# The scheduler's log server would listen on every interface. The API server reads the same files.
_COMPONENTS = {"api-server": [], "dag-processor": [], "scheduler": ["--skip-serve-logs"]}
_START_SECONDS = 300
_STOP_SECONDS = 20


class LocalAirflow:
    def __init__(self, project: Project, port: int, slots: int) -> None:
        self._project = project
        self._port = port
        self._slots = slots
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._pools = b"{}"
        self.home = project.root / STATE / "airflow" / project.environment_name
        self.url = f"http://{HOST}:{port}"
        self.password_file = self.home / "passwords.json"

    @property
    def is_promoted(self) -> bool:
        """Then it runs that release, and not the model as it is."""
        return self._project.promoted_dags.is_symlink()

    @contextmanager
    def running(self, tell: Callable[[str], None]) -> Iterator[None]:
        """Ready when the block begins, and stopped when it ends."""
        if not find_spec("airflow"):
            raise missing_extra("A local Airflow", "airflow")
        self.home.mkdir(parents=True, exist_ok=True)
        self.home.chmod(0o700)
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(self.home / "up.lock", timeout=0))
            except Timeout:
                raise UsageError("This environment's Airflow is up already. Stop it with Ctrl-C first.") from None
            self._check_port()
            if not self.is_promoted:
                generate(self._project, self._project.dags_folder)
            if not self.password_file.exists():
                self.password_file.write_text(json.dumps({USER: secrets.token_urlsafe(12)}))
            tell("Preparing Airflow's database")
            self._command("db", "migrate")
            self._make_pools()
            stack.callback(self._stop)
            tell("Starting the API server, the DAG processor and the scheduler")
            # Tasks call the API server, so the scheduler must not start before it answers.
            self._start("api-server")
            self._start("dag-processor")
            self._await("metadatabase")
            self._start("scheduler")
            self._await("scheduler", "dag_processor")
            yield

    def follow_edits(self, tell: Callable[[str], None]) -> None:
        """Generates the DAGs again after each edit of the model, until interrupted."""
        built = self._version()
        while True:
            time.sleep(2)
            self._check_alive()
            self._make_pools()
            if self.is_promoted or self._version() == built:
                continue
            built = self._version()
            try:
                project = Project.open(self._project.root, self._project.environment_name)
                generated = generate(project, self._project.dags_folder)
                tell(f"Generated release {generated.release}.")
            except UsageError as error:
                tell(f"{error}\nThe DAGs stay as they were.")

    def _version(self) -> bytes:
        with suppress(FileNotFoundError):  # an editor may be replacing a file
            return inputs_digest(self._project) + database_digest(self._project)
        return b""

    def _environment(self) -> dict[str, str]:
        tuning = {
            "CORE__PARALLELISM": str(self._slots),
            "CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "CORE__LOAD_EXAMPLES": "False",
            "DAG_PROCESSOR__REFRESH_INTERVAL": "5",
            "DAG_PROCESSOR__PARSING_PROCESSES": "1",
            "API__WORKERS": "1",
        }
        # These are never taken from outside, where they may belong to another Airflow.
        own = {
            "CORE__DAGS_FOLDER": str(self._project.dags_folder),
            "CORE__EXECUTOR": "LocalExecutor",
            "CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin",
            "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(self.password_file),
            "DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{self.home / 'airflow.db'}",
            "API__HOST": HOST,
            "API__PORT": str(self._port),
            "API__BASE_URL": self.url,
        }
        outside = {name: value for name, value in os.environ.items() if name != "AIRFLOW_CONFIG"}
        no_proxy = ",".join(filter(None, (os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), HOST)))
        return (
            {f"AIRFLOW__{name}": value for name, value in tuning.items()}
            | outside
            | {f"AIRFLOW__{name}": value for name, value in own.items()}
            | {"AIRFLOW_HOME": str(self.home), "no_proxy": no_proxy}
        )

    def _spawn(self, log: str, *arguments: str) -> subprocess.Popen[bytes]:
        with self._log(log).open("wb") as output:
            return subprocess.Popen(
                [sys.executable, "-m", "airflow", *arguments],
                cwd=self.home,
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def _log(self, name: str) -> Path:
        return self.home / f"{name}.log"

    def _command(self, *arguments: str) -> None:
        if self._spawn("setup", *arguments).wait():
            raise LoadsmithError(f"`airflow {' '.join(arguments)}` failed. See {self._log('setup')}.")

    def _make_pools(self) -> None:
        dags = self._project.promoted_dags if self.is_promoted else self._project.dags_folder
        file = dags / folder_name(self._project.name) / POOLS_FILE
        with suppress(FileNotFoundError):  # a promotion may be replacing it
            if (pools := file.read_bytes()) not in (self._pools, b"{}"):
                self._command("pools", "import", str(file))
                self._pools = pools

    def _start(self, component: str) -> None:
        self._processes[component] = self._spawn(component, component, *_COMPONENTS[component])

    def _check_port(self) -> None:
        try:
            socket.create_server((HOST, self._port)).close()
        except OSError as error:
            raise UsageError(
                f"The port {self._port} can't be used: {error.strerror}. Choose another with --port."
            ) from None

    def _check_alive(self) -> None:
        for component, process in self._processes.items():
            if process.poll() is not None:
                raise LoadsmithError(f"Airflow's {component} has stopped. See {self._log(component)}.")

    def _await(self, *parts: str) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            self._check_alive()
            with (
                suppress(OSError, HTTPException, ValueError),
                closing(HTTPConnection(HOST, self._port, timeout=10)) as api,
            ):
                api.request("GET", "/api/v2/monitor/health")
                health = json.load(api.getresponse())
                if all(health[part]["status"] == "healthy" for part in parts):
                    return
            time.sleep(0.3)
        raise LoadsmithError(f"Airflow did not start within {_START_SECONDS} s. See the logs in {self.home}.")

    def _stop(self) -> None:
        for process in reversed(self._processes.values()):
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
            # Each component leads a process group, which holds its workers.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
