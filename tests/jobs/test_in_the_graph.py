"""Jobs among loads: order, readiness, the ledger, alerts and releases."""

import sys

from jobs.helpers import error_of, job, run, run_as_task, write_model
from support.lab import d

FETCH = "test ! -e broken; (echo id; cat answer) > $LOADSMITH_FOLDER/rates.csv"
ENTITIES = [
    {"name": "stage.rate", "source": "drop", "extract": {"file": "rates.csv"}, "columns": {"id": "bigint"}},
    {"name": "stage.staff", "source": "crm", "extract": {"table": "staff"}, "columns": {"id": "bigint"}},
    {"name": "publish.rates", "subject_area": "sales", "loads": [{"from": "stage.rate"}]},
    {"name": "publish.staff", "subject_area": "people", "loads": [{"from": "stage.staff"}]},
]


def warehouse(lab, *more, command=FETCH, **keys):
    fetch = job(name="fetch", command=command, writes=["stage.rate"], **keys)
    write_model(lab, fetch, *more, entities=ENTITIES, areas=["sales", "people"])
    lab.source("staff", "id", [(1,)])
    lab.write("answer", "1\n")


def test_a_failing_job_holds_back_the_area_that_reads_what_it_writes_and_no_other(dw):
    warehouse(dw)
    dw.run(d(1))
    broken = dw.write("broken", "")
    dw.run(d(2), expect=1)
    assert (dw.succeeded("publish.rates"), dw.succeeded("publish.staff")) == ([d(1, 0)], [d(1, 0), d(2, 0)])
    assert "job.fetch" in dw.run(d(2), "sales", expect=3)
    # Yesterday's file is still there, and must not pass for today's.
    assert "needs job.fetch to succeed" in dw.run(d(2), "stage.rate", expect=1)
    broken.unlink()
    dw.run(d(2), "fetch+")
    assert dw.succeeded("publish.rates") == [d(1, 0), d(2, 0)]
    assert error_of(dw, "job.fetch") == ""


def test_a_job_that_is_run_again_corrects_what_follows_it(lab):
    warehouse(lab, job(name="export", subject_area="sales", reads=["publish.rates"], command="echo x >> exported"))
    lab.run(d(2))
    lab.run(d(2))
    assert lab.succeeded("job.export") == [d(2, 0)]
    lab.write("answer", "2\n")
    lab.run(d(2), "fetch")
    assert "stage.rate" in lab.run(d(2), "sales", expect=3)
    lab.run(d(2), "stage.rate+")
    assert lab.rows("publish.rates") == [(2,)]
    assert (lab.root / "exported").read_text() == "x\nx\n"
    assert "later tick" in lab.run(d(1), "fetch")
    lab.write("broken", "")
    lab.run(d(2), "fetch", expect=1)
    assert "needs job.fetch to succeed" in lab.run(d(2), "stage.rate", expect=1)


def test_a_jobs_error_reaches_the_alert_without_secrets(lab, slack, monkeypatch):
    secrets = {"BANK_LOGIN": "given-by-name", "OTHER_TOKEN": "only-inherited", "PEM": "first-line\nsecond-line"}
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)
    env = {"API_KEY": "${BANK_LOGIN}", "PRIVATE_KEY": "${PEM}"}
    warehouse(lab, command='echo "403 for $API_KEY $OTHER_TOKEN $PRIVATE_KEY"; exit 22', env=env, owner="treasury")
    lab.environment(slack=slack.settings)
    output = lab.run(d(2), expect=1)
    [alert] = slack.texts
    for words in ("job.fetch failed", "exit status 22", "403 for ***", "treasury", "held back*\\nsales"):
        assert words in alert
    for secret in "\n".join(secrets.values()).split():
        assert secret not in alert + output + error_of(lab, "job.fetch")


def test_a_job_may_open_a_duckdb_warehouse_itself(lab):
    program = "import duckdb; duckdb.connect('dw.duckdb').sql('create table copied as select id from stage.rate')"
    warehouse(lab, job(command=["python", "-c", program], reads=["stage.rate"]))
    lab.run(d(2))
    assert lab.rows("copied") == [(1,)]


def test_a_tick_that_is_done_is_left_alone_until_its_job_runs_again(lab):
    warehouse(lab)
    for once in (True, True, False):
        run_as_task(lab, "job.fetch", once=once)
        run_as_task(lab, "stage.rate", once=True)
    assert lab.succeeded("job.fetch") == lab.succeeded("stage.rate") == [d(2), d(2)]


def test_two_processes_never_run_a_job_at_once(dw):
    write_model(dw, job(command="mkdir running; sleep 1.5; rmdir running"))
    dw.cli("apply")
    for process in [dw.spawn("run", "--at", d(2).isoformat()) for _ in range(2)]:
        output, _ = process.communicate(timeout=60)
        assert process.returncode == 0, output
    assert dw.succeeded("job.work") == [d(2), d(2)]


def test_a_model_with_jobs_is_shown_tested_and_promoted(lab):
    lab.connect(box="ssh://etl@127.0.0.1:1")
    warehouse(lab, connection="box")
    assert "job." not in lab.cli("plan")
    assert f"-- command: {FETCH}" in lab.cli("sql", "job.fetch")
    lab.release()
    lab.cli("release", "test", "built")
    lab.connect()
    assert "needs the connection box" in lab.cli("promote", "built", "--to", "dev", expect=2)


def test_a_package_adds_a_kind_through_its_entry_point(lab, monkeypatch, request):
    lab.write("site/greet-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1\n")
    lab.write("site/greet-1.dist-info/entry_points.txt", "[loadsmith.job_kinds]\ngreet = greeting:Greet\n")
    lab.write(
        "site/greeting.py",
        """
        from loadsmith.jobs.kinds import Kind

        class Greet(Kind):
            keys = {"whom": (str,)}

            def run(self, call):
                call.say(f"Hello, {call.settings['whom']}")
        """,
    )
    monkeypatch.syspath_prepend(lab.root / "site")
    request.addfinalizer(lambda: sys.modules.pop("greeting", None))
    assert "Hello, Oulu" in run(lab, "greet", whom="Oulu")
    run(lab, "greet", expect=1)
    assert error_of(lab) == "KeyError: 'whom'"
