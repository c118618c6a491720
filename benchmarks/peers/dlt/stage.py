"""Stages the view `tonight` with dlt: stage.py SOURCE_URL WAREHOUSE_URL_OR_FILE BACKEND"""

import sys

import dlt
from dlt.sources.sql_database import sql_table

source, warehouse, backend = sys.argv[1:]
is_postgres = warehouse.startswith("postgresql://")
table = sql_table(
    source.replace("postgresql://", "postgresql+psycopg2://"),
    "tonight",
    backend=backend,
    backend_kwargs={"return_type": "arrow_stream", "conn": source} if backend == "connectorx" else {},
    reflection_level="full_with_precision",
)
destination = (dlt.destinations.postgres if is_postgres else dlt.destinations.duckdb)(warehouse)
pipeline = dlt.pipeline("stage_tonight", pipelines_dir="pipelines", destination=destination, dataset_name="stage")
pipeline.run(table, write_disposition="replace", loader_file_format="csv" if is_postgres else "parquet")
