"""Renders the DAG files: one for each start time, one for each subject area, and one-off reloads."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from loadsmith.bundle.graph import Graph, Node, batch_dag_id, publish_dag_id
from loadsmith.compile.captions import Caption
from loadsmith.compile.templates import Templates
from loadsmith.model.definitions import Model
from loadsmith.model.schedule import Schedule

# Absolute weights: with Airflow's own, a big batch's extracts would queue ahead of everything else.
_PRIORITIES = {"stage": 100, "dw": 200, "publish": 300}
_LONGEST_CHAIN = 98  # leaves a layer's top weight to an area's check
_SWEEP_MINUTES = 30
# A job enforces its own time-out, and needs time to stop what it has started.
_JOB_MARGIN_SECONDS = 120
# Airflow compiles a DAG file anew for every task, and a call takes far longer to compile than a line of text.
_MOST_CALLS = 100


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
    timeout: float | None  # in seconds

    @property
    def arguments(self) -> dict[str, object]:
        """For `Tasks.add`."""
        optional = {"after": self.after, "wakes": self.wakes, "pool": self.pool, "timeout": self.timeout}
        texts = {"description": self.description, "sql": self.sql}
        always = {"priority_weight": self.priority, "retries": self.retries, "owner": self.owner}
        return {name: value for name, value in (optional | always | texts).items() if value or name in always}

    @property
    def row(self) -> str:
        """For `Tasks.add_rows`. With no apostrophe in it, no text can end the string that it is written in."""
        return json.dumps({"task_id": self.id} | self.arguments).replace("'", r"\u0027")


def pools_of(limits: Mapping[str, int], project: str) -> dict[str, dict[str, object]]:
    """In the form that `airflow pools import` reads."""
    return {
        f"{project}.{source}": {"slots": slots, "description": f"Extracts from {source}"}
        for source, slots in limits.items()
    }


def dag_files(
    model: Model, graph: Graph, captions: Mapping[str, Caption], templates: Templates, *, has_alerts: bool
) -> dict[str, str]:
    """Each file's text by its name. They are the same in every environment."""
    batches: dict[Schedule, dict[str, list[Task]]] = defaultdict(lambda: defaultdict(list))
    priorities = _priorities(graph)
    tasks = {load: _scheduled_task(node, graph, captions[load], priorities[load]) for load, node in graph.loads.items()}
    for node in graph.loads.values():
        if node.source:
            batches[graph.sources[node.source]][node.source].append(tasks[node.id])

    files = {}

    def render(template: str, dag_id: str, **values: object) -> None:
        common = {"project": graph.project, "dag_id": dag_id, "has_alerts": has_alerts}
        files[f"{dag_id}.py"] = templates.render(f"airflow/{template}.py.j2", common | values)

    for schedule, by_source in sorted(batches.items()):
        sources = [(model.sources[name], by_source[name]) for name in sorted(by_source)]
        is_large = sum(map(len, by_source.values())) > _MOST_CALLS
        render("batch", batch_dag_id(graph.project, schedule), schedule=schedule, sources=sources, is_large=is_large)
    for area, loads in sorted(graph.area_loads.items()):
        # Each area sweeps at a minute of its own, so that they don't all take a worker at once.
        minute = zlib.crc32(area.encode()) % _SWEEP_MINUTES
        render(
            "publish",
            publish_dag_id(graph.project, area),
            area=model.areas[area],
            cutoffs=graph.areas[area],
            sweep=f"{minute}-59/{_SWEEP_MINUTES} * * * *",
            tasks=[tasks[load] for load in loads],
            check_priority=_PRIORITIES["publish"] + _LONGEST_CHAIN + 1,
        )
    if has_alerts:
        render("alerts", f"{graph.project}.alerts")
    return files


def reload_file(graph: Graph, dag_id: str, loads: Sequence[str], templates: Templates, *, has_alerts: bool) -> str:
    """A DAG of just these loads, whatever their batches and areas."""
    chosen, priorities, tasks = set(loads), _priorities(graph), []
    nearest: dict[str, set[str]] = {}  # the chosen loads that a load is, or reads through others
    in_areas = {area: own for area, all_ in graph.area_loads.items() if (own := [n for n in all_ if n in chosen])}
    for node in graph.loads.values():
        after = {load for read in node.inputs for load in nearest[read]}
        nearest[node.id] = {node.id} if node.id in chosen else after
        if node.id in chosen:
            # An area that this DAG publishes in is woken by its last task here, so that no load runs in both DAGs.
            wakes = _areas_of(graph, graph.readers[node.id]) - in_areas.keys()
            if node.area and in_areas[node.area][-1] == node.id:
                after, wakes = after.union(in_areas[node.area][:-1]), wakes | {node.area}
            tasks.append(_task(node, graph, Caption("", ""), priorities[node.id], sorted(after), wakes))
    values = {"project": graph.project, "dag_id": dag_id, "has_alerts": has_alerts, "tasks": tasks}
    return templates.render("airflow/reload.py.j2", values | {"is_large": len(tasks) > _MOST_CALLS})


def _priorities(graph: Graph) -> dict[str, int]:
    """By layer, and within one by the longest chain of loads that waits for each."""
    chains: dict[str, int] = {}
    for load in reversed(graph.loads):
        chains[load] = max((chains[reader] + 1 for reader in graph.readers[load]), default=0)
    return {load: _PRIORITIES[_layer(graph.loads[load])] + min(chain, _LONGEST_CHAIN) for load, chain in chains.items()}


def _layer(node: Node) -> str:
    if node.area:
        return "publish"
    return "stage" if node.is_extract or (node.is_job and not node.inputs) else "dw"


def _areas_of(graph: Graph, loads: Iterable[str]) -> set[str]:
    return {area for load in loads if (area := graph.loads[load].area)}


def _scheduled_task(node: Node, graph: Graph, caption: Caption, priority: int) -> Task:
    after = [load for load in node.inputs if graph.loads[load].area == node.area]
    wakes = _areas_of(graph, graph.readers[node.id]) - _areas_of(graph, [node.id])
    return _task(node, graph, caption, priority, after, wakes)


def _task(node: Node, graph: Graph, caption: Caption, priority: int, after: list[str], wakes: set[str]) -> Task:
    return Task(
        node.id,
        after,
        node.owner or graph.project,
        *caption,
        priority,
        f"{graph.project}.{node.source}" if node.is_extract and node.source in graph.max_parallel else None,
        node.retries,
        sorted(wakes),
        node.timeout and node.timeout + (_JOB_MARGIN_SECONDS if node.is_job else 0),
    )
