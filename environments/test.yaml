# The demo's sources into PostgreSQL. PGHOST, PGUSER and PGPASSWORD say where that is.
warehouse: postgresql:///${DW_DATABASE}
schemas: {stage: test_stage, dw: test_dw, publish: test_publish}
connections:
  crm: sqlite:///.loadsmith/demo/crm.db
  erp: duckdb:///.loadsmith/demo/erp.duckdb
  shop: sqlite:///.loadsmith/demo/shop.db
  drop: {files: .loadsmith/demo/incoming}
