import pytest
from support import postgres
from support.areas import model
from support.lab import Lab, d

from loadsmith.project.settings import Project

SECRET = "s3cr@t/%41#?:x"


def everything_written(lab):
    return b"".join(
        path.read_bytes()
        for folder in ("out", ".loadsmith")
        for path in (lab.root / folder).rglob("*")
        if path.is_file()
    )


def test_a_variable_is_read_when_used_and_reaches_no_file(tmp_path, postgres_server, monkeypatch):
    url = postgres_server.new_database()
    lab = Lab(tmp_path, url.replace("postgres@", "postgres:${DW_PASSWORD}@"))
    model(lab, {"a": "0 2 * * *"}, {})
    assert "${DW_PASSWORD}, which is not set" in lab.run(d(1), expect=2)
    monkeypatch.setenv("DW_PASSWORD", SECRET)
    lab.run(d(1))
    lab.cli("generate", "--out", lab.root / "out")
    assert postgres.execute(url, "SELECT id FROM dw.a") == [(1,)]
    assert b"s3cr" not in everything_written(lab)


@pytest.mark.parametrize("password", ["${PASSWORD}", "s3cr%zz", "x@s3cr[", "s3cr/x"])
def test_a_failed_connection_shows_no_password(lab, monkeypatch, password):
    monkeypatch.setenv("PASSWORD", SECRET)
    lab.connect(crm=f"postgresql://etl:{password}@127.0.0.1:{postgres.free_port()}/crm?hostaddr=127.0.0.1")
    model(lab, {"a": "0 2 * * *"}, {})
    output = lab.run(d(1), expect=1) + lab.cli("status") + str(lab.rows("loadsmith.run"))
    assert "stage.a failed" in output
    assert "s3cr" not in output
    assert b"s3cr" not in everything_written(lab)


@pytest.mark.parametrize(
    ("connection", "what"),
    [
        ("postgresql://etl:s3cret@127.0.0.1/crm", "URL"),
        ("mysql+pymysql://etl@127.0.0.1/crm?password=s3cret", "URL"),
        ("mssql+pyodbc:///?odbc_connect=DSN%3Derp%3BPWD%3Ds3cret", "URL"),
        ({"odbc": "DSN=erp;UID=etl;PWD=s3cret"}, "ODBC string"),
        ({"odbc": "DSN=erp; Password = {${A};s3cret};UID=etl"}, "ODBC string"),
        ({"odbc": "DSN=erp;Auth_AccessToken=s3cret"}, "ODBC string"),
    ],
)
def test_generate_refuses_a_password_written_in_the_settings(lab, connection, what):
    lab.connect(crm=connection)
    model(lab, {"a": "0 2 * * *"}, {})
    output = lab.cli("generate", "--out", lab.root / "out", expect=2)
    assert f"environments/dev.yaml:1: error: The {what} holds a password" in output
    assert b"s3cret" not in everything_written(lab) + output.encode()


def test_an_odbc_password_is_released_only_as_a_variable_and_is_scrubbed(lab, monkeypatch):
    monkeypatch.setenv("ERP", "s3cr;}t")
    lab.connect(crm={"odbc": "DSN=erp;PWD=s3cret"})
    model(lab, {"a": "0 2 * * *"}, {})
    assert "The ODBC string holds a password" in lab.release(expect=2)
    lab.connect(crm={"odbc": "DSN=erp;PWD={${ERP}}"})
    lab.release()
    assert b"s3cr" not in everything_written(lab)
    scrub = Project.open(lab.root).environment.scrub
    assert scrub("no s3cr;}t, {s3cr;}}t} or PWD={an;other};UID=x") == "no ***, {***} or PWD=***;UID=x"
