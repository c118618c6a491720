# Embedded, so that a release can be promoted here as it is. Under Jenkins, name places outside the workspace.
warehouse: duckdb:///.loadsmith/test.duckdb  # or postgresql://etl:${DW_PASSWORD}@host/dw
connections:
  drop: {files: data}
airflow: {dags_folder: .loadsmith/dags/test}
# slack: {token: "${SLACK_TOKEN}", channel: "#dw-test"}
