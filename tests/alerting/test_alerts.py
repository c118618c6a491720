import json

import pytest
from support import postgres
from support.areas import break_source, model
from support.lab import Lab, d
from support.models import COLUMNS, entity, fill, stage
from support.models import model as model_of

TWO = {"orders": "0 2 * * *", "hr": "0 2 * * *"}
AREAS = {"sales": ["orders"], "people": ["hr"]}


def test_a_failure_is_told_once_with_all_that_is_needed_and_so_is_its_end(dw, slack, monkeypatch):
    monkeypatch.setenv("BUILD_URL", "http://127.0.0.1/job/7")
    model(dw, TWO, AREAS)
    dw.edit('"name": "hr",', '"name": "hr", "owner": "people-data",')
    dw.environment(slack=slack.settings | {"mentions": {"people-data": "S123"}})
    break_source(dw, "hr")
    for _ in range(2):
        dw.run(d(1), expect=1)
    [text] = slack.texts
    for part in (
        *("acme dev: stage.hr failed", "2026-03-01 02:00 UTC", "has no column id", "people-data <!subteam^S123>"),
        *("held back*\\npeople", "<http://127.0.0.1/job/7|Open the log>", "loadsmith run stage.hr+ --env dev"),
    ):
        assert part in text
    dw.source("hr", "id", [(1,)])
    for _ in range(2):
        dw.run(d(1), "stage.hr+")
    assert [message["text"] for message in slack.messages[1:]] == ["acme dev: recovered"]
    assert dw.rows("loadsmith.alert") == []


def test_a1_one_source_down_is_one_message_and_retry_after_is_obeyed(lab, slack):
    lab.connect(crm=f"postgresql://etl@127.0.0.1:{postgres.free_port()}/crm")
    mart = entity("replace", "t199", name="publish.mart", subject_area="sales")
    model_of(lab, *(stage(f"t{number}") for number in range(200)), mart)
    lab.environment(slack=slack.settings)
    slack.statuses = [429]
    lab.run(d(1), expect=1)
    [text] = slack.texts
    assert all(
        part in text for part in ("crm can't be reached", "Loads (200)", "refused", "held back*\\nsales", "run crm+")
    )
    assert slack.request_times[1] - slack.request_times[0] >= 1


def test_a_second_outage_is_told_although_a_load_failed_in_between(lab, slack):
    model(lab, {"a": "0 2 * * *"}, {})
    lab.write("metadata/more.yaml", json.dumps({"entities": [stage("missing") | {"source": "a"}]}))
    lab.environment(slack=slack.settings)
    for day, (old, new) in enumerate([("crm.db", "away"), ("away", "crm.db"), ("crm.db", "away")], 1):
        (lab.root / old).rename(lab.root / new)
        lab.run(d(day), expect=1)
    down = "The source a can't be reached"
    titles = [message["text"].removeprefix("acme dev: ") for message in slack.messages]
    assert titles == [down, "stage.missing failed", "recovered", down]
    assert "stage.missing" not in slack.texts[2]


def test_a_failing_load_that_leaves_the_model_has_not_recovered(lab, slack):
    model(lab, TWO, {})
    lab.environment(slack=slack.settings)
    break_source(lab, "hr")
    lab.run(d(1), expect=1)
    model(lab, {"orders": "0 2 * * *"}, {})
    lab.run(d(2))
    assert (len(slack.messages), lab.rows("loadsmith.alert")) == (1, [])


def test_many_causes_at_once_do_not_flood_the_channel(lab, slack):
    fill(lab, other=[])
    model_of(lab, *(stage(f"t{number}") for number in range(20)))
    lab.environment(slack=slack.settings)
    lab.run(d(1), expect=1)
    assert len(slack.messages) == 6
    assert all(f"stage.t{number} failed" in "".join(slack.texts) for number in range(20))


