"""An Airflow as it is run in production: on PostgreSQL, with any executor and settings, but on loopback only."""

import json
import os
import secrets
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psutil
import psycopg

from support.airflow import Airflow
from support.postgres import free_port

# Those that docs/airflow.md gives for production.
TUNED = {
    "CORE__PARALLELISM": 32,
    "CORE__MAX_ACTIVE_TASKS_PER_DAG": 12,
    "SCHEDULER__MAX_TIS_PER_QUERY": 32,
    "SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": 0.1,
    "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": 600,
    "DAG_PROCESSOR__PARSING_PROCESSES": 1,
    "WORKERS__MIN_HEARTBEAT_INTERVAL": 2,
    "WORKERS__EXECUTION_API_TIMEOUT": 30,
}
_PLUGIN = "import gc\ngc.set_threshold(100_000)\n"
QUIET = {"AIRFLOW__CORE__LOAD_EXAMPLES": "False", "DO_NOT_TRACK": "1", "SCARF_NO_ANALYTICS": "true"}


def clean_environment(home):
    """This process's, without any other Airflow's settings."""
    outside = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
    return outside | QUIET | {"AIRFLOW_HOME": str(home), "no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}


def kill_tree(process):
    """As when its machine is lost: no process of it gets to see another end."""
    with suppress(psutil.NoSuchProcess):
        tree = [root := psutil.Process(process.pid), *root.children(recursive=True)]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for member in tree:
                with suppress(psutil.NoSuchProcess):
                    member.send_signal(number)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Cluster(Airflow):
    def __init__(self, home, database, stack, python, environment):
        self.home, self._stack, self._python, self._environment = home, stack, python, environment
        self._database = stack.enter_context(psycopg.connect(database, autocommit=True))
        self._client = httpx.Client(base_url=environment["AIRFLOW__API__BASE_URL"], trust_env=False, timeout=120)

    def select(self, sql):
        cursor = self._database.execute(sql)
        return cursor.fetchall() if cursor.description else []

    def start(self, name, *arguments, **variables):
        """Runs `airflow` with these arguments, at most until the cluster stops. Its output is in <name>.log."""
        with (self.home / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(
                [self._python, "-m", "airflow", *arguments],
                cwd=variables.get("AIRFLOW_HOME", self.home),
                env=self._environment | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self._stack.callback(lambda: process.poll() is None and kill_tree(process))
        return process

    def command(self, *arguments):
        assert self.start("setup", *arguments).wait() == 0, (self.home / "setup.log").read_text()

    def await_api(self, process, password):
        while True:
            assert process.poll() is None, (self.home / "api-server.log").read_text()
            with suppress(httpx.TransportError):
                return self.log_in(password)
            time.sleep(0.3)

    def await_dags(self, dags):
        self.wait_until(lambda: set(dags) <= {dag for (dag,) in self.select("SELECT dag_id FROM serialized_dag")})

    def pause(self, dag, is_paused=True):
        self.select(f"UPDATE dag SET is_paused = {is_paused} WHERE dag_id = '{dag}'")

    def trigger(self, dag, logical_date=None, **conf):
        moment = logical_date and logical_date.isoformat()
        return self.call("POST", f"/dags/{dag}/dagRuns", logical_date=moment, run_after=moment, conf=conf)["dag_run_id"]


@contextmanager
def airflow_cluster(home, server, dags_folder, settings, *, python=sys.executable, preload=(), **variables):
    """An API server, a DAG processor and a scheduler. DAGs start paused. `preload` is what a plugin imports."""
    port, database, password = free_port(), server.new_database(), secrets.token_hex(8)
    (home / "plugins").mkdir(parents=True)
    (home / "plugins/preload.py").write_text(_PLUGIN + "".join(f"import {module}\n" for module in preload))
    (home / "passwords.json").write_text(json.dumps({"admin": password}))
    own = {
        "CORE__DAGS_FOLDER": dags_folder,
        "CORE__PLUGINS_FOLDER": home / "plugins",
        "CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
        "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": home / "passwords.json",
        "DATABASE__SQL_ALCHEMY_CONN": database.replace("postgresql:", "postgresql+psycopg:"),
        "API__HOST": "127.0.0.1",
        "API__PORT": port,
        "API__BASE_URL": f"http://127.0.0.1:{port}",
        "API_AUTH__JWT_SECRET": secrets.token_hex(32),
    }
    configured = {f"AIRFLOW__{name}": str(value) for name, value in (settings | own).items()}
    with ExitStack() as stack:
        cluster = Cluster(home, database, stack, python, clean_environment(home) | configured | variables)
        cluster.command("db", "migrate")
        api = cluster.start("api-server", "api-server")
        cluster.start("dag-processor", "dag-processor")
        # The log server would listen on every interface.
        cluster.start("scheduler", "scheduler", "--skip-serve-logs")
        cluster.await_api(api, password)
        yield cluster
