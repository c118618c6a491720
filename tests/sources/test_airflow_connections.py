"""Sources whose address and password Airflow keeps."""

import json
import os
import sys
from urllib.parse import quote

import pytest
from support.databases import Database, failure, odbc_driver, stage
from support.lab import d

from loadsmith.errors import Unreachable

pytestmark = pytest.mark.usefixtures("airflow_home")
PASSWORD = "s3cr@t/${HOME};}%41"


def define(lab, monkeypatch, **fields):
    monkeypatch.setenv("AIRFLOW_CONN_SHOP_DB", json.dumps(fields))
    lab.connect(crm={"airflow": "shop_db"})
    stage(lab, {"id": "integer"})


@pytest.mark.parametrize(
    ("path", "conn_type", "extra"),
    [
        ("postgresql", "postgres", {"sslmode": "disable", "cursor": "dictcursor", "iam": False}),
        ("mysql", "mysql", {"charset": "utf8", "client": "mysqlclient", "ssl_disabled": True}),
        ("odbc-mariadb", "odbc", {"connect_kwargs": {"autocommit": True}}),
        ("sqlalchemy", "generic", {"sqlalchemy_scheme": "otherdb"}),
    ],
)
def test_each_type_of_connection_is_read(lab, request, monkeypatch, path, conn_type, extra):
    database = Database(lab, request, path)
    database.create({"id": "integer"}, [(1,)])
    database.add_user(PASSWORD)
    extra = extra | ({"driver": odbc_driver("mariadb")} if conn_type == "odbc" else {})
    place = {"host": "127.0.0.1", "port": database.server.port, "schema": database.name}
    define(lab, monkeypatch, conn_type=conn_type, login=database.name, password=PASSWORD, extra=extra, **place)
    lab.run(d(1))
    assert lab.rows("stage.t", "id") == [(1,)]


def test_a_sqlite_file_is_its_host(lab, monkeypatch):
    lab.source("t", "id", [(1,)])
    define(lab, monkeypatch, conn_type="sqlite", host=str(lab.root / "crm.db"))
    lab.run(d(1))
    assert lab.rows("stage.t", "id") == [(1,)]


def test_run_takes_a_uri_and_shows_no_password_although_the_server_repeats_it(lab, request):
    database = Database(lab, request, "postgresql")
    database.add_user(PASSWORD)
    uri = database.connection(database.name, quote(PASSWORD, safe=""))
    lab.connect(crm={"airflow": "shop_db"})
    database.execute(f"CREATE VIEW t AS SELECT text '{PASSWORD}' AS id; GRANT SELECT ON t TO PUBLIC")
    stage(lab, {"id": "integer"})
    process = lab.spawn("run", "--json", env=os.environ | {"AIRFLOW_CONN_SHOP_DB": uri})
    output = process.communicate()[0]
    assert "column id: '***' does not fit" in json.loads(output)["runs"][0]["message"]
    assert "s3cr" not in output + str(lab.rows("loadsmith.run")) + lab.cli("status")


def test_a_connection_that_airflow_lacks_is_explained(lab):
    lab.connect(crm={"airflow": "shop_db"})
    stage(lab, {"id": "integer"})
    assert type(error := failure(lab)) is Unreachable
    assert "set AIRFLOW_CONN_SHOP_DB" in str(error)


@pytest.mark.parametrize(
    ("fields", "mend"),
    [
        ({"conn_type": "generic"}, "has no database's type"),
        ({"conn_type": "http"}, "is not a URL that Loadsmith can read"),
        ({"conn_type": "odbc", "extra": {"Driver": "/nowhere/driver.so"}}, "Use its name in odbcinst.ini"),
    ],
)
def test_a_connection_that_cannot_be_used_is_explained(lab, monkeypatch, fields, mend):
    define(lab, monkeypatch, host="127.0.0.1", **fields)
    assert mend in str(failure(lab))


def test_without_airflow_the_install_command_is_given(lab, monkeypatch):
    define(lab, monkeypatch, conn_type="sqlite", host="crm.db")
    monkeypatch.setitem(sys.modules, "airflow.sdk", None)
    monkeypatch.delitem(sys.modules, "loadsmith.airflow.connections", raising=False)
    assert "pip install '.[airflow]'" in str(failure(lab))
