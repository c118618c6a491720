"""A query gives on either warehouse what its own dialect's database gives, or `validate` refuses it."""

import json
from datetime import datetime
from decimal import Decimal

import duckdb
import pytest
from support import postgres
from support.lab import CRM, d

COLUMNS = {
    **{"id": "integer", "amt": "decimal(12,2)", "qty": "integer", "f": "float8", "s": "text", "b": "boolean"},
    **{"d": "date", "ts": "timestamp", "tz": "timestamptz"},
}
TABLE = f"""
create schema stage;
create table stage.o ({", ".join(f"{name} {type_}" for name, type_ in COLUMNS.items())});
insert into stage.o values
  (1, 10.50, 3, 2.5, 'Anna-Liisa mäki 12', true, '2026-01-31', '2026-01-31 23:30:15.5', '2026-01-31 23:30+00'),
  (2, 7.25, 2, 0.125, 'a_b,c', false, '2026-03-01', '2026-03-01 00:10', '2026-03-29 01:30+00'),
  (3, null, 1, null, null, null, '2027-01-01', null, null),
  (4, -3.35, 7, -1.5, 'a\\b', true, '2026-12-27', '2026-12-27 12:00', '2026-12-31 22:30+00');
"""
SHARED = r"""
qty / 2 | qty % 2 | amt / qty | amt * 1.24 | round(amt / 3, 2) | round(f) | cast(f as integer) | cast(amt as integer)
100.0 * qty / sum(qty) over () | greatest(amt, qty) | power(qty, 2) | floor(f) | avg(qty) over () | avg(amt) over ()
d + 7 | date '2027-01-01' - d | (date '2027-01-01' - d) / 7 | d + interval '1 month' | date_trunc('week', ts)
cast(date_trunc('month', d) as date) | extract(dow from d) | extract(second from ts) | extract(year from d) / 10
extract(epoch from ts) | extract(epoch from (timestamp '2027-01-01' - ts)) / 3600 | extract(hour from tz)
cast(tz as date) | tz at time zone 'UTC' | date_trunc('day', tz) | tz >= date '2026-02-01' | cast(tz as timestamp)
concat(s, '-', qty) | concat_ws(' ', s, qty) | length(s) | left(s, 3) | right(s, 2) | substr(s, 2, 3) | trim(s)
replace(s, 'a', 'b') | split_part(s, '-', 2) | lpad(id::text, 5, '0') | strpos(s, 'a') | md5(s) | amt::text
s like 'a\_b%' | s like 'a\b' | s not like s | s ilike 'a%' | s ~ 'Anna' | regexp_replace(s, '[0-9]', '#', 'g')
coalesce(nullif(s, ''), 'n') | case when amt > 10 then 'hi' end | row_number() over (order by amt desc)
lag(amt) over (order by id) | (select string_agg(s, ', ' order by id) from stage.o) | s::varchar(3)
(select count(*) filter (where b) / count(*) from stage.o)
"""
EQUAL = {
    "duckdb": r"""
qty // 2 | round(f, 2) | date_trunc('month', d) | last_day(d) | substr(s, -2) | substr(s, -3, 2) | contains(s, 'a')
date_diff('day', d, date '2027-01-02') | date_diff('week', d, date '2027-01-02') | year(d) | quarter(d) | week(d)
date_diff('month', d, date '2027-01-02') | date_diff('hour', ts, timestamp '2027-01-02') | dayofweek(d) | isodow(d)
strftime(d, '%Y-W%V') | strftime(d, 'Week "of" %b %-d') | strftime(ts, '%A %d %B %Y%m%d %H:%M:%S') | year(tz)
strftime(tz, '%Y-%m-%d %H') | strptime('01.02.2026', '%d.%m.%Y') | make_date(2026, id, 1) | ifnull(s, 'n')
if(b, 1, 0) | starts_with(s, 'a') | (select median(qty) from stage.o) | (select count_if(b) from stage.o)
""",
    "postgres": r"""
(f / 7)::numeric | 1234.56789::numeric | qty::numeric / 7 | round(f::numeric, 2) | to_char(d, 'Mon YYYY')
to_char(ts, 'DD.MM.YYYY HH24:MI') | to_char(d, 'YYYYMMDD')::int | d + qty * interval '1 day' | position('a' in s)
(select percentile_cont(0.5) within group (order by amt) from stage.o where id < 3) | length(id::text) / 2
(select 100 * sum(qty) / 7 from stage.o) | to_date('01.02.2026', 'DD.MM.YYYY') | trunc(amt, 1) | mod(qty, 2)
""",
}
REFUSED = {
    "duckdb": "strftime(d, '%c') | try_cast(s as integer) | regexp_extract(s, '[0-9]+') | arg_max(s, id) over ()",
    "postgres": "to_char(d, 'FMMonth') | to_char(d, 'Dy') | to_char(amt, 'FM990.00') | format('%s: %s', id, s)",
}
ZONE = "Europe/Helsinki"


def expressions(text):
    return [part.strip() for line in text.strip().splitlines() for part in line.split(" | ")]


def model(lab, dialect, values, pattern="replace"):
    lab.write("loadsmith.yaml", f"{{name: acme, dialect: {dialect}, timezone: {ZONE}}}")
    stage = {"name": "stage.o", "source": "crm", "extract": {"table": "stage.o"}, "columns": COLUMNS}
    marts = (
        {"name": f"dw.q{number}", "pattern": pattern, "loads": [{"sql": f"select id, {value} as x from stage.o"}]}
        for number, value in enumerate(values)
    )
    lab.model(CRM, f"entities: {json.dumps([stage, *marts], indent=1)}")


def comparable(rows):
    def plain(value):
        if isinstance(value, Decimal | float):
            return round(float(value), 9)
        return value.timestamp() if isinstance(value, datetime) and value.tzinfo else value

    return {key: plain(value) for key, value in rows}


@pytest.mark.parametrize("pattern", ["replace", "view"])
@pytest.mark.parametrize("dialect", EQUAL)
def test_an_expression_means_what_it_does_in_its_own_dialect(dw, postgres_server, dialect, pattern):
    postgres.execute(source := postgres_server.new_database(), TABLE)
    dw.connect(crm=source)
    model(dw, dialect, values := expressions(SHARED + EQUAL[dialect].lstrip()), pattern)
    dw.run(d(1))
    with duckdb.connect() if dialect == "duckdb" else postgres.psycopg.connect(source) as native:
        native.execute(f"set timezone = '{ZONE}'; {TABLE if dialect == 'duckdb' else ''}")
        expected = {
            value: comparable(native.execute(f"select id, {value} from stage.o").fetchall()) for value in values
        }
    # These are read in UTC, which must not change what a view shows.
    assert {value: comparable(dw.rows(f"dw.q{number}")) for number, value in enumerate(values)} == expected


@pytest.mark.parametrize(
    ("dialect", "warehouse"), [("duckdb", "postgresql:///dw"), ("postgres", "duckdb:///dw.duckdb")]
)
def test_what_has_no_exact_translation_is_refused_beside_other_mistakes(lab, dialect, warehouse):
    lab.warehouse = warehouse
    lab.connect()
    model(lab, dialect, ["no_such_column", *(values := expressions(REFUSED[dialect]))])
    assert lab.cli("validate", expect=2).count("can't be translated") == len(values)
