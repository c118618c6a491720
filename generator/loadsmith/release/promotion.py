"""Moves a release into an environment, or takes the environment back to the one before."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime

from loadsmith.bundle.graph import batch_dag_id
from loadsmith.errors import LoadsmithError, UsageError
from loadsmith.model.problems import InvalidProject
from loadsmith.project.settings import Project
from loadsmith.release.airflow_api import Airflow
from loadsmith.release.contents import Release
from loadsmith.release.repository import Repository, standing
from loadsmith.release.targets import target_of
from loadsmith.runtime import runner
from loadsmith.runtime.changes import Change
from loadsmith.runtime.context import Runtime
from loadsmith.runtime.readiness import stalling_loads
from loadsmith.runtime.schema import apply_schema, plan_schema, require_approval

Tell = Callable[[str], None]


@dataclass
class Outcome:
    environment: str
    version: str
    previous: str | None
    changes: list[Change] = field(default_factory=list)  # that were made
    not_undone: list[str] = field(default_factory=list)
    started: list[str] = field(default_factory=list)  # loads that no schedule would have run in time
    failed: dict[str, str] = field(default_factory=dict)  # of those


def promote(project: Project, version: str, approved: Collection[str], tell: Tell) -> Outcome:
    with Repository.open(project) as repository:
        release = repository.read(version)
        _check_order(project, repository, release)
    runtime = _checked_runtime(project, release)
    with runtime.exclusive("promotion"):
        changes = plan_schema(runtime)
        require_approval(changes, approved)
        target = target_of(project)
        outcome = Outcome(project.environment_name, release.version, target.live_version())
        airflow = Airflow(project.airflow.api) if project.airflow.api else None
        new_dags = [dag for dag in release.dag_files if airflow and not airflow.has_dag(dag)]
        if airflow:
            airflow.make_pools(release.pools)

        # First what the old release can live with. The rest waits until its DAGs are gone, and
        # what can't be undone waits until the new ones have imported.
        harmless = [change for change in changes if not change.needs_approval]
        entities = {*runtime.graph.entity_loads, *(change.entity for change in changes)}
        apply_schema(
            runtime,
            harmless,
            entities - _reached_by(runtime, changes, lambda c: c.needs_approval or c.kind == "rename"),
        )
        switched_at = datetime.now(UTC)
        target.switch(release.deployed(project.environment), release.version)
        try:
            apply_schema(
                runtime,
                harmless,
                _reached_by(runtime, changes, lambda c: c.kind == "rename")
                - _reached_by(runtime, changes, lambda c: c.needs_approval),
            )
            if airflow:
                airflow.confirm(release.dag_files, switched_at, tell)
        except LoadsmithError as error:
            with Repository.open(project) as repository:
                before = repository.read(outcome.previous) if outcome.previous else None
            _restore(project, before)
            is_as_before = f"Release {before.version} is back in" if before else "No release is left in"
            raise LoadsmithError(f"{error}\n{is_as_before} {project.environment_name}.") from error
        with Repository.open(project) as repository:
            if [each.version for each in standing(repository.log(project.environment_name))[-1:]] != [release.version]:
                repository.record(project.environment_name, "promote", release.manifest)
        apply_schema(runtime, changes, _reached_by(runtime, changes, lambda c: c.needs_approval))
        outcome.changes = [change for change in changes if change.kind not in ("drift", "reshape")]
        for dag in new_dags if airflow else ():
            assert airflow is not None
            airflow.unpause(dag)
        _start_stalling_loads(runtime, airflow, outcome)
    return outcome


def rollback(project: Project, tell: Tell) -> Outcome:
    name = project.environment_name
    with Repository.open(project) as repository:
        any_release = repository.read("latest", verify=False)
    with any_release.runtime(project.environment).exclusive("promotion"):
        live = target_of(project).live_version()
        with Repository.open(project) as repository:
            versions = [each.version for each in standing(repository.log(name))]
            # A promotion that was killed may have switched the DAGs and recorded nothing.
            is_recorded = live is None or live in versions[-2:]
            if len(versions) < 1 + is_recorded:
                raise UsageError(f"{name} has no earlier release to go back to. See `loadsmith release list`.")
            release = repository.read(versions[-1 - is_recorded])
        _checked_runtime(project, release)
        airflow = Airflow(project.airflow.api) if project.airflow.api else None
        if airflow:
            airflow.make_pools(release.pools)
        switched_at = datetime.now(UTC)
        changes = _restore(project, release)
        if is_recorded:
            with Repository.open(project) as repository:
                repository.record(name, "rollback", release.manifest)
        if airflow:
            airflow.confirm(release.dag_files, switched_at, tell)
    outcome = Outcome(name, release.version, versions[-1] if is_recorded else live)
    outcome.changes = [change for change in changes if change.kind in ("rename", "create", "add", "widen")]
    outcome.not_undone = [*filter(None, map(_not_undone, changes)), "Rows that were loaded since stay as they are."]
    return outcome


def _not_undone(change: Change) -> str | None:
    consequences = {
        "create": "is back, but empty until its next load",
        "add": "is back, but its values are not",
        "drop": "stays in the warehouse, and is no longer loaded",
        "retype": "keeps its newer type",
        **dict.fromkeys(("rekey", "restart"), f"won't load until `loadsmith apply` is approved to {change.text}"),
    }
    return f"{change.name} {consequences[change.kind]}." if change.kind in consequences else None


def _restore(project: Project, release: Release | None) -> list[Change]:
    """Puts a release's DAGs back, and then its names. Drops nothing."""
    target = target_of(project)
    if not release:
        target.switch({}, None)
        return []
    target.switch(release.deployed(project.environment), release.version)
    changes = plan_schema(runtime := release.runtime(project.environment))
    apply_schema(runtime, [change for change in changes if not change.needs_approval], runtime.graph.entity_loads)
    return changes


def _check_order(project: Project, repository: Repository, release: Release) -> None:
    order, name = project.settings.promotion, project.environment_name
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


def _checked_runtime(project: Project, release: Release) -> Runtime:
    if exposed := project.exposed_passwords(is_warning=False):
        raise InvalidProject(exposed)
    runtime = release.runtime(project.environment)
    extracts = (runtime.bundle.plan(node.id).extract for node in runtime.graph.loads.values() if not node.inputs)
    if lacking := {extract.connection for extract in extracts if extract} - project.environment.connections.keys():
        raise UsageError(
            f"Release {release.version} needs the connection {', '.join(sorted(lacking))}. "
            f"Add it to environments/{project.environment_name}.yaml."
        )
    return runtime


def _reached_by(runtime: Runtime, changes: list[Change], matters: Callable[[Change], bool]) -> set[str]:
    """The entities with such a change, and those that read them."""
    graph, entities = runtime.graph, {change.entity for change in changes if matters(change)}
    loads = graph.downstream(node.id for entity in entities for node in graph.entity_loads.get(entity, ()))
    return entities | {graph.loads[load].entity for load in loads}


def _start_stalling_loads(runtime: Runtime, airflow: Airflow | None, outcome: Outcome) -> None:
    graph, now = runtime.graph, datetime.now(UTC)
    outcome.started = stalling_loads(graph, runtime.states(graph.loads), now)
    if airflow:
        for schedule in sorted({graph.schedule(load) for load in outcome.started}):
            airflow.trigger(batch_dag_id(graph.project, schedule), {"once": True})
    elif outcome.started:
        outcome.failed = {load: str(error) for load, error in runner.run(runtime, outcome.started, now).failed.items()}
