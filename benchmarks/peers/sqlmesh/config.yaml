# It connects to every gateway that is listed, so there is only the one in use.
gateways:
  warehouse:
    connection:
{% if env_var("PEER_PORT") %}
      type: postgres
      host: 127.0.0.1
      port: {{ env_var("PEER_PORT") }}
      user: postgres
      password: ""
      database: {{ env_var("PEER_DATABASE") }}
{% else %}
      type: duckdb
      catalogs: {lab: ../dw.duckdb}  # Its views name the catalog, and the check attaches it as this.
{% endif %}
model_defaults:
  dialect: postgres
disable_anonymized_analytics: true
