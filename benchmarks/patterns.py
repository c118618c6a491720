"""Times the load patterns, on tables of several shapes."""

from datetime import timedelta
from itertools import cycle

from stand import COLUMNS, EVERY_ROW, IS_CHANGED, KEY, SEVEN_PERCENT_CHANGED, keyed, lineitem_with, stage
from support.lab import d
from timing import report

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


def changed_at(stand, lab):
    """`history` with `changed_at`: the first load, then 7% changed"""
    lab.define(stage(columns=STAMPED), keyed("history", changed_at="updated_at"))
    extract(stand, lab, 1, f"SELECT *, {LONG_AGO} AS updated_at FROM lineitem")
    lab.time("`history` with `changed_at`, first load", "dw.history", leaves=stand.rows)
    stamp = f"CASE WHEN {IS_CHANGED} THEN '{d(1, hour=12)}' ELSE {LONG_AGO} END"
    extract(stand, lab, 2, f"SELECT *, {stamp} AS updated_at FROM ({SEVEN_PERCENT_CHANGED}) AS s")
    lab.time("`history` with `changed_at`, 7% changed", "dw.history", night=2, leaves=stand.rows + stand.changed)


def vault(stand, lab):
    """A hub of orders, a link of lines and its satellite: the first load, then 7% changed"""
    hubs = {"dw.hub_order": "l_orderkey", "dw.hub_part": "l_partkey"}
    attributes = {name: type_ for name, type_ in COLUMNS.items() if name not in (*KEY, "l_partkey")}
    lab.define(
        stage(),
        *(keyed("hub", name=name, key=[key], columns={key: "bigint"}) for name, key in hubs.items()),
        keyed("link", hubs=list(hubs), key=["l_linenumber"], columns={"l_linenumber": "integer"}),
        keyed("satellite", parent="dw.link", key=[], columns=attributes),
    )
    [(orders,)] = stand.answer("SELECT count(DISTINCT l_orderkey) FROM lineitem")
    for night, work, query, changed in (
        (1, "first load", EVERY_ROW, 0),
        (2, "7% changed", SEVEN_PERCENT_CHANGED, stand.changed),
    ):
        extract(stand, lab, night, query)
        lab.time(f"`hub`, {work}", "dw.hub_order", night=night, leaves=orders + 1)  # with the zero key
        lab.time(f"`link`, {work}", "dw.link", night=night, leaves=stand.rows)
        lab.time(f"`satellite`, {work}", "dw.satellite", night=night, leaves=stand.rows + changed)


def partition(stand, lab):
    """`partition`: a first slice of all the rows, a second, and the second again"""
    window = "day >= {{ window_start }} and day < {{ window_end }}"
    sliced = {"pattern": "partition", "partition_by": "day", "loads": [{"from": "stage.lineitem", "where": window}]}
    lab.define(stage(columns=COLUMNS | {"day": "timestamptz"}), {"name": "dw.sliced", **sliced})
    for night, work in (1, "first slice"), (2, "second slice"), (2, "second slice again"):
        extract(stand, lab, night, f"SELECT *, timestamptz '{d(night, hour=1)}' AS day FROM lineitem")
        lab.time(f"`partition`, {work}", "dw.sliced", night=night, leaves=night * stand.rows)


def lookup(stand, lab):
    """A `replace` of all the lines, without and with a `lookup` in a two-deep history of their orders"""
    columns = {"l_orderkey": "bigint", "since": "timestamptz", "revision": "integer"}
    versions = (
        "SELECT DISTINCT l_orderkey, since::timestamptz, revision "
        "FROM lineitem, (VALUES ('1990-01-01', 1), ('1995-06-01', 2)) AS v (since, revision)"
    )
    looked_up = "lookup(dw.orders, l_orderkey, cast(l_shipdate as timestamptz)) as orders_key"
    lab.define(
        stage(extract={"table": "lineitem"}),
        stage("orders", {"sql": versions}, columns),
        keyed("history", name="dw.orders", key=["l_orderkey"], changed_at="since", loads=[{"from": "stage.orders"}]),
        {"name": "dw.plain", "loads": [{"sql": "select * from stage.lineitem"}]},
        {"name": "dw.facts", "loads": [{"sql": f"select *, {looked_up} from stage.lineitem"}]},
    )
    lab.run(d(1), "stage.lineitem", "+dw.orders")
    lab.time("`replace`", "dw.plain", leaves=stand.rows)
    lab.time("`replace` with a `lookup`", "dw.facts", leaves=stand.rows)
    is_right = "revision = CASE WHEN l_shipdate < date '1995-06-01' THEN 1 ELSE 2 END"
    assert lab.count(f"dw.facts JOIN dw.orders USING (orders_key) WHERE {is_right}") == stand.rows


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


def age(stand, lab):
    """The second and the thousandth night of a full and an incremental extract, each into a `history` and a `merge`"""
    changes = {"table": "tonight", "incremental": {"column": "updated_at", "key": KEY}}
    stages = [stage("whole", columns=STAMPED), stage("changes", changes, STAMPED)]
    lab.define(
        *stages,
        *(
            keyed(pattern, name=f"dw.{pattern}_{number}", loads=[{"from": each["name"]}])
            for pattern in ("history", "merge")
            for number, each in enumerate(stages)
        ),
    )
    stand.query("CREATE TABLE IF NOT EXISTS some_lines AS SELECT * FROM lineitem LIMIT 2000")
    for night in range(1, 1001):
        tick = d(1) + timedelta(days=night - 1000)
        # Each night, a hundredth of the rows changes.
        stamp = f"timestamptz '{tick}' - ((l_partkey + {night}) % 100 + 1) * interval '1 day'"
        stand.offer(f"SELECT *, {stamp} AS updated_at FROM some_lines")
        if night in (2, 1000):
            lab.settle()
            report(f"Night {night:,} of six loads, into {lab.kind}", lab, "run", "--at", tick)
        else:
            lab.run(tick)
    assert lab.count("stage.whole") == 8 * lab.count("dw.merge_0")


def extract(stand, lab, night, query):
    lab.settle()
    stand.offer(query)
    lab.run(d(night), "stage.lineitem")
