"""The commands that change an environment: plan, apply, promote and rollback."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from loadsmith.cli.options import EnvOption, JsonOption, ProjectOption, Version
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

ModelOrVersion = Annotated[
    str | None, typer.Argument(metavar="[VERSION]", help="A release. Default: the model as it is.", show_default=False)
]
ApproveOption = Annotated[
    list[str] | None,
    typer.Option(
        "--approve",
        metavar="NAMES",
        help="Allow the steps that lose data or change a key, for these tables and columns.",
    ),
]


def _approved(written: list[str] | None) -> set[str]:
    # A column's name may hold a comma, so each value also counts whole.
    return {name.strip() for each in written or () for name in (each, *each.split(","))}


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


def plan(
    version: ModelOrVersion = None, project: ProjectOption = None, env: EnvOption = "dev", as_json: JsonOption = False
) -> None:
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


def apply(
    version: ModelOrVersion = None,
    approve: ApproveOption = None,
    project: ProjectOption = None,
    env: EnvOption = "dev",
    as_json: JsonOption = False,
) -> None:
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


def promote(
    version: Version,
    to: Annotated[str, typer.Option("--to", "--env", metavar="ENV", help="The environment.")],
    approve: ApproveOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put a release into an environment: its schema, then its DAGs."""
    from loadsmith.release import promotion

    with (progress := Progress(None)).ticking():
        outcome = promotion.promote(Project.open(project, to), version, _approved(approve), progress)
    is_same = outcome.previous == outcome.version
    _report(outcome, f"Release {outcome.version} is {'still' if is_same else 'now'} in {to}.", as_json)
    raise typer.Exit(1 if outcome.failed else 0)


def rollback(project: ProjectOption = None, env: EnvOption = "dev", as_json: JsonOption = False) -> None:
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
