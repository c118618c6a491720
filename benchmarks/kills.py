"""Kills `loadsmith run` at random moments, runs it again, and checks every table against an unbroken twin's."""

import argparse
import time
from tempfile import TemporaryDirectory

from stand import WAREHOUSES, running_server
from support.kills import Trial

if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("kills", nargs="?", type=int, default=200, help="shared among the warehouses; default: 200")
    options.add_argument("--warehouse", nargs="+", choices=WAREHOUSES, default=WAREHOUSES)
    options.add_argument("--seed", type=int, default=1)
    options.add_argument("--nights", type=int, default=5, help="before starting on a new warehouse; default: 5")
    options.add_argument("--keys", type=int, default=2000, help="in the source; default: 2000")
    chosen = options.parse_args()
    print("| Warehouse | Kills | Hit a run at work | Sent to a re-run | Nights compared | Tables | Took |")
    print("|---|---|---|---|---|---|---|", flush=True)
    with running_server() as server:
        for number, kind in enumerate(chosen.warehouse):
            began = time.monotonic()
            with TemporaryDirectory() as folder:
                sizes = {"nights": chosen.nights, "size": chosen.keys}
                trial = Trial(folder, server, is_postgres=kind == "PostgreSQL", seed=chosen.seed + number, **sizes)
                tally = trial.run(len(range(number, chosen.kills, len(chosen.warehouse))))
            counts = (tally.sent, tally.hits, tally.sent_to_reruns, tally.nights, tally.tables)
            print(f"| {kind} | {' | '.join(map(str, counts))} | {time.monotonic() - began:.0f} s |", flush=True)
    print("\nAfter each night, every table was equal to the twin's.")
