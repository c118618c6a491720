# Where things are. Write a secret as ${NAME}: it is read from the process's environment when used.
warehouse: duckdb:///.loadsmith/dev.duckdb  # or postgresql://etl:${DW_PASSWORD}@host/dw
connections:
  drop: {files: data}
  # crm: postgresql://etl:${CRM_PASSWORD}@crm-db/crm
  # shop: sqlite:///path/to/shop.db
airflow: {dags_folder: .loadsmith/dags/dev}
