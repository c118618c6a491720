"""Calls a procedure or a function in PostgreSQL. Its notices are the job's output."""

from contextlib import suppress

from loadsmith.bundle.environment import Url
from loadsmith.errors import LoadsmithError, Unavailable
from loadsmith.jobs.call import Call
from loadsmith.jobs.procedures import arguments_of
from loadsmith.warehouses.postgres.driver import connect, explained

# isort: split
import psycopg  # after the driver's module, which names the extra to install


def run(call: Call, url: Url, name: str) -> None:
    marks, values = arguments_of(call, "%s", "{} =>")
    invocation = f"{name.replace('%', '%%')}({marks})"
    with connect(url, call.zone) as connection:
        # With this the server ends the call when its worker is killed. It came in version 14.
        with suppress(psycopg.Error):
            connection.execute("SET client_connection_check_interval = 1000")
        connection.add_notice_handler(lambda notice: call.say(f"{notice.severity}: {notice.message_primary}"))

        def work() -> None:
            try:
                connection.execute(f"CALL {invocation}", values)
            except psycopg.errors.WrongObjectType as error:
                # With a context, the error is from within a procedure that has run.
                if error.diag.context:
                    raise
                connection.execute(f"SELECT COUNT(*) FROM (SELECT {invocation} OFFSET 0) AS called", values)

        try:
            with explained(url):
                call.wait_for(work, connection.cancel_safe)
        except Unavailable as error:
            # A procedure may have committed a part of its work, so it is not tried again.
            raise LoadsmithError(str(error)) from None
