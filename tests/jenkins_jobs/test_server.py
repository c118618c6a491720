"""`jenkins sync`, `build` and `lint`, through python-jenkins."""

import json
import sys
from xml.etree import ElementTree

import pytest
from jenkins_jobs.fake_jenkins import FOLDER, PIPELINE, QUEUED, TOKEN, USER, pipeline_with, running_jenkins
from support.lab import loadsmith

from loadsmith.jenkins import builds

MAIN = "dw/build/main"
REPOSITORY = "https://git.example.com/r&d/dw.git"


class Client:
    def __init__(self, root, url):
        self.root, self.url = root, url
        loadsmith("init", root)
        self.configure()

    def configure(self, project=None, **changes):
        jenkins = {"url": self.url, "user": USER, "token": "${JENKINS_TOKEN}", "repository": REPOSITORY} | changes
        settings = {"name": "dw", "promotion": ["dev", "test", "prod"], "releases": "releases.git", "jenkins": jenkins}
        (self.root / "loadsmith.yaml").write_text(json.dumps(settings | (project or {})))

    def __call__(self, *arguments, expect=0):
        output = loadsmith("jenkins", *arguments, "--project", self.root, expect=expect)
        assert TOKEN not in output
        return output


@pytest.fixture
def server():
    with running_jenkins() as jenkins:
        yield jenkins


@pytest.fixture
def cli(server, tmp_path, monkeypatch):
    monkeypatch.setenv("JENKINS_TOKEN", TOKEN)
    monkeypatch.setattr(builds, "POLL_SECONDS", 0.001)
    return Client(tmp_path, server.url)


@pytest.fixture
def main_job(server):
    server.jobs[MAIN] = pipeline_with("VERSION", "ROLLBACK", "ENVIRONMENT", "APPROVE")


def setting(server, job, path):
    return ElementTree.fromstring(server.jobs[job]).findtext(path)


def test_sync_creates_the_jobs_then_updates_them_and_keeps_the_folders_credentials(cli, server):
    assert cli("sync").count("created") == 6
    assert list(server.jobs) == ["dw", "dw/build", "dw/dev", "dw/test", "dw/prod", "dw/metadata-edits"]
    assert setting(server, "dw/build", ".//remote") == setting(server, "dw/prod", ".//url") == REPOSITORY
    assert setting(server, "dw/metadata-edits", "disabled") == "true"

    server.jobs["dw"] = with_credentials = server.jobs["dw"].replace("<properties/>", "<credentials/>")
    cli.configure({"metadata_db": "sqlite:///shared.db"}, watch="H/15 * * * *", repository_credential="git-key")
    server.crumb_expiries = 1
    assert cli("sync").count("updated") == 5
    assert server.jobs["dw"] == with_credentials
    assert setting(server, "dw/metadata-edits", "disabled") == "false"
    assert setting(server, "dw/metadata-edits", ".//spec") == "H/15 * * * *"
    assert {setting(server, job, ".//credentialsId") for job in list(server.jobs)[1:]} == {"git-key"}
    assert TOKEN not in "".join(server.jobs.values())


def test_sync_makes_the_folders_above_its_own(cli, server):
    cli.configure(folder="Data team/dw")
    cli("sync")
    assert list(server.jobs)[:3] == ["Data team", "Data team/dw", "Data team/dw/build"]


def test_sync_changes_nothing_when_another_kind_of_job_is_in_the_way(cli, server):
    server.jobs |= {"dw": FOLDER, "dw/prod": FOLDER}
    assert "has a Folder named dw/prod" in cli("sync", expect=2)
    assert list(server.jobs) == ["dw", "dw/prod"]


@pytest.mark.parametrize(
    ("changes", "mend"),
    [
        ({"project": {"jenkins": None}}, "names no Jenkins"),
        ({"project": {"releases": None}}, "releases: <URL or path>"),
        ({"project": {"promotion": []}}, "promotion: [dev, test, prod]"),
        ({"project": {"promotion": ["build"]}}, "Rename the environment"),
        ({"repository": None}, "jenkins.repository"),
        ({"repository": f"https://me:{TOKEN}@git.example.com/dw.git"}, "repository_credential"),
        ({"url": f"http://me:{TOKEN}@127.0.0.1"}, "give user and token"),
        ({"url": "jenkins"}, "not a web address"),
        ({"token": TOKEN}, "Write ${JENKINS_TOKEN}"),
        ({"token": "${NO_SUCH_TOKEN}"}, "Set that environment variable"),
        ({"user": None}, "user and token together"),
        ({"user": "other"}, "Check jenkins.user and jenkins.token"),
        ({"folder": "../dw"}, "can't name a Jenkins folder"),
        ({"watch": "often"}, "five fields"),
        ({"timeout": "0"}, "longer timeout"),
        ({"branch": "trunk"}, "MAIN_BRANCH in Jenkinsfile is main"),
    ],
)
def test_bad_settings_are_refused_with_their_mend(cli, server, changes, mend):
    cli.configure(**changes)
    assert mend in cli("sync", expect=2)
    assert not server.jobs


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "jenkins", None)
    assert "jenkins extra" in cli("lint", expect=2)


def test_an_address_that_redirects_is_refused(cli, server):
    server.jobs["other"] = FOLDER
    server.faults["job/dw/api/json"] = [(302, "", {"Location": f"{server.url}/job/other/api/json"})]
    assert "Check jenkins.url" in cli("sync", expect=2)


