"""An operator's commands: waive and dashboard."""

import json
from pathlib import Path

import click

from loadsmith.bundle.graph import publish_dag_id
from loadsmith.cli.loading import runtime_of
from loadsmith.cli.options import (
    PATH,
    at_option,
    env_option,
    json_option,
    parse_time,
    project_option,
    promoted_option,
)
from loadsmith.cli.output import say, say_json
from loadsmith.disk import write_atomically
from loadsmith.errors import LoadsmithError
from loadsmith.project.settings import Project


@click.command()
@click.argument("area", help="The subject area that is waiting.")
@click.argument("loads", nargs=-1, required=True, metavar="LOAD...", help="Loads, jobs or sources that it waits for.")
@click.option("--reason", required=True, metavar="TEXT", help="Why, for the ledger.")
@at_option
@promoted_option
@project_option
@env_option
@json_option
def waive(
    area: str,
    loads: tuple[str, ...],
    reason: str,
    at: str | None,
    promoted: bool | None,
    project: Path | None,
    env: str,
    as_json: bool,
) -> None:
    """Let a subject area publish its latest cutoff without some loads, using their older rows."""
    from loadsmith.release.repository import acting_user
    from loadsmith.runtime import waiving

    opened = Project.open(project, env)
    runtime, moment = runtime_of(opened, promoted), parse_time(at, opened.zone)
    readiness = waiving.waive(runtime, area, loads, moment, by=acting_user(), reason=reason)
    if not as_json:
        say(readiness.explain(opened.zone), colour="yellow" if readiness.missing else None)
    dag_id = publish_dag_id(runtime.graph.project, area)
    by_hand = f"loadsmith run {area} --env {env}" + (f" --at {moment.isoformat()}" if at else "")
    is_triggered = bool(readiness.due) and _trigger(opened, dag_id)
    if as_json:
        say_json({**vars(readiness), "triggered": dag_id if is_triggered else None})
    elif is_triggered:
        say(f"Triggered {dag_id}.", colour="green")
    elif readiness.due:
        say(f"Airflow publishes it at its next sweep. For sooner, trigger {dag_id}, or run: {by_hand}")
    elif readiness.missing:
        say("It publishes when those are in.")


def _trigger(project: Project, dag_id: str) -> bool:
    from loadsmith.release.airflow_api import Airflow

    if not project.airflow.api:
        return False
    try:
        Airflow(project.airflow.api).trigger(dag_id, {})
    except LoadsmithError as error:
        raise LoadsmithError(
            f"The waiver is recorded, but {dag_id} was not triggered. {error} Then give the same command again."
        ) from error
    return True


@click.command()
@click.option("--out", type=PATH, metavar="FILE", help="Default: standard output.")
@click.option("--project", expose_value=False, hidden=True)
@click.option("--env", expose_value=False, hidden=True)
def dashboard(out: Path | None) -> None:
    """Write the Grafana dashboard of durations, row counts, failures and lateness. It serves every project."""
    from loadsmith.alerts import dashboard as grafana

    text = json.dumps(grafana.dashboard(), indent=2)
    if out:
        write_atomically(out, f"{text}\n".encode())
        say(f"Wrote {out}. Import it in Grafana, and choose the warehouse's PostgreSQL data source.")
    else:
        click.echo(text)
