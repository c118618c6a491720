"""Building, promoting and rolling back, short of a running Airflow."""

import json
import shutil
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta

import pytest
from support import areas, postgres
from support.lab import Lab, d
from support.models import COLUMNS, entity, fill, incremental, loaded, model, stage

from loadsmith.errors import Unavailable
from loadsmith.runtime.deployed import deployed_runtime
from loadsmith.runtime.loads import run_load

ENVIRONMENTS = ("dev", "test", "prod")
RENAMED = {"id": "bigint", "town": {"type": "text", "renamed_from": "city"}}


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def three_environments(lab):
    lab.write("loadsmith.yaml", "name: acme\npromotion: [dev, test, prod]")
    for name in ENVIRONMENTS[1:]:
        lab.environment(name, schemas={layer: f"{name}_{layer}" for layer in ("stage", "dw", "publish")})
    fill(lab, c=[(1, "a", d(1, 1))])
    mapped(lab, "city")
    return lab


def mapped(lab, city):
    model(lab, incremental("c", "id"), entity("merge", {"from": "stage.c", "map": {"city": city}}))


def renamed(lab):
    model(lab, incremental("c", "id"), entity("merge", {"from": "stage.c", "map": {"town": "city"}}, columns=RENAMED))


def task_runtime(lab, environment="dev"):
    return deployed_runtime(lab.root / f".loadsmith/dags/{environment}/acme", "acme", lambda *_: None)


def run_deployed(lab, tick, environment="dev"):
    """Every load, from the deployed files alone."""
    runtime = task_runtime(lab, environment)
    for load in runtime.graph.loads:
        run_load(runtime, load, tick)


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_only_a_changed_model_makes_a_version_and_its_summary_is_readable(lab):
    three_environments(lab)
    assert [lab.json("release", "build") for _ in range(2)] == [
        {"version": "1", "is_new": new} for new in (True, False)
    ]
    model(
        lab,
        incremental("c", "id"),
        entity("merge", "c", columns=COLUMNS | {"stamp": "timestamptz"}),
        schedule="0 3 * * *",
    )
    assert lab.json("release", "build")["version"] == "2"
    message = git(lab.root / ".loadsmith/releases.git", "log", "-1", "--format=%B")
    assert "Entity changed: dw.t (column stamp added, loads)" in message
    assert "Schedule changed: crm (schedule 0 2 * * * -> 0 3 * * *)" in message
    output = lab.cli("release", "diff", "1", "2")
    assert all(
        part in output for part in ("removed  DAG acme.load.daily_0200_utc", "changed  SQL duckdb/dw.t", '+  "stamp"')
    )


def test_one_build_serves_every_kind_of_warehouse_without_the_metadata(tmp_path, postgres_server):
    lab = three_environments(Lab(tmp_path))
    lab.environment("prod", warehouse=(url := postgres_server.new_database()))
    lab.cli("release", "build")
    shutil.rmtree(lab.root / "metadata")
    (lab.root / ".loadsmith/metadata.db").unlink()
    for name in ENVIRONMENTS:
        lab.cli("promote", "1", "--to", name)
        run_deployed(lab, d(1), name)
    dev, prod = (files_in((lab.root / f".loadsmith/dags/{name}/acme").resolve()) for name in ("dev", "prod"))
    assert [name for name in dev | prod if dev[name] != prod[name]] == ["acme.loadsmith/settings.json"]
    assert postgres.execute(url, "SELECT city FROM dw.t") == lab.rows("test_dw.t", "city") == [("a",)]
    assert {each["version"] for each in lab.json("release", "list")["environments"].values()} == {"1"}
    assert not (lab.root / ".loadsmith/metadata.db").exists()


def test_p8_environments_in_one_database_see_none_of_each_others_state(dw):
    three_environments(dw).release("dev", "test")
    run_deployed(dw, d(2))
    assert {load["state"] for load in dw.json("status", "--env", "test")["loads"]} == {"new"}
    fill(dw, c=[(1, "a", d(1, 1)), (2, "older than dev's watermark", d(1, 1) - timedelta(days=9))])
    run_deployed(dw, d(1), "test")
    assert (len(loaded(dw)), len(loaded(dw, "test_dw.t"))) == (1, 2)


def test_p5_a_release_that_skips_test_or_was_rolled_back_there_is_refused(lab):
    three_environments(lab).release("dev", "test")
    mapped(lab, "upper(city)")
    lab.release("dev")
    assert "promote 2 --to test" in lab.cli("promote", "2", "--to", "prod", expect=1)
    lab.release("test")
    lab.cli("rollback", "--env", "test")
    lab.cli("promote", "2", "--to", "prod", expect=1)
    assert lab.deployed("prod") is None


