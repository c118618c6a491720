"""Calls a procedure in MySQL or MariaDB. The rows that it selects are the job's output."""

from contextlib import closing

from loadsmith.bundle.environment import Url
from loadsmith.errors import LoadsmithError
from loadsmith.jobs.call import Call
from loadsmith.jobs.procedures import MYSQL_ON_UTC, arguments_of, for_mysql
from loadsmith.sources.driver import chunks
from loadsmith.sources.mysql import connect, message_of

# isort: split
import pymysql  # after the source's module, which names the extra to install


def run(call: Call, url: Url, name: str) -> None:
    marks, values = arguments_of(call, "%s")
    with closing(connect(url, call.plan.connection)) as connection:
        cursor = connection.cursor(pymysql.cursors.SSCursor)

        def work() -> None:
            cursor.execute(f"CALL {name.replace('%', '%%')}({marks})", for_mysql(call, values))
            # A later statement's error comes only after the earlier ones' rows.
            while True:
                for row in (row for rows in chunks(cursor) for row in rows):
                    call.say(" ".join(map(str, row)))
                if not cursor.nextset():
                    return

        def cancel() -> None:
            with closing(connect(url, call.plan.connection)) as other:
                other.cursor().execute("KILL QUERY %s", session)

        try:
            cursor.execute(MYSQL_ON_UTC)
            cursor.execute("SELECT CONNECTION_ID()")
            [session] = cursor.fetchall()
            call.wait_for(work, cancel)
        except pymysql.Error as error:
            raise LoadsmithError(message_of(error)) from None
