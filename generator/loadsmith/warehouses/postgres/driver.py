"""PostgreSQL's driver, for the warehouse and for sources: connecting, and its errors as Loadsmith's."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from loadsmith.bundle.environment import Url
from loadsmith.errors import DataFault, LoadsmithError, Unavailable, Unreachable, missing_extra
from loadsmith.warehouses.connection import Deadlock
from loadsmith.warehouses.interrupting import cancellable, raise_if_interrupted
from loadsmith.warehouses.postgres.dialect import PostgresDialect
from loadsmith.warehouses.postgres.settings import set_session

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise missing_extra("PostgreSQL", "postgres") from None

# Left alone, psycopg prints the errors that it meets while it tidies up after one that is told anyway.
logging.getLogger("psycopg").addHandler(logging.NullHandler())

POSTGRES = PostgresDialect()
Connection = psycopg.Connection[tuple[Any, ...]]
COPY_BUFFER_BYTES = 128 * 1024
_CANCEL_SECONDS = 5

# Keepalives notice a dead peer within minutes, instead of holding a load's lock for hours.
_DEFAULTS = {"connect_timeout": 15, "application_name": "loadsmith", "keepalives_idle": 60}


@contextmanager
def explained(url: Url, passing: type[Unavailable] = Unavailable) -> Iterator[None]:
    raise_if_interrupted()
    try:
        yield
    except psycopg.Error as error:
        raise_if_interrupted()
        parts = (error.diag.message_primary or str(error), error.diag.message_detail, error.diag.context)
        message = " ".join(" ".join(filter(None, parts)).split())
        kind: type[LoadsmithError] = LoadsmithError
        if isinstance(error, psycopg.DataError | psycopg.IntegrityError):
            kind = DataFault
        elif isinstance(error, psycopg.errors.DeadlockDetected):
            kind = Deadlock
        elif isinstance(error, psycopg.OperationalError):
            kind = passing
        # The server never repeats a password, but the client does when it can't read a URL.
        # That is also why the driver's own exception is left out of the traceback.
        raise kind(message if error.sqlstate else url.scrub(message)) from None


def _cancel(connection: Connection) -> None:
    if connection.pgconn.transaction_status == psycopg.pq.TransactionStatus.ACTIVE:
        with suppress(psycopg.Error):
            connection.cancel_safe(timeout=_CANCEL_SECONDS)


@contextmanager
def guarded(connection: Connection, url: Url) -> Iterator[None]:
    """Explains errors, and lets no exception leave a statement running on the server with its locks.

    psycopg cancels only for Ctrl-C and exit, while a time-out is raised from a signal handler.
    """
    try:
        with explained(url):
            yield
    except BaseException:
        if connection.pgconn.transaction_status == psycopg.pq.TransactionStatus.ACTIVE:
            _cancel(connection)
            # Its reply is unread, so it can take no other statement. Closing rolls back.
            connection.close()
        raise


@contextmanager
def connect(url: Url, zone: str, *, read_only: bool = False) -> Iterator[Connection]:
    with explained(url, Unreachable):
        options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url.text)
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **options)
    with closing(connection), cancellable(lambda: _cancel(connection)), guarded(connection, url):
        connection.execute(set_session(zone, read_only=read_only))
        yield connection


def copy_out(connection: Connection, statement: str) -> Iterator[tuple[bytes, int]]:
    """The output of a COPY in chunks, each with the number of rows so far.

    The server sends a row at a time. Those that have arrived are taken from libpq itself, as
    psycopg's own loop sets up a wait for each, which costs most of an extract's time.
    """
    libpq, buffer, count = connection.pgconn, bytearray(), 0
    take_row = libpq.get_copy_data
    with connection.cursor().copy(statement) as copy:
        while True:
            size, row = take_row(1)
            if size <= 0:
                if size < 0 or not (waited_for := copy.read()):
                    break
                buffer += waited_for
            buffer += row
            count += 1
            if len(buffer) >= COPY_BUFFER_BYTES:
                yield bytes(buffer), count
                buffer.clear()
        # A COPY that fails ends as any other, and only its result tells.
        while result := libpq.get_result():
            if result.status != psycopg.pq.ExecStatus.COMMAND_OK:
                raise psycopg.errors.error_from_result(result)
    yield bytes(buffer), count
