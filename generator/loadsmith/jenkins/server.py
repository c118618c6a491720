"""Requests to a Jenkins server: python-jenkins with a timeout, a fresh crumb, and errors that name the mend."""

from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from loadsmith.errors import LoadsmithError, Unavailable, UsageError, missing_extra

if TYPE_CHECKING:
    from requests import Response

Result = TypeVar("Result")

_DOWN = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT)


@dataclass(frozen=True)
class Mends:
    """What errors advise, which depends on where the server and the build were named."""

    url: str
    login: str
    crumb: str
    slow: str
    job: str
    parameter: str


class NotFound(UsageError):
    """Jenkins also answers so for what the user may not see."""


class _StaleCrumb(UsageError):
    pass


def job_path(name: str) -> str:
    """The % in a branch job's name, such as release%2F1, is part of the name, and is quoted again."""
    return "".join(f"job/{quote(part, safe='')}/" for part in name.split("/"))


class Server:
    def __init__(self, url: str, user: str | None, token: str | None, timeout: float, mends: Mends) -> None:
        try:
            import jenkins
        except ImportError as error:
            raise missing_extra("Driving Jenkins", "jenkins") from error
        self.url = url.rstrip("/") + "/"
        self.mends = mends
        self._token = token
        self._client = jenkins.Jenkins(self.url, user, self._token, timeout=timeout)

    def scrub(self, text: str) -> str:
        return text.replace(self._token, "***") if self._token else text

    def get(self, path: str, **query: object) -> "Response":
        from requests import Request

        request = Request("GET", self.url + path, params=query)
        response: Response = self._call(f"read /{path}", lambda: self._client.jenkins_request(request, add_crumb=False))
        if response.history:
            # A redirected POST becomes a GET, which would seem to succeed and do nothing.
            elsewhere = self.scrub(response.url.partition("?")[0])
            raise UsageError(f"{self.url}{path} leads on to {elsewhere}. {self.mends.url}")
        return response

    def describe(self, path: str, tree: str) -> dict[str, Any]:
        """The fields that `tree` names, of the job, build or queue item at `path`."""
        response = self.get(f"{path}api/json", tree=tree)
        try:
            return dict(response.json())
        except (ValueError, TypeError) as error:
            raise UsageError(f"{self.url}{path} doesn't answer as Jenkins does. {self.mends.url}") from error

    def post(self, path: str, form: dict[str, str]) -> "Response":
        from requests import Request

        request = Request("POST", self.url + path, data=form, hooks={"response": _keep_queue_location})
        response: Response = self._call(f"post to /{path}", lambda: self._client.jenkins_request(request))
        return response

    def create_job(self, name: str, config: str) -> None:
        self._call(f"create {name}", lambda: self._client.create_job(name, config))

    def update_job(self, name: str, config: str) -> None:
        self._call(f"update {name}", lambda: self._client.reconfig_job(name, config))

    def _call(self, action: str, send: Callable[[], Result]) -> Result:
        try:
            return self._explained(action, send)
        except _StaleCrumb:
            # python-jenkins keeps its first crumb for ever. Jenkins did nothing, so this repeats nothing.
            self._client.crumb = None
        return self._explained(action, send)

    def _explained(self, action: str, send: Callable[[], Result]) -> Result:
        from jenkins import JenkinsException, TimeoutException
        from requests import HTTPError, RequestException

        start = f"Can't {action} at {self.url}:"
        try:
            return send()
        except TimeoutException as error:
            raise Unavailable(f"{start} no answer came in time. {self.mends.slow}") from error
        except (JenkinsException, RequestException, ValueError) as error:
            # python-jenkins's own message would hold the whole error page.
            cause: BaseException | None = error
            while cause and not isinstance(cause, HTTPError):
                cause = cause.__context__
            if isinstance(cause, HTTPError) and cause.response is not None:
                raise self._refusal(start, cause.response) from None
            if isinstance(error, RequestException):
                raise Unavailable(f"{start} {self.scrub(str(error))}. Is Jenkins up? {self.mends.url}") from None
            raise LoadsmithError(f"{start} the answer is not what Jenkins gives. {self.mends.url}") from None

    def _refusal(self, start: str, response: "Response") -> LoadsmithError:
        status = response.status_code
        start = self.scrub(f"{start} it answered {status} {response.headers.get('X-Error', response.reason)}.")
        if status == HTTPStatus.FORBIDDEN and "no valid crumb" in response.text.lower():
            return _StaleCrumb(f"{start} It refuses its own crumb. {self.mends.crumb}")
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return UsageError(f"{start} {self.mends.login}")
        if status == HTTPStatus.NOT_FOUND:
            return NotFound(f"{start} {self.mends.url}")
        if status in _DOWN:
            return Unavailable(f"{start} Try again when it is up.")
        return LoadsmithError(f"{start} Its system log says why; a plugin may be missing.")


def _keep_queue_location(response: "Response", **_: object) -> None:
    """When an equal build is waiting already, Jenkins redirects to it. That address is wanted, not its page."""
    if response.status_code == HTTPStatus.SEE_OTHER:
        response.status_code = HTTPStatus.CREATED
