"""The types and settings of MySQL and MariaDB, through a URL and through ODBC."""

import sys
from datetime import UTC, datetime, time
from decimal import Decimal
from uuid import UUID

import pytest
from support.databases import Database, failure, stage
from support.lab import d
from support.mariadb import KNOWN_ZONE
from support.models import IN_WINDOW

from loadsmith.errors import DataFault, Unavailable


@pytest.fixture(params=["mysql", "odbc-mariadb"])
def database(lab, request):
    return Database(lab, request, request.param)


def fill(database, columns):
    """One row, given each column's type and its value as SQL. The columns are c0, c1 and so on."""
    database.create({f"c{number}": type_ for number, (type_, *_) in enumerate(columns)})
    database.execute(f"INSERT INTO t VALUES ({', '.join(value for _, value, *_ in columns)})")


@pytest.mark.parametrize("extract", [{}, {"sql": "SELECT * FROM t"}], ids=["table", "sql"])
def test_its_own_types_arrive_exactly(lab, database, extract):
    second_time = datetime(2025, 10, 26, 1, 30, 0, 5, UTC)
    columns = [
        ("float", "0.1", "double", 0.1),
        ("float", "16777215", "integer", 16777215),
        ("double(10,2)", "1.25", "decimal(5,2)", Decimal("1.25")),
        ("bigint unsigned", str(2**64 - 1), "decimal(20,0)", 2**64 - 1),
        ("int(5) zerofill", "42", "integer", 42),
        ("bit(1)", "b'1'", "boolean", True),
        ("bit(9)", "b'100000001'", "binary", b"\x01\x01"),
        ("time(0)", "'838:59:59'", "text", "838:59:59"),
        ("time(3)", "'01:02:03.004'", "time", time(1, 2, 3, 4000)),
        ("year", "2026", "smallint", 2026),
        ("enum('a', 'b')", "'b'", "text", "b"),
        ("set('a', 'b')", "'a,b'", "text", "a,b"),
        ("varchar(9) CHARACTER SET latin1", "'määrä €'", "text", "määrä €"),
        ("varchar(9) COLLATE utf8mb4_bin", "'It''s'", "text", "It's"),
        ("varbinary(4)", "x'00ff27'", "binary", b"\x00\xff'"),
        ("uuid", f"'{UUID(int=2**127 + 1)}'", "text", str(UUID(int=2**127 + 1))),
        ("timestamp(6) NULL", "'2025-10-26 01:30:00.000005'", "timestamptz", second_time),
        ("timestamp(6) NULL", "'2025-10-26 01:30:00'", "timestamp", datetime(2025, 10, 26, 3, 30)),
        ("datetime", "'2026-07-01 12:00:00'", "timestamptz", datetime(2026, 7, 1, 9, tzinfo=UTC)),
        ("datetime", "'2100-01-01 12:00:00'", "timestamptz", datetime(2100, 1, 1, 10, tzinfo=UTC)),
        *([] if extract and database.path != "mysql" else [("bit(9)", "b'100000001'", "integer", 257)]),
    ]
    fill(database, columns)
    stage(lab, declared := {f"c{n}": column[2] for n, column in enumerate(columns)}, KNOWN_ZONE, **extract)
    lab.run(d(1))
    assert lab.rows("stage.t", ", ".join(declared)) == [tuple(column[3] for column in columns)]


def test_a_value_that_the_declared_type_cannot_hold_is_named(lab, database):
    columns = [
        ("bigint unsigned", str(2**64 - 1), "bigint", f"'{2**64 - 1}' does not fit bigint"),
        ("date", "'0000-00-00'", "date", "'0000-00-00' does not fit date"),
        ("datetime", "'2026-00-10'", "timestamp", "'2026-00-10 00:00:00' does not fit timestamp"),
        ("timestamp(0) NULL", "0", "timestamptz", "'0000-00-00 00:00:00' does not fit timestamptz"),
        ("time(0)", "'25:00:00'", "time", "'25:00:00' does not fit time"),
        ("time(0)", "'-01:00:00'", "time", "'-01:00:00' does not fit time"),
        ("tinyint(1)", "2", "boolean", "'2' does not fit boolean"),
        ("decimal(65,30)", "1e-20", "decimal(38,10)", "'0.000000000000000000010000000000' does not fit decimal"),
        ("text", "'a\\0b'", "text", "a value holds the character NUL"),
    ]
    fill(database, columns)
    for number, (_, _, declared, complaint) in enumerate(columns):
        stage(lab, {f"c{number}": declared})
        assert isinstance(error := failure(lab), DataFault)
        assert f"column c{number}: {complaint}" in str(error)


