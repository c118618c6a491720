"""Moves a release into an environment, or takes the environment back to the one before."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime

from loadsmith.bundle.graph import batch_dag_id
from loadsmith.errors import LoadsmithError, UsageError
from loadsmith.model.problems import InvalidProject
from loadsmith.project.settings import Project
from loadsmith.release.airflow_api import Airflow
from loadsmith.release.contents import Release
from loadsmith.release.repository import Repository, promoted_release, standing
from loadsmith.release.targets import target_of
from loadsmith.runtime import runner
from loadsmith.runtime.applying import apply_schema, reached_by, rehearse
from loadsmith.runtime.changes import Change
from loadsmith.runtime.context import Observer, Runtime
from loadsmith.runtime.planning import plan_schema, require_approval
from loadsmith.runtime.readiness import stalling_loads


@dataclass
class Outcome:
    environment: str
    version: str
    previous: str | None
    changes: list[Change] = field(default_factory=list)  # that were made
    not_undone: list[str] = field(default_factory=list)
    started: list[str] = field(default_factory=list)  # loads that no schedule would have run in time
    failed: dict[str, str] = field(default_factory=dict)  # of those


def promote(project: Project, version: str, approved: Collection[str], observer: Observer) -> Outcome:
    name = project.environment_name
    with Repository.open(project) as repository:
        release = repository.read(version)
        _check_order(project, repository, release)
    runtime = _checked_runtime(project, release, observer)
    with runtime.exclusive("promotion"):
        # The record, not the DAGs, says which release was last in place whole.
        before = promoted_release(project, verify=False)
        changes = plan_schema(runtime)
        require_approval(changes, approved)
        rehearse(runtime, changes)
        airflow = _airflow_with_pools(project, release)

        # First what the old release can live with. The rest waits until its DAGs are gone, and
        # what can't be undone waits until the new ones have imported.
        lasting = reached_by(runtime, (change for change in changes if change.needs_approval))
        breaking = reached_by(runtime, (change for change in changes if change.kind in ("rename", "redefine")))
        apply_schema(runtime, changes, but_not=lasting | breaking)
        switched_at = datetime.now(UTC)
        target_of(project).switch(release.deployed(project.environment), release.version)
        try:
            apply_schema(runtime, [change for change in changes if change.entity in breaking], but_not=lasting)
            if airflow:
                airflow.confirm(release.dag_files, switched_at, observer)
            apply_schema(runtime, [change for change in changes if change.entity in lasting])
        except LoadsmithError as error:
            raise LoadsmithError(f"{error}\n{_go_back(project, before)}") from error
        if airflow:
            for dag in release.dag_files.keys() - (before.dag_files.keys() if before else set()):
                airflow.unpause(dag)
        if not before or before.version != release.version:
            with Repository.open(project) as repository:
                repository.record(name, "promote", release.manifest)
        made = [change for change in changes if change.kind not in ("drift", "reshape")]
        outcome = Outcome(name, release.version, before.version if before else None, made)
        _start_stalling_loads(runtime, airflow, outcome)
    return outcome


def _airflow_with_pools(project: Project, release: Release) -> Airflow | None:
    if not project.airflow.api:
        return None
    airflow = Airflow(project.airflow.api)
    airflow.make_pools(release.pools)
    return airflow


def _go_back(project: Project, before: Release | None) -> str:
    """Returns where the environment stands afterwards."""
    name = project.environment_name
    if not before:
        target_of(project).switch({}, None)
        return f"No release is left in {name}."
    try:
        before.verify()
        _restore(project, before)
    except LoadsmithError as error:
        return f"Going back failed too: {error}\nWhen that is mended, run: loadsmith rollback --env {name}"
    return f"Release {before.version} is back in {name}."


def rollback(project: Project, observer: Observer) -> Outcome:
    name = project.environment_name
    none_earlier = UsageError(f"{name} has no earlier release to go back to. See `loadsmith release list`.")
    if not (recorded := promoted_release(project, verify=False)):
        raise none_earlier
    with recorded.runtime(project.environment).exclusive("promotion"):
        live = target_of(project).live_version()
        with Repository.open(project) as repository:
            versions = [each.version for each in standing(repository.log(name))]
            # A promotion that was killed may have switched the DAGs and recorded nothing.
            is_recorded = live is None or live in versions[-2:]
            if len(versions) < 1 + is_recorded:
                raise none_earlier
            release = repository.read(versions[-1 - is_recorded])
        runtime, switched_at = _checked_runtime(project, release, observer), datetime.now(UTC)
        changes = _restore(project, release)
        if is_recorded:
            with Repository.open(project) as repository:
                repository.record(name, "rollback", release.manifest)
        made = [change for change in changes if change.kind in ("rename", "redefine", "create", "add", "widen")]
        outcome = Outcome(name, release.version, versions[-1] if is_recorded else live, made)
        not_undone = (_not_undone(change, f"loadsmith promote {release.version} --to {name}") for change in changes)
        outcome.not_undone = [*filter(None, not_undone), "Rows that were loaded since stay as they are."]
        # Airflow may be the very thing that is in trouble, so the rollback doesn't depend on it.
        try:
            if airflow := _airflow_with_pools(project, release):
                airflow.confirm(release.dag_files, switched_at, observer)
            _start_stalling_loads(runtime, airflow, outcome)
        except LoadsmithError as error:
            raise LoadsmithError(f"Release {release.version} is back in {name}, but: {error}") from error
    return outcome


def _not_undone(change: Change, promoting: str) -> str | None:
    blocked = f"won't load until you {change.text}: {promoting} --approve {change.name}"
    consequences = {
        "create": "is back, but empty until its next load",
        "add": "is back, but its values are not",
        "drop": "stays in the warehouse, and is no longer loaded",
        "retype": "keeps its newer type",
        **dict.fromkeys(("rekey", "restart"), blocked),
    }
    return f"{change.name} {consequences[change.kind]}." if change.kind in consequences else None


def _restore(project: Project, release: Release) -> list[Change]:
    """Puts a release's DAGs back, and then its names and views. Drops nothing."""
    runtime = release.runtime(project.environment)
    runtime.is_going_back = True
    changes = plan_schema(runtime)
    target_of(project).switch(release.deployed(project.environment), release.version)
    apply_schema(runtime, [change for change in changes if not change.needs_approval])
    return changes


