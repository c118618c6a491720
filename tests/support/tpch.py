"""TPC-H in a PostgreSQL source, and a model of it whose mart is the benchmark's query 1."""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

MONEY = "decimal(15,2)"
TABLES = {
    "orders": {
        **dict.fromkeys(("o_orderkey", "o_custkey"), "bigint"),
        "o_orderstatus": "varchar(1)",
        "o_totalprice": MONEY,
        "o_orderdate": "date",
        **dict.fromkeys(("o_orderpriority", "o_clerk"), "text"),
        "o_shippriority": "integer",
        "o_comment": "text",
    },
    "lineitem": {
        **dict.fromkeys(("l_orderkey", "l_partkey", "l_suppkey"), "bigint"),
        "l_linenumber": "integer",
        **dict.fromkeys(("l_quantity", "l_extendedprice", "l_discount", "l_tax"), MONEY),
        **dict.fromkeys(("l_returnflag", "l_linestatus"), "varchar(1)"),
        **dict.fromkeys(("l_shipdate", "l_commitdate", "l_receiptdate"), "date"),
        **dict.fromkeys(("l_shipinstruct", "l_shipmode", "l_comment"), "text"),
    },
}
QUERY_1 = """
select
    l_returnflag,
    l_linestatus,
    sum(l_quantity) as sum_qty,
    sum(l_extendedprice) as sum_base_price,
    sum(l_extendedprice * (1 - l_discount)) as sum_disc_price,
    sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) as sum_charge,
    avg(l_quantity) as avg_qty,
    avg(l_extendedprice) as avg_price,
    avg(l_discount) as avg_disc,
    count(*) as count_order
from {}
where l_shipdate <= date '1998-12-01' - interval '90' day
group by l_returnflag, l_linestatus
order by l_returnflag, l_linestatus
"""


def declared(columns):
    return ", ".join(f"{name} {type_}" for name, type_ in columns.items())


def fill_source(url, scale, tables=TABLES):
    generator = Path(sys.executable).with_name("tpchgen-cli")
    with TemporaryDirectory() as folder, psycopg.connect(url) as connection:
        options = ["--scale-factor", str(scale), "--tables", ",".join(tables), "--output-dir", folder]
        subprocess.run([generator, "csv", *options], check=True, capture_output=True)
        for table in tables:
            connection.execute(f"CREATE TABLE {table} ({declared(TABLES[table])})")
            with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv, HEADER)") as copy:
                copy.write(Path(folder, f"{table}.csv").read_bytes())


def write_model(lab, orders_schedule, lines_schedule, cutoff):
    keys = {"orders": ["o_orderkey"], "lineitem": ["l_orderkey", "l_linenumber"]}
    entities = []
    for (table, columns), pattern in zip(TABLES.items(), ("merge", "history"), strict=True):
        entities += [
            {"name": f"stage.{table}", "source": table, "extract": {"table": table}, "columns": columns},
            {"name": f"dw.{table}", "pattern": pattern, "key": keys[table], "loads": [{"from": f"stage.{table}"}]},
        ]
    # Every line has its order, so the join changes no figure. It makes the mart need both sources.
    sql = QUERY_1.format("dw.lineitem join dw.orders on o_orderkey = l_orderkey and is_current")
    content = {
        "sources": [
            {"name": "orders", "connection": "crm", "schedule": orders_schedule},
            {"name": "lineitem", "connection": "crm", "schedule": lines_schedule},
        ],
        "subject_areas": [{"name": "pricing", "cutoff": cutoff}],
        "entities": [
            *entities,
            {"name": "publish.pricing_summary", "subject_area": "pricing", "loads": [{"sql": sql}]},
        ],
    }
    lab.write("metadata/tpch.yaml", json.dumps(content, indent=1))
