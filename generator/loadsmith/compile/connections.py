"""Checks that an environment has the connections that the model reads, each of the right kind."""

from collections.abc import Mapping

from loadsmith.bundle.environment import WrittenConnection, is_folder
from loadsmith.errors import suggest
from loadsmith.model.definitions import Model
from loadsmith.model.problems import Findings, Problem


def check_connections(model: Model, environment: str, connections: Mapping[str, WrittenConnection]) -> list[Problem]:
    problems: list[Problem] = []
    settings = f"environments/{environment}.yaml"
    for source in model.sources.values():
        if source.connection not in connections:
            mend = f"Add it under connections in {settings}."
            guess = suggest(source.connection, connections)
            Findings(problems, ("sources", source.name)).error(
                f"No connection is named {source.connection}. {guess if '?' in guess else mend}", "connection"
            )
    for entity in model.entities.values():
        extract, reads = entity.extract, model.sources.get(entity.source or "")
        if not extract or not reads or reads.connection not in connections:
            continue
        has_files = is_folder(connections[reads.connection])
        wants_database = extract.table or extract.sql or extract.sql_file
        # An extract of both kinds, or of neither, is another check's to report.
        if bool(extract.file) != bool(wants_database) and has_files != bool(extract.file):
            kind, mend = ("a folder", "file") if has_files else ("a database", "table or sql")
            Findings(problems, entity.ref).error(
                f"The connection {reads.connection} is {kind} in {settings}. Extract with {mend}.", "extract"
            )
    return problems
