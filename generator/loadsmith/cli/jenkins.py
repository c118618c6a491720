"""The commands that drive Jenkins."""

from pathlib import Path

import click

from loadsmith.cli.options import env_option, project_option
from loadsmith.cli.output import say
from loadsmith.errors import LoadsmithError, UsageError
from loadsmith.project.settings import Project


@click.command()
@project_option
@env_option
def sync(project: Path | None, env: str) -> None:
    """Create or update the folder, the build job, each environment's job and the watch on the metadata DB."""
    from loadsmith.jenkins.layout import WATCH_JOB, Layout
    from loadsmith.jenkins.server import job_path
    from loadsmith.jenkins.sync import sync as sync_items

    layout = Layout(Project.open(project, env))
    server = layout.server()
    for name, outcome in sync_items(layout, server):
        say(f"  {outcome:8} {name}")
    if layout.project.has_embedded_db:
        say(f"{WATCH_JOB} is disabled, as the metadata DB is embedded.")
    say(f"The jobs are at {server.url}{job_path(layout.folder)}", colour="green")


@click.command()
@click.option("--branch", metavar="NAME", help="Build this branch. Default: the main one.")
@click.option("--promote", metavar="VERSION", help="Promote this release to --env.")
@click.option("--rollback", is_flag=True, help="Roll --env back.")
@click.option("--approve", metavar="NAMES", help="Steps that may lose data, with commas between.")
@click.option("--job", metavar="NAME", help="Start another job, by its full name.")
@project_option
@click.option("--env", metavar="NAME", help="Where to promote or roll back. Default: dev.")
def build(
    branch: str | None,
    promote: str | None,
    rollback: bool,
    approve: str,
    job: str | None,
    project: Path | None,
    env: str | None,
) -> None:
    """Start a build, follow its log and exit with its result."""
    from loadsmith.jenkins.builds import Build
    from loadsmith.jenkins.layout import Layout

    choices = {"--branch": branch, "--promote": promote, "--rollback": rollback or None, "--job": job}
    given = [option for option, value in choices.items() if value is not None]
    if len(given) > 1:
        raise UsageError(f"{' and '.join(given)} ask for different builds. Give one.")
    # An unset shell variable must not turn one promotion into a whole release.
    if given and not choices[given[0]]:
        raise UsageError(f"{given[0]} is empty. Give it a value.")
    if env and not (promote or rollback):
        raise UsageError("A build goes through every environment. With --env, give --promote VERSION or --rollback.")
    layout = Layout(Project.open(project))
    job = job or (layout.environment_job(env or "dev") if promote or rollback else layout.branch_job(branch))
    parameters = {"VERSION": promote, "ROLLBACK": "true" if rollback else None, "APPROVE": approve}
    outcome = Build(layout.server(), job, say).run({name: value for name, value in parameters.items() if value})
    if outcome.result != "SUCCESS":
        raise LoadsmithError(f"Build {outcome.number} of {job} ended as {outcome.result}. See {outcome.url}")
    say(f"Build {outcome.number} of {job} succeeded.", colour="green")


@click.command()
@project_option
@env_option
def lint(project: Path | None, env: str) -> None:
    """Check the Jenkinsfile with the server's linter."""
    from loadsmith.jenkins.layout import JENKINSFILE, Layout
    from loadsmith.jenkins.lint import lint as lint_on_server

    layout = Layout(Project.open(project, env))
    lint_on_server(layout.read_jenkinsfile(), layout.server())
    say(f"{JENKINSFILE} is valid.", colour="green")
