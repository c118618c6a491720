jobs:
  # An API becomes a source: this job writes the files that stage.drop_rate then reads.
  - name: fetch_rates
    description: Asks the bank's API for its rates. Without BANK_API, the answer is one that the demo has saved.
    kind: command
    source: drop
    writes: [stage.drop_rate]
    timeout: 10m
    command: |
      python - <<'END'
      import json, os, pathlib, urllib.request

      api = os.environ.get("BANK_API") or pathlib.Path(".loadsmith/demo/bank").resolve().as_uri()
      folder = pathlib.Path(os.environ["LOADSMITH_FOLDER"])
      with urllib.request.urlopen(f"{api}/rates.json", timeout=60) as answer:
          days = json.load(answer)["rates"]
      for day, rates in days.items():
          rows = "".join(f"{day},{currency},{rate}\n" for currency, rate in rates.items())
          # Extracts pass over hidden files, so none reads half of this one.
          (folder / ".rates").write_text(f"day,currency,per_euro\n{rows}")
          (folder / ".rates").replace(folder / f"rates_{day}.csv")
      print(f"Fetched the rates of {len(days)} days.")
      END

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
