"""The settings of every PostgreSQL session, whichever driver opens it."""

from loadsmith.warehouses.postgres.dialect import PostgresDialect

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


def set_session(zone: str, *, read_only: bool) -> str:
    settings = _SETTINGS | {"TimeZone": zone} | ({"default_transaction_read_only": "on"} if read_only else {})
    literal = PostgresDialect().literal
    calls = ", ".join(f"set_config({literal(name)}, {literal(value)}, false)" for name, value in settings.items())
    return f"SELECT {calls}"
