"""What generated DAG files import. Parsing one reads no file and connects to nothing."""

from loadsmith.airflow.operators import CHECK_TASK, DependencyCheckOperator, LoadOperator, PublishOperator, ready_asset
from loadsmith.airflow.tasks import Tasks

__all__ = ["CHECK_TASK", "DependencyCheckOperator", "LoadOperator", "PublishOperator", "Tasks", "ready_asset"]
