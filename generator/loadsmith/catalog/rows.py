"""Objects as rows of the metadata DB, and rows as objects."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from loadsmith.catalog.schema import MODEL_TABLES
from loadsmith.catalog.side import Side
from loadsmith.errors import suggest
from loadsmith.model.definitions import AS_ROLE, TEST_KINDS
from loadsmith.model.problems import Problem, Ref

Row = dict[str, Any]

SECTION_TABLES = {"sources": "source", "subject_areas": "subject_area", "entities": "entity"}
WHOLE_ENTITY = 0  # as a dependency's load_position
# Columns whose key in the files is a reserved word, or would mislead, in SQL.
_FILE_KEYS = {
    "table_name": "table",
    "source_table": "table",
    "file_pattern": "file",
    "from_entity": "from",
    "where_clause": "where",
}
_COLUMNS = {name: [column.name for column in table.columns] for name, table in MODEL_TABLES.items()}
_NOT_IN_FILES = ("entity", "position", "incremental_column", "lookback", "new_files")


def _row(table: str, data: Mapping[str, Any], **more: Any) -> tuple[str, Row]:
    return table, {name: data.get(_FILE_KEYS.get(name, name)) for name in _COLUMNS[table]} | more


def _data(table: str, row: Row) -> dict[str, Any]:
    names = (name for name in _COLUMNS[table] if name not in _NOT_IN_FILES)
    data = {_FILE_KEYS.get(name, name): row[name] for name in names if row.get(name) is not None}
    # An SQL client on Windows saves other line ends than a file's reader gives.
    return data | ({"sql": data["sql"].replace("\r\n", "\n")} if "sql" in data else {})


def rows_of(ref: Ref, document: dict[str, Any]) -> Iterator[tuple[str, Row]]:
    """Each row with its table's name."""
    section, entity = ref
    yield _row(SECTION_TABLES[section], document)
    for position, (name, attribute) in enumerate(document.get("columns", {}).items(), 1):
        yield _row("attribute", attribute, entity=entity, name=name, position=position)
    incremental = document.get("extract", {}).get("incremental", {})
    if "extract" in document:
        yield _row(
            "extract", document["extract"] | incremental, entity=entity, incremental_column=incremental.get("column")
        )
    for position, written in enumerate(document.get("hubs", ()), 1):
        hub, _, role = written.partition(AS_ROLE)
        yield "link_hub", {"entity": entity, "position": position, "hub": hub, "role": role or None}
    for position, name in enumerate(incremental.get("key") or document.get("key", ()), 1):
        yield "entity_key", {"entity": entity, "position": position, "attribute": name}
    for position, part in enumerate([document, *document.get("loads", ())], WHOLE_ENTITY):
        of_load = {"entity": entity, "load_position": position}
        if position != WHOLE_ENTITY:
            yield _row("load", part, entity=entity, position=position)
        for name, expression in part.get("map", {}).items():
            yield "mapping", of_load | {"attribute": name, "expression": expression}
        for name in part.get("depends_on", ()):
            yield "dependency", of_load | {"depends_on": name}
    for position, test in enumerate(document.get("tests", ()), 1):
        yield from _test_rows(entity, position, test)


def _test_rows(entity: str, position: int, test: dict[str, Any]) -> Iterator[tuple[str, Row]]:
    kind, bounds = next(kind for kind in TEST_KINDS if kind in test), test.get("row_count", {})
    counts = {"min_rows": bounds.get("min"), "max_rows": bounds.get("max")}
    yield _row("data_test", test | counts, entity=entity, position=position, kind=kind)
    of_test = {"entity": entity, "test_position": position}
    for place, name in enumerate(test[kind] if kind in ("not_null", "unique", "references") else (), 1):
        refers_to = test.get("references", {}).get(name)
        yield "data_test_attribute", of_test | {"position": place, "attribute": name, "refers_to": refers_to}
    accepted = ((name, value) for name, values in test.get("accepted", {}).items() for value in values)
    for place, (name, value) in enumerate(accepted, 1):
        yield "accepted_value", of_test | {"position": place, "attribute": name, "value": value}


def _test(row: Row, attributes: list[Row], values: list[Row]) -> dict[str, Any]:
    accepted = defaultdict(list)
    for each in values:
        accepted[each.get("attribute")].append(each.get("value"))
    details = {
        "accepted": dict(accepted),
        "references": {each.get("attribute"): each.get("refers_to") for each in attributes},
        "row_count": {"min": row.get("min_rows"), "max": row.get("max_rows")},
        "sql": _data("data_test", row).get("sql"),
    }
    kind = str(row.get("kind"))
    return {kind: details.get(kind, [each.get("attribute") for each in attributes]), "severity": row.get("severity")}


def place_of(table: str, row: Row) -> str:
    key = ", ".join(f"{column.name} = {row.get(column.name)}" for column in MODEL_TABLES[table].primary_key)
    return f"metadata DB, table {table}, row ({key})"


