"""Sources of one table each, and subject areas that read them."""

import json


def model(lab, sources, areas, **cutoffs):
    """`sources` gives each one's schedule, and `areas` the DW entities (named as their sources) that each reads."""
    entities = []
    for name in sources:
        lab.source(name, "id", [(1,)])
        entities += [
            {"name": f"stage.{name}", "source": name, "extract": {"table": name}, "columns": {"id": "bigint"}},
            {"name": f"dw.{name}", "loads": [{"from": f"stage.{name}"}]},
        ]
    for area, reads in areas.items():
        tables = (name if "." in name else f"dw.{name}" for name in reads)
        sql = " union all ".join(f"select id from {table}" for table in tables)
        entities.append({"name": f"publish.{area}", "subject_area": area, "loads": [{"sql": sql}]})
    content = {
        "sources": [{"name": name, "connection": "crm", "schedule": cron} for name, cron in sources.items()],
        "subject_areas": [{"name": area, "cutoff": cutoffs.get(area)} for area in areas],
        "entities": entities,
    }
    lab.write("metadata/model.yaml", json.dumps(content, indent=1))


def break_source(lab, name):
    lab.source(name, "other", [(1,)])
