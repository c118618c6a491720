"""Keeps the last build, so that a command on an unchanged model imports and runs none of the compiler."""

import hashlib
import io
import zipfile
from collections.abc import Iterable
from pathlib import Path

from loadsmith.bundle.environment import is_folder
from loadsmith.bundle.files import Bundle
from loadsmith.catalog.folder import model_files
from loadsmith.disk import write_atomically
from loadsmith.project.settings import Project
from loadsmith.project.state import EMBEDDED_DB, STATE, key_of
from loadsmith.resources import TEMPLATES


def current_bundle(project: Project) -> Bundle:
    dialect = project.environment.dialect
    if not project.has_embedded_db:
        from loadsmith.project.build import build

        return Bundle(build(project).bundle_files().__getitem__, dialect)

    kept = project.root / STATE / "builds" / f"{project.environment_name}.zip"
    inputs = inputs_digest(project)
    if zipfile.is_zipfile(kept) and (archive := zipfile.ZipFile(kept)).comment == inputs + database_digest(project):
        return Bundle(archive.read, dialect)

    from loadsmith.project.build import build, push_if_embedded

    push_if_embedded(project)
    # Each digest is taken before its files are read, so an edit made meanwhile can't pass for built.
    key = inputs + database_digest(project)
    files = build(project).bundle_files()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.comment = key
        for name, content in files.items():
            archive.writestr(name, content)
    write_atomically(kept, buffer.getvalue())
    return Bundle(files.__getitem__, dialect)


def inputs_digest(project: Project) -> bytes:
    """Of all that a build depends on, but for the metadata DB."""
    environment = project.environment
    kinds = {name: is_folder(connection) for name, connection in environment.connections.items()}
    templates = sorted({*TEMPLATES.rglob("*.j2"), *(project.root / "templates").rglob("*.j2")})
    settings = key_of(project.name, project.zone, project.dialect, environment.dialect, kinds)
    return _digest([*model_files(project.root), *templates], settings)


def database_digest(project: Project) -> bytes:
    return _digest(path for suffix in ("", "-wal") if (path := project.root / f"{EMBEDDED_DB}{suffix}").exists())


def _digest(files: Iterable[Path], *values: object) -> bytes:
    digest = hashlib.sha256(repr(values).encode())
    for file in files:
        with file.open("rb") as content:
            digest.update(bytes(file) + hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest().encode()
