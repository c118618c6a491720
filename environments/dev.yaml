# Embedded databases, so nothing needs a server. `loadsmith demo` writes the source data.
warehouse: duckdb:///.loadsmith/dev.duckdb
connections:
  crm: sqlite:///.loadsmith/demo/crm.db
  erp: duckdb:///.loadsmith/demo/erp.duckdb
  shop: sqlite:///.loadsmith/demo/shop.db
  drop: {files: .loadsmith/demo/incoming}
airflow: {dags_folder: .loadsmith/dags/dev}
