"""Where a project's Jenkinsfile and jobs are. The Jenkinsfile relies on the jobs' names."""

from dataclasses import dataclass

from loadsmith.errors import UsageError, suggest
from loadsmith.project.jenkins_settings import JenkinsSettings
from loadsmith.project.settings import SETTINGS, Project

JENKINSFILE = "Jenkinsfile"
BUILD_JOB = "build"
WATCH_JOB = "metadata-edits"
# What a multibranch job escapes in a branch's name, to name that branch's job.
_BRANCH_ESCAPES = {ord(character): f"%{ord(character):02X}" for character in "#%/?[]\\"}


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
