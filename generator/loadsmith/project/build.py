"""Compiles a project: for `validate` as it would be after a push, and otherwise as its metadata DB has it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from loadsmith.bundle import files as layout
from loadsmith.catalog.exchange import Exchange
from loadsmith.catalog.files import Files
from loadsmith.catalog.side import Side
from loadsmith.compile.captions import caption_of
from loadsmith.compile.compiler import Compiled, compile_model
from loadsmith.compile.connections import check_connections
from loadsmith.compile.dags import dag_files, pools
from loadsmith.compile.templates import Templates
from loadsmith.model.definitions import Model
from loadsmith.model.problems import InvalidProject, Problem, Ref, errors_in
from loadsmith.project.metadata import exchange, read_rows
from loadsmith.project.settings import Project


@dataclass(frozen=True)
class Build:
    model: Model
    compiled: Compiled
    templates: Templates
    problems: list[Problem]  # each with its place

    def bundle_files(self) -> dict[str, bytes]:
        assert self.compiled.graph is not None
        contents = {
            layout.plan_file(dialect, load): plan.to_json()
            for dialect, plans in self.compiled.plans.items()
            for load, plan in plans.items()
        } | {layout.GRAPH_FILE: self.compiled.graph.to_json()}
        needed_pools = json.dumps(pools(self.model, self.compiled.graph.project), indent=2).encode()
        return {name: layout.encode(data).encode() for name, data in contents.items()} | {
            layout.POOLS_FILE: needed_pools
        }

    def dag_files(self, project: Project) -> dict[str, bytes]:
        graph = self.compiled.graph
        assert graph is not None
        entities, reads = self.model.entities, self.compiled.loads
        captions = {load: caption_of(entities[node.entity], reads.get(load)) for load, node in graph.loads.items()}
        texts = dag_files(self.model, graph, captions, self.templates, has_alerts=project.has_alerts)
        return {name: text.encode() for name, text in texts.items()}


def validate(project: Project) -> Build:
    with exchange(project, writing=project.has_embedded_db) as pending:
        is_pushed = project.has_embedded_db and _push(pending)
    result = _compile_pending(project, pending)
    result.problems.extend(project.exposed_passwords(is_warning=True))
    for side, mend in (("database", "pull"), *([] if is_pushed or errors_in(result.problems) else [("files", "push")])):
        if names := [change.ref[1] for change in pending.changes if change.side == side]:
            has, lacks = ("the metadata DB", "the files") if side == "database" else ("the files", "the metadata DB")
            listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
            message = f"Edits of {listed} are in {has} but not in {lacks}. Run `loadsmith metadata {mend}`."
            result.problems.append(Problem(message, where="metadata", is_warning=True))
    return result


def push_if_embedded(project: Project) -> None:
    if project.has_embedded_db:
        with exchange(project, writing=True) as pending:
            if not _push(pending):
                raise InvalidProject(_compile_pending(project, pending).problems)


def build(project: Project, targets: Sequence[Project] = ()) -> Build:
    """From the metadata DB and nothing else. The files only lend their line numbers to problems.

    `targets` are the environments to build for, if not just the project's own.
    """
    rows = read_rows(project)
    files = cache(lambda: Files(project.root))

    def side_of(ref: Ref) -> Side:
        return files() if files().digests.get(ref) == rows.digests[ref] else rows

    result = _compile(
        project,
        Model.of(rows.objects, frozenset(rows.unreadable.keys() - rows.objects.keys())),
        rows.problems,
        side_of,
        targets,
    )
    if errors_in(result.problems):
        raise InvalidProject(result.problems)
    return result


def _push(pending: Exchange) -> bool:
    if pending.files.problems or pending.conflicts():
        return False
    pending.push()
    return True


def _compile_pending(project: Project, pending: Exchange) -> Build:
    files, rows = pending.files, pending.rows
    from_rows = {change.ref for change in pending.changes if change.side == "database"}

    def side_of(ref: Ref) -> Side:
        return rows if ref in from_rows else files

    refs = files.documents.keys() | rows.documents.keys()
    objects = {ref: side_of(ref).objects[ref] for ref in refs if ref in side_of(ref).objects}
    unreadable = {ref for ref in refs if ref in side_of(ref).unreadable} | files.perhaps_defined
    problems = [*files.problems, *(p for p in rows.problems if not p.ref or p.ref in from_rows), *pending.conflicts()]
    return _compile(project, Model.of(objects, frozenset(unreadable - objects.keys())), problems, side_of)


def _compile(
    project: Project,
    model: Model,
    problems: list[Problem],
    side_of: Callable[[Ref], Side],
    targets: Sequence[Project] = (),
) -> Build:
    environments = [each.environment for each in targets or [project]]
    dialects = sorted({environment.dialect for environment in environments})
    templates = Templates(project.root / "templates")
    compiled = compile_model(model, project.name, project.zone, project.dialect, dialects, templates)
    found = compiled.problems + [
        p for each in environments for p in check_connections(model, each.name, each.connections)
    ]
    placed = [problem.at(side_of(problem.ref).where(problem)) for problem in found if problem.ref]
    return Build(model, compiled, templates, sorted(dict.fromkeys([*problems, *placed]), key=_reading_order))


def _reading_order(problem: Problem) -> tuple[str, int]:
    file, _, line = problem.where.rpartition(":")
    return (file, int(line)) if line.isdecimal() else (problem.where, 0)