class Rows(Side):
    """The model as the metadata DB has it."""

    def __init__(self, tables: Mapping[str, list[Row]]) -> None:
        super().__init__()
        self._parts: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
        distinct = {table: list(self._distinct(table, rows)) for table, rows in tables.items()}
        wholes = {section: distinct.pop(table, []) for section, table in SECTION_TABLES.items()}
        entities = {row["name"] for row in wholes["entities"]}
        for table, rows in distinct.items():
            for row in rows:
                if row["entity"] in entities:
                    self._parts[row["entity"]][table].append(row)
                else:
                    mend = suggest(row["entity"], entities)
                    self._complain(table, row, f"No entity is named {row['entity']}. {mend} Or delete the row.")
        for section, rows in wholes.items():
            for row in rows:
                parts = self._entity(row["name"]) if section == "entities" else {}
                self.add((section, row["name"]), _data(SECTION_TABLES[section], row) | parts)

    def _complain(self, table: str, row: Row, message: str) -> None:
        self.problems.append(Problem(message, where=place_of(table, row)))

    def _distinct(self, table: str, rows: list[Row]) -> Iterator[Row]:
        """In an order of their own. Views have no keys to keep a row from coming twice."""
        key = [column.name for column in MODEL_TABLES[table].primary_key]
        seen = set()
        for row in sorted(
            rows, key=lambda row: (row.get("position") is None, row.get("position") or 0, str(row.get("name")))
        ):
            if (values := tuple(row.get(name) for name in key)) in seen or None in values:
                self._complain(table, row, f"Each row needs a {', '.join(key)} of its own. Mend or delete it.")
            else:
                seen.add(values)
                yield row

    def _entity(self, name: str) -> dict[str, Any]:
        parts = self._parts[name]
        data: dict[str, Any] = {
            "columns": {
                row["name"]: {key: row.get(key) for key in ("type", "description", "renamed_from", "track")}
                for row in parts["attribute"]
            },
            "key": [row.get("attribute") for row in parts["entity_key"]],
            "hubs": [AS_ROLE.join(filter(None, (row.get("hub"), row.get("role")))) for row in parts["link_hub"]],
        }
        for row in parts["extract"]:
            data["extract"] = _data("extract", row)
            if row.get("incremental_column") or row.get("new_files"):
                cursor = {"column": row.get("incremental_column"), "key": data.pop("key")}
                data["extract"]["incremental"] = cursor | {key: row.get(key) for key in ("lookback", "new_files")}
        loads = {row["position"]: _data("load", row) for row in parts["load"]}
        for row in self._within("mapping", parts, "load_position", loads):
            loads[row["load_position"]].setdefault("map", {})[row["attribute"]] = row.get("expression")
        holders = loads | {WHOLE_ENTITY: data}
        for row in self._within("dependency", parts, "load_position", holders):
            holders[row["load_position"]].setdefault("depends_on", []).append(row["depends_on"])
        tests: dict[int, tuple[Row, list[Row], list[Row]]] = {
            row["position"]: (row, [], []) for row in parts["data_test"]
        }
        for row in self._within("data_test_attribute", parts, "test_position", tests):
            tests[row["test_position"]][1].append(row)
        for row in self._within("accepted_value", parts, "test_position", tests):
            tests[row["test_position"]][2].append(row)
        data["loads"] = list(loads.values())
        data["tests"] = [_test(*rows) for rows in tests.values()]
        return data

    def _within(
        self, table: str, parts: dict[str, list[Row]], column: str, positions: Mapping[int, Any]
    ) -> Iterator[Row]:
        for row in parts[table]:
            if row[column] in positions:
                yield row
            else:
                whole = column.removesuffix("_position")
                self._complain(
                    table, row, f"{row['entity']} has no {whole} at position {row[column]}. Mend or delete the row."
                )

    def where(self, problem: Problem) -> str:
        assert problem.ref is not None
        section, name = problem.ref
        parts, of_entity = self._parts[name], {"entity": name}
        match problem.trail if section == "entities" else ():
            case ("columns", column, *_):
                return place_of("attribute", of_entity | {"name": column})
            case ("key", int(place)) | ("extract", "incremental", "key", int(place)):
                return place_of("entity_key", parts["entity_key"][place])
            case ("hubs", int(place)):
                return place_of("link_hub", parts["link_hub"][place])
            case ("extract", *_):
                return place_of("extract", of_entity)
            case ("loads", int(place), "map", column):
                return place_of(
                    "mapping", of_entity | {"load_position": parts["load"][place]["position"], "attribute": column}
                )
            case ("loads", int(place), *_):
                return place_of("load", parts["load"][place])
            case ("tests", int(place), *_):
                return place_of("data_test", parts["data_test"][place])
        return place_of(SECTION_TABLES[section], {"name": name})