@pytest.mark.parametrize("path", ["dags/acme.load.daily_0200_utc.py", "dags/extra.py", "release.json"])
def test_p5_an_altered_release_is_refused(lab, path):
    three_environments(lab).cli("release", "build")
    git(lab.root, "clone", ".loadsmith/releases.git", "clone")
    with (lab.root / "clone" / path).open("a") as file:
        file.write("# altered\n")
    for arguments in (["add", "."], ["commit", "-m", "x"], ["tag", "-f", "acme/v1"], ["push", "-f", "--tags"]):
        git(lab.root / "clone", *arguments)
    assert "was altered" in lab.cli("promote", "1", "--to", "dev", expect=1)
    assert lab.deployed() is None


def test_p4_one_bad_definition_stops_the_build_and_the_last_release_keeps_running(lab):
    good = [entity("replace", "c", name=f"dw.t{number}") for number in range(49)]
    fill(lab, c=[(1, "a")])
    model(lab, stage("c"), *good)
    lab.release()
    lab.write("metadata/bad.yaml", "entities:\n  - name: dw.bad\n    loads: [{from: stage.typo}]")
    assert "metadata/bad.yaml:3: error" in lab.cli("release", "build", expect=2)
    assert len(lab.json("release", "list")["releases"]) == 1
    run_deployed(lab, d(1))
    assert loaded(lab, "dw.t48") == [(1, "a")]


def test_p1_a_reader_of_the_folder_sees_one_whole_release_or_the_other(lab):
    three_environments(lab).release()
    mapped(lab, "upper(city)")
    lab.cli("release", "build")
    seen, is_done = set(), threading.Event()

    def read():
        while not is_done.is_set():
            try:
                runtime = task_runtime(lab)
                seen.add((runtime.environment.release, "UPPER" in runtime.bundle.plan("dw.t").steps[0].sql))
            except Unavailable:
                continue  # its release went away under it, and Airflow retries the task

    (reader := threading.Thread(target=read)).start()
    try:
        for arguments in (["promote", "2", "--to", "dev"], ["rollback"]) * 2:
            assert lab.spawn(*arguments).wait() == 0
    finally:
        is_done.set()
        reader.join()
    assert seen == {("1", False), ("2", True)}


def test_p1_a_task_of_the_old_release_fits_a_widened_table_and_records_its_release(dw, postgres_server):
    dw.connect(crm=(source := postgres_server.new_database()))
    postgres.execute(source, "CREATE TABLE c AS SELECT 1 AS id, text 'a' AS city")
    for type_ in ("integer", "bigint"):
        columns = COLUMNS | {"id": type_}
        model(dw, stage("c", columns), entity("history", "c", columns=columns))
        dw.release()
        if type_ == "integer":
            shutil.copytree(dw.root / ".loadsmith/dags/dev/acme", dw.root / ".loadsmith/dags/pinned/acme")
    run_deployed(dw, d(1), "pinned")
    run_deployed(dw, d(2))
    assert dw.rows("loadsmith.run", "DISTINCT tick, release") == [(d(1), "1"), (d(2), "2")]
    assert (loaded(dw), dw.json("plan")["changes"]) == ([(1, "a")], [])


def test_p1_a_task_of_the_old_release_never_writes_past_a_rename(dw):
    three_environments(dw).release()
    run_deployed(dw, d(1))
    shutil.copytree(dw.root / ".loadsmith/dags/dev/acme", dw.root / ".loadsmith/dags/pinned/acme")
    renamed(dw)
    dw.release()
    with pytest.raises(Unavailable, match="another release"):
        run_deployed(dw, d(2), "pinned")
    assert dw.rows("dw.t", "id, town") == [(1, "a")]


def test_rollback_restores_the_names_and_says_what_it_cannot_undo(dw):
    three_environments(dw).release()
    run_deployed(dw, d(1))
    assert "no earlier release" in dw.cli("rollback", expect=2)
    load = {"from": "stage.c", "map": {"town": "city"}}
    new = entity("merge", load, name="dw.u", renamed_from="dw.t", columns=RENAMED | {"stamp": "timestamptz"})
    model(dw, incremental("c", "id"), new, entity("replace", "c", name="dw.extra"))
    dw.release()
    output = dw.cli("rollback")
    assert all(part in output for part in ("back from release 2 to release 1", "dw.t.stamp stays", "dw.extra stays"))
    fill(dw, c=[(1, "a", d(1, 1)), (2, "b", d(2, 1))])
    run_deployed(dw, d(2))
    assert (dw.deployed(), loaded(dw)) == ("1", [(1, "a"), (2, "b")])
    dw.release()
    assert dw.rows("dw.u", "id, town") == [(1, "a"), (2, "b")]


