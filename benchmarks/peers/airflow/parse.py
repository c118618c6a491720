"""Parses a DAG file as Airflow's DAG processor does, each time in a new fork. Prints what each time took, as JSON.

The modules that are named after the file and the number of times are imported first, as by a plugin.
"""

import gc
import importlib
import json
import os
import sys
import time
from pathlib import Path

from airflow.dag_processing.dagbag import BundleDagBag
from airflow.serialization.serialized_objects import DagSerialization
from airflow.utils.dag_version_inflation_checker import check_dag_file_stability

file, times, *modules = sys.argv[1:]
for module in modules:
    importlib.import_module(module)
gc.freeze()

for _ in range(int(times)):
    if child := os.fork():
        if os.waitpid(child, 0)[1]:
            sys.exit(1)
        continue
    began = time.process_time()
    bag = BundleDagBag(dag_folder=file, bundle_path=Path(file).parent, bundle_name="dags", load_op_links=False)
    parsed = time.process_time()
    if bag.import_errors:
        sys.exit(str(bag.import_errors))
    [dag] = bag.dags.values()
    check_dag_file_stability(file)
    DagSerialization.to_dict(dag)
    seconds = {"parse": parsed - began, "whole": time.process_time() - began}
    shape = {"tasks": len(dag.tasks), "edges": sum(len(task.upstream_task_ids) for task in dag.tasks)}
    print("measured", json.dumps(seconds | shape), flush=True)
    os._exit(0)
