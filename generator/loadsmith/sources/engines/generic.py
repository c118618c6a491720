"""A database that Loadsmith doesn't know. Its driver's values are taken only where they can't have lost anything."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from loadsmith.errors import DataFault, LoadsmithError
from loadsmith.sources.driver import MOMENTS, Field, chunks
from loadsmith.sources.engines.engine import Engine
from loadsmith.sources.relations import origin_of
from loadsmith.sources.spool import END

_DOUBLE_DIGITS = 15
_WRITERS: list[tuple[tuple[type, ...], Callable[[Any], str]]] = [
    ((type(None),), lambda _: "NULL"),
    ((str,), lambda text: "'" + text.replace("'", "''") + "'"),
    ((bool,), lambda flag: "'true'" if flag else "'false'"),
    ((int, float, date, time, UUID), "'{!s}'".format),
    ((Decimal,), "'{:f}'".format),
    ((bytes, bytearray, memoryview), lambda content: f"'\\x{content.hex()}'"),
]


class GenericEngine(Engine):
    def prepare(self) -> None:
        """Standard SQL has nothing that all take. The driver never commits instead."""

    def lines(self, fields: Mapping[str, Field], rows: str) -> Iterator[Sequence[str]]:
        for name, field in fields.items():
            if field.kind == "single":
                raise self._refusal(name, "a float of four bytes arrives with digits that nobody wrote")
            if field.kind in MOMENTS and field.scale > 6:
                raise self._refusal(name, "its driver cuts times off at microseconds")
            if field.kind == "time" and field.scale:
                raise self._refusal(name, "ODBC drops the fractions of a time's seconds")
        select = f"SELECT {', '.join(map(self.column, fields.values()))} FROM {rows}"
        try:
            for chunk in chunks(self.open(select)):
                columns = map(self._written, fields, zip(*chunk, strict=True))
                yield [",".join(values) + END for values in zip(*columns, strict=True)]
        except (ValueError, OverflowError) as error:
            raise DataFault(
                f"{origin_of(self.request)} has a value that its driver can't give to Python: {error}. "
                "Mend the value, or cast its column to text in the extract's sql."
            ) from None

    def _written(self, name: str, values: Sequence[object]) -> Iterable[str]:
        examples = dict(zip(map(type, values), values, strict=True))
        writers = {kind: self._writer(name, example) for kind, example in examples.items()}
        if len(writers) == 1:
            return map(writers[type(values[0])], values)
        return [writers[type(value)](value) for value in values]

    def _writer(self, name: str, example: object) -> Callable[[Any], str]:
        declared = self.request.types[name]
        if isinstance(example, datetime) and not example.tzinfo and declared.kind == "timestamptz":
            raise self._refusal(name, "its times arrive without a zone, which the driver may have dropped")
        is_long = declared.kind == "bigint" or (declared.kind == "decimal" and (declared.size or 0) > _DOUBLE_DIGITS)
        if isinstance(example, float) and is_long:
            raise self._refusal(name, f"its numbers arrive as floats, which have fewer digits than {declared}")
        for kinds, writer in _WRITERS:
            if isinstance(example, kinds):
                return writer
        raise self._refusal(name, f"its values arrive as Python's {type(example).__name__}")

    def _refusal(self, name: str, why: str) -> LoadsmithError:
        return LoadsmithError(
            f"{origin_of(self.request)}, column {name}, can't be read exactly: {why}. "
            "Cast it to text in the extract's sql, and Loadsmith converts that to the declared type."
        )
