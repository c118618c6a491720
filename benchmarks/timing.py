"""Times whole processes, and reads their peak memory."""

import subprocess
import sys

# A process starts with its parent's peak memory as its own, so a small one stands in between.
LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def timed(command):
    """Seconds and megabytes."""
    result = subprocess.run([sys.executable, "-c", LAUNCHER, *map(str, command)], capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(result.stdout[-3000:] + result.stderr[-3000:])
    return tuple(map(float, result.stdout.split()[-2:]))


def report(name, lab, *arguments):
    seconds, megabytes = timed([sys.executable, "-m", "loadsmith", *arguments, "--project", lab.root])
    print(f"| {name} | {seconds:.2f} s | {megabytes:.0f} MB |", flush=True)