def test_a_zero_date_is_not_passed_over_by_an_incremental_extract(lab, database):
    database.create({"stamp": "datetime"}, [(datetime(2026, 3, 1),)])
    stage(lab, {"stamp": "timestamp"}, incremental={"column": "stamp"})
    lab.run(d(1))
    database.insert(("0000-00-00",))
    assert "'0000-00-00 00:00:00' does not fit" in lab.run(d(2), expect=1)


def test_a_value_over_the_servers_limit_never_becomes_null(lab, database):
    database.execute("CREATE TABLE t AS SELECT CAST(REPEAT('x', 9000000) AS BINARY) AS content")
    stage(lab, {"content": "binary"})
    assert "max_allowed_packet" in lab.run(d(1), expect=1)


def test_the_servers_defaults_change_no_row(lab, database):
    database.create({"id": "integer", "name": "text", "content": "binary"}, [(1, "", b"\\"), (2, "a\\'\"", None)])
    stage(lab, {"id": "integer", "name": "text", "content": "binary"})
    database.execute("SET GLOBAL sql_select_limit = 1, GLOBAL sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'")
    try:
        lab.run(d(1))
    finally:
        database.execute("SET GLOBAL sql_select_limit = DEFAULT, GLOBAL sql_mode = DEFAULT")
    assert lab.rows("stage.t", "id, name, content") == [(1, "", b"\\"), (2, "a\\'\"", None)]


def test_a_zone_that_the_server_does_not_know_is_never_guessed_at(lab, database):
    database.create({"stamp": "timestamptz"}, [(d(1, 1),)])
    stage(lab, {"stamp": "timestamptz"}, "Asia/Tokyo", sql=f"SELECT * FROM t WHERE {IN_WINDOW}")
    assert "Asia/Tokyo, which the source's server doesn't know. Fill its time zone tables" in lab.run(d(1), expect=1)
    stage(lab, {"stamp": "timestamptz"}, "Asia/Tokyo", sql="SELECT * FROM t")
    if database.path == "mysql":
        lab.run(d(1))
        assert lab.rows("stage.t", "stamp") == [(d(1, 1),)]
    else:
        assert "column stamp, may be a TIMESTAMP" in lab.run(d(1), expect=1)


def test_a_query_that_the_server_stops_halfway_gives_no_batch(lab, database):
    stage(lab, {"id": "integer"}, sql="SELECT seq + SLEEP(seq = 50000) AS id FROM seq_1_to_50001")
    database.execute("SET GLOBAL max_statement_time = 0.4")
    try:
        assert type(failure(lab)) is Unavailable
    finally:
        database.execute("SET GLOBAL max_statement_time = 0")


@pytest.mark.parametrize("scheme", ["mariadb", "mysql+mysqldb", "mariadb+mariadbconnector"])
def test_any_driver_may_be_named_and_any_password_given(lab, request, monkeypatch, scheme):
    database = Database(lab, request, "mysql")
    database.create({"id": "integer"}, [(1,)])
    monkeypatch.setenv("PASSWORD", password := "s3cr@t/ä%41#?:🙂")
    database.add_user(password)
    lab.connect(crm=database.connection(database.name, "${PASSWORD}").replace("mysql", scheme) + "?charset=latin1")
    stage(lab, {"id": "integer"})
    lab.run(d(1))
    assert lab.rows("stage.t", "id") == [(1,)]


@pytest.mark.parametrize(
    ("end", "mend"),
    [
        (":1/shop?sslca=x", "unknown option sslca. Did you mean ssl_ca?"),
        (":1/shop?ssl_disabled=maybe", "Give true or false"),
        (":1/shop?read_timeout=0", "Give a number of seconds from 1 up"),
        (":1/shop?ssl_ca=absent.pem", "has ssl_ca=absent.pem. Give the path of a file that exists"),
        (":port/shop", "no valid host and port"),
    ],
)
def test_a_mistake_in_the_url_is_explained(lab, end, mend):
    lab.connect(crm=f"mysql://etl@127.0.0.1{end}")
    stage(lab, {"id": "integer"})
    assert mend in str(failure(lab))


def test_a_missing_driver_gives_its_install_command(lab, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    monkeypatch.delitem(sys.modules, "loadsmith.sources.mysql", raising=False)
    lab.connect(crm="mysql://etl@127.0.0.1:1/shop")
    stage(lab, {"id": "integer"})
    assert "pip install '.[mysql]'" in str(failure(lab))
