"""Where a project's Jenkinsfile and jobs are. The Jenkinsfile relies on the jobs' names."""

from dataclasses import dataclass

from loadsmith.bundle.environment import expand
from loadsmith.errors import UsageError, suggest
from loadsmith.jenkins.server import Mends, Server
from loadsmith.model.durations import parse_duration
from loadsmith.project.jenkins_settings import JenkinsSettings
from loadsmith.project.settings import SETTINGS, Project

JENKINSFILE = "Jenkinsfile"
BUILD_JOB = "build"
WATCH_JOB = "metadata-edits"
# What a multibranch job escapes in a branch's name, to name that branch's job.
_BRANCH_ESCAPES = {ord(character): f"%{ord(character):02X}" for character in "#%/?[]\\"}
_MENDS = Mends(
    url=f"Check jenkins.url in {SETTINGS}.",
    login=f"Check jenkins.user and jenkins.token in {SETTINGS}, and that user's rights.",
    crumb="Make jenkins.token an API token, which needs none.",
    slow="Try again, or raise jenkins.timeout.",
    job="Run `loadsmith jenkins sync`. A branch gets its job when Jenkins next scans the repository.",
    parameter="Run `loadsmith jenkins sync`, or for a branch's job build once without any, so that Jenkins reads "
    "them from the Jenkinsfile.",
)


@dataclass(frozen=True)
class Layout:
    project: Project

    @property
    def settings(self) -> JenkinsSettings:
        if not (settings := self.project.settings.jenkins):
            raise UsageError(
                f"{SETTINGS} names no Jenkins. Add: "
                'jenkins: {url: "https://jenkins.example.com", user: <name>, token: "${JENKINS_TOKEN}"}'
            )
        return settings

    def server(self) -> Server:
        settings = self.settings
        url = expand(settings.url)
        if "@" in url or not url.startswith(("http://", "https://")):
            raise UsageError(f"{settings.url} must be a web address without a login. {_MENDS.url}")
        user = expand(settings.user) if settings.user else None
        token = expand(settings.token).strip() if settings.token else None
        return Server(url, user, token, parse_duration(settings.timeout).total_seconds(), _MENDS)

    @property
    def folder(self) -> str:
        return self.settings.folder or self.project.name

    def branch_job(self, branch: str | None) -> str:
        return f"{self.folder}/{BUILD_JOB}/{(branch or self.settings.branch).translate(_BRANCH_ESCAPES)}"

    def environment_job(self, environment: str) -> str:
        if environment not in (promotion := self.project.promotion):
            raise UsageError(f"{environment} is not in the promotion of {SETTINGS}. {suggest(environment, promotion)}")
        if environment.lower() in (BUILD_JOB, WATCH_JOB):
            raise UsageError(f"{SETTINGS}: another Jenkins job is named {environment}. Rename the environment.")
        return f"{self.folder}/{environment}"

    def read_jenkinsfile(self) -> str:
        if not (path := self.project.root / JENKINSFILE).is_file():
            raise UsageError(f"There is no {path}. Copy the one that `loadsmith init` writes in an empty folder.")
        return path.read_text("utf-8", errors="replace")
