"""What must hold on every path from a database, whichever driver reads it."""

import ctypes
import mmap
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from support import postgres
from support.databases import PATHS, Database, failure, stage
from support.lab import d
from support.mariadb import KNOWN_ZONE
from support.models import IN_WINDOW
from support.relay import cutting_relay

from loadsmith.cli.progress import Progress
from loadsmith.errors import DataFault, LoadsmithError, Unavailable, Unreachable
from loadsmith.project.cache import current_bundle
from loadsmith.project.settings import Project
from loadsmith.sources.read import read
from loadsmith.sources.request import Request

SERVERS = [path for path, kind in PATHS.items() if kind != "sqlite"]
ZONED = ["postgresql", "mysql", "odbc-postgresql", "odbc-mariadb", "sqlalchemy"]
# Helsinki's clocks show 03:30 at both.
TWICE = [datetime(2025, 10, 26, hour, 30, tzinfo=UTC) for hour in (0, 1)]


def at(day, hour, minute=0):
    return d(day, hour, minute).replace(tzinfo=None)


def many_rows(database, count, width=100):
    series = f"seq_1_to_{count}" if database.kind == "mariadb" else f"generate_series(1, {count}) AS seq"
    if database.kind == "sqlite":
        series = f"(WITH r(seq) AS (SELECT 1 UNION ALL SELECT seq + 1 FROM r LIMIT {count}) SELECT seq FROM r)"
    database.execute(f"CREATE TABLE t AS SELECT seq AS id, '{'x' * width}' AS pad FROM {series}")
    stage(database.lab, {"id": "bigint", "pad": "text"})


@pytest.mark.parametrize("path", PATHS)
def test_an_incremental_extract_misses_and_repeats_nothing_and_leaves_old_rows_at_the_source(
    lab, request, monkeypatch, path
):
    database = Database(lab, request, path)
    database.create({"id": "integer", "stamp": "timestamp"}, [(1, at(1, 10)), (2, None)])
    columns = {"id": "integer", "stamp": "timestamp"}
    stage(lab, columns, "America/Los_Angeles", incremental={"column": "stamp", "key": ["id"]})
    lab.run(d(2))
    told = []
    database.insert((3, at(1, 10)), (4, at(1, 9, 1)), (5, None), (6, at(1, 10) - timedelta(days=2)))
    monkeypatch.setattr(Progress, "progressed", lambda _, text: told.append(text))
    lab.run(d(3))
    assert [text for text in told if text.endswith("rows read")][-1] == "5 rows read"
    assert lab.rows("stage.t", "id, _batch") == [(1, 1), (2, 1), (3, 2), (4, 2), (5, 2)]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("found", ["integer", "text"])
def test_a_number_is_followed_as_a_number_even_if_the_source_keeps_it_as_text(lab, request, path, found):
    database = Database(lab, request, path)
    database.create({"id": found}, [("9",)])
    stage(lab, {"id": "bigint"}, incremental={"column": "id", "lookback": "0"})
    lab.run(d(1))
    database.insert(("10",), ("8",))
    lab.run(d(2))
    assert lab.rows("stage.t", "id") == [(10,), (9,)]


@pytest.mark.parametrize(
    ("path", "zone"),
    [*((path, "America/Los_Angeles") for path in ZONED), ("mysql", KNOWN_ZONE), ("odbc-mariadb", KNOWN_ZONE)],
)
def test_instants_are_kept_in_any_zone_and_through_a_repeated_hour(lab, request, path, zone):
    database = Database(lab, request, path)
    database.create({"stamp": "timestamptz", "wall": "timestamp"}, [(TWICE[0], at(1, 12))])
    if database.kind == "postgresql":
        database.execute(f"ALTER DATABASE {database.name} SET TimeZone = 'Asia/Tokyo'")
    stage(lab, {"stamp": "timestamptz", "wall": "timestamp"}, zone, incremental={"column": "stamp", "lookback": "1m"})
    lab.run(d(2))
    database.insert((later := TWICE[1] - timedelta(minutes=20), None), (TWICE[1], None))
    lab.run(d(3))
    assert lab.query("SELECT stamp, wall FROM stage.t ORDER BY 1") == [
        (TWICE[0], at(1, 12)),
        (later, None),
        (TWICE[1], None),
    ]


@pytest.mark.parametrize("path", PATHS)
def test_a_window_is_on_the_sources_clock_and_its_sql_reaches_the_source_as_written(lab, request, path):
    hours = [at(1, 1, 59), at(1, 2), at(2, 1, 59), at(2, 2)]
    Database(lab, request, path).create({"stamp": "timestamp"}, [(hour,) for hour in hours])
    sql = f"SELECT stamp, '%s :name ? 100%' AS note FROM t WHERE {IN_WINDOW} -- the end"
    stage(lab, {"stamp": "timestamp", "note": "text"}, KNOWN_ZONE, sql=sql)
    lab.run(at(2, 2).replace(tzinfo=ZoneInfo(KNOWN_ZONE)))
    assert lab.rows("stage.t", "stamp, note") == [(hour, "%s :name ? 100%") for hour in hours[1:3]]


