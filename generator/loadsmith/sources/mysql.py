"""Reads MySQL and MariaDB with PyMySQL, whichever driver the URL names."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from loadsmith.bundle.environment import Url
from loadsmith.errors import DataFault, LoadsmithError, Unavailable, Unreachable, UsageError, missing_extra, suggest
from loadsmith.sources.dbapi import extract
from loadsmith.sources.driver import Cursor, Driver, Field, Kind
from loadsmith.sources.engines.mysql import PASSING_ERRORS, MySqlEngine
from loadsmith.sources.request import Extraction, Request

try:
    import pymysql
    from pymysql.constants import FIELD_TYPE as TYPES
except ImportError:
    raise missing_extra("MySQL or MariaDB", "mysql") from None

_YEAR_SECONDS = 365 * 24 * 3600  # the longest that PyMySQL waits
_KINDS: dict[int, Kind] = {
    **dict.fromkeys((TYPES.TINY, TYPES.SHORT, TYPES.INT24, TYPES.LONG, TYPES.LONGLONG, TYPES.NEWDECIMAL), "number"),
    TYPES.FLOAT: "single",
    TYPES.DOUBLE: "double",
    TYPES.BIT: "bit",
    TYPES.DATE: "wall",
    TYPES.DATETIME: "wall",
    TYPES.TIMESTAMP: "instant",
}


def _flag(text: str) -> bool:
    return ("false", "true", "0", "1", "no", "yes", "off", "on").index(text.lower()) % 2 == 1


def _seconds(text: str) -> int:
    if not 0 < (seconds := int(text)) <= _YEAR_SECONDS:
        raise ValueError(text)
    return seconds


def _file(text: str) -> str:
    if not Path(text).is_file():
        raise ValueError(text)
    return text


_MENDS: dict[object, str] = {
    _flag: "true or false",
    _seconds: "a number of seconds from 1 up, or leave it out",
    _file: "the path of a file that exists",
}
_OPTIONS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("user", "password", "unix_socket", "charset", "ssl_key_password"), str),
    **dict.fromkeys(("ssl_ca", "ssl_cert", "ssl_key"), _file),
    **dict.fromkeys(("ssl_disabled", "ssl_verify_cert", "ssl_verify_identity"), _flag),
    **dict.fromkeys(("connect_timeout", "read_timeout"), _seconds),
}


class _MySql(Driver):
    def __init__(self, connection: "pymysql.Connection[Any]") -> None:
        self._connection = connection
        self._cursor = connection.cursor(pymysql.cursors.SSCursor)

    def describe(self, select: str) -> list[Field]:
        self.fetch(select)
        return [Field(name, _KINDS.get(type_, "other")) for name, type_, *_ in self._cursor.description or ()]

    def execute(self, sql: str) -> Cursor:
        self._cursor.execute(sql)
        return self._cursor

    def close(self) -> None:
        # PyMySQL would read an abandoned result to its end, even from a connection that is lost.
        if result := getattr(self._cursor, "_result", None):
            result.unbuffered_active = False
        with suppress(pymysql.Error):
            self._connection.close()


@contextmanager
def read(url: Url, root: Path, request: Request) -> Iterator[Extraction]:
    driver = _MySql(connect(url, request.plan.connection))
    try:
        extraction = extract(MySqlEngine(driver, request), request)
    except pymysql.Error as error:
        kind: type[LoadsmithError] = LoadsmithError
        if isinstance(error, pymysql.InterfaceError) or error.args[0] in PASSING_ERRORS:
            kind = Unavailable
        elif (getattr(error, "sqlstate", None) or "").startswith("22") or isinstance(error, pymysql.DataError):
            kind = DataFault
        raise kind(message_of(error)) from None
    finally:
        driver.close()
    yield extraction


def connect(url: Url, name: str) -> "pymysql.Connection[Any]":
    options = _options(url, name)
    try:
        return pymysql.connect(**options)
    except (pymysql.Error, OSError) as error:
        raise Unreachable(message_of(error)) from None


def message_of(error: Exception) -> str:
    return f"{error.args[1]} (error {error.args[0]})" if len(error.args) == 2 else str(error)


def _options(url: Url, connection: str) -> dict[str, Any]:
    place = f"The URL of the connection {connection}"
    try:
        parts = urlsplit(url.text)
        options: dict[str, Any] = {"host": parts.hostname, "port": parts.port, "connect_timeout": 15}
    except ValueError:
        raise UsageError(f"{place} has no valid host and port. Write them as in db-host:3306.") from None
    options |= {"user": unquote(parts.username or ""), "password": unquote(parts.password or "")}
    for name, value in parse_qsl(parts.query):
        if name not in _OPTIONS:
            raise UsageError(f"{place} has the unknown option {name}. {suggest(name, _OPTIONS, len(_OPTIONS))}")
        try:
            options[name] = _OPTIONS[name](value)
        except ValueError:
            raise UsageError(f"{place} has {name}={value}. Give {_MENDS[_OPTIONS[name]]}.") from None
    if "ssl_ca" in options:
        options.setdefault("ssl_verify_cert", True)
    return options | {
        "database": unquote(parts.path.removeprefix("/")) or None,
        "password": options["password"].encode(),  # else it would be sent in Latin-1
        "charset": "utf8mb4",  # any other would turn characters into question marks
        "autocommit": True,
        "program_name": "loadsmith",
    }
