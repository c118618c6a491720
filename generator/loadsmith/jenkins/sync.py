"""Creates or updates a project's folder and jobs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from loadsmith.compile.templates import Templates
from loadsmith.errors import UsageError
from loadsmith.jenkins.layout import BUILD_JOB, JENKINSFILE, WATCH_JOB, Layout
from loadsmith.jenkins.server import NotFound, Server, job_path
from loadsmith.project.settings import SETTINGS

_FOLDER = "Folder"
_MULTIBRANCH = "WorkflowMultiBranchProject"
_PIPELINE = "WorkflowJob"


@dataclass(frozen=True)
class Item:
    name: str
    kind: str  # its Java class, without the package
    config: str


def sync(layout: Layout, server: Server) -> Iterator[tuple[str, str]]:
    """Yields each item's name and what became of it. Changes nothing if one is in the way, and deletes none."""
    _check_settings(layout)
    items = _items(layout)
    existing = {item.name for item in items if _exists(item, server)}
    for item in items:
        if item.name not in existing:
            server.create_job(item.name, item.config)
            yield item.name, "created"
        elif item.kind == _FOLDER:
            # A folder's configuration holds its credentials and permissions, which an update would wipe.
            yield item.name, "kept"
        else:
            server.update_job(item.name, item.config)
            yield item.name, "updated"


def _check_settings(layout: Layout) -> None:
    if not layout.settings.repository:
        raise UsageError(f"{SETTINGS}: Jenkins can't check this project out. Give its git URL as jenkins.repository.")
    if not layout.project.settings.releases:
        raise UsageError(
            f"{SETTINGS}: each Jenkins job would keep releases of its own, in its workspace. "
            "Name a git repository for them: releases: <URL or path>"
        )
    if not layout.project.promotion:
        raise UsageError(f"{SETTINGS}: there is no environment to promote to. Add: promotion: [dev, test, prod]")
    declared = re.search(r"^\s*MAIN_BRANCH *= *['\"](.*?)['\"]", layout.read_jenkinsfile(), re.MULTILINE)
    if declared and declared[1] != layout.settings.branch:
        raise UsageError(
            f"MAIN_BRANCH in {JENKINSFILE} is {declared[1]}, but jenkins.branch in {SETTINGS} is "
            f"{layout.settings.branch}. Make them the same."
        )


def _items(layout: Layout) -> list[Item]:
    project = layout.project
    templates = Templates(project.root / "templates")
    values = {
        "project": project.name,
        "jenkins": layout.settings,
        "repository": layout.settings.repository,
        "has_embedded_db": project.has_embedded_db,
    }

    def item(name: str, kind: str, template: str, **more: str) -> Item:
        return Item(name, kind, templates.render(f"jenkins/{template}.xml.j2", values | more))

    folders = accumulate(layout.folder.split("/"), lambda outer, inner: f"{outer}/{inner}")
    return [
        *(item(folder, _FOLDER, "folder") for folder in folders),
        item(f"{layout.folder}/{BUILD_JOB}", _MULTIBRANCH, BUILD_JOB),
        *(item(layout.environment_job(name), _PIPELINE, "environment", environment=name) for name in project.promotion),
        item(f"{layout.folder}/{WATCH_JOB}", _PIPELINE, WATCH_JOB),
    ]


def _exists(item: Item, server: Server) -> bool:
    try:
        kind = server.describe(job_path(item.name), "name").get("_class", "").rpartition(".")[2]
    except NotFound:
        return False
    if kind != item.kind:
        raise UsageError(
            f"Jenkins has a {kind} named {item.name}, where a {item.kind} belongs. "
            f"Rename it there, or choose another jenkins.folder in {SETTINGS}."
        )
    return True
