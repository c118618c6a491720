"""Each peer's own virtualenv, made on first use from the pins in peers/<name>/requirements.txt."""

import os
import subprocess
import sys
import venv
from pathlib import Path

PEERS = Path(__file__).with_name("peers")
CACHE = Path(os.environ.get("LOADSMITH_PEERS") or PEERS.parents[1] / ".peers_cache").resolve()


def programs_of(peer):
    folder, wanted = CACHE / peer, PEERS / peer / "requirements.txt"
    installed = folder / "installed.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        print(f"Installing {peer} in {folder}", file=sys.stderr, flush=True)
        venv.create(folder, clear=True, with_pip=True, symlinks=True)
        # Without .pyc files, a peer's first runs would be timed compiling them.
        install = ["install", "--quiet", "--compile", "--no-deps", "--requirement", wanted]
        subprocess.run([folder / "bin/python", "-m", "pip", *install], check=True)
        installed.write_text(wanted.read_text())
    return folder / "bin"


def pinned(peer, package):
    return dict(line.split("==") for line in (PEERS / peer / "requirements.txt").read_text().splitlines())[package]