@pytest.mark.parametrize("through", ["token", "webhook"])
def test_a2_a_long_error_arrives_short_without_pings_or_passwords(
    tmp_path, postgres_server, slack, monkeypatch, through
):
    monkeypatch.setenv("CRM_PASSWORD", "tr0ub4dor")
    lab, source = Lab(tmp_path), postgres_server.new_database()
    said = "<!channel> @here tr0ub4dor password=hunter2 " + "<&>" * 3400
    postgres.execute(source, f"CREATE FUNCTION f() RETURNS bigint AS $$BEGIN RAISE '{said}'; END$$ LANGUAGE plpgsql")
    lab.connect(crm=source.replace("postgres@", "postgres:${CRM_PASSWORD}@"))
    model_of(lab, stage("t", COLUMNS, table=None, sql="select f() as id, 'x' as city"))
    lab.environment(slack=slack.settings if through == "token" else {"webhook": f"{slack.url}/hook"})
    output = lab.run(d(1), expect=1)
    [text] = slack.texts
    assert "&lt;!channel&gt;" in text
    assert "[...]" in text
    assert "<!" not in text
    assert not any(secret in text + output + str(lab.rows("loadsmith.run")) for secret in ("tr0ub4dor", "hunter2"))
    [error] = (block["text"] for block in slack.messages[0]["blocks"] if "@here" in json.dumps(block))
    assert error["type"] == "plain_text"


def test_a3_an_area_whose_dags_never_start_alerts_at_its_deadline(dw, slack):
    model(dw, {"orders": "0 2 * * *"}, {"sales": ["orders"]})
    dw.edit('"cutoff": null', '"deadline": "7h"')
    dw.environment(slack=slack.settings)
    dw.run(d(1))
    for hour in (6, 8, 9):
        dw.cli("alerts", "--at", d(2, hour))
        assert len(slack.messages) == (hour > 7)
    assert "sales is late" in slack.texts[0]
    assert "stage.orders for 2026-03-02 02:00 UTC: has not run" in slack.texts[0]
    dw.run(d(2, 10))
    assert "Published*\\nsales" in slack.texts[1]


def test_an_area_with_no_deadline_is_late_at_its_next_cutoff(lab, slack):
    model(lab, {"orders": "0 2 * * *"}, {"sales": ["orders"]})
    lab.environment(slack=slack.settings)
    lab.run(d(1))
    lab.cli("alerts", "--at", d(2, 23))
    assert slack.messages == []
    lab.cli("alerts", "--at", d(3, 0))
    assert "sales is late" in slack.texts[0]


def test_a4_with_slack_down_the_outcome_stands_and_the_alert_goes_out_later(dw, slack):
    model(dw, TWO, AREAS)
    dw.environment(slack=slack.settings)
    break_source(dw, "hr")
    slack.statuses = [503, 503]
    assert "goes out later" in dw.run(d(1), expect=1)
    dw.run(d(1), "orders", expect=0)
    assert slack.messages == []
    dw.cli("alerts", "--at", d(1))
    assert [message["text"] for message in slack.messages] == ["acme dev: stage.hr failed"]


def test_sources_and_areas_have_channels_and_owners_of_their_own(lab, slack):
    model(lab, TWO | {"web": "0 2 * * *"}, AREAS)
    lab.edit("select id from dw.orders", "select no_such_function(id) as id from dw.orders")
    routes = {
        "sources": {"hr": {"channel": "#hr", "owner": "hr-data"}},
        "areas": {"sales": {"webhook": f"{slack.url}/hook/sales"}},
    }
    lab.environment(slack=slack.settings | routes | {"owner": "platform"})
    for name in ("hr", "web"):
        break_source(lab, name)
    lab.run(d(1), expect=1)
    owners = {message["channel"]: message["blocks"][1]["fields"][-1]["text"] for message in slack.messages}
    assert owners == {"#hr": "*Owner*\nhr-data", "#dw": "*Owner*\nplatform", "/hook/sales": "*Owner*\nplatform"}


def test_a_warehouse_that_is_down_is_told_once(tmp_path, slack):
    lab = Lab(tmp_path, f"postgresql://etl@127.0.0.1:{postgres.free_port()}/dw")
    model(lab, TWO, AREAS)
    lab.environment(slack=slack.settings)
    for _ in range(2):
        lab.run(d(1), expect=1)
    assert [message["text"] for message in slack.messages] == ["acme dev: the warehouse can't be used"]


def test_a_token_written_in_the_settings_reaches_no_dag_folder(lab, slack):
    model(lab, TWO, AREAS)
    lab.environment(slack=slack.settings | {"token": slack.TOKEN})
    assert "token or webhook is a secret" in lab.release(expect=2)
    assert not any(slack.TOKEN.encode() in path.read_bytes() for path in (lab.root / ".loadsmith").rglob("*.json"))
