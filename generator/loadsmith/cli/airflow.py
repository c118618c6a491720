"""The command that starts a local Airflow."""

import signal
from contextlib import suppress
from pathlib import Path

import click

from loadsmith.cli.options import (
    env_option,
    project_option,
)
from loadsmith.cli.output import say
from loadsmith.project.settings import Project


@click.command()
@click.option(
    "--port", type=click.IntRange(1, 65535), default=8080, show_default=True, help="Of the web interface, on 127.0.0.1."
)
@click.option("--slots", type=click.IntRange(1), default=4, show_default=True, help="How many tasks may run at once.")
@project_option
@env_option
def up(port: int, slots: int, project: Path | None, env: str) -> None:
    """Start a local Airflow with this project's DAGs, and keep them in step with the model."""
    from loadsmith.project.local_airflow import USER, LocalAirflow

    airflow = LocalAirflow(Project.open(project, env), port, slots)
    # However this process is told to end, it stops Airflow's first.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), airflow.running(say):
        say(f"\nAirflow is up at {airflow.url}.", colour="green")
        say(f"Log in as {USER}. The password is in {airflow.password_file}")
        if airflow.is_promoted:
            say("It runs the promoted release. Edits of the model reach it only by another promotion.")
        say("Each batch runs its latest tick now. Ctrl-C stops Airflow.")
        airflow.follow_edits(say)
    say("Airflow has stopped.")
