entities:
  - name: stage.drop_rate
    description: The bank's rates, one file for each weekday.
    source: drop
    extract:
      file: "rates_*.csv"
      incremental: {new_files: true, key: [day, currency]}
    columns:
      day: date
      currency: varchar(3)
      per_euro: decimal(12,4)

  - name: stage.drop_delivery
    description: The carrier's delivered parcels.
    source: drop
    extract: {file: deliveries.parquet}
    columns:
      order_id: bigint
      depot_id: integer
      delivered_at: timestamptz
