"""Reads an entity's tests: which entities they need, and what each compares."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from uuid import UUID

from sqlglot import exp

from loadsmith.compile.queries import Query, SqlMistake, line_of, parse_query, unknown_entity
from loadsmith.compile.shapes import Shape
from loadsmith.errors import suggest
from loadsmith.model.definitions import DataTest, Entity
from loadsmith.model.problems import Findings
from loadsmith.model.types import Column, ColumnType


@dataclass(frozen=True)
class Reference:
    entity: str
    columns: list[Column]
    referred: list[Column]


@dataclass
class ReadTest:
    test: DataTest
    findings: Findings
    query: Query | None = None
    outputs: list[str] = field(default_factory=list)
    targets: dict[str, tuple[str, str]] = field(default_factory=dict)  # by column: an entity, and perhaps its column
    references: list[Reference] = field(default_factory=list)

    @property
    def inputs(self) -> list[str]:
        return [*(self.query.inputs if self.query else ()), *(entity for entity, _ in self.targets.values())]

    def report(self, message: str, node: exp.Expr | None = None, line: int | None = None) -> None:
        self.findings.error(message, "sql", sql_line=line or line_of(node))


def read_tests(entity: Entity, findings: Findings, dialect: str, entities: Mapping[str, str]) -> list[ReadTest]:
    tests = []
    for position, test in enumerate(entity.tests):
        tests.append(read := ReadTest(test, findings.within("tests", position)))
        if test.sql:
            try:
                read.query = Query(parse_query(test.sql, dialect), dialect, entities, read.report)
            except SqlMistake as mistake:
                read.report(str(mistake), line=mistake.line)
        for column, written in test.references.items():
            name, referred = ".".join((parts := written.split(".", 2))[:2]).lower(), "".join(parts[2:])
            if name in entities:
                read.targets[column] = (entities[name], referred)
            else:
                read.findings.error(unknown_entity(name, entities), "references", column)
        if entity.extract and (others := set(read.inputs) - {entity.name}):
            read.findings.error(
                f"An extract waits for no other load, so its test can't read {min(others)}. "
                "Move the test to the entity that is loaded from this one."
            )
    return tests


def resolve_test(read: ReadTest, shape: Shape, shapes: Mapping[str, Shape]) -> None:
    test = read.test
    for kind in ("not_null", "unique", "accepted", "references"):
        for position, name in enumerate(names := getattr(test, kind)):
            _column(shape, name, read.findings.within(kind, name if isinstance(names, dict) else position))
    for name, values in test.accepted.items():
        type_ = (column := shape.by_name.get(name.lower())) and shape.type_of(column)
        for value in (value for value in values if type_ and not _can_hold(type_, value)):
            read.findings.error(f"{name} is {type_}, so it is never {value}. Mend the value.", "accepted", name)
    if any(name not in shapes for name in read.inputs):
        return
    if read.query and read.query.is_whole:
        try:
            read.outputs = [output.name for output in read.query.resolve(shapes)]
        except SqlMistake as mistake:
            read.report(str(mistake), line=mistake.line)
    pairs: dict[str, list[tuple[Column, Column]]] = defaultdict(list)
    for name, (entity, written) in read.targets.items():
        other, findings = shapes[entity], read.findings.within("references", name)
        own, referred = shape.by_name.get(name.lower()), _column(other, written or _implied(name, other), findings)
        if own and referred:
            pairs[entity].append((own, referred))
            if own.type and referred.type and own.type.family != referred.type.family:
                findings.error(f"{name} is {own.type}, but {entity}.{referred.name} is {referred.type}. Change one.")
    for entity, found in pairs.items():
        # Columns that refer to different columns of one entity are one key.
        is_one_key = len({referred for _, referred in found}) == len(found)
        for key in [found] if is_one_key else [[pair] for pair in found]:
            read.references.append(Reference(entity, [own for own, _ in key], [referred for _, referred in key]))


def _can_hold(type_: ColumnType, value: str) -> bool:
    """One warehouse would round such a value, and another fail on it."""
    if type_.is_integer or type_.kind == "decimal":
        decimals = rf"(\.\d{{0,{type_.scale}}}0*)?" if type_.kind == "decimal" else ""
        return bool(re.fullmatch(rf"-?\d+{decimals}", value))
    if type_.kind == "boolean":
        return value.lower() in ("true", "false")
    try:
        {"double": float, "date": date.fromisoformat, "uuid": UUID}.get(type_.kind, str)(value)
    except ValueError:
        return False
    return True


def _implied(name: str, other: Shape) -> str:
    key = other.entity.key
    return key[0] if len(key) == 1 and name.lower() not in other.by_name else name


def _column(shape: Shape, name: str, findings: Findings) -> Column | None:
    if (column := shape.by_name.get(name.lower())) not in shape.visible:
        mend = suggest(name, (each.name for each in shape.visible))
        findings.error(f"{name} is not one of the columns of {shape.entity.name}. {mend}")
    return column
