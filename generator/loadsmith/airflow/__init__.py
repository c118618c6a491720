"""What generated DAG files import. Parsing one reads no file and connects to nothing."""

from loadsmith.airflow.alerting import AlertOperator, lost_task_reporter
from loadsmith.airflow.operators import (
    CHECK_TASK,
    DependencyCheckOperator,
    LoadOperator,
    PublishOperator,
    ReloadOperator,
    ready_asset,
)
from loadsmith.airflow.tasks import Tasks

__all__ = [
    "CHECK_TASK",
    "AlertOperator",
    "DependencyCheckOperator",
    "LoadOperator",
    "PublishOperator",
    "ReloadOperator",
    "Tasks",
    "lost_task_reporter",
    "ready_asset",
]