@pytest.mark.parametrize("path", PATHS)
def test_a_new_column_is_reported_and_a_lost_one_fails(lab, request, path):
    database = Database(lab, request, path)
    database.create({"id": "integer", "day": "date", "sum": "decimal(5,2)"}, [(1, date(2026, 3, 1), Decimal("1.50"))])
    stage(lab, {"id": "integer"})
    lab.run(d(1))
    database.execute("ALTER TABLE t ADD extra integer")
    assert "new columns, which are not loaded: extra." in lab.run(d(2))
    database.execute("ALTER TABLE t RENAME COLUMN id TO idd")
    assert "has no column id. Did you mean idd?" in lab.run(d(3), expect=1)


@pytest.mark.parametrize("path", SERVERS)
def test_an_extract_never_writes_to_its_source(lab, request, path):
    database = Database(lab, request, path)
    database.create({"id": "integer"})
    if database.kind == "mariadb":
        database.execute("CREATE FUNCTION f() RETURNS integer BEGIN INSERT INTO t VALUES (1); RETURN 1; END")
    else:
        database.execute("CREATE FUNCTION f() RETURNS integer LANGUAGE sql AS 'INSERT INTO t VALUES (1) RETURNING 1'")
    stage(lab, {"id": "integer"}, sql="SELECT f() AS id")
    # A database that Loadsmith doesn't know can't be made read-only, but nothing is committed.
    lab.run(d(1), expect=0 if path in ("odbc-other", "sqlalchemy") else 1)
    assert database.execute("SELECT count(*) FROM t") == [(0,)]


@pytest.mark.parametrize("path", SERVERS)
def test_a_connection_that_drops_fails_the_extract_and_adds_no_batch(lab, request, path):
    database = Database(lab, request, path)
    many_rows(database, 20_000)
    with cutting_relay(database.server.port, after_bytes=1_000_000) as port:
        lab.connect(crm=database.connection(port=port))
        assert type(failure(lab)) is Unavailable
    lab.connect(crm=database.connection())
    lab.run(d(1))
    assert lab.query("SELECT count(*), max(_batch) FROM stage.t") == [(20_000, 1)]


@pytest.mark.parametrize("path", SERVERS)
def test_each_fault_is_of_the_kind_that_decides_its_retries_and_alerts(lab, request, path):
    database = Database(lab, request, path)
    stage(lab, {"id": "integer"})
    assert type(failure(lab)) is LoadsmithError
    database.create({"id": "bigint"}, [(2**63 - 1,)])
    stage(lab, {"id": "bigint"}, sql="SELECT id + 1 AS id FROM t")
    assert type(failure(lab)) is DataFault
    lab.connect(crm=database.connection(port=postgres.free_port()))
    assert type(failure(lab)) is Unreachable


@pytest.mark.parametrize("path", [path for path in PATHS if path != "odbc-other"])
def test_memory_stays_flat_while_rows_are_read(lab, request, path):
    if path == "odbc-mariadb":
        request.applymarker(pytest.mark.xfail(reason="Before 3.2, this driver holds a whole result"))
    many_rows(Database(lab, request, path), 6000, width=10_000)
    project, sizes = Project.open(lab.root), []
    plan = current_bundle(project).plan("stage.t")

    def measure(_):
        sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE)

    # Memory that earlier tests have freed would hide growth.
    ctypes.CDLL(None).malloc_trim(0)
    measure("")
    with read(project.environment, Request(plan.extract, plan.own_columns, None, None, 1, False, lab.root, measure)):
        assert (lab.root / "source.csv").stat().st_size > 60_000_000
    assert max(sizes) - sizes[0] < 30_000_000


@pytest.mark.parametrize("path", ZONED)
def test_instants_followed_on_the_sources_clock_are_found_in_a_repeated_hour(lab, request, path):
    database = Database(lab, request, path)
    database.create({"id": "integer", "stamp": "timestamptz"}, [(1, TWICE[0])])
    stage(lab, {"id": "integer", "stamp": "timestamp"}, KNOWN_ZONE, incremental={"column": "stamp", "lookback": "15m"})
    lab.run(d(2))
    database.insert((2, TWICE[0] + timedelta(minutes=15)))
    lab.run(d(3))
    assert lab.rows("stage.t", "id") == [(1,), (2,)]


@pytest.mark.parametrize("path", ["postgresql", "sqlalchemy"])
def test_a_boolean_has_one_spelling_as_text(lab, request, path):
    Database(lab, request, path).create({"flag": "boolean"}, [(True,)])
    stage(lab, {"flag": "text"})
    lab.run(d(1))
    assert lab.rows("stage.t", "flag") == [("true",)]
