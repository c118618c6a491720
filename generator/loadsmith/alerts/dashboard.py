"""The Grafana dashboard over the ledger's views, for a PostgreSQL data source."""

from typing import Any

from loadsmith.bundle.environment import LEDGER_SCHEMA as SCHEMA

Json = dict[str, Any]

_PLUGIN = "grafana-postgresql-datasource"
_DATA_SOURCE = {"type": _PLUGIN, "uid": "${datasource}"}
_GRID_WIDTH = 24
_HERE = "project = ${project:sqlstring} AND environment = ${environment:sqlstring}"
_RUNS = f"{SCHEMA}.load_runs WHERE {_HERE} AND $__timeFilter(finished_at)"
_PUBLICATIONS = f"{SCHEMA}.publications WHERE {_HERE} AND $__timeFilter(published_at)"
_RED_ABOVE_ZERO = {"mode": "absolute", "steps": [{"color": "green", "value": None}, {"color": "red", "value": 1}]}


def _panel(kind: str, title: str, sql: str, defaults: Json, overrides: list[Json] | None = None) -> Json:
    shape = "time_series" if kind == "timeseries" else "table"
    target = {"refId": "A", "datasource": _DATA_SOURCE, "editorMode": "code", "rawQuery": True, "format": shape}
    return {
        "type": kind,
        "title": title,
        "datasource": _DATA_SOURCE,
        "targets": [target | {"rawSql": sql}],
        "fieldConfig": {"defaults": defaults, "overrides": overrides or []},
    }


def _count(title: str, rows: str) -> Json:
    return _panel("stat", title, f"SELECT COUNT(*) AS total FROM {rows}", {"thresholds": _RED_ABOVE_ZERO})


def _table(title: str, sql: str) -> Json:
    link = {"title": "Open the log", "url": "${__value.raw}", "targetBlank": True}
    overrides = [
        {"matcher": {"id": "byRegexp", "options": "/seconds/"}, "properties": [{"id": "unit", "value": "s"}]},
        {"matcher": {"id": "byName", "options": "log_url"}, "properties": [{"id": "links", "value": [link]}]},
    ]
    return _panel("table", title, sql, {}, overrides)


def _hourly(title: str, value: str, outcome: str, unit: str) -> Json:
    sql = (
        "SELECT $__timeGroupAlias(finished_at, '1h'), "
        f"COALESCE(NULLIF(area, ''), NULLIF(source, ''), 'unknown') AS metric, {value} AS value "
        f"FROM {_RUNS} AND outcome = '{outcome}' GROUP BY 1, 2 ORDER BY 1, 2"
    )
    bars = {"drawStyle": "bars", "fillOpacity": 80, "stacking": {"mode": "normal"}}
    return _panel("timeseries", title, sql, {"unit": unit, "custom": bars})


def _rows() -> list[list[Json]]:
    return [
        [
            _count("Areas overdue now", f"{SCHEMA}.area_status WHERE {_HERE} AND is_overdue"),
            _count("Loads failing now", f"{SCHEMA}.failing_loads WHERE {_HERE}"),
            _count("Late publications", f"{_PUBLICATIONS} AND seconds_late > 0"),
            _count("Failed runs", f"{_RUNS} AND outcome = 'failed'"),
        ],
        [
            _table(
                "Areas",
                "SELECT area, is_overdue, seconds_overdue, due_at, published_cutoff, published_at "
                f"FROM {SCHEMA}.area_status WHERE {_HERE} ORDER BY due_at, area",
            ),
            _table(
                "Failing loads",
                "SELECT entity, name, failed_tick, error, log_url, last_success_at "
                f"FROM {SCHEMA}.failing_loads WHERE {_HERE} ORDER BY failed_tick, entity",
            ),
        ],
        [
            _panel(
                "timeseries",
                "Lateness: published after the deadline by",
                f'SELECT published_at AS "time", area AS metric, seconds_late AS value FROM {_PUBLICATIONS} ORDER BY 1',
                {"unit": "s", "custom": {"drawStyle": "points", "pointSize": 7}},
            ),
            _hourly("Failures", "COUNT(*)", "failed", "short"),
        ],
        [
            _hourly("Time spent loading", "SUM(seconds)", "succeeded", "s"),
            _hourly("Rows written", "SUM(rows_written)", "succeeded", "short"),
        ],
        [
            _table(
                "Slowest loads",
                'SELECT "load", PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY seconds) AS median_seconds, '
                "MAX(seconds) AS most_seconds, COUNT(*) AS runs, SUM(rows_written) AS rows_written "
                f"FROM {_RUNS} AND outcome = 'succeeded' GROUP BY 1 ORDER BY 2 DESC LIMIT 50",
            ),
            _table(
                "Waivers",
                f'SELECT waived_at, area, cutoff, "load", waived_by, reason FROM {SCHEMA}.waiver '
                f"WHERE {_HERE} AND $__timeFilter(waived_at) AND is_named ORDER BY 1 DESC",
            ),
        ],
    ]


def _choice(name: str, where: str) -> Json:
    sql = f"SELECT DISTINCT {name} FROM {SCHEMA}.load_state WHERE {where} ORDER BY 1"
    return {"name": name, "label": name.title(), "type": "query", "datasource": _DATA_SOURCE, "query": sql}


def dashboard() -> Json:
    panels: list[Json] = []
    top = 0
    for row in _rows():
        width, height = _GRID_WIDTH // len(row), 4 if row[0]["type"] == "stat" else 9
        for column, panel in enumerate(row):
            place = {"x": column * width, "y": top, "w": width, "h": height}
            panels.append(panel | {"id": len(panels) + 1, "gridPos": place})
        top += height
    variables = [
        {"name": "datasource", "label": "Warehouse", "type": "datasource", "query": _PLUGIN},
        _choice("project", "TRUE"),
        _choice("environment", "project = ${project:sqlstring}"),
    ]
    return {
        "uid": "loadsmith",
        "title": "Loadsmith",
        "schemaVersion": 39,
        "time": {"from": "now-7d", "to": "now"},
        "refresh": "5m",
        "templating": {"list": [variable | {"refresh": 1} for variable in variables]},
        "panels": panels,
    }
