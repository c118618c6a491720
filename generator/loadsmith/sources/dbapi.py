"""Reads a table or query through any DB-API driver, as text that DuckDB then converts exactly."""

from loadsmith.model.types import TEXT
from loadsmith.sources.conversion import Supplied, converted, local_rows
from loadsmith.sources.engines.engine import Engine
from loadsmith.sources.relations import origin_of, source_relation
from loadsmith.sources.request import Extraction, Request, match_columns
from loadsmith.sources.spool import spool


def extract(engine: Engine, request: Request) -> Extraction:
    """The rows are all on the local disk when it returns."""
    engine.prepare()
    relation, origin = source_relation(request, engine), origin_of(request)
    offered = engine.describe(relation)
    names = [field.name for field in offered]
    fields = {name: offered[position] for name, position in match_columns(request.types, names, origin).items()}
    is_new = request.since is not None and engine.maybe_new(fields[request.plan.cursor], request.since)
    rows = spool(engine.lines(fields, f"{relation} WHERE {is_new}" if is_new else relation), request)
    supplied = {
        name: Supplied(engine.local_text(f"c{position}", field), TEXT)
        for position, (name, field) in enumerate(fields.items())
    }
    return Extraction(local_rows(request, [converted(request, rows, supplied, origin)]), names)
