"""A new user's first commands, also from a wheel outside the checkout."""

import subprocess
import sys
import zipfile
from datetime import UTC, datetime
from pathlib import Path

from support.lab import Lab, loadsmith

ROOT = Path(__file__).parents[1]


def test_a_new_project_runs_as_it_is_and_is_never_overwritten(tmp_path):
    loadsmith("init", folder := tmp_path / "My Warehouse")
    assert "sales published" in loadsmith("run", "--project", folder)
    assert "exists already" in loadsmith("init", folder, expect=2)


def test_a_wheel_runs_the_demo_twice_in_an_empty_folder(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT], check=True, capture_output=True
    )
    [wheel] = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    (tmp_path / "empty").mkdir()
    # As on a machine without the extras.
    code = (
        f"import sys; sys.path.insert(0, {str(tmp_path / 'site')!r}); sys.modules.update(airflow=None, psycopg=None); "
        "from loadsmith import resources; assert resources.SHIPPED.name == '_shipped'; "
        "from loadsmith.__main__ import main; main()"
    )
    for _ in range(2):
        output = subprocess.check_output([sys.executable, "-c", code, "demo"], cwd=tmp_path / "empty", text=True)
        assert output.count("Aurora Outfitters") >= 4
        assert "publish.daily_sales" in output
    assert (tmp_path / "empty/metadata/sources.yaml").exists()


def test_the_example_gives_the_same_marts_on_both_warehouses(tmp_path, postgres_server):
    marts = ["daily_sales", "category_sales", "stock_cover", "reorder_list", "delivery_times", "dim_customer"]
    loadsmith("demo", "--project", folder := tmp_path / "example")
    settings = (folder / "environments/dev.yaml").read_text()
    labs, now = [], datetime.now(UTC).isoformat()
    for name, url in {"a": "duckdb:///../a/dw.duckdb", "b": postgres_server.new_database()}.items():
        labs.append(Lab(tmp_path / name, url))
        (folder / f"environments/{name}.yaml").write_text(settings.replace("duckdb:///.loadsmith/dev.duckdb", url))
        loadsmith("run", "--project", folder, "--env", name, "--at", now)
    for mart in marts:
        first, second = (lab.rows(f"publish.{mart}") for lab in labs)
        assert first == second, mart
        assert first or mart == "reorder_list"
