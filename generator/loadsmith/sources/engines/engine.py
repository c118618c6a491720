"""What a kind of database must say about itself to be read."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from loadsmith.model.types import ColumnType
from loadsmith.sources.driver import MOMENTS, NUMBERS, Cursor, Driver, Field, chunks
from loadsmith.sources.request import Request
from loadsmith.warehouses.dialect import Value

_LARGEST_OFFSET = timedelta(hours=15)


class Engine(ABC):
    """One extract's SQL. The defaults are standard SQL."""

    def __init__(self, driver: Driver, request: Request) -> None:
        self.driver = driver
        self.request = request
        self.zone = ZoneInfo(request.plan.zone)

    @abstractmethod
    def prepare(self) -> None:
        """Makes the session read-only, and its values independent of the server's defaults."""

    @abstractmethod
    def lines(self, fields: Mapping[str, Field], rows: str) -> Iterator[Sequence[str]]:
        """The spool's lines, in chunks. `fields` are by their declared names, and `rows` follows FROM."""

    def describe(self, relation: str) -> list[Field]:
        return self.driver.describe(f"SELECT * FROM {relation} WHERE 1 = 0")

    def open(self, select: str) -> Cursor:
        return self.driver.execute(select)

    def quote(self, name: str) -> str:
        return self.driver.quote(name)

    def column(self, field: Field) -> str:
        return f"s.{self.quote(field.name)}"

    def literal(self, value: Value) -> str:
        """Of a window's bound or a watermark. An instant is written as the time on the source's clock."""
        if isinstance(value, int | Decimal):
            return f"({Decimal(value):f})"
        assert isinstance(value, datetime)
        return self.timestamp(value.astimezone(self.zone).replace(tzinfo=None) if value.tzinfo else value)

    def timestamp(self, wall: datetime) -> str:
        return self.driver.timestamp(wall)

    def maybe_new(self, cursor: Field, since: Value) -> str | None:
        """A condition that may take too much, as the exact cut follows the conversion. None takes every row."""
        # Text would be compared as text, where 9 comes after 10.
        if cursor.kind not in (MOMENTS if isinstance(since, date) else NUMBERS):
            return None
        lowest = self.earliest(cursor, since) if isinstance(since, date) else since
        return f"{self.column(cursor)} >= {self.literal(lowest)} OR {self.column(cursor)} IS NULL"

    def earliest(self, cursor: Field, since: date) -> datetime:
        """A time before which no clock stands at `since` or later, whichever zone the session is in."""
        return self.request.instant(since).replace(tzinfo=None) - _LARGEST_OFFSET

    def local_text(self, spooled: str, field: Field) -> str:
        """DuckDB's SQL for the text of a value, given the spool's column."""
        return spooled


class WritingEngine(Engine):
    """The database writes each row's line itself.

    No driver then converts a value, which is where zones and digits get lost, and one value a row passes
    through Python instead of one a column.
    """

    @abstractmethod
    def text(self, field: Field, declared: ColumnType) -> str:
        """SQL for all of a value as text."""

    @abstractmethod
    def line(self, texts: Sequence[tuple[str, str]]) -> str:
        """SQL for a line of the spool, given each column with its text."""

    def lines(self, fields: Mapping[str, Field], rows: str) -> Iterator[Sequence[str]]:
        types = self.request.types
        line = self.line([(self.column(field), self.text(field, types[name])) for name, field in fields.items()])
        for chunk in chunks(self.open(f"SELECT {line} AS line FROM {rows}")):
            yield [row[0] for row in chunk]
