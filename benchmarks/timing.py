"""Times whole processes, and reads their peak memory."""

import compileall
import os
import subprocess
import sys

from loadsmith.resources import PACKAGE

# As pip does for an installed package, and so for the peers.
compileall.compile_dir(PACKAGE, quiet=1)

# A process starts with its parent's peak memory as its own, so a small one stands in between.
LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def timed(command, **options):
    """Seconds and megabytes."""
    os.sync()  # Else the run would share the disk with the writes of its set-up.
    launch = [sys.executable, "-c", LAUNCHER, *map(str, command)]
    result = subprocess.run(launch, capture_output=True, text=True, **options)
    if result.returncode:
        raise SystemExit(result.stdout[-3000:] + result.stderr[-3000:])
    return tuple(map(float, result.stdout.split()[-2:]))


def timed_loadsmith(lab, *arguments):
    return timed([sys.executable, "-m", "loadsmith", *arguments, "--project", lab.root])


def report(name, lab, *arguments):
    seconds, megabytes = timed_loadsmith(lab, *arguments)
    print(f"| {name} | {seconds:.2f} s | {megabytes:.0f} MB |", flush=True)
