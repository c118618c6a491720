"""Has the server's linter check a Jenkinsfile."""

from loadsmith.errors import LoadsmithError, UsageError
from loadsmith.jenkins.layout import JENKINSFILE
from loadsmith.jenkins.server import NotFound, Server


def lint(jenkinsfile: str, server: Server) -> None:
    """Only the linter's own word passes a file. python-jenkins's check passes any reply that lists no error."""
    try:
        verdict = server.post("pipeline-model-converter/validate", {"jenkinsfile": jenkinsfile}).text.strip()
    except NotFound as error:
        raise UsageError(f"{error} If it is right, install the plugin Pipeline: Declarative.") from error
    if verdict.startswith("Jenkinsfile successfully validated"):
        return
    if verdict.startswith("Errors encountered"):
        raise UsageError(server.scrub(verdict).replace("WorkflowScript: ", f"{JENKINSFILE}:"))
    if verdict.endswith("did not contain the 'pipeline' step") or not jenkinsfile:
        raise UsageError(f"{JENKINSFILE} is not a declarative pipeline. Put its stages in a pipeline {{ }} block.")
    raise LoadsmithError(
        f"The linter at {server.url} gave no verdict, so {JENKINSFILE} is unchecked. "
        "See whether a proxy or a login page answers in its place."
    )
