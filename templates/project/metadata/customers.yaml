# A model that runs as it is. Try `loadsmith run`, then make it your own.
sources:
  - name: drop
    connection: drop
    schedule: "0 0 * * *"

subject_areas:
  - name: sales

entities:
  - name: stage.drop_customer
    source: drop
    extract: {file: "customers*.csv"}  # from a database: {table: public.customer}
    columns:
      id: bigint
      name: text
      city: text

  - name: dw.customer
    description: Each version of each customer.
    pattern: history
    key: [customer_id]
    columns:
      customer_id: bigint
      name: text
      city: text
    loads:
      - from: stage.drop_customer
        map: {customer_id: id, name: trim(name)}  # other columns match by name

  - name: publish.customers_by_city
    subject_area: sales
    loads:
      - sql: |
          select city, count(*) as customers
          from dw.customer
          where is_current
          group by city
