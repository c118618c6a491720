"""A real Airflow, started with `loadsmith airflow up` and driven through its REST API."""

import json
import sqlite3
import time
from contextlib import closing, contextmanager
from datetime import datetime

import httpx

from support.postgres import free_port


class Airflow:
    def __init__(self, lab, port):
        self.home = lab.root / ".loadsmith/airflow/dev"
        self._client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
        self.log_in(json.loads((self.home / "passwords.json").read_text())["admin"])

    def log_in(self, password):
        token = self._client.post("/auth/token", json={"username": "admin", "password": password}).json()
        self._client.headers["Authorization"] = f"Bearer {token['access_token']}"

    def call(self, method, path, **body):
        response = self._client.request(method, f"/api/v2{path}", json=body or None)
        assert response.is_success, response.text
        return response.json()

    def select(self, sql):
        with closing(sqlite3.connect(self.home / "airflow.db", timeout=60)) as database, database:
            return database.execute(sql).fetchall()

    def runs(self, dag):
        return self.select(f"SELECT run_id, run_type, state FROM dag_run WHERE dag_id = '{dag}' ORDER BY id")

    def tasks(self, task):
        """Its instances that have started: each one's run type, state, start and end."""
        rows = self.select(
            "SELECT r.run_type, t.state, t.start_date, t.end_date "
            "FROM task_instance t JOIN dag_run r USING (dag_id, run_id) "
            f"WHERE task_id = '{task}' AND t.try_number > 0 ORDER BY r.id"
        )
        return [(*row[:2], *(moment and datetime.fromisoformat(str(moment)) for moment in row[2:])) for row in rows]

    def has_succeeded(self, task, times=1):
        return sum(state == "success" for _, state, *_ in self.tasks(task)) >= times

    def wait_until(self, condition, seconds=300):
        deadline = time.monotonic() + seconds
        while not condition():
            unfinished = "SELECT dag_id, task_id, state FROM task_instance WHERE state IS NULL OR state <> 'success'"
            assert time.monotonic() < deadline, (self.select(unfinished), self.select("SELECT * FROM import_error"))
            time.sleep(0.5)

    def wait_until_idle(self):
        busy = "SELECT 1 FROM dag_run WHERE state IN ('queued', 'running') UNION SELECT 1 FROM asset_dag_run_queue"
        self.wait_until(lambda: not self.select(busy))

    def make_due(self, dag, moment):
        """Has the scheduler start a run that its timetable had planned for that moment."""
        columns = ("", "_create_after", "_data_interval_start", "_data_interval_end")
        planned = ", ".join(f"next_dagrun{column} = '{moment:%Y-%m-%d %H:%M:%S}.000000'" for column in columns)
        for table in ("task_instance", "dag_run"):
            self.select(f"DELETE FROM {table} WHERE dag_id = '{dag}'")
        self.select(f"UPDATE dag SET {planned} WHERE dag_id = '{dag}'")

    def logs(self, dag, task):
        return "".join(path.read_text() for path in self.home.glob(f"logs/dag_id={dag}/*/task_id={task}/*.log"))


@contextmanager
def airflow_up(lab, slots=2, port=None):
    port = port or free_port()
    process = lab.spawn("airflow", "up", "--port", port, "--slots", slots)
    try:
        printed = ""
        while "Airflow is up" not in printed:
            line = process.stdout.readline()
            assert line, printed
            printed += line
        yield Airflow(lab, port)
    finally:
        process.terminate()
        process.communicate(timeout=90)
