"""The kinds `command` and `container`, through sh, OpenSSH's server and Podman."""

import getpass
import os
import shutil
import socket
import subprocess
import tarfile
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from jobs.helpers import error_of, eventually, is_alive, job, run, run_as_task, write_model
from support.lab import d
from support.needs import lacking
from support.postgres import free_port

from loadsmith.errors import LoadsmithError, Unavailable
from loadsmith.jobs import shell

AWKWARD = 'it\'s "$HOME" `id` {braces} \\ ä\nsecond; line'


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    if not Path("/usr/sbin/sshd").exists():
        lacking("OpenSSH's server is not installed")
    folder, port = tmp_path_factory.mktemp("sshd"), free_port()
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    options = [f"ListenAddress=127.0.0.1:{port}", f"AuthorizedKeysFile={folder}/user.pub", "StrictModes=no"]
    options += ["PidFile=none", "PasswordAuthentication=no", "KbdInteractiveAuthentication=no"]
    command = ["/usr/sbin/sshd", "-D", "-f", "/dev/null", "-h", folder / "host", *(f"-o{each}" for each in options)]

    def is_up():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    def url(key="user", known=folder / "known", port=port):
        return f"ssh://{getpass.getuser()}@127.0.0.1:{port}?config=none&key_file={folder / key}&known_hosts={known}"

    with subprocess.Popen(command) as server:
        try:
            eventually(is_up)
            yield url
        finally:
            server.terminate()


@pytest.fixture(params=["local", "ssh"])
def place(request, lab):
    """The keys that put a command in the lab's folder."""
    if request.param == "local":
        return {}
    lab.connect(box=request.getfixturevalue("sshd")())
    return {"connection": "box", "directory": str(lab.root)}


def fault(lab, **keys):
    write_model(lab, job(**keys))
    with pytest.raises(LoadsmithError) as caught:
        run_as_task(lab, "job.work")
    return caught.value


def test_values_arrive_as_they_are_and_output_is_shown(lab, place, monkeypatch):
    monkeypatch.setenv("REGION", "north")
    command = 'printf %s "$A" > a; echo "$B $LOADSMITH_WINDOW_START {{ window_end }}"; printf "$LOADSMITH_FOLDER" >&2'
    output = run(lab, command=command, env={"A": AWKWARD, "B": "${REGION}"}, **place)
    assert (lab.root / "a").read_text() == AWKWARD
    assert "north 2026-03-01T02:00:00Z 2026-03-02T02:00:00Z" in output
    assert f"{lab.root}/drop" in output
    assert lab.succeeded("job.work") == [d(2)]
    assert AWKWARD.splitlines()[0] in run(lab, command=["printf", "%s", AWKWARD], **place)


@pytest.mark.parametrize(("status", "is_retried"), [(75, True), (255, False)])
def test_only_exit_status_75_is_tried_again(lab, place, status, is_retried):
    error = fault(lab, command=f"echo gave up; (exit {status}); echo went on", **place)
    assert str(error) == f"It ended with exit status {status}.\nIts last lines:\ngave up"
    assert isinstance(error, Unavailable) == is_retried


def test_a_timeout_ends_even_a_child_that_ignores_it(lab, place, monkeypatch):
    monkeypatch.setattr(shell, "GRACE_SECONDS", 1)
    command = "(trap '' TERM; exec sleep 100) & echo $! > pid; trap 'echo tidied' TERM; wait"
    run(lab, command=command, timeout="2s", expect=1, **place)
    assert "timeout of 0:00:02" in error_of(lab)
    assert "tidied" in error_of(lab)
    eventually(lambda: not is_alive(int((lab.root / "pid").read_text())))


@pytest.mark.parametrize("signal", [9, 2])
def test_nothing_outlives_a_killed_or_interrupted_run(lab, place, signal):
    write_model(lab, job(command="sleep 100 & echo $! > p; mv p pid; wait", **place))
    with lab.spawn("run") as process:
        eventually((lab.root / "pid").exists)
        pid = int((lab.root / "pid").read_text())
        assert is_alive(pid)
        process.send_signal(signal)
        eventually(lambda: not is_alive(pid))


