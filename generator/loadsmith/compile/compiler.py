"""From the model to a graph and plans, or to every problem that stands in the way."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from loadsmith.bundle.graph import DEFAULT_RETRIES, Graph, Node
from loadsmith.bundle.plan import ExtractPlan, Plan, current_view_name
from loadsmith.compile.checks import check_definitions
from loadsmith.compile.columns import check_mapping, check_shape, declared_shape, derived_shape
from loadsmith.compile.data_tests import ReadTest, read_tests, resolve_test
from loadsmith.compile.extracts import batch_kind, plan_extract
from loadsmith.compile.loads import ReadLoad, read_loads, resolve
from loadsmith.compile.placement import (
    check_date_slices,
    check_window_inputs,
    in_order,
    order_areas,
    place_loads,
    warn_of_split_nights,
)
from loadsmith.compile.plans import Planner
from loadsmith.compile.queries import SqlMistake
from loadsmith.compile.relations import Relations
from loadsmith.compile.shapes import Shape
from loadsmith.compile.templates import Templates
from loadsmith.compile.vault import inherited_hashes, parents, with_hashes
from loadsmith.model.definitions import Entity, Model
from loadsmith.model.durations import parse_duration
from loadsmith.model.problems import Findings, Problem, errors_in
from loadsmith.model.schedule import Schedule
from loadsmith.warehouses import DIALECTS

_DECIDE_ROWS = {
    *("table", "extract", "pattern", "key", "order_by", "tests"),
    *("changed_at", "deleted_when", "partition_by", "parent", "hubs"),
}


@dataclass
class Compiled:
    problems: list[Problem]
    graph: Graph | None = None  # None if any problem is an error
    plans: dict[str, dict[str, Plan]] = field(default_factory=dict)  # by dialect, then load
    loads: dict[str, ReadLoad] = field(default_factory=dict)  # all but the extracts


def compile_model(
    model: Model, project: str, zone: str, sql_dialect: str, warehouses: Iterable[str], templates: Templates
) -> Compiled:
    compiler = _Compiler(model, zone, sql_dialect)
    compiled = Compiled(compiler.problems, loads={read.id: read for read in compiler.all_loads})
    if errors_in(compiled.problems) or model.unreadable:
        for warehouse in warehouses:
            compiler.check_translations(warehouse)
        return compiled
    graph = compiler.graph(project, templates)
    warn_of_split_nights(graph, compiled.problems)
    check_date_slices(graph, compiler.shapes, compiled.problems)
    compiled.plans = {warehouse: compiler.plans(warehouse, templates) for warehouse in warehouses}
    for plans in list(compiled.plans.values())[:1]:
        check_window_inputs(graph, plans, compiled.problems)
    compiled.graph = None if errors_in(compiled.problems) else graph
    return compiled


class _Compiler:
    def __init__(self, model: Model, zone: str, sql_dialect: str) -> None:
        self._model = model
        self._zone = zone
        self.problems = check_definitions(model)
        names = [*model.entities, *(name for section, name in model.unreadable if section == "entities")]
        # A satellite's current view is read like an entity, and is there once the satellite has loaded.
        satellites = {current_view_name(name): name for name, e in model.entities.items() if e.pattern == "satellite"}
        by_folded = {name.lower(): name for name in (*satellites, *sorted(names))}
        self._loads = {
            entity.name: read_loads(entity, self._findings(entity), sql_dialect, by_folded)
            for entity in model.entities.values()
        }
        self.all_loads = [read for loads in self._loads.values() for read in loads]
        self._tests = {
            entity.name: read_tests(entity, self._findings(entity), sql_dialect, by_folded)
            for entity in model.entities.values()
        }
        for read in self.all_loads:
            tested = (satellites.get(name, name) for test in self._tests[read.entity.name] for name in test.inputs)
            inputs = (*(satellites.get(n, n) for n in read.inputs), *(n for n in tested if n != read.entity.name))
            read.inputs = tuple(dict.fromkeys(inputs))
        self._parents = {
            name: [by_folded.get(parent.lower(), "") for parent in parents(entity)]
            for name, entity in model.entities.items()
        }
        # Those that hold a row for the zero key, so that a join to them loses no row.
        self._referred = {name for read in self.all_loads if read.query for name in read.query.dimensions}
        self._referred |= {hub for name, hubs in self._parents.items() if model.entities[name].hubs for hub in hubs}
        reads = {
            name: [*(each for read in loads for each in read.inputs), *self._parents[name]]
            for name, loads in self._loads.items()
        }
        self._order = in_order(reads, self._report_cycle)
        self._extracts: dict[str, ExtractPlan] = {}
        self.shapes = {
            entity.name: declared_shape(entity, self._findings(entity))
            for entity in model.entities.values()
            if entity.columns
        }
        for name in self._order:
            self._analyse(model.entities[name])
        self._places = place_loads(model, self._order, self._loads)
        self._areas = order_areas(self._loads, self._places)

    def _findings(self, entity: Entity) -> Findings:
        return Findings(self.problems, entity.ref)

    def _report_cycle(self, cycle: list[str]) -> None:
        read = next((read for read in self._loads[cycle[0]] if cycle[1] in read.inputs), None)
        report = read.report if read else self._findings(self._model.entities[cycle[0]]).error
        report(f"Entities read each other in a cycle: {' -> '.join(cycle)}. Remove one of these reads.")

    def _analyse(self, entity: Entity) -> None:
        findings, shapes = self._findings(entity), self.shapes
        inherited = inherited_hashes(entity, [shapes.get(name) for name in self._parents[entity.name]], findings)
        if inherited is None:
            shapes.pop(entity.name, None)
            return
        business_key = [part for each in inherited for part in each.parts]
        names = [part.name for part in business_key]
        resolved = [read for read in self._loads[entity.name] if resolve(read, shapes, names)]
        shape = shapes.get(entity.name)
        if resolved:
            shape = derived_shape(shape or Shape(entity, ()), resolved[0], business_key)
        if not shape:
            return
        shapes[entity.name] = shape = with_hashes(shape, inherited, findings)
        if entity.pattern == "satellite":
            shapes.setdefault(current_view_name(entity.name), shape.current_view())
        check_shape(shape, findings)
        for test in self._tests[entity.name]:
            resolve_test(test, shape, shapes)
        if entity.extract and (source := self._model.sources.get(entity.source or "")):
            self._extracts[entity.name] = plan_extract(shape, source, self._zone, findings)
        for read in resolved:
            check_mapping(read, shape, shapes, findings)
            assert read.query is not None
            if entity.pattern == "view" and read.query.uses_window:
                read.report("A view has no window. Use the pattern replace or append.")
            if entity.pattern == "partition" and not read.query.uses_window and self._is_windowed(read.main):
                read.report(
                    f"{read.main} holds every window, so all but the latest would lie outside the slice. Add where: "
                    f"{entity.partition_by} >= {{{{ window_start }}}} and {entity.partition_by} < {{{{ window_end }}}}"
                )
            for name in read.query.inputs:
                extract = shapes[name].entity.extract
                if extract and extract.incremental and not extract.incremental.key and name != read.consumes:
                    read.findings.warn(
                        f"{name} is incremental and has no key, so this load sees each version of a changed row. "
                        "If its rows ever change, give it a key."
                    )

    def _is_windowed(self, name: str) -> bool:
        return name in self._extracts and batch_kind(self._extracts[name]) == "window"

    def graph(self, project: str, templates: Templates) -> Graph:
        model = self._model
        nodes: dict[str, Node] = {}
        load_ids: dict[str, list[str]] = {}
        for name in self._order:
            entity = model.entities[name]
            found: dict[str, ReadLoad | None] = {read.id: read for read in self._loads[name]}
            found = found or {name: None}
            load_ids[name] = list(found)
            for load, read in found.items():
                inputs = sorted(each for name in (read.inputs if read else ()) for each in load_ids[name])
                place, digest = self._places[load], self._digest(entity, read, templates)
                group = model.areas[place.area] if place.area else model.sources[place.source or ""]
                owner = entity.owner or group.owner or ""
                identity = (read.name, next(iter(read.inputs), "")) if read else ("extract", "")
                nodes[load] = Node(
                    load,
                    name,
                    *identity,
                    place.source,
                    place.area,
                    tuple(inputs),
                    digest,
                    owner,
                    not read,
                    DEFAULT_RETRIES if (retries := getattr(group, "retries", None)) is None else retries,
                )
        areas = [model.areas[name] for name in self._areas]
        sources = {name: Schedule.of(s.schedule, s.timezone or self._zone) for name, s in model.sources.items()}
        cutoffs = {area.name: Schedule.of(area.cutoff, area.timezone or self._zone) for area in areas}
        deadlines = {area.name: parse_duration(area.deadline).total_seconds() for area in areas if area.deadline}
        release = _digest([project, self._zone, repr((sources, cutoffs)), [vars(node) for node in nodes.values()]])
        return Graph(
            project,
            self._zone,
            release,
            sources,
            cutoffs,
            deadlines,
            nodes,
            {area.name: area.owner or "" for area in areas},
            {name: source.max_parallel for name, source in model.sources.items() if source.max_parallel},
        )

    def _digest(self, entity: Entity, read: ReadLoad | None, templates: Templates) -> str:
        """Of all that decides a load's rows, on any warehouse. Descriptions and owners are no part of it."""
        inputs = [self.shapes[name].entity for name in (read.query.inputs if read and read.query else ())]
        untracked = [name for name, attribute in entity.columns.items() if not attribute.track]
        # Left out unless they are set, as another digest makes a load count as edited.
        referred = [
            each.name for each in (entity, *(inputs if entity.pattern == "view" else ())) if each.name in self._referred
        ]
        derived = {"untracked": untracked, "referred": referred}
        return _digest(
            [
                entity.model_dump(include=_DECIDE_ROWS, exclude_defaults=True)
                | {name: value for name, value in derived.items() if value},
                [(column.name, str(column.type)) for column in self.shapes[entity.name].given],
                read and read.load.model_dump(include={"from_", "sql", "map", "where"}, exclude_defaults=True),
                [(each.table_name, each.load_pattern) for each in inputs],
                templates.sql_overrides,
                self._zone,
            ]
        )

    def plans(self, warehouse: str, templates: Templates) -> dict[str, Plan]:
        relations = Relations(DIALECTS[warehouse], self.shapes, self._referred, self._zone)
        planner = Planner(relations, templates, self._extracts, self._tests)
        for test in (test for tests in self._tests.values() for test in tests):
            with _translating(test, warehouse):
                if test.query:
                    relations.translate(test.query)
        if errors_in(self.problems):
            self.check_translations(warehouse)
            return {}
        plans = {name: planner.extract(self.shapes[name]) for name in self._extracts}
        for read in self.all_loads:
            with _translating(read, warehouse):
                plans[read.id] = planner.load(read, self._loads[read.entity.name])
        return plans

    def check_translations(self, warehouse: str) -> None:
        """Where other mistakes keep plans from being made, so that one run finds these too."""
        relations = Relations(DIALECTS[warehouse], self.shapes, self._referred, self._zone)
        for read in self.all_loads:
            with _translating(read, warehouse):
                if read.outputs:
                    relations.query(read)


@contextmanager
def _translating(read: ReadLoad | ReadTest, warehouse: str) -> Iterator[None]:
    try:
        yield
    except SqlMistake as mistake:
        cause = str(mistake).rstrip(".")
        read.report(f"The SQL can't be translated for {warehouse}: {cause}. Write that part another way.")


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
