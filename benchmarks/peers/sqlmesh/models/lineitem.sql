MODEL (
  name history.lineitem,
  start '2026-03-01',
  kind SCD_TYPE_2_BY_COLUMN (
    unique_key (l_orderkey, l_linenumber),
    columns (
      l_partkey, l_suppkey, l_quantity, l_extendedprice, l_discount, l_tax, l_returnflag,
      l_linestatus, l_shipdate, l_commitdate, l_receiptdate, l_shipinstruct, l_shipmode, l_comment
    ),
    invalidate_hard_deletes true
  )
);

SELECT
  l_orderkey::bigint, l_partkey::bigint, l_suppkey::bigint, l_linenumber::integer,
  l_quantity::decimal(15, 2), l_extendedprice::decimal(15, 2), l_discount::decimal(15, 2), l_tax::decimal(15, 2),
  l_returnflag::varchar(1), l_linestatus::varchar(1), l_shipdate::date, l_commitdate::date, l_receiptdate::date,
  l_shipinstruct::text, l_shipmode::text, l_comment::text
FROM raw.staged