def test_a_leftover_process_neither_holds_the_job_up_nor_stays(lab, place):
    run(lab, command="cat; sleep 100 & echo $! > pid", timeout="20s", **place)
    eventually(lambda: not is_alive(int((lab.root / "pid").read_text())))


def test_a_flood_of_odd_output_leaves_a_short_error(dw):
    command = r"seq 3000; head -c 3000000 /dev/zero | tr '\0' x; printf '\n\033[31mred\0\377\n'; false"
    assert len(run(dw, command=command, expect=1)) < 200_000
    assert error_of(dw).startswith("It ended with exit status 1.")
    assert error_of(dw).endswith("xxx...\nred\ufffd")


def test_ssh_runs_nothing_on_an_unknown_host_and_retries_only_one_that_is_down(lab, sshd):
    for url, words, is_retried in (
        (sshd(known="/dev/null"), "add it to known_hosts", False),
        (sshd(key="host"), "Check the user and its key", False),
        (sshd(port=free_port()), "Connection refused", True),
    ):
        lab.connect(box=url)
        error = fault(lab, command=f"touch {lab.root}/ran", connection="box")
        assert words in str(error)
        assert isinstance(error, Unavailable) == is_retried
    assert not (lab.root / "ran").exists()
    assert "must be ssh://" in run(lab, command="true", connection="crm", expect=2)


@pytest.fixture(scope="module")
def podman(tmp_path_factory):
    """The keys of a job that runs BusyBox, from a store of the tests' own."""
    if not (shutil.which("podman") and shutil.which("busybox")):
        lacking("Podman or a static BusyBox is not installed")
    folder = tmp_path_factory.mktemp("podman", numbered=False)
    with tarfile.open(folder / "image.tar", "w", dereference=True) as image:
        for name in ("sh", "sleep"):
            image.add(shutil.which("busybox"), f"bin/{name}")
    with TemporaryDirectory() as short:  # Podman limits this path's length
        engine = ["podman", f"--root={folder}/store", f"--runroot={short}", "--storage-driver=vfs", "--runtime=runc"]
        engine += ["--cgroup-manager=cgroupfs", "--events-backend=none"]
        subprocess.run([*engine, "import", "--quiet", folder / "image.tar", "localhost/box"], check=True)
        options = ["--pull=never", "--network=none", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]
        yield {"engine": engine, "options": options, "image": "localhost/box"}


def test_a_container_writes_to_its_sources_folder_and_is_removed_at_its_timeout(lab, podman, monkeypatch):
    monkeypatch.setattr(shell, "GRACE_SECONDS", 1)
    command = 'printf %s "$A" > "$LOADSMITH_FOLDER/a"; echo "home is $HOME"; exit 3'
    run(lab, "container", command=command, env={"A": AWKWARD, "HOME": "/inside"}, expect=1, **podman)
    assert "exit status 3" in error_of(lab)
    assert "home is /inside" in error_of(lab)
    assert (lab.root / "drop/a").read_text() == AWKWARD
    run(lab, "container", command="echo asleep; sleep 100", timeout="4s", expect=1, **podman)
    assert "timeout" in error_of(lab)
    assert "asleep" in error_of(lab)
    eventually(lambda: not subprocess.check_output([*podman["engine"], "ps", "--all", "--quiet"]))


def test_validate_names_each_faulty_key(lab):
    write_model(
        lab,
        job(command="true", env={"A B": "1"}),
        job("container", "boxed", image="--privileged", options=["-d"], volumes=["data"]),
        job("procedure", "called", procedure="p(); drop table t", arguments={"a b": "1"}),
    )
    output = lab.cli("validate", expect=2)
    for words in (
        "can't name an env",
        "image's name",
        "detached",
        "no place in",
        "procedure's name",
        "argument's name",
    ):
        assert words in output