def test_an_unapproved_drop_changes_nothing_and_an_approved_one_is_made(dw):
    three_environments(dw).release()
    run_deployed(dw, d(1))
    model(dw, incremental("c", "id"), entity("merge", "c", columns={"id": "bigint", "stamp": "timestamptz"}))
    assert "--approve dw.t.city" in dw.release(expect=1)
    assert (dw.deployed(), len(dw.rows("dw.t")[0])) == ("1", 4)
    dw.release(approve="dw.t.city")
    run_deployed(dw, d(2))
    assert dw.rows("dw.t") == [(1, "c", d(2), d(1, 1))]
    assert "dw.t.city is back, but its values are not" in dw.cli("rollback")


def test_an_approved_step_that_the_rows_do_not_allow_leaves_the_old_release(dw):
    three_environments(dw).release()
    run_deployed(dw, d(1))
    load = {"from": "stage.c", "map": {"city": "length(city)"}}
    model(dw, incremental("c", "id"), entity("merge", load, columns=COLUMNS | {"city": "bigint"}))
    assert "Nothing was changed" in dw.release(approve="dw.t.city", expect=1)
    assert (dw.deployed(), loaded(dw)) == ("1", [(1, "a")])
    dw.cli("promote", "2", "--to", "test", expect=1)


def test_rollbacks_follow_a_chain_of_renames_back(dw):
    three_environments(dw).release()
    run_deployed(dw, d(1))
    as_town = {"from": "stage.c", "map": {"town": "city"}}
    reused = {"id": "bigint", "town": "text", "city": "text"}
    for later in (
        entity("merge", as_town, name="dw.u", renamed_from="dw.t", columns=RENAMED),
        entity("merge", as_town, name="dw.v", renamed_from="dw.u", columns=reused),
        entity("merge", as_town, name="dw.v", table="elsewhere", columns=reused),
    ):
        model(dw, incremental("c", "id"), later)
        dw.release()
    assert dw.rows("dw.elsewhere", "town, city") == [("a", None)]
    for _ in range(3):
        dw.cli("rollback")
    run_deployed(dw, d(2))
    assert dw.rows("dw.t", "id, city, _tick") == [(1, "a", d(1))]


def test_a_view_changes_with_a_promotion_and_back_with_a_rollback(dw):
    three_environments(dw)
    for city in ("city", "'wrong'"):
        model(dw, stage("c"), entity("view", {"from": "stage.c", "map": {"city": city}}))
        dw.release()
        if city == "city":
            run_deployed(dw, d(1))
    assert loaded(dw) == [(1, "wrong")]
    dw.cli("rollback")
    assert loaded(dw) == [(1, "a")]


def test_replace_becomes_history_by_approval(dw):
    three_environments(dw)
    model(dw, stage("c"), entity("replace", "c"))
    dw.release()
    run_deployed(dw, d(1))
    model(dw, stage("c"), entity("history", "c"))
    dw.release(expect=1)
    dw.release(approve="dw.t")
    run_deployed(dw, d(2))
    assert dw.rows("dw.t", "city, valid_from") == [("a", d(2))]


def test_run_uses_the_promoted_release_past_the_first_environment(lab):
    three_environments(lab).release("dev", "test")
    mapped(lab, "upper(city)")
    lab.run(d(1), "--env", "test")
    lab.run(d(1), "--promoted")
    assert loaded(lab, "test_dw.t") == loaded(lab) == [(1, "a")]
    lab.run(d(1))
    assert loaded(lab) == [(1, "A")]


KILLED_AT_A_STEP = """
import os, sys
from loadsmith.cli.main import main
steps = iter(range(int(sys.argv[1])))
def count(event, arguments):
    if event in ("subprocess.Popen", "os.rename", "os.symlink", "shutil.rmtree") and next(steps, None) is None:
        os.kill(os.getpid(), 9)
sys.addaudithook(count)
main(sys.argv[2:])
"""


def test_a_promotion_killed_at_any_step_leaves_one_whole_release_that_runs(tmp_path):
    lab = three_environments(Lab(tmp_path / "project"))
    lab.release()
    run_deployed(lab, d(1))
    renamed(lab)
    lab.cli("release", "build")
    shutil.copytree(lab.root, tmp_path / "before", symlinks=True)
    left = []
    for steps in range(6, 200, 3):
        shutil.rmtree(lab.root)
        shutil.copytree(tmp_path / "before", lab.root, symlinks=True)
        command = [
            sys.executable,
            "-c",
            KILLED_AT_A_STEP,
            str(steps),
            "promote",
            "2",
            "--to",
            "dev",
            "--project",
            lab.root,
        ]
        if subprocess.run(command, capture_output=True).returncode == 0:
            break
        left.append(lab.deployed())
        run_deployed(lab, d(2))
        assert lab.rows("dw.t", "city" if left[-1] == "1" else "town") == [("a",)]
        lab.cli("promote", "2", "--to", "dev")
        lab.cli("rollback")
        assert (lab.deployed(), loaded(lab)) == ("1", [(1, "a")])
    assert set(left) == {"1", "2"}