@pytest.mark.parametrize(
    ("job", "arguments"),
    [("dw/mb/release%2F1", ["--job", "dw/mb/release%2F1"]), ("dw/build/release%2F1", ["--branch", "release/1"])],
)
def test_an_expired_crumb_starts_one_build_of_the_right_job_which_is_followed(cli, server, job, arguments):
    server.jobs |= {job: PIPELINE, job.replace("%2F", "/"): PIPELINE}
    server.crumb_expiries = 1
    output = cli("build", *arguments)
    assert server.started == [(job, {})]
    assert output.count("Waiting for next available executor") == 1
    assert output.endswith(f"release%252F1/7/\nStarted\nFinished\nBuild 7 of {job} succeeded.\n")


def test_a_crumb_that_never_works_ends_with_the_mend(cli, server, main_job):
    server.crumb_expiries = 99
    assert "API token" in cli("build", expect=2)
    assert not server.started


@pytest.mark.parametrize("status", [201, 303])
def test_a_job_with_parameters_starts_without_any_or_joins_its_waiting_twin(cli, server, main_job, status):
    server.queued_status = status
    assert "Build 7" in cli("build")
    assert server.started == [(MAIN, {})]


def test_promotion_and_rollback_start_the_environments_job(cli, server):
    cli("sync")
    cli("build", "--promote", "3", "--env", "prod", "--approve", "drop:dw.a.b,x&y")
    cli("build", "--rollback", "--env", "test")
    assert server.started == [
        ("dw/prod", {"VERSION": "3", "APPROVE": "drop:dw.a.b,x&y"}),
        ("dw/test", {"ROLLBACK": "true"}),
    ]


@pytest.mark.parametrize(
    ("arguments", "mend"),
    [
        (["--promote", "3", "--rollback"], "Give one"),
        (["--promote", ""], "--promote is empty"),
        (["--env", "prod"], "give --promote VERSION or --rollback"),
        (["--rollback", "--env", "prd"], "Did you mean prod?"),
        (["--branch", "new"], "no job dw/build/new"),
        (["--job", "dw"], "holds other jobs"),
        (["--job", "dw/metadata-edits"], "is disabled"),
        (["--approve", "x"], "has no parameter APPROVE"),
    ],
)
def test_an_unclear_build_is_not_started(cli, server, arguments, mend):
    cli("sync")
    server.jobs[MAIN] = PIPELINE
    assert mend in cli("build", *arguments, expect=2)
    assert not server.started


def test_a_build_cancelled_in_the_queue_ends_clearly(cli, server, main_job):
    server.queue_item = [QUEUED, {"cancelled": True, "why": None, "executable": None}]
    assert "cancelled in the queue" in cli("build", expect=1)


def test_an_expired_queue_item_is_found_among_the_builds_or_reported_gone(cli, server, main_job):
    server.queue_item = [None]
    assert "Build 7 of dw/build/main succeeded" in cli("build")
    server.builds.pop()
    assert "Queue item 110 is gone" in cli("build", expect=1)


@pytest.mark.parametrize("result", ["FAILURE", "ABORTED", "UNSTABLE"])
def test_the_exit_status_follows_the_final_result(cli, server, main_job, result):
    server.states = [{"building": True, "result": "SUCCESS"}, {"building": False, "result": result}]
    assert f"ended as {result}" in cli("build", expect=1)


def test_the_log_is_whole_and_free_of_the_token_across_pieces_and_a_restart(cli, server, main_job):
    text = f"Jyväskylä {TOKEN}\r\nend".encode()
    server.log = [text[:4], text[4:20], text[20:]]
    server.faults["progressiveText"] = [(503, "Jenkins is restarting", {})] * 3
    assert "\nJyväskylä ***\nend\n" in cli("build")


def test_a_lasting_outage_ends_the_following(cli, server, main_job, monkeypatch):
    monkeypatch.setattr(builds, "OUTAGE_SECONDS", 0)
    server.faults["progressiveText"] = [(502, "", {})]
    assert "may still be running" in cli("build", expect=1)


def test_a_start_that_gets_no_answer_times_out_and_is_not_repeated(cli, server, main_job):
    cli.configure(timeout="2s")
    server.stalls_at = "buildWithParameters"
    assert "may have started all the same" in cli("build", expect=1)
    assert len(server.started) == 1


def test_lint_sends_the_jenkinsfile(cli, server):
    assert "is valid" in cli("lint")
    assert server.linted == (cli.root / "Jenkinsfile").read_text()


@pytest.mark.parametrize(
    ("verdict", "status", "message"),
    [
        ("Errors encountered validating Jenkinsfile:\nWorkflowScript: 4: Invalid step", 2, "Jenkinsfile:4: Invalid"),
        ("Jenkinsfile content 'node {}' did not contain the 'pipeline' step\n", 2, "not a declarative pipeline"),
        ("{}", 1, "no verdict"),
        ("<html>Sign in</html>", 1, "no verdict"),
    ],
)
def test_lint_passes_nothing_but_the_linters_yes(cli, server, verdict, status, message):
    server.verdict = verdict
    assert message in cli("lint", expect=status)


def test_lint_names_a_missing_plugin(cli, server):
    server.faults["validate"] = [(404, "", {})]
    assert "Pipeline: Declarative" in cli("lint", expect=2)
