"""Chooses the reader for a connection, importing only the driver that it needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from loadsmith.bundle.environment import Environment, Url, expand
from loadsmith.errors import UsageError
from loadsmith.sources.request import Extraction, Request

# The module in this package that reads each scheme.
DATABASE_READERS = {"postgresql": "postgres", "sqlite": "sqlite", "duckdb": "duckdb"}


@contextmanager
def read(environment: Environment, request: Request) -> Iterator[Extraction]:
    name = request.plan.connection
    connection = environment.connections.get(name)
    if isinstance(connection, dict):
        from loadsmith.sources import files

        yield files.read(Path(environment.root) / expand(connection["files"]), request)
        return
    url = Url.read(connection or "")
    if url.scheme not in DATABASE_READERS:
        raise UsageError(
            f"The connection {name} of environment {environment.name} is not a URL that Loadsmith can read. "
            f"Start it with one of: {', '.join(f'{scheme}://' for scheme in DATABASE_READERS)}."
        )
    reader = import_module(f"loadsmith.sources.{DATABASE_READERS[url.scheme]}")
    with reader.read(url, Path(environment.root), request) as extraction:
        yield extraction
