"""Reads YAML with every value as the text that was typed, and with each part's place in the file."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import yaml

from loadsmith.catalog.folder import MAX_FILE_BYTES, content_of
from loadsmith.model.problems import Problem, Trail

MAX_DEPTH = 40
# Aliases can make a small file stand for a huge one.
MAX_VALUES = 5_000_000

_NULLS = ("", "~", "null", "Null", "NULL")
_MERGE = "<<"


@dataclass(slots=True)
class Node:
    kind: Literal["scalar", "list", "mapping", "alias"]
    start: Any  # the parser's marks, with a line and a column
    end: Any
    text: str = ""
    style: str = ""  # a scalar's quote or block sign; "flow" for a collection in brackets
    children: list["Node"] = field(default_factory=list)  # a mapping's keys and values by turns; an alias's target
    size: int = 1

    @property
    def line(self) -> int:
        return int(self.start.line) + 1

    @property
    def entries(self) -> list[tuple["Node", "Node"]]:
        return list(zip(self.children[::2], self.children[1::2], strict=True))


class _Refused(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class YamlFile:
    def __init__(self, name: str, content: bytes) -> None:
        """`name` is how messages call the file."""
        self.name = name
        self.content = content
        self.text = ""
        self.problems: list[Problem] = []
        self.root: Node | None = None
        self.data: Any = None
        self.is_readable = False
        try:
            if len(content) > MAX_FILE_BYTES:
                raise _Refused(1, f"The file is larger than {MAX_FILE_BYTES >> 20} MB. Split it.")
            self.text = content.decode("utf-8-sig").replace("\r\n", "\n")
            self.root = _compose(self.text)
        except UnicodeDecodeError as error:
            self._complain(content.count(b"\n", 0, error.start) + 1, "The file is not UTF-8 text. Save it as UTF-8.")
        except _Refused as error:
            self._complain(error.line, str(error))
        except yaml.YAMLError as error:
            self._complain(*self._explain(error))
        else:
            self.is_readable = True
            self.data = self.root and self._plain(self.root)

    @classmethod
    def read(cls, path: Path, root: Path) -> "YamlFile":
        name = path.relative_to(root).as_posix()
        return cls(name, content_of(root, name))

    def find(self, trail: Trail) -> tuple[int, Node | None]:
        """The line of the last part of the trail that the file has, and the node if it has them all."""
        node = self.root
        line = node.line if node else 1
        for step in trail:
            while node and node.kind == "alias":
                node = node.children[0]
            if not node:
                break
            if node.kind == "mapping" and isinstance(step, str):
                key, node = next((entry for entry in node.entries if entry[0].text == step), (None, None))
                line = key.line if key else line
            elif node.kind == "list" and isinstance(step, int):
                node = node.children[step] if step < len(node.children) else None
                line = node.line if node else line
            elif step != 0:  # a list of one may be written as that one
                node = None
        return line, node

    def where(self, trail: Trail, sql_line: int | None = None) -> str:
        line, node = self.find(trail)
        if sql_line and node and node.style == "|":
            line = node.line + sql_line
        return f"{self.name}:{line}"

    def offset(self, mark: Any) -> int:
        starts = self._line_starts
        return starts[mark.line] + int(mark.column) if mark.line < len(starts) else len(self.text)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("[\n\r\x85\u2028\u2029]", self.text))]

    def _complain(self, line: int, message: str) -> None:
        self.problems.append(Problem(message, where=f"{self.name}:{line}"))

    def _explain(self, error: yaml.YAMLError) -> tuple[int, str]:
        if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
            position = getattr(error, "position", 0)
            return self.content.count(b"\n", 0, position) + 1, "The file holds a control character. Remove it."
        line = error.problem_mark.line + 1
        start = self.offset(error.problem_mark)
        mend = "Check the indentation and brackets, and put quotes around text with : # { } [ ] or a leading *."
        up_to_fault = self.text[self.text.rfind("\n", 0, start) + 1 : start + 1]
        if "\t" in up_to_fault:
            mend = "Indent with spaces, not tabs."
        elif up_to_fault == "`":
            mend = "Remove the lines of ``` that were copied with it."
        elif (blank := self.text.rfind("\xa0", 0, start + 1)) >= 0 and self.text.count("\n", blank, start) <= 1:
            line = self.text.count("\n", 0, blank) + 1
            mend = "This line has a no-break space, as text from a web page may. Type a plain space there."
        return line, f"The YAML can't be read: {error.problem}. {mend}"

    def _plain(self, node: Node) -> Any:
        if node.kind == "scalar":
            return None if not node.style and node.text in _NULLS else node.text
        if node.kind == "alias":
            return self._plain(node.children[0])
        if node.kind == "list":
            return [self._plain(child) for child in node.children]
        data: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for key, value in self._rejoined(node) if node.style else node.entries:
            plain = self._plain(value)
            if key.kind != "scalar":
                self._complain(key.line, "Text that starts with { or [ needs quotes around it. Add them.")
            elif key.text == _MERGE and not key.style:
                for other in plain if isinstance(plain, list) else [plain]:
                    merged = other | merged if isinstance(other, dict) else merged
            elif key.text in data:
                self._complain(key.line, f"{key.text} is given twice, here and on line {lines[key.text]}. Keep one.")
            else:
                data[key.text], lines[key.text] = plain, key.line
        return merged | data

    def _rejoined(self, node: Node) -> list[tuple[Node, Node]]:
        """In braces a comma ends a value, so the rest of `decimal(12,2)` reads as a key without one."""
        entries: list[tuple[Node, Node]] = []
        split: dict[int, Node] = {}
        for key, value in node.entries:
            has_colon = ":" in self.text[self.offset(key.end) : self.offset(value.end) + 1]
            if entries and value.kind == "scalar" and not (value.text or value.style or has_colon):
                name, before = entries[-1]
                whole = self.text[self.offset(before.start) : self.offset(key.end)]
                entries[-1] = (name, Node("scalar", before.start, key.end, whole, '"'))
                split[len(entries) - 1] = name
            else:
                entries.append((key, value))
        for position, name in split.items():
            whole = entries[position][1].text
            self._complain(name.line, f'In braces, a comma splits {whole} in two. Quote it: {name.text}: "{whole}".')
        return entries


def _compose(text: str) -> Node | None:
    top = Node("list", None, None)
    open_nodes = [top]
    anchors: dict[str, Node] = {}
    for event in iter(yaml.CBaseLoader(text).get_event, None):
        parent = open_nodes[-1]
        if isinstance(event, yaml.ScalarEvent):
            node = Node("scalar", event.start_mark, event.end_mark, event.value, event.style or "")
        elif isinstance(event, yaml.CollectionStartEvent):
            kind: Literal["mapping", "list"] = "mapping" if isinstance(event, yaml.MappingStartEvent) else "list"
            open_nodes.append(node := Node(kind, event.start_mark, None, style="flow" if event.flow_style else ""))
            if len(open_nodes) > MAX_DEPTH:
                raise _Refused(node.line, f"The YAML is nested more than {MAX_DEPTH} deep. Check its brackets.")
        elif isinstance(event, yaml.CollectionEndEvent):
            node = open_nodes.pop()
            node.end, node.size = event.end_mark, 1 + sum(child.size for child in node.children)
            if node.size > MAX_VALUES:
                raise _Refused(node.line, f"The YAML stands for more than {MAX_VALUES:,} values. Use fewer aliases.")
            continue
        elif isinstance(event, yaml.AliasEvent):
            node = Node("alias", event.start_mark, event.end_mark)
            target = anchors.get(event.anchor or "")
            if not target or not target.end:
                raise _Refused(
                    node.line, f"No anchor before it is named {event.anchor}. Quote text that starts with *."
                )
            node.children, node.size = [target], target.size
            parent.children.append(node)
            continue
        else:
            continue
        if event.anchor:
            anchors[event.anchor] = node
        parent.children.append(node)
    documents = [node for node in top.children if node.kind != "scalar" or node.text]
    if len(documents) > 1:
        raise _Refused(documents[1].line, "A second YAML document starts here. Remove the --- or split the file.")
    return documents[0] if documents else None
