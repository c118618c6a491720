"""Renders the DAG files: one for each start time, and one for each subject area."""

import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from loadsmith.bundle.graph import Graph, Node, batch_dag_id
from loadsmith.compile.captions import Caption
from loadsmith.compile.templates import Templates
from loadsmith.model.definitions import Model
from loadsmith.model.schedule import Schedule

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


def dag_files(
    model: Model, graph: Graph, captions: Mapping[str, Caption], templates: Templates, *, has_alerts: bool
) -> dict[str, str]:
    """Each file's text by its name. They are the same in every environment."""
    batches: dict[Schedule, dict[str, list[Task]]] = defaultdict(lambda: defaultdict(list))
    tasks = {node.id: _task(node, graph, captions[node.id]) for node in graph.loads.values()}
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


def _task(node: Node, graph: Graph, caption: Caption) -> Task:
    return Task(
        node.id,
        [load for load in node.inputs if graph.loads[load].area == node.area],
        node.owner or graph.project,
        *caption,
        _PRIORITIES["publish" if node.area else node.entity.partition(".")[0]],
        f"{graph.project}.{node.source}" if node.is_extract and node.source in graph.max_parallel else None,
        node.retries,
        sorted({area for load in graph.readers[node.id] if (area := graph.loads[load].area) and area != node.area}),
    )
