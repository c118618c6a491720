"""Reads the model from the files under metadata/."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loadsmith.catalog.folder import FOLDER, YAML_SUFFIXES, content_of, model_files
from loadsmith.catalog.side import Known, Side, fingerprint
from loadsmith.catalog.yaml_tree import YamlFile
from loadsmith.errors import nearest, suggest
from loadsmith.model.definitions import SECTIONS
from loadsmith.model.problems import Problem, Ref, Trail


@dataclass(frozen=True)
class Home:
    file: YamlFile
    trail: Trail


class Files(Side):
    def __init__(self, root: Path, edited: dict[Path, bytes] | None = None, known: Known | None = None) -> None:
        """`edited` gives contents to read in place of those on disk."""
        super().__init__()
        self.root = root
        self.homes: dict[Ref, Home] = {}  # like `files`, only of what has been read
        self.files: dict[str, YamlFile] = {}
        self._edited = edited or {}
        self._sql_files: dict[tuple[Ref, Trail], str] = {}
        # By a YAML file's name and a sql_file as it is written there.
        self._sql_contents: dict[str, dict[str, bytes | None]] = defaultdict(dict)
        given = {
            path.relative_to(root).as_posix(): c for path, c in self._edited.items() if path.suffix in YAML_SUFFIXES
        }
        for name in dict.fromkeys((*model_files(root, YAML_SUFFIXES), *given)):
            self._add_file(name, given[name] if name in given else content_of(root, name), known or {})

    def _add_file(self, name: str, content: bytes, known: Known) -> None:
        key = fingerprint(name.encode(errors="surrogateescape") + content)
        digests, sql_files = known.get(key, ({}, {}))
        if digests and self.digests.keys().isdisjoint(digests) and self._sql_fingerprints(name, sql_files) == sql_files:
            self.add_unread(digests, lambda: self._read_file(name, content))
            self.known[key] = known[key]
            return
        count = len(self.problems)
        refs = self._read_file(name, content)
        if len(self.problems) == count:
            sql_files = self._sql_fingerprints(name, self._sql_contents[name])
            self.known[key] = ({ref: self.digests[ref] for ref in refs}, sql_files)

    def _read_file(self, name: str, content: bytes) -> list[Ref]:
        self.files[name] = file = YamlFile(name, content)
        self.problems += file.problems
        added = (self._add_item(section, Home(file, trail), data) for section, trail, data in self._items(file))
        return list(filter(None, added))

    def _sql_fingerprints(self, yaml_name: str, sql_files: Iterable[str]) -> dict[str, bytes | None]:
        contents = {written: self._sql_content(yaml_name, written) for written in sql_files}
        return {written: content and fingerprint(content) for written, content in contents.items()}

    def _sql_content(self, yaml_name: str, written: str) -> bytes | None:
        if written not in (contents := self._sql_contents[yaml_name]):
            contents[written] = None
            if path := self.sql_path(yaml_name, written):
                with suppress(OSError):
                    contents[written] = self._edited[path] if path in self._edited else path.read_bytes()
        return contents[written]

    @property
    def perhaps_defined(self) -> set[Ref]:
        """What the files that are not valid YAML seem to define, so that naming it is no further mistake."""
        texts = (file.text for file in self.files.values() if not file.is_readable)
        names = {name for text in texts for name in re.findall(r"\bname: *[\"']?([\w.-]+)", text)}
        return {(section, name) for section in SECTIONS for name in names}

    def where(self, problem: Problem) -> str:
        assert problem.ref is not None
        self.read(problem.ref)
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

    def _add_item(self, section: str, home: Home, data: Any) -> Ref | None:
        name = data.get("name" if "name" in data else nearest("name", data)) if isinstance(data, dict) else None
        if not isinstance(name, str):
            self._complain(home.file, home.trail, "The object has no name. Start it with `- name: <name>`.")
            return None
        ref = (section, name)
        if first := self.homes.get(self.read(ref)):
            self._complain(
                home.file, home.trail, f"{name} is defined at {first.file.where(first.trail)} too. Keep one."
            )
            return None
        self.homes[ref] = home
        are_read = [self._read_sql_file(ref, trail, holder) for trail, holder in sql_holders(data)]
        if all(are_read):
            self.add(ref, data)
        else:
            self.add_unreadable(ref, data)
        return ref

    def _read_sql_file(self, ref: Ref, trail: Trail, holder: dict[str, Any]) -> bool:
        written, trail = holder["sql_file"], (*trail, "sql_file")
        yaml_name = self.homes[ref].file.name
        path, content = self.sql_path(yaml_name, written), self._sql_content(yaml_name, written)
        message = f"{written} is not a .sql file under {FOLDER}/. Move it there."
        if holder.get("sql"):
            message = "sql and sql_file are both given. Keep one."
        elif path and content is None:
            known = [name.rpartition("/")[2] for name in model_files(self.root, (".sql",))]
            message = f"There is no file {written} beside this one. {suggest(path.name, known)}"
        elif path and content is not None:
            try:
                holder["sql"] = content.decode("utf-8-sig").replace("\r\n", "\n")
                self._sql_files[ref, trail] = path.relative_to(self.root).as_posix()
                return True
            except UnicodeDecodeError:
                message = f"{written} is not UTF-8 text. Save it as UTF-8."
        problem = Problem(message, ref, trail)
        self.problems.append(problem.at(self.where(problem)))
        return False


def sql_holders(data: dict[str, Any]) -> Iterator[tuple[Trail, dict[str, Any]]]:
    """The extract and the loads of an entity that name a `sql_file`."""
    loads = data.get("loads")
    parts: list[tuple[Trail, Any]] = [(("extract",), data.get("extract"))]
    parts += ((("loads", n), load) for n, load in enumerate(loads if isinstance(loads, list) else [loads]))
    return ((trail, part) for trail, part in parts if isinstance(part, dict) and isinstance(part.get("sql_file"), str))
