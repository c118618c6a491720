{% snapshot lineitem %}
{{ config(
    strategy="check",
    unique_key=["l_orderkey", "l_linenumber"],
    check_cols=[
        "l_partkey", "l_suppkey", "l_quantity", "l_extendedprice", "l_discount", "l_tax", "l_returnflag",
        "l_linestatus", "l_shipdate", "l_commitdate", "l_receiptdate", "l_shipinstruct", "l_shipmode", "l_comment",
    ],
    hard_deletes="invalidate",
) }}
select * from raw.staged
{% endsnapshot %}
