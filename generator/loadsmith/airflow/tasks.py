from collections.abc import Sequence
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
            if self._running is None:
                task.set_upstream([self._built[name] for name in after])
