import json
import time
from pathlib import Path

from support.lab import d

from loadsmith.project.cache import current_bundle
from loadsmith.project.settings import Project
from loadsmith.runtime.context import Runtime
from loadsmith.runtime.loads import run_load

SOURCES = [{"name": name, "connection": name, "schedule": "0 2 * * *"} for name in ("crm", "drop")]


def write_model(lab, *jobs, entities=(), areas=()):
    model = {"sources": SOURCES, "subject_areas": [{"name": name} for name in areas], "entities": entities}
    lab.write("metadata/model.yaml", json.dumps(model | {"jobs": jobs}).encode())


def job(kind="command", name="work", **keys):
    return {"name": name, "kind": kind, **({} if "subject_area" in keys else {"source": "drop"}), **keys}


def run(lab, kind="command", expect=0, **keys):
    """Runs a model of one job, and returns all that was printed."""
    write_model(lab, job(kind, **keys))
    return lab.run(d(2), expect=expect)


def run_as_task(lab, load, **options):
    project = Project.open(lab.root)
    run_load(Runtime(current_bundle(project), project.environment), load, d(2), **options)


def error_of(lab, name="job.work"):
    [(error,)] = lab.query(f"SELECT error FROM loadsmith.load_state WHERE entity = '{name}'")
    return error


def eventually(condition):
    deadline = time.monotonic() + 30
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