def _check_order(project: Project, repository: Repository, release: Release) -> None:
    order, name = project.promotion, project.environment_name
    if name not in order[1:]:
        return
    before = order[order.index(name) - 1]
    passed = [each for each in standing(repository.log(before)) if each.version == release.version]
    if not passed:
        raise LoadsmithError(
            f"Release {release.version} has not been in {before}, or was rolled back there, and {before} comes "
            f"before {name}. Run: loadsmith promote {release.version} --to {before}"
        )
    if passed[-1].digest != release.manifest.digest:
        raise LoadsmithError(f"Release {release.version} was altered after it was in {before}: its checksum differs.")


def _checked_runtime(project: Project, release: Release, observer: Observer) -> Runtime:
    if exposed := project.exposed_passwords(is_warning=False):
        raise InvalidProject(exposed)
    runtime = release.runtime(project.environment)
    runtime.observer = observer
    nodes = (node for node in runtime.graph.loads.values() if node.is_job or node.is_extract or not node.inputs)
    plans = (runtime.bundle.plan(node.id) for node in nodes)
    needed = {part.connection for plan in plans if (part := plan.extract or plan.job) and part.connection}
    if lacking := needed - project.environment.connections.keys():
        raise UsageError(
            f"Release {release.version} needs the connection {', '.join(sorted(lacking))}. "
            f"Add it to environments/{project.environment_name}.yaml."
        )
    return runtime


def _start_stalling_loads(runtime: Runtime, airflow: Airflow | None, outcome: Outcome) -> None:
    graph, now = runtime.graph, datetime.now(UTC)
    outcome.started = stalling_loads(graph, runtime.states(graph.loads), now)
    if airflow:
        for schedule in sorted({graph.schedule(load) for load in outcome.started}):
            airflow.trigger(batch_dag_id(graph.project, schedule), {"once": True})
    elif outcome.started:
        outcome.failed = {load: str(error) for load, error in runner.run(runtime, outcome.started, now).failed.items()}
