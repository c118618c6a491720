"""Models written as Python data, over tables of the SQLite source."""

import json

COLUMNS = {"id": "bigint", "city": "text"}
STAMPED = COLUMNS | {"stamp": "timestamptz"}
IN_WINDOW = "stamp >= {{ window_start }} and stamp < {{ window_end }}"


def stage(name, columns=STAMPED, **extract):
    return {"name": f"stage.{name}", "source": "crm", "extract": {"table": name} | extract, "columns": columns}


def incremental(name, *key):
    return stage(name, incremental={"column": "stamp", "key": key})


def entity(pattern, *loads, name="dw.t", **more):
    listed = [{"from": f"stage.{load}"} if isinstance(load, str) else load for load in loads]
    key = {"key": ["id"]} if pattern in ("merge", "history") else {}
    return {"name": name, "pattern": pattern, "columns": COLUMNS, "loads": listed} | key | more


def model(lab, *entities, schedule="0 2 * * *"):
    sources = [{"name": "crm", "connection": "crm", "schedule": schedule}]
    content = {"sources": sources, "subject_areas": [{"name": "sales"}], "entities": entities}
    lab.write("metadata/model.yaml", json.dumps(content))


def fill(lab, **tables):
    """A row may leave out its stamp."""
    for name, rows in tables.items():
        lab.source(name, "id, city, stamp", [(*row, None)[:3] for row in rows])


def loaded(lab, table="dw.t"):
    return lab.rows(table, "id, city")
