peer:
  outputs:
    PostgreSQL:
      type: postgres
      host: 127.0.0.1
      port: "{{ env_var('PEER_PORT', '0') | int }}"
      user: postgres
      password: ""
      dbname: "{{ env_var('PEER_DATABASE', '') }}"
      schema: history
    DuckDB:
      type: duckdb
      path: ../dw.duckdb
      schema: history
