"""Imports a folder's DAG files as Airflow does, and writes each one's fault to a JSON file."""

import json
import sys
from pathlib import Path

from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization

if __name__ == "__main__":
    folder, report = map(Path, sys.argv[1:])
    bag = DagBag(folder)
    faults = {Path(file).name: error.strip().splitlines()[-1] for file, error in bag.import_errors.items()}
    for file in folder.glob("*.py"):
        if dag := bag.dags.get(file.stem):
            DagSerialization.to_dict(dag)
        else:
            faults.setdefault(file.name, f"It defines no DAG named {file.stem}.")
    report.write_text(json.dumps(faults))
