"""Imports what tasks will need. From a plugin file, that happens once, in the process that they are forked from."""

import importlib

# Drivers are left to the tasks that use them: some start threads on import, which a fork would lose.
for module in (
    "airflow.dag_processing.dagbag",
    "loadsmith.airflow.time_outs",
    "loadsmith.alerts.notifying",
    "loadsmith.runtime.deployed",
    "loadsmith.runtime.loads",
    "loadsmith.runtime.script",
):
    importlib.import_module(module)
