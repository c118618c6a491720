"""Stands in for what Airflow gives a task, to execute an operator without a scheduler."""

from collections import defaultdict
from datetime import UTC, datetime
from types import SimpleNamespace


def task_context(run_type="manual", due=None, *, clear_number=0, max_tries=0, conf=None):
    """Its outlet_events hold the set of assets that each alias was given."""
    due = due or datetime.now(UTC)
    run = SimpleNamespace(run_type=run_type, clear_number=clear_number, logical_date=due, run_after=due, conf=conf)
    tries = {"try_number": 1 + clear_number, "max_tries": max_tries}
    instance = SimpleNamespace(dag_id="dag", run_id="run", log_url=None, **tries)
    return {"dag_run": run, "ti": instance, "outlet_events": defaultdict(set)}
