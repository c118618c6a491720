"""The tasks and edges of a Loadsmith batch, written for dag-factory and for Cosmos."""

import json

import yaml
from support.airflow_cluster import clean_environment
from virtualenvs import pinned

DAG_FACTORY = f"dag-factory {pinned('airflow', 'dag-factory')}"
COSMOS = f"Cosmos {pinned('airflow', 'astronomer-cosmos')}"
PEER_DAG = "peer"

_FACTORY_FILE = """\
# An Airflow DAG.
from pathlib import Path

from dagfactory import load_yaml_dags

load_yaml_dags(globals_dict=globals(), config_filepath=str(Path(__file__).with_name("tasks") / "peer.yml"))
"""
# Its fastest mode: from a manifest, with no tests, assets or dbt command.
_COSMOS_FILE = """\
from pathlib import Path

from airflow.sdk import DAG
from cosmos import DbtDag, ExecutionConfig, ProfileConfig, ProjectConfig, RenderConfig
from cosmos.constants import InvocationMode, LoadMode, TestBehavior

here = Path(__file__).parent
dag = DbtDag(
    dag_id="peer",
    schedule=None,
    project_config=ProjectConfig(manifest_path=here / "manifest.json", project_name="peer", install_dbt_deps=False),
    profile_config=ProfileConfig("peer", "dev", profiles_yml_filepath=here / "profiles.yml"),
    execution_config=ExecutionConfig(dbt_project_path=here, invocation_mode=InvocationMode.SUBPROCESS),
    render_config=RenderConfig(load_method=LoadMode.DBT_MANIFEST, test_behavior=TestBehavior.NONE, emit_datasets=False),
)
"""


def batch_of(graph):
    return [node for node in graph.loads.values() if not node.area]


def peer_environment(home):
    return clean_environment(home) | {"AIRFLOW__COSMOS__ENABLE_TELEMETRY": "False"}


def write_dag_factory(folder, nodes, sql_of):
    """The SQL is in files, which keeps the YAML that every task parses short. Returns the DAG file."""
    (folder / "tasks").mkdir(parents=True)
    tasks = {}
    for node in nodes:
        (folder / f"tasks/{node.id}.sql").write_text(sql_of(node))
        tasks[node.id] = {
            "operator": "airflow.providers.common.sql.operators.sql.SQLExecuteQueryOperator",
            "sql": f"tasks/{node.id}.sql",
            **({"dependencies": list(node.inputs), "priority_weight": 2} if node.inputs else {}),
        }
    defaults = {"conn_id": "warehouse", "weight_rule": "absolute", "do_xcom_push": False, "start_date": "2000-01-01"}
    dag = {"schedule": None, "template_searchpath": [str(folder)], "default_args": defaults, "tasks": tasks}
    (folder / "tasks/peer.yml").write_text(yaml.safe_dump({PEER_DAG: dag}, sort_keys=False))
    (folder / ".airflowignore").write_text("tasks\n")
    (file := folder / "peer.py").write_text(_FACTORY_FILE)
    return file


def write_cosmos(folder, nodes):
    """The manifest holds only what Cosmos reads, so it is far smaller than one of dbt's. Returns the DAG file."""

    def name(load):
        return load.replace(".", "_")

    models = {
        f"model.peer.{name(node.id)}": {
            "name": name(node.id),
            "resource_type": "model",
            "package_name": "peer",
            "original_file_path": f"models/{name(node.id)}.sql",
            "depends_on": {"nodes": [f"model.peer.{name(load)}" for load in node.inputs]},
            "config": {"materialized": "table"},
            "tags": [],
        }
        for node in nodes
    }
    folder.mkdir(parents=True)
    (folder / "manifest.json").write_text(json.dumps({"metadata": {"project_name": "peer"}, "nodes": models}))
    (folder / "profiles.yml").write_text("peer: {outputs: {dev: {type: postgres}}}\n")
    (file := folder / "peer.py").write_text(_COSMOS_FILE)
    return file
