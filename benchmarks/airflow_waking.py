"""From the end of the last needed load to the start of the first publish task, beside a sensor and a bare asset."""

import re
import shutil
import time
from datetime import UTC, datetime, timedelta
from statistics import mean

from support.areas import model
from support.lab import Lab
from virtualenvs import PEERS

BATCH, PUBLISH = "probe.load.daily_0200_utc", "probe.publish.probe"
POKE_SECONDS = 60  # a sensor's default
LEAD_SECONDS = 2  # about what a triggered task takes to end


class Waking:
    dags = (BATCH, PUBLISH, "upstream", "by_asset", "by_sensor")

    def __init__(self, folder, warehouse, out):
        """A project of two loads and one area, and the peers' DAGs, written into `out`."""
        self._lab, self._rows = Lab(folder, warehouse), 1
        self._lab.write("loadsmith.yaml", "name: probe\n")
        model(self._lab, {"last": "0 2 * * *"}, {"probe": ["last"]})
        self._lab.cli("run")
        self._lab.cli("generate", "--out", out)
        # What leads up to the timed part would queue for minutes behind the big batch.
        batch = out / f"dags/{BATCH}.py"
        batch.write_text(re.sub(r"priority_weight=\d+", "priority_weight=399", batch.read_text()))
        shutil.copy(PEERS / "airflow/waking.py", out / "dags")

    def report(self, airflow, when, times):
        sensor, asset = self._peers(airflow, times)
        own = mean(self._own(airflow) for _ in range(times))
        print(
            f"Last load to first publish task, {when}: Loadsmith {own:.1f} s; a default sensor {sensor:.1f} s "
            f"({sensor / own:.1f} times Loadsmith's); a bare asset {asset:.1f} s (Loadsmith takes {own / asset:.1f} "
            f"times that). Means of {times}.",
            flush=True,
        )

    def _own(self, airflow):
        """A corrected source makes the area publish again, by the same path as a new tick does."""
        self._rows += 1
        self._lab.source("last", "id", [(number,) for number in range(self._rows)])
        before = len(_ended(airflow, "publish.probe"))
        airflow.trigger(BATCH)
        airflow.wait_until(lambda: len(_ended(airflow, "publish.probe")) > before)
        return _delays(airflow, "dw.last", "publish.probe", 1)

    def _peers(self, airflow, times):
        """The upstream task ends at even steps across the sensors' polling interval, as it may end at any."""
        now = datetime.now(UTC).replace(microsecond=0)
        dates = [now - timedelta(seconds=times - number) for number in range(times)]
        wanted = len(_ended(airflow, "after_sensor")) + times
        for date in dates:
            airflow.trigger("by_sensor", date)
        polling = "SELECT count(*) FROM task_instance WHERE task_id = 'sensor' AND state = 'running'"
        airflow.wait_until(lambda: airflow.select(polling) == [(times,)])
        began = time.monotonic()
        for number, date in enumerate(dates):
            time.sleep(max(0, began + (number + 0.5) * POKE_SECONDS / times - LEAD_SECONDS - time.monotonic()))
            airflow.trigger("upstream", date)
        followers = ("after_sensor", "after_asset")
        airflow.wait_until(lambda: all(len(_ended(airflow, task)) >= wanted for task in followers))
        return [_delays(airflow, "upstream", task, times) for task in followers]


def _ended(airflow, task):
    return [(start, end) for _, state, start, end in airflow.tasks(task) if state == "success"]


def _delays(airflow, first, then, times):
    """The mean over their last runs."""
    pairs = zip(_ended(airflow, first)[-times:], _ended(airflow, then)[-times:], strict=True)
    return mean((start - end).total_seconds() for (_, end), (start, _) in pairs)
