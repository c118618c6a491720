"""The kind `jenkins`, through python-jenkins against the fake server."""

from functools import partial

import pytest
from jenkins_jobs.fake_jenkins import QUEUED, TOKEN, USER, pipeline_with, running_jenkins
from jobs.helpers import error_of, run

from loadsmith.jenkins import builds


@pytest.fixture
def server(lab, monkeypatch):
    monkeypatch.setenv("CI_LOGIN", TOKEN)
    monkeypatch.setattr(builds, "POLL_SECONDS", 0.01)
    with running_jenkins() as jenkins:
        jenkins.jobs["etl/export"] = pipeline_with("UNTIL")
        lab.connect(ci=jenkins.url.replace("://", f"://{USER}:${{CI_LOGIN}}@"))
        yield jenkins


@pytest.fixture
def build(lab):
    return partial(run, lab, "jenkins", job="etl/export", connection="ci")


def test_a_builds_log_is_shown_and_an_unstable_one_fails(lab, server, build):
    assert "Finished" in build(parameters={"UNTIL": "{{ window_end }}"})
    assert server.started == [("etl/export", {"UNTIL": "2026-03-02T02:00:00Z"})]
    server.states, server.log = [{"building": False, "result": "UNSTABLE"}], [f"3 tests failed for {TOKEN}".encode()]
    assert TOKEN not in build(expect=1)
    assert "ended as UNSTABLE" in error_of(lab)
    assert "3 tests failed for ***" in error_of(lab)
    assert "remove it from the job's parameters" in build(parameters={"OTHER": "1"}, expect=2)
    assert not server.stopped


def test_a_timeout_stops_the_build_or_takes_it_out_of_the_queue(server, build):
    server.states = [{"building": True, "result": None}]
    assert "timeout" in build(timeout="1s", expect=1)
    server.queue_item = [QUEUED]
    assert "timeout" in build(timeout="1s", expect=1)
    assert server.stopped == ["7/stop", "110"]
