"""Alerts that no load's own task can send."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from airflow.sdk import Context

from loadsmith.airflow.operators import LoadsmithOperator
from loadsmith.errors import Unavailable


class AlertOperator(LoadsmithOperator):
    """Tells of subject areas that are past their deadline, and sends the alerts that Slack did not take before."""

    def execute(self, context: Context) -> None:
        from loadsmith.alerts.notifying import notify

        with self._retrying_what_may_pass():
            if not notify(self.runtime, self.log.warning, datetime.now(UTC)):
                raise Unavailable("Not every alert could be sent.")


def lost_task_reporter(project: str, dags_folder: Path) -> Callable[[Context], None]:
    """A DAG's failure callback. It runs in the DAG processor, so it outlives a worker that is killed."""

    def report(context: Context) -> None:
        from loadsmith.alerts.notifying import notify
        from loadsmith.runtime.deployed import deployed_runtime
        from loadsmith.runtime.loads import record_lost_loads

        runtime, run = deployed_runtime(dags_folder, project, print), context.get("dag_run")
        if runtime.environment.slack:
            record_lost_loads(runtime, context["dag"].task_ids, (run and run.start_date) or datetime.now(UTC))
            notify(runtime, print)

    return report
