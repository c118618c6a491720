"""A few of the kills that benchmarks/kills.py sends by the hundred."""

import pytest
from support.kills import Trial


@pytest.mark.parametrize("warehouse", ["duckdb", "postgresql"])
def test_x11_killed_runs_leave_the_tables_of_an_unbroken_one(tmp_path, postgres_server, warehouse):
    trial = Trial(tmp_path, postgres_server, is_postgres=warehouse == "postgresql", seed=1, nights=2, size=200)
    assert trial.run(kills=3).hits