def test_p7_a_new_table_of_a_monthly_source_is_loaded_by_the_promotion(lab):
    now = datetime.now(UTC)
    monthly = f"0 0 {min((now - timedelta(days=14)).day, 28)} * *"
    areas.model(lab, {"budget": monthly}, {"sales": ["budget"]})
    lab.release()
    lab.cli("run")
    fill(lab, c=[(7, "a")])
    mart = entity("replace", "c", name="publish.new", subject_area="sales")
    lab.write("metadata/new.yaml", json.dumps({"entities": [stage("c") | {"source": "budget"}, mart]}))
    assert "A promotion starts stage.c" in lab.cli("plan")
    assert "Started stage.c" in lab.release()
    lab.cli("run", "sales")
    assert loaded(lab, "publish.new") == [(7, "a")]
    assert len(lab.succeeded("stage.budget")) == 1


def test_a_git_branch_gets_the_dags_and_two_checkouts_share_the_releases(tmp_path):
    git(tmp_path, "init", "--initial-branch=airflow", "seed")
    (tmp_path / "seed/theirs.py").write_text("# another team's DAG")
    for arguments in (["add", "."], ["commit", "-m", "x"], ["clone", "--bare", ".", "../dags.git"]):
        git(tmp_path / "seed", *arguments)
    one, two = (three_environments(Lab(tmp_path / name)) for name in ("one", "two"))
    for lab in (one, two):
        lab.write("loadsmith.yaml", f"name: acme\nreleases: {tmp_path / 'releases.git'}")
        lab.environment(airflow={"git": {"url": (tmp_path / "dags.git").as_uri(), "branch": "airflow"}})
    one.release()
    mapped(two, "upper(city)")
    for _ in range(2):
        two.release()
    one.cli("rollback")
    subjects = git(tmp_path / "dags.git", "log", "--format=%s", "airflow").splitlines()
    assert subjects == [f"Deploy release {version} of acme" for version in "121"] + ["x"]
    assert git(tmp_path / "dags.git", "ls-tree", "--name-only", "airflow").split() == ["acme", "theirs.py"]


def test_builds_and_promotions_at_the_same_time_take_turns(lab):
    three_environments(lab).cli("validate")
    for arguments in (["release", "build"], ["promote", "1", "--to", "dev"]):
        processes = [lab.spawn(*arguments) for _ in range(3)]
        assert [process.wait() for process in processes] == [0, 0, 0], [process.stdout.read() for process in processes]
    assert git(lab.root / ".loadsmith/releases.git", "tag").split() == ["acme/v1"]
    assert git(lab.root / ".loadsmith/releases.git", "rev-list", "--count", "loadsmith/acme/environments/dev") == "1\n"


def test_release_test_finds_what_validate_cannot_and_leaves_nothing_behind(dw):
    total = entity(
        "replace", {"sql": "select sum(id) as n from dw.t"}, name="dw.sum", columns=None, tests=[{"not_null": "n"}]
    )
    others = total, entity("view", {"from": "dw.sum"}, name="dw.v", columns=None), entity("history", "c", name="dw.h")
    model(dw, incremental("c", "id"), entity("merge", "c"), *others)
    dw.cli("release", "build")
    assert "its SQL runs" in dw.cli("release", "test")
    model(dw, stage("c"), entity("merge", {"from": "stage.c", "map": {"city": "no_such_function(city)"}}))
    dw.write("templates/airflow/batch.py.j2", "import airflow, no_such_module  # dag")
    dw.cli("release", "build")
    output = dw.cli("release", "test", expect=1)
    assert all(part in output for part in ("dw.t fails on", "no_such_function", "does not import", "no_such_module"))
    assert dw.query("SELECT 1 FROM information_schema.schemata WHERE schema_name ~ 'trial.*|loadsmith'") == []


def test_an_edit_in_the_metadata_db_is_noticed_once(lab):
    three_environments(lab).cli("release", "build")
    assert lab.cli("metadata", "changed") == "no\n"
    lab.metadata_db("UPDATE source SET schedule = 'broken'")
    assert [lab.cli("metadata", "changed") for _ in range(2)] == ["yes\n", "no\n"]
