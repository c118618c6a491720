"""The command that shows the example warehouse."""

import os
import sys
from datetime import UTC, datetime
from pathlib import Path

import click

from loadsmith.cli.options import env_option, project_option
from loadsmith.cli.output import counted, say, say_table
from loadsmith.cli.progress import Progress
from loadsmith.cli.status import say_status
from loadsmith.model.schedule import show_time
from loadsmith.project.cache import current_bundle
from loadsmith.runtime import runner
from loadsmith.runtime.context import Runtime
from loadsmith.runtime.status import status

_NEXT = {
    "sql dw.customer": "the SQL that keeps that history",
    "status sales": "what the sales area needs, and where each load stands",
    "validate": "after you edit a file under metadata/",
    "run +publish.daily_sales": "one mart and all that it reads",
    "generate --out build": "the DAG files",
    "airflow up": "the same loads on a local Airflow",
    "init ../my-warehouse": "a project of your own",
}


@click.command()
@project_option
@env_option
def demo(project: Path | None, env: str) -> None:
    """Build the example warehouse with its source data, load several days and show the results."""
    from loadsmith.demo import tour

    opened = tour.example_project(project, env)
    zone, progress = opened.zone, Progress(None)
    runtime = Runtime(current_bundle(opened), opened.environment, progress)
    graph = runtime.graph
    sizes = f"{len(graph.sources)} sources, {len(graph.loads)} loads and {len(graph.areas)} subject areas"
    say(f"Kaamos Outdoor, a made-up company with {sizes}, in {opened.root}\n", bold=True)
    for moment in tour.passing_days(opened):
        progress.runs.clear()
        with progress.ticking():
            outcome = runner.run(runtime, [], moment)
        loads = sum(run.outcome == "succeeded" for run in progress.runs)
        rows = sum(run.rows_inserted + run.rows_updated for run in progress.runs)
        published = ", ".join(area.area for area in outcome.areas if area.due) or "nothing new"
        say(f"  {show_time(moment, zone)}: {counted(loads, 'load')} wrote {rows:,} rows; published {published}")
        if outcome.exit_status:
            break

    say("\nWhat ran", bold=True)
    say_status(status(runtime, [], datetime.now(UTC)), zone)
    if outcome.exit_status:
        sys.exit(outcome.exit_status)
    say("\nOne customer's history, in dw.customer", bold=True)
    say_table(
        ("Name", "City", "Tier", "Valid from", "Valid to"),
        (
            (*values, show_time(start, zone), end and show_time(end, zone))
            for *values, start, end in tour.customer_history(runtime)
        ),
    )
    say("\nThe last days' sales in euros, in publish.daily_sales", bold=True)
    say_table(("Day", "Orders", "Revenue", "Margin"), tour.daily_sales(runtime))

    say("\nTry next", bold=True)
    if opened.root != Path.cwd():
        say(f"  cd {opened.root}")
    if (scripts := Path(sys.executable).parent).joinpath("activate").exists() and str(
        scripts
    ) not in os.get_exec_path():
        say(f"  . {scripts / 'activate'}")
    for command, what in _NEXT.items():
        say(f"  loadsmith {command:<26} # {what}")
