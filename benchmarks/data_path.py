"""Times extracts and history loads of TPC-H's lineitem."""

import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from support import postgres, tpch
from support.lab import Lab, d
from timing import report

COLUMNS = tpch.TABLES["lineitem"]
KEY = ["l_orderkey", "l_linenumber"]
EXTRACTS = {
    "postgresql": ("crm", {"table": "lineitem"}),
    "incremental": ("crm", {"table": "lineitem", "incremental": {"column": "l_orderkey", "key": KEY}}),
    "small": ("crm", {"table": "small"}),
    "sqlite": ("lite", {"table": "lineitem"}),
    "csv": ("drop", {"file": "lineitem.csv"}),
    "parquet": ("drop", {"file": "lineitem.parquet"}),
}


def copy_to_files(source, folder):
    with postgres.psycopg.connect(source) as connection:
        export = connection.cursor().copy("COPY lineitem TO STDOUT (FORMAT csv, HEADER)")
        with export as copy, (folder / "lineitem.csv").open("wb") as file:
            file.writelines(copy)
    with duckdb.connect() as engine, closing(sqlite3.connect(folder / "lineitem.db")) as lite, lite:
        engine.execute(
            f"COPY (FROM read_csv('{folder}/lineitem.csv', types = {COLUMNS})) TO '{folder}/lineitem.parquet'"
        )
        rows = engine.execute(f"FROM read_csv('{folder}/lineitem.csv', all_varchar = true)")
        lite.execute(f"CREATE TABLE lineitem ({', '.join(f'{name} {type_}' for name, type_ in COLUMNS.items())})")
        while chunk := rows.fetchmany(10_000):
            lite.executemany(f"INSERT INTO lineitem VALUES ({', '.join('?' * len(COLUMNS))})", chunk)


def measure(lab, source, folder):
    warehouse = "PostgreSQL" if lab.is_postgres else "DuckDB"
    lab.connect(crm=source, lite=f"sqlite:///{folder}/lineitem.db", drop={"files": str(folder)})
    entities = [
        {"name": f"stage.{name}", "source": origin, "extract": extract, "columns": COLUMNS}
        for name, (origin, extract) in EXTRACTS.items()
    ]
    entities.append({"name": "dw.history", "pattern": "history", "key": KEY, "loads": [{"from": "stage.postgresql"}]})
    sources = [{"name": name, "connection": name, "schedule": "0 2 * * *"} for name in ("crm", "lite", "drop")]
    lab.model(json.dumps({"sources": sources, "entities": entities}))
    lab.cli("status")
    [(count,)] = postgres.execute(source, "SELECT count(*) FROM lineitem")
    for name in EXTRACTS:
        report(f"{name} to {warehouse}", lab, "run", f"stage.{name}", "--at", d(1))
        assert lab.query(f"SELECT count(*) FROM stage.{name}") == [(100 if name == "small" else count,)]
    report(f"history, first load, {warehouse}", lab, "run", "dw.history", "--at", d(1))
    [(changed,)] = postgres.execute(
        source,
        "WITH u AS (UPDATE lineitem SET l_tax = l_tax + 1 WHERE l_partkey % 100 < 7 RETURNING 1) "
        "SELECT count(*) FROM u",
    )
    lab.run(d(2), "stage.postgresql")
    report(f"history, 7% changed, {warehouse}", lab, "run", "dw.history", "--at", d(2))
    assert lab.query("SELECT count(*) FROM dw.history") == [(count + changed,)]


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, postgres.running_server(postgres.find_programs(), durable=True) as server:
        tpch.fill_source(source := server.new_database(), sys.argv[1] if len(sys.argv) > 1 else 0.167)
        postgres.execute(source, "CREATE TABLE small AS SELECT * FROM lineitem LIMIT 100")
        postgres.execute(source, "VACUUM ANALYZE")
        copy_to_files(source, Path(scratch))
        measure(Lab(Path(scratch, "postgresql"), server.new_database()), source, Path(scratch))
        measure(Lab(Path(scratch, "duckdb")), source, Path(scratch))
