"""Reads the model from the files under metadata/."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loadsmith.catalog.folder import FOLDER, YAML_SUFFIXES, model_files
from loadsmith.catalog.side import Side
from loadsmith.catalog.yaml_tree import YamlFile
from loadsmith.errors import nearest, suggest
from loadsmith.model.definitions import SECTIONS
from loadsmith.model.problems import Problem, Ref, Trail


@dataclass(frozen=True)
class Home:
    file: YamlFile
    trail: Trail


class Files(Side):
    def __init__(self, root: Path, edited: dict[Path, bytes] | None = None) -> None:
        """`edited` gives contents to read in place of those on disk."""
        super().__init__()
        self.root = root
        self.homes: dict[Ref, Home] = {}
        self._edited = edited or {}
        self._sql_files: dict[tuple[Ref, Trail], str] = {}
        paths = {*model_files(root, YAML_SUFFIXES), *(path for path in self._edited if path.suffix in YAML_SUFFIXES)}
        self.files = {
            path: YamlFile(path.relative_to(root).as_posix(), self._edited[path])
            if path in self._edited
            else YamlFile.read(path, root)
            for path in sorted(paths)
        }
        for file in self.files.values():
            self.problems += file.problems
            for section, trail, data in self._items(file):
                self._add_item(section, Home(file, trail), data)

    @property
    def perhaps_defined(self) -> set[Ref]:
        """What the files that are not valid YAML seem to define, so that naming it is no further mistake."""
        texts = (file.text for file in self.files.values() if not file.is_readable)
        names = {name for text in texts for name in re.findall(r"\bname: *[\"']?([\w.-]+)", text)}
        return {(section, name) for section in SECTIONS for name in names}

    def where(self, problem: Problem) -> str:
        assert problem.ref is not None
        if problem.sql_line and (sql_file := self._sql_files.get((problem.ref, problem.trail))):
            return f"{sql_file}:{problem.sql_line}"
        home = self.homes[problem.ref]
        return home.file.where((*home.trail, *problem.trail), problem.sql_line)

    def sql_path(self, yaml_name: str, written: str) -> Path | None:
        """Where a `sql_file` is, or would be written. None if that is not a .sql file under metadata/."""
        folder = self.root / FOLDER
        bases = ((self.root / yaml_name).parent, folder, self.root)
        paths = [Path(os.path.normpath(base / written.replace("\\", "/"))) for base in bases]
        allowed = [path for path in paths if path.is_relative_to(folder) and path.suffix.lower() == ".sql"]
        return next(
            (path for path in allowed if path in self._edited or path.is_file()), allowed[0] if allowed else None
        )

    def _complain(self, file: YamlFile, trail: Trail, message: str) -> None:
        self.problems.append(Problem(message, where=file.where(trail)))

    def _items(self, file: YamlFile) -> Iterator[tuple[str, Trail, Any]]:
        if not isinstance(file.data or {}, dict):
            self._complain(file, (), f"The file must be a mapping. Put its objects under {', '.join(SECTIONS)}.")
            return
        for key, items in (file.data or {}).items():
            section = key if key in SECTIONS else nearest(key, SECTIONS)
            if key not in SECTIONS:
                self._complain(file, (key,), f"{key} is not a key here. {suggest(key, SECTIONS)}")
            if section and not isinstance(items or [], list):
                self._complain(file, (key,), f"{key} must be a list. Start each object with `- name:`.")
            elif section:
                yield from ((section, (key, position), data) for position, data in enumerate(items or []))

    def _add_item(self, section: str, home: Home, data: Any) -> None:
        name = data.get("name" if "name" in data else nearest("name", data)) if isinstance(data, dict) else None
        if not isinstance(name, str):
            self._complain(home.file, home.trail, "The object has no name. Start it with `- name: <name>`.")
            return
        ref = (section, name)
        if first := self.homes.get(ref):
            self._complain(
                home.file, home.trail, f"{name} is defined at {first.file.where(first.trail)} too. Keep one."
            )
            return
        self.homes[ref] = home
        are_read = [self._read_sql_file(ref, trail, holder) for trail, holder in sql_holders(data)]
        if all(are_read):
            self.add(ref, data)
        else:
            self.unreadable[ref] = data

    def _read_sql_file(self, ref: Ref, trail: Trail, holder: dict[str, Any]) -> bool:
        written, trail = holder["sql_file"], (*trail, "sql_file")
        path = self.sql_path(self.homes[ref].file.name, written)
        message = f"{written} is not a .sql file under {FOLDER}/. Move it there."
        if holder.get("sql"):
            message = "sql and sql_file are both given. Keep one."
        elif path:
            try:
                content = self._edited[path] if path in self._edited else path.read_bytes()
                holder["sql"] = content.decode("utf-8-sig").replace("\r\n", "\n")
                self._sql_files[ref, trail] = path.relative_to(self.root).as_posix()
                return True
            except UnicodeDecodeError:
                message = f"{written} is not UTF-8 text. Save it as UTF-8."
            except OSError:
                known = [each.name for each in model_files(self.root, (".sql",))]
                message = f"There is no file {written} beside this one. {suggest(path.name, known)}"
        problem = Problem(message, ref, trail)
        self.problems.append(problem.at(self.where(problem)))
        return False


def sql_holders(data: dict[str, Any]) -> Iterator[tuple[Trail, dict[str, Any]]]:
    """The extract and the loads of an entity that name a `sql_file`."""
    loads = data.get("loads")
    parts: list[tuple[Trail, Any]] = [(("extract",), data.get("extract"))]
    parts += ((("loads", n), load) for n, load in enumerate(loads if isinstance(loads, list) else [loads]))
    return ((trail, part) for trail, part in parts if isinstance(part, dict) and isinstance(part.get("sql_file"), str))
