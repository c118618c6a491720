"""Airflow's own two ways of starting one DAG after another's task, with the priority that an area's check has."""

from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, Asset, BaseOperator

LOADED = Asset("loaded")
FIRST = {"weight_rule": "absolute", "priority_weight": 399}


class Nothing(BaseOperator):
    """Unlike an EmptyOperator, it goes to a worker."""

    def execute(self, context):
        pass


with DAG("upstream", schedule=None, default_args=FIRST):
    Nothing(task_id="upstream", outlets=[LOADED])

with DAG("by_asset", schedule=[LOADED], default_args=FIRST):
    Nothing(task_id="after_asset")

with DAG("by_sensor", schedule=None, default_args=FIRST):
    sensor = ExternalTaskSensor(task_id="sensor", external_dag_id="upstream", external_task_id="upstream")
    sensor >> Nothing(task_id="after_sensor")
