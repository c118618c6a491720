"""Checks that an environment has the connections that the model reads, each of the right kind."""

from collections.abc import Iterable, Mapping

from loadsmith.bundle.environment import WrittenConnection, kind_of_connection
from loadsmith.compile.units import Unit
from loadsmith.errors import suggest
from loadsmith.model.definitions import Model
from loadsmith.model.problems import Findings, Problem

_KINDS = {
    "file": "a folder in {}. Extract with file.",
    "database": "a database in {}. Extract with table or sql.",
    "host": "a host for jobs in {}. Have a job write files to a folder, and extract those.",
}


def check_connections(
    model: Model, units: Iterable[Unit], environment: str, connections: Mapping[str, WrittenConnection]
) -> list[Problem]:
    problems: list[Problem] = []
    settings = f"environments/{environment}.yaml"
    for section, name, connection in (
        *(("sources", each.name, each.connection) for each in model.sources.values()),
        *(("jobs", each.name, each.connection) for each in model.jobs.values() if each.connection),
    ):
        if connection not in connections:
            mend, guess = f"Add it under connections in {settings}.", suggest(connection, connections)
            Findings(problems, (section, name)).error(
                f"No connection is named {connection}. {guess if '?' in guess else mend}", "connection"
            )
    of_sources = {name: each.connection for name, each in model.sources.items() if each.connection in connections}
    for unit in (unit for unit in units if unit.extracts and unit.source in of_sources):
        connection = of_sources[unit.source or ""]
        if (kind := kind_of_connection(connections[connection])) != unit.extracts:
            Findings(problems, ("entities", unit.name)).error(
                f"The connection {connection} is {_KINDS[kind].format(settings)}", "extract"
            )
    return problems
