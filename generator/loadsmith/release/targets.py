"""Where an environment's Airflow finds its DAGs. A release replaces the one before it there at once."""

import secrets
import shutil
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path

from loadsmith.bundle.files import SETTINGS_FILE, decode, folder_name
from loadsmith.disk import write_atomically, write_files
from loadsmith.project.generate import generated_dags
from loadsmith.project.setting_shapes import GitBranch
from loadsmith.project.settings import Project
from loadsmith.project.state import STATE
from loadsmith.release.git import Git
from loadsmith.release.repository import acting_user


class Target(ABC):
    """The project's files are in a folder of its name, and whatever else is there is left alone."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._name = project.name
        self._settings = f"{self._name}/{folder_name(self._name)}/{SETTINGS_FILE}"

    def live_version(self) -> str | None:
        content = self._read(self._settings)
        return str(decode(content)["release"]) if content else None

    @abstractmethod
    def _read(self, path: str) -> bytes | None: ...

    @abstractmethod
    def switch(self, files: dict[str, bytes], version: str | None) -> None:
        """With no files, the project's DAGs are taken away."""


def target_of(project: Project) -> Target:
    return _Branch(project, project.airflow.git) if project.airflow.git else _Folder(project)


class _Folder(Target):
    def _read(self, path: str) -> bytes | None:
        file = self._project.dags_folder / path
        return file.read_bytes() if file.exists() else None

    def switch(self, files: dict[str, bytes], version: str | None) -> None:
        folder, link = self._project.dags_folder, self._project.promoted_dags
        if files and link.is_symlink() and _files_in(link) == files:
            return
        # The files are inside the DAG folder, as that may be all that Airflow's machines have mounted.
        store = folder / f".{self._name}.releases"
        write_atomically(store / ".airflowignore", b"release-*\n")
        new = store / f"release-{version}-{secrets.token_hex(4)}"
        write_files(new, files)
        if files:
            (draft := store / f"{new.name}.link").symlink_to(new.relative_to(folder))
            draft.replace(link)
        else:
            link.unlink(missing_ok=True)
        # What `generate` has written here would give the same DAG ids.
        for path in (*store.glob("release-*"), *generated_dags(folder, self._name), folder / folder_name(self._name)):
            if path.is_dir() and not path.is_symlink() and path != new:
                shutil.rmtree(path, ignore_errors=True)
            elif path != new:
                path.unlink(missing_ok=True)


def _files_in(folder: Path) -> dict[str, bytes]:
    paths = (path for path in folder.resolve().rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder.resolve()).as_posix(): path.read_bytes() for path in paths}


class _Branch(Target):
    def __init__(self, project: Project, branch: GitBranch) -> None:
        super().__init__(project)
        self._branch = branch
        self._ref = f"refs/heads/{branch.branch}"

    def _open(self) -> AbstractContextManager[Git]:
        return Git.open(
            self._branch.url, self._project.root, self._project.root / STATE / "git" / "dags", self._branch.branch
        )

    def _read(self, path: str) -> bytes | None:
        with self._open() as git:
            head = git.refs(self._ref).get(self._ref)
            return git.read(head, path) if head and git.has(head, path) else None

    def switch(self, files: dict[str, bytes], version: str | None) -> None:
        message = f"Deploy release {version} of {self._name}\n" if files else f"Remove {self._name}\n"
        with self._open() as git:
            while True:
                head = git.refs(self._ref).get(self._ref)
                commit = git.commit(head, files, message, acting_user(), self._name)
                if (head and git.same_tree(head, commit)) or git.publish({self._ref: commit}):
                    return
