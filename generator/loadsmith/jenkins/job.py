"""The kind of job `jenkins`: a build on the server that the job's connection names."""

from urllib.parse import unquote, urlsplit

from loadsmith.bundle.environment import Url
from loadsmith.errors import LoadsmithError, Unavailable
from loadsmith.jenkins.builds import Build
from loadsmith.jenkins.server import Mends, Server
from loadsmith.jobs.call import Call, Stopped
from loadsmith.jobs.kinds import Kind

_ANSWER_SECONDS = 30


class Jenkins(Kind):
    keys = {"job": (str,), "parameters": (dict,)}
    required = ("job", "connection")

    def run(self, call: Call) -> None:
        build = Build(_server(call), call.text("job"), call.say, call.sleep)
        call.check()
        try:
            outcome = build.run(call.mapping("parameters"))
        except Unavailable as error:
            # Trying again would start a second build.
            raise LoadsmithError(str(error)) if build.was_requested else error from None
        except BaseException as error:
            if isinstance(error, Stopped) or not isinstance(error, LoadsmithError):
                build.stop()
            raise
        if outcome.result != "SUCCESS":
            raise LoadsmithError(f"Build {outcome.number} ended as {outcome.result}. See {outcome.url}")


def _server(call: Call) -> Server:
    address, wrong = call.address(), call.wrong_connection("https://user:${TOKEN}@host/")
    if not isinstance(address, Url) or address.scheme not in ("http", "https"):
        raise wrong
    try:
        parts = urlsplit(address.text)
    except ValueError:
        raise wrong from None
    place = f"the connection {call.plan.connection}"
    mends = Mends(
        url=f"Check {place}.",
        login=f"Check the user and token of {place}, and that user's rights.",
        crumb=f"Give {place} an API token, which needs none.",
        slow="Try again.",
        job="Give its full name, as in folder/job.",
        parameter="Add it in Jenkins, or remove it from the job's parameters.",
    )
    user, token = (unquote(part).strip() if part else None for part in (parts.username, parts.password))
    url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return Server(url, user, token, _ANSWER_SECONDS, mends)
