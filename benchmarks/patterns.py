"""Times the load patterns, on tables of several shapes."""

from itertools import cycle

from stand import COLUMNS, EVERY_ROW, IS_CHANGED, KEY, SEVEN_PERCENT_CHANGED, keyed, lineitem_with, stage
from support.lab import d

A_TENTH = "l_orderkey % 10 = 0"
STAMPED = COLUMNS | {"updated_at": "timestamptz"}
LONG_AGO = "timestamptz '2024-01-01 00:00Z'"


def history(stand, lab):
    """`history`: the first load, then 7% changed"""
    lab.define(stage(), keyed("history"))
    extract(stand, lab, 1, EVERY_ROW)
    lab.time("`history`, first load", "dw.history", leaves=stand.rows)
    extract(stand, lab, 2, SEVEN_PERCENT_CHANGED)
    lab.time("`history`, 7% changed", "dw.history", night=2, leaves=stand.rows + stand.changed)


def wide(stand, lab):
    """An extract and a `history` of 200 columns, with a tenth of the rows"""
    copies = dict(zip((f"c{number}" for number in range(199 - len(COLUMNS))), cycle(COLUMNS)))
    # Only the last column changes, so that no comparison ends early.
    columns = COLUMNS | {name: COLUMNS[original] for name, original in copies.items()} | {"revision": "integer"}
    copied = ", ".join(f"{original} AS {name}" for name, original in copies.items())
    stand.query(f"CREATE TABLE IF NOT EXISTS wide AS SELECT *, {copied} FROM lineitem WHERE {A_TENTH}")
    stand.query("VACUUM ANALYZE wide")
    rows, changed = stand.counts("wide")
    lab.define(stage(columns=columns), keyed("history"))
    stand.offer("SELECT *, 0 AS revision FROM wide")
    lab.time(f"200 columns, {rows:,} rows: full extract", "stage.lineitem", leaves=rows)
    lab.time("200 columns: `history`, first load", "dw.history", leaves=rows)
    extract(stand, lab, 2, f"SELECT *, ({IS_CHANGED})::int AS revision FROM wide")
    lab.time("200 columns: `history`, 7% changed", "dw.history", night=2, leaves=rows + changed)


def deep(stand, lab):
    """`history` of a tenth of the keys with 7% changed, one version deep and ten"""
    keys, changed = stand.counts(f"lineitem WHERE {A_TENTH}")
    lab.define(stage(), keyed("history"))
    night = versions = 0
    for depth in range(1, 11):
        # Each night takes the keys one version deeper, but for the two that are timed.
        night, versions = night + 1, versions + keys
        extract(stand, lab, night, f"{lineitem_with(l_tax=depth)} WHERE {A_TENTH}")
        lab.run(d(night), "dw.history")
        if depth in (1, 10):
            night, versions = night + 1, versions + changed
            extract(stand, lab, night, f"{lineitem_with(l_tax=f'{depth} - ({IS_CHANGED})::int')} WHERE {A_TENTH}")
            lab.time(f"`history`, {keys:,} keys {depth} deep, 7% changed", "dw.history", night=night, leaves=versions)


def large(stand, lab):
    """1,000 changed rows into ten times the rows: an incremental extract, then `merge` and `history`"""
    rows = 10 * stand.rows
    copy = lineitem_with(l_orderkey="l_orderkey * 10 + copy")
    # With a row a second, the default lookback reads 3,600 rows again.
    stamp = f"{LONG_AGO} + row_number() OVER () * interval '1 s'"
    stand.query(
        f"CREATE TABLE IF NOT EXISTS large AS SELECT *, {stamp} AS updated_at "
        f"FROM ({copy}, generate_series(0, 9) AS copy) AS s;"
        "CREATE INDEX IF NOT EXISTS large_updated_at ON large (updated_at)"
    )
    stand.query("VACUUM ANALYZE large")
    changes = {"table": "large", "incremental": {"column": "updated_at", "key": KEY}}
    lab.define(stage(extract=changes, columns=STAMPED), keyed("merge"), keyed("history"))
    lab.time(f"{rows:,} rows: first incremental extract", "stage.lineitem", leaves=rows)
    for pattern in ("merge", "history"):
        lab.time(f"{rows:,} rows: `{pattern}`, first load", f"dw.{pattern}", leaves=rows)
    lab.settle()
    scattered = "SELECT ctid FROM large ORDER BY hashint8(l_orderkey * 10 + l_linenumber) LIMIT 1000"
    stand.query(f"UPDATE large SET l_tax = l_tax + 1, updated_at = '{d(2)}' WHERE ctid = ANY(ARRAY({scattered}))")
    lab.time("1,000 of them changed: incremental extract", "stage.lineitem", night=2, leaves=rows + 1000)
    lab.time("1,000 of them changed: `merge`", "dw.merge", night=2, leaves=rows)
    assert lab.count(f"dw.merge WHERE updated_at = '{d(2)}'") == 1000
    lab.time("1,000 of them changed: `history`", "dw.history", night=2, leaves=rows + 1000)
    stand.query(f"UPDATE large SET updated_at = {LONG_AGO} WHERE updated_at = '{d(2)}'")  # for the next warehouse


def extract(stand, lab, night, query):
    lab.settle()
    stand.offer(query)
    lab.run(d(night), "stage.lineitem")
