import gc
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from airflow.sdk import BaseOperator, get_parsing_context


class Tasks:
    """Adds tasks to a DAG. A worker parses the DAG file again for each task, and there only that one is built."""

    def __init__(self, project: str, dags_folder: Path) -> None:
        self._common: dict[str, Any] = {"project": project, "dags_folder": dags_folder}
        self._running = get_parsing_context().task_id
        self._built: dict[str, BaseOperator] = {}

    def add(self, operator: type[BaseOperator], task_id: str, after: Sequence[str] = (), **arguments: Any) -> None:
        if self._running in (None, task_id):
            task = self._built[task_id] = operator(task_id=task_id, **self._common, **arguments)
            # set_upstream would hash the ids of all the DAG's tasks for each edge, which takes quadratic time.
            for name in after if self._running is None else ():
                task.upstream_task_ids.add(name)
                self._built[name].downstream_task_ids.add(task_id)

    def add_rows(self, operator: type[BaseOperator], rows: str) -> None:
        """Each line holds the arguments of one `add` as JSON, starting with task_id."""
        if self._running is None:
            with _without_collection():
                for row in rows.strip().split("\n"):
                    self.add(operator, **json.loads(row))
        elif (start := rows.find(f'\n{{"task_id": {json.dumps(self._running)},')) >= 0:
            self.add(operator, **json.JSONDecoder().raw_decode(rows, start + 1)[0])


@contextmanager
def _without_collection() -> Iterator[None]:
    """Every task that is built stays, so looking for garbage among them only takes time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
