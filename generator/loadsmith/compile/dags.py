"""Renders the DAG files: one for each start time, and one for each subject area."""

import zlib
from collections import defaultdict
from dataclasses import dataclass

from loadsmith.bundle.graph import Graph, Node, batch_dag_id
from loadsmith.compile.compiler import Compiled
from loadsmith.compile.templates import Templates
from loadsmith.model.definitions import Entity, Load, Model
from loadsmith.model.schedule import Schedule
from loadsmith.warehouses.duckdb.dialect import DuckDbDialect

DEFAULT_RETRIES = 2
# Absolute weights: with Airflow's own, a big batch's extracts would queue ahead of everything else.
_PRIORITIES = {"stage": 100, "dw": 200, "publish": 300}
_SWEEP_MINUTES = 30


@dataclass(frozen=True)
class Task:
    id: str
    after: list[str]
    owner: str
    description: str
    sql: str
    priority: int
    pool: str | None
    retries: int
    wakes: list[str]  # the areas that read it


def pools(model: Model, project: str) -> dict[str, dict[str, object]]:
    """In the form that `airflow pools import` reads."""
    return {
        f"{project}.{source.name}": {"slots": source.max_parallel, "description": f"Extracts from {source.name}"}
        for source in model.sources.values()
        if source.max_parallel
    }


def dag_files(model: Model, compiled: Compiled, templates: Templates, *, has_alerts: bool) -> dict[str, str]:
    """Each file's text by its name. They are the same in every environment."""
    graph = compiled.graph
    assert graph is not None
    batches: dict[Schedule, dict[str, list[Task]]] = defaultdict(lambda: defaultdict(list))
    tasks = {node.id: _task(node, graph, model, compiled) for node in graph.loads.values()}
    for node in graph.loads.values():
        if node.source:
            batches[graph.sources[node.source]][node.source].append(tasks[node.id])

    files = {}

    def render(template: str, dag_id: str, **values: object) -> None:
        common = {"project": graph.project, "dag_id": dag_id, "has_alerts": has_alerts}
        files[f"{dag_id}.py"] = templates.render(f"airflow/{template}.py.j2", common | values)

    for schedule, by_source in sorted(batches.items()):
        sources = [(model.sources[name], by_source[name]) for name in sorted(by_source)]
        render("batch", batch_dag_id(graph.project, schedule), schedule=schedule, sources=sources)
    for area, loads in sorted(graph.area_loads.items()):
        # Each area sweeps at a minute of its own, so that they don't all take a worker at once.
        minute = zlib.crc32(area.encode()) % _SWEEP_MINUTES
        render(
            "publish",
            f"{graph.project}.publish.{area}",
            area=model.areas[area],
            cutoffs=graph.areas[area],
            sweep=f"{minute}-59/{_SWEEP_MINUTES} * * * *",
            tasks=[tasks[load] for load in loads],
        )
    if has_alerts:
        render("alerts", f"{graph.project}.alerts")
    return files


def _task(node: Node, graph: Graph, model: Model, compiled: Compiled) -> Task:
    entity, source = model.entities[node.entity], model.sources.get(node.source or "")
    read = compiled.loads.get(node.id)
    return Task(
        node.id,
        [load for load in node.inputs if graph.loads[load].area == node.area],
        node.owner or graph.project,
        entity.description or "",
        _modelers_sql(entity, read.load if read else None, [o.name for o in read.outputs.values()] if read else []),
        _PRIORITIES["publish" if node.area else entity.layer],
        f"{graph.project}.{source.name}" if source and source.max_parallel and entity.extract else None,
        source.retries if source and source.retries is not None else DEFAULT_RETRIES,
        sorted({area for load in graph.readers[node.id] if (area := graph.loads[load].area) and area != node.area}),
    )


def _modelers_sql(entity: Entity, load: Load | None, outputs: list[str]) -> str:
    """What the load reads, in logical names. The statements that a run executes are in its task's log."""
    written = load or entity.extract
    if written and written.sql:
        return written.sql.strip()
    mapped = {target.lower(): sql for target, sql in load.map.items()} if load else {}
    values = [
        f"{mapped[name.lower()]} AS {_quoted(name)}" if name.lower() in mapped else _quoted(name)
        for name in entity.columns or [name for name in outputs if not name.startswith("_")]
    ]
    origin = load.from_ if load else entity.extract and (entity.extract.table or repr(entity.extract.file))
    return f"SELECT {', '.join(values)}\nFROM {origin}" + (f"\nWHERE {load.where}" if load and load.where else "")


def _quoted(name: str) -> str:
    return name if name.isidentifier() else DuckDbDialect().quote(name)
