"""The commands that change an environment: plan, apply, promote and rollback."""

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from loadsmith.cli.options import (
    env_option,
    json_option,
    project_option,
    version_argument,
)
from loadsmith.cli.output import counted, say, say_json
from loadsmith.cli.progress import Progress
from loadsmith.project.cache import current_bundle
from loadsmith.project.settings import Project
from loadsmith.runtime.applying import apply_schema, rehearse
from loadsmith.runtime.changes import Change
from loadsmith.runtime.context import Runtime
from loadsmith.runtime.planning import plan_schema, require_approval
from loadsmith.runtime.readiness import stalling_loads

if TYPE_CHECKING:
    from loadsmith.release.promotion import Outcome

_model_or_version = click.argument("version", required=False, help="A release. Default: the model as it is.")
_approve_option = click.option(
    "--approve",
    multiple=True,
    metavar="NAMES",
    help="Allow the steps that lose data or change a key, for these tables and columns.",
)


def _approved(written: tuple[str, ...]) -> set[str]:
    # A column's name may hold a comma, so each value also counts whole.
    return {name.strip() for each in written for name in (each, *each.split(","))}


def _runtime(project: Project, version: str | None) -> Runtime:
    if version is None:
        return Runtime(current_bundle(project), project.environment)
    from loadsmith.release.repository import Repository

    with Repository.open(project) as repository:
        return repository.read(version).runtime(project.environment)


def _described(changes: list[Change]) -> list[dict[str, object]]:
    return [{"name": c.name, "kind": c.kind, "text": c.text, "needs_approval": c.needs_approval} for c in changes]


def _say_changes(changes: list[Change]) -> None:
    for change in changes:
        remark = (
            " (needs approval)" if change.needs_approval else " (at its next load)" if change.kind == "reshape" else ""
        )
        say(
            f"  {change.kind:<8} {change.name}: {change.text}{remark}",
            colour="yellow" if change.needs_approval or change.kind == "drift" else None,
        )


@click.command()
@_model_or_version
@project_option
@env_option
@json_option
def plan(version: str | None, project: Path | None, env: str, as_json: bool) -> None:
    """Show the changes that would bring the warehouse's schema to the model. Changes nothing."""
    runtime = _runtime(Project.open(project, env), version)
    changes = plan_schema(runtime)
    stalling = stalling_loads(runtime.graph, runtime.states(runtime.graph.loads), datetime.now(UTC))
    if as_json:
        say_json({"changes": _described(changes), "starts": stalling})
        return
    _say_changes(changes)
    if stalling:
        say(f"A promotion starts {', '.join(stalling)}, as a subject area would wait for a tick that is far off.")
    if names := [change.name for change in changes if change.needs_approval]:
        say(f"To allow what needs approval, add: --approve {','.join(dict.fromkeys(names))}")
    steps = sum(change.kind != "drift" for change in changes)
    say(f"{counted(steps, 'change')} for {env}." if steps else f"The warehouse of {env} needs no change.", bold=True)


@click.command()
@_model_or_version
@_approve_option
@project_option
@env_option
@json_option
def apply(version: str | None, approve: tuple[str, ...], project: Path | None, env: str, as_json: bool) -> None:
    """Make the changes that `plan` shows."""
    runtime = _runtime(Project.open(project, env), version)
    runtime.observer = progress = Progress(None)
    with progress.ticking(), runtime.exclusive("promotion"):
        require_approval(changes := plan_schema(runtime), _approved(approve))
        rehearse(runtime, changes)
        apply_schema(runtime, changes)
    if as_json:
        say_json({"changes": _described(changes)})
        return
    _say_changes(changes)
    say(
        f"Made {counted(sum(change.kind not in ('drift', 'reshape') for change in changes), 'change')} in {env}.",
        bold=True,
    )


@click.command()
@version_argument()
@click.option("--to", "--env", required=True, metavar="ENV", help="The environment.")
@_approve_option
@project_option
@json_option
def promote(version: str, to: str, approve: tuple[str, ...], project: Path | None, as_json: bool) -> None:
    """Put a release into an environment: its schema, then its DAGs."""
    from loadsmith.release import promotion

    with (progress := Progress(None)).ticking():
        outcome = promotion.promote(Project.open(project, to), version, _approved(approve), progress)
    is_same = outcome.previous == outcome.version
    _report(outcome, f"Release {outcome.version} is {'still' if is_same else 'now'} in {to}.", as_json)
    sys.exit(1 if outcome.failed else 0)


@click.command()
@project_option
@env_option
@json_option
def rollback(project: Path | None, env: str, as_json: bool) -> None:
    """Take an environment back to the release that it had before."""
    from loadsmith.release import promotion

    with (progress := Progress(None)).ticking():
        outcome = promotion.rollback(Project.open(project, env), progress)
    _report(outcome, f"{env} is back from release {outcome.previous} to release {outcome.version}.", as_json)


def _report(outcome: "Outcome", headline: str, as_json: bool) -> None:
    if as_json:
        say_json(vars(outcome) | {"changes": _described(outcome.changes)})
        return
    for change in outcome.changes:
        say(f"  {change.kind:<8} {change.name}: {change.text}")
    say(headline, colour="green" if outcome.previous != outcome.version else None)
    if outcome.not_undone:
        say("\n  ".join(["A rollback can't undo this:", *outcome.not_undone]), colour="yellow")
    if outcome.started:
        say(f"Started {', '.join(outcome.started)}, so that no subject area waits for a tick that is far off.")
    for load, error in outcome.failed.items():
        say(f"{load} failed: {error}", colour="red")
