"""Writes a one-off DAG that runs some loads again, with a bundle of its own."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path

from loadsmith.bundle import files as layout
from loadsmith.compile.dags import pools_of, reload_file
from loadsmith.compile.templates import Templates
from loadsmith.disk import write_atomically, write_files
from loadsmith.errors import UsageError
from loadsmith.model.problems import InvalidProject
from loadsmith.project.generate import Generated
from loadsmith.project.settings import Project
from loadsmith.runtime.context import Runtime
from loadsmith.runtime.selection import select

_LONGEST_NAME = 80


def generate_reload(project: Project, runtime: Runtime, selectors: Sequence[str], dags_folder: Path) -> Generated:
    """Writes <dag id>.py and the folder <dag id>, and touches nothing else."""
    if exposed := project.exposed_passwords(is_warning=False):
        raise InvalidProject(exposed)
    graph, environment = runtime.graph, runtime.environment
    if not (loads := select(graph, selectors).loads):
        raise UsageError(f"There is no load in {', '.join(selectors)} to reload. Name a source that has an entity.")
    dag_id = f"{project.name}.reload.{_name(selectors)}"
    text = reload_file(graph, dag_id, loads, Templates(project.root / "templates"), has_alerts=bool(environment.slack))
    sources = {graph.loads[load].source for load in loads if graph.loads[load].is_extract}
    pools = pools_of({source: slots for source, slots in graph.max_parallel.items() if source in sources}, project.name)

    # A load also reads the plans of its neighbours.
    plans = {layout.plan_file(environment.dialect, load): runtime.bundle.plan(load) for load in graph.loads}
    files = {name: layout.encode(plan.to_json()).encode() for name, plan in plans.items()} | {
        layout.GRAPH_FILE: layout.encode(graph.to_json()).encode(),
        layout.SETTINGS_FILE: layout.settings_file(environment),
        layout.POOLS_FILE: json.dumps(pools, indent=2).encode(),
    }
    write_files(folder := dags_folder / dag_id / layout.folder_name(project.name), files)
    write_atomically(dags_folder / f"{dag_id}.py", text.encode())
    release = environment.release or graph.release
    return Generated(release, [dag_id], len(loads), folder / layout.POOLS_FILE if pools else None)


def _name(selectors: Sequence[str]) -> str:
    """+dw.a gives to_dw.a, and dw.a+ gives dw.a_on."""
    parts = (re.sub(r"\+$", "_on", re.sub(r"^\+", "to_", selector)) for selector in sorted(set(selectors)))
    name = "-".join(parts)
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
