"""PostgreSQL's driver, for the warehouse and for sources: connecting, and its errors as Loadsmith's."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from loadsmith.bundle.environment import Url
from loadsmith.errors import DataFault, LoadsmithError, Unavailable, Unreachable, missing_extra
from loadsmith.warehouses.postgres.dialect import PostgresDialect

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise missing_extra("PostgreSQL", "postgres") from None

POSTGRES = PostgresDialect()
Connection = psycopg.Connection[tuple[Any, ...]]
COPY_BUFFER_BYTES = 128 * 1024

# Keepalives notice a dead peer within minutes, instead of holding a load's lock for hours.
_DEFAULTS = {"connect_timeout": 15, "application_name": "loadsmith", "keepalives_idle": 60}
# Whatever the server's and the user's defaults are, values are read and written the same way.
_SETTINGS = {
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "bytea_output": "hex",
    "client_encoding": "UTF8",
    "default_transaction_isolation": "read committed",
    "extra_float_digits": "3",
    "jit": "off",
    "standard_conforming_strings": "on",
}


@contextmanager
def explained(url: Url, passing: type[Unavailable] = Unavailable) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        parts = (error.diag.message_primary or str(error), error.diag.message_detail, error.diag.context)
        message = " ".join(" ".join(filter(None, parts)).split())
        kind: type[LoadsmithError] = LoadsmithError
        if isinstance(error, psycopg.DataError | psycopg.IntegrityError):
            kind = DataFault
        elif isinstance(error, psycopg.OperationalError):
            kind = passing
        # The server never repeats a password, but the client does when it can't read a URL.
        # That is also why the driver's own exception is left out of the traceback.
        raise kind(message if error.sqlstate else url.scrub(message)) from None


@contextmanager
def connect(url: Url, zone: str, *, read_only: bool = False) -> Iterator[Connection]:
    settings = _SETTINGS | {"TimeZone": zone} | ({"default_transaction_read_only": "on"} if read_only else {})
    calls = ", ".join(
        f"set_config({POSTGRES.literal(name)}, {POSTGRES.literal(value)}, false)" for name, value in settings.items()
    )
    with explained(url, Unreachable):
        options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url.text)
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **options)
    with explained(url), closing(connection):
        connection.execute(f"SELECT {calls}")
        yield connection
