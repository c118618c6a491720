"""Keeps a load or a job from starting on inputs that are not in."""

from loadsmith.errors import LoadsmithError
from loadsmith.runtime.attempt import Attempt
from loadsmith.runtime.readiness import States, waivers_of


def require_inputs(attempt: Attempt, states: States) -> None:
    """For a job or an extract, as neither can go back for what it missed."""

    def is_in(load: str) -> bool:
        tick = states[load].tick if load in states else None
        # In an area, readiness has judged the ticks.
        return tick is not None and (bool(attempt.node.area) or tick >= attempt.tick)

    _refuse(attempt, [load for load in attempt.node.inputs if not is_in(load)])
    require_sound_jobs(attempt, states)


def require_sound_jobs(attempt: Attempt, states: States) -> None:
    """Nothing undoes a job that fails, so what it wrote may be half done. Only a waiver lets that be read."""
    node, graph = attempt.node, attempt.runtime.graph
    failed = (load for load in node.inputs if graph.loads[load].is_job and load in states and states[load].error)
    _refuse(
        attempt, [job for job in failed if all(w.cutoff != attempt.tick for w in waivers_of(states, job, node.area))]
    )


def _refuse(attempt: Attempt, loads: list[str]) -> None:
    if loads:
        raise LoadsmithError(
            f"It needs {', '.join(loads)} to succeed for {attempt.show(attempt.tick)} first. "
            f"Run: loadsmith run +{attempt.node.entity}"
        )
