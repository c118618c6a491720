"""Turns an Airflow connection into the address of a source."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowException, AirflowNotFoundException, AirflowRuntimeError

from loadsmith.bundle.environment import OdbcString, Url
from loadsmith.bundle.odbc_syntax import attribute
from loadsmith.errors import Unreachable, UsageError

_SCHEMES = {"postgres": "postgresql", "mssql": "mssql+pymssql", "oracle": "oracle+oracledb"}
# Extras that steer Airflow's own hooks, and mean nothing to a driver.
_FOR_HOOKS = {
    *("client", "connect_kwargs", "cursor", "dialect", "local_infile", "placeholder"),
    *("sqlalchemy_query", "sqlalchemy_scheme", "__extra__"),
    *("iam", "redshift", "cluster-identifier", "aws_conn_id", "azure_conn_id"),
}


def resolve(connection_id: str) -> Url | OdbcString:
    try:
        connection = Connection.get(connection_id)
    except AirflowNotFoundException:
        # Airflow says the same when a secrets backend is down, so this is worth a retry.
        raise Unreachable(
            f"Airflow has no connection {connection_id} to give. Add it to Airflow. Outside a task, Airflow's "
            f"database is out of reach: set AIRFLOW_CONN_{connection_id.upper()}, or use a secrets backend."
        ) from None
    except (AirflowException, AirflowRuntimeError, PermissionError) as error:
        raise Unreachable(f"Airflow refused the connection {connection_id}: {type(error).__name__}.") from None
    try:
        extras = dict(json.loads(connection.extra or "{}"))
    except (ValueError, TypeError):
        raise UsageError(f"The extra of Airflow's connection {connection_id} is not a JSON object. Mend it.") from None
    # Airflow's MySQL hook takes its certificates as one object.
    if isinstance(ssl := extras.get("ssl"), dict):
        extras |= {f"ssl_{key}": value for key, value in ssl.items()} | {"ssl": None}
    options = {key: _text(value) for key, value in extras.items() if key not in _FOR_HOOKS and value not in (None, "")}
    if connection.conn_type == "odbc":
        return _odbc_string(connection, options)
    if connection.conn_type in (None, "", "generic") and "sqlalchemy_scheme" not in extras:
        raise UsageError(f"Airflow's connection {connection_id} has no database's type. Set one, such as postgres.")
    return _url(connection, extras.get("sqlalchemy_scheme") or connection.conn_type, options)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _url(connection: Connection, kind: str, options: Mapping[str, str]) -> Url:
    scheme, _, driver = _SCHEMES.get(kind, kind).partition("+")
    host, database = connection.host or "", connection.schema or ""
    if scheme in ("sqlite", "duckdb"):
        return Url(scheme, "/" + "/".join(filter(None, (host, database))))
    login = quote(connection.login or "", safe="")
    login += f":{quote(connection.password, safe='')}" if connection.password else ""
    server = f"[{host.strip('[]')}]" if ":" in host else quote(host, safe="")
    server += f":{connection.port}" if connection.port else ""
    query = f"?{urlencode(options, quote_via=quote)}" if options else ""
    return Url(scheme, f"{login and login + '@'}{server}/{quote(database, safe='')}{query}", driver)


def _odbc_string(connection: Connection, options: Mapping[str, str]) -> OdbcString:
    # A path would let whoever edits connections load any library on the workers.
    if any(key.strip().lower() == "driver" and "/" in value for key, value in options.items()):
        raise UsageError(
            f"Airflow's connection {connection.conn_id} gives its ODBC driver as a path. Use its name in odbcinst.ini."
        )
    own = {"Server": connection.host, "Port": connection.port, "Database": connection.schema}
    login = {"UID": connection.login, "PWD": connection.password}
    return OdbcString(
        ";".join(attribute(key, str(value)) for key, value in {**options, **own, **login}.items() if value)
    )
