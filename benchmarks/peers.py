"""Times Loadsmith beside tuned peers on TPC-H's lineitem, and checks that each leaves the rows it should.

  a  PostgreSQL to a PostgreSQL stage, against dlt
  b  PostgreSQL to a DuckDB stage, against dlt
  c  a 100-row table to each, against dlt
  d  history with 7% changed on PostgreSQL, against dbt and SQLMesh
  e  the same on DuckDB

The peers are installed on first use, in .peers_cache or the folder that LOADSMITH_PEERS names.
"""

import statistics
import sys
from contextlib import ExitStack
from typing import NamedTuple

from contenders import Dbt, DbtIndexed, Dlt, DltWithoutArrow, LoadsmithHistory, LoadsmithStage, SqlMesh
from stand import A_HUNDRED_ROWS, COLUMNS, EVERY_ROW, IS_CHANGED, SEVEN_PERCENT_CHANGED, parser, running_stand
from warehouse import checksum


class Work(NamedTuple):
    """Queries of the source. The first night creates the tables and warms the caches; the second is timed."""

    name: str
    first_night: str
    second_night: str
    superseded: str = "FALSE"  # the rows of lineitem that must be left as closed versions

    @property
    def expected(self):
        current = f"SELECT *, 1 AS is_current FROM ({self.second_night}) AS s"
        rows = f"({current} UNION ALL SELECT *, 0 FROM lineitem WHERE {self.superseded}) AS s"
        return checksum([*COLUMNS, "is_current"], rows)


class Race(NamedTuple):
    letter: str
    work: Work
    warehouse: str
    contenders: list  # Loadsmith is the first
    times_as_fast: float
    most_megabytes: int | None = None


STAGE = Work("Stage", A_HUNDRED_ROWS, EVERY_ROW)
SMALL = Work("Stage of 100 rows", A_HUNDRED_ROWS, A_HUNDRED_ROWS)
HISTORY = Work("History, 7% changed", EVERY_ROW, SEVEN_PERCENT_CHANGED, IS_CHANGED)
RACES = [
    Race("a", STAGE, "PostgreSQL", [LoadsmithStage, Dlt], 3, most_megabytes=150),
    Race("b", STAGE, "DuckDB", [LoadsmithStage, Dlt], 2),
    Race("c", SMALL, "PostgreSQL", [LoadsmithStage, Dlt, DltWithoutArrow], 3),
    Race("c", SMALL, "DuckDB", [LoadsmithStage, Dlt, DltWithoutArrow], 3),
    Race("d", HISTORY, "PostgreSQL", [LoadsmithHistory, Dbt, DbtIndexed, SqlMesh], 2.5),
    Race("e", HISTORY, "DuckDB", [LoadsmithHistory, Dbt, SqlMesh], 4),
]


def measure(race, stand, repeats):
    """Each contender's runs, as seconds and megabytes."""
    with ExitStack() as labs:
        contenders = [kind(stand, labs.enter_context(stand.warehouse(race.warehouse))) for kind in race.contenders]
        stand.offer(race.work.first_night)
        for contender in contenders:
            contender.prepare(1)
            contender.run(1)
        stand.offer(race.work.second_night)
        for contender in contenders:
            contender.prepare(2)
            contender.lab.save()
        runs = {contender.name: [run_again(contender, check=race.work)] for contender in contenders}
        # A peer that is far behind another can't be the best one, and would take most of the time.
        hopeless = 2 * min(runs[peer.name][0][0] for peer in contenders[1:])
        repeated = [contenders[0], *(peer for peer in contenders[1:] if runs[peer.name][0][0] < hopeless)]
        # They take turns, so that a slow minute of the machine's falls on all of them.
        for contender in repeated * (repeats - 1):
            runs[contender.name].append(run_again(contender))
        return runs


def run_again(contender, check=None):
    contender.lab.restore()
    run = contender.run(2)
    print(f"... {contender.name}: {run[0]:.2f} s", file=sys.stderr, flush=True)
    if check and (found := contender.checksum()) != (expected := contender.stand.answer(check.expected)):
        raise SystemExit(f"{contender.name} left other rows: their count and checksum are {found}, not {expected}.")
    contender.lab.clear()
    return run


def show(race, runs):
    medians = {name: statistics.median(seconds for seconds, _ in each) for name, each in runs.items()}
    peaks = {name: max(megabytes for _, megabytes in each) for name, each in runs.items()}
    ours, *peers = runs
    print(f"\n{race.letter}. {race.work.name}, {race.warehouse}\n")
    print("| Tool | Runs | Median | Range | Peak memory | To Loadsmith |\n|---|---|---|---|---|---|")
    for name, each in runs.items():
        spread, ratio = f"{min(each)[0]:.2f}-{max(each)[0]:.2f} s", medians[name] / medians[ours]
        print(f"| {name} | {len(each)} | {medians[name]:.2f} s | {spread} | {peaks[name]:.0f} MB | {ratio:.2f}x |")
    ratio = min(medians[name] for name in peers) / medians[ours]
    target, is_met = f"{race.times_as_fast}x", ratio >= race.times_as_fast
    if race.most_megabytes:
        target, is_met = f"{target} in under {race.most_megabytes} MB", is_met and peaks[ours] < race.most_megabytes
    verdict = "met" if is_met else "MISSED"
    print(f"\nEqual rows. {ratio:.2f}x as fast as the best peer. The target of {target} is {verdict}.", flush=True)


if __name__ == "__main__":
    options = parser(__doc__)
    letters = sorted({race.letter for race in RACES})
    options.add_argument("--only", nargs="+", choices=letters, default=letters)
    options.add_argument("--repeats", type=int, default=3, help="timed runs of each tool; default: 3")
    options.add_argument("--without", choices=["dbt", "sqlmesh"], help="a peer to leave out of d and e")
    chosen = options.parse_args()
    if chosen.repeats < 1:
        options.error("--repeats must be 1 or more")
    with running_stand(chosen.scale) as stand:
        print(f"{stand.rows:,} rows, of which {stand.changed:,} change.")
        for race in RACES:
            if race.letter in chosen.only:
                kinds = [kind for kind in race.contenders if kind.peer != chosen.without]
                show(race, measure(race._replace(contenders=kinds), stand, chosen.repeats))
