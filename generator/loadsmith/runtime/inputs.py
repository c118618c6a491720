"""Keeps a job or an extract from starting before its inputs are in, as neither can go back for what it missed."""

from loadsmith.errors import LoadsmithError
from loadsmith.runtime.attempt import Attempt
from loadsmith.runtime.readiness import States


def require_inputs(attempt: Attempt, states: States) -> None:
    node, graph = attempt.node, attempt.runtime.graph

    def is_in(load: str) -> bool:
        if not (state := states.get(load)) or not state.tick:
            return False
        # A job that has failed since may have left its work half done.
        is_spoilt = graph.loads[load].is_job and state.failed_tick and state.failed_tick >= attempt.tick
        # In an area, readiness has judged the ticks.
        return bool(node.area) or (state.tick >= attempt.tick and not is_spoilt)

    if late := [load for load in node.inputs if not is_in(load)]:
        raise LoadsmithError(
            f"It needs {', '.join(late)} to succeed for {attempt.show(attempt.tick)} first. "
            f"Run: loadsmith run +{node.entity}"
        )
