"""The release repository: a tag for each release, and a branch for each environment's promotions."""

import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from loadsmith.bundle.files import decode, encode
from loadsmith.errors import LoadsmithError, UsageError
from loadsmith.project.settings import Project
from loadsmith.project.state import STATE
from loadsmith.release.contents import MANIFEST, Manifest, Release
from loadsmith.release.git import Git

_LOCAL = f"{STATE}/releases.git"
_LOG = "deployments.json"


@dataclass(frozen=True)
class Deployment:
    environment: str
    action: str  # promote or rollback
    version: str  # that was there afterwards
    digest: str
    by: str
    at: str


def acting_user() -> str:
    user, build = os.environ.get("BUILD_USER_ID"), os.environ.get("BUILD_URL")
    return f"{user} ({build})" if user and build else build or getpass.getuser()


def now_text() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def standing(log: list[Deployment]) -> list[Deployment]:
    """The promotions that no rollback has undone, the one in place last."""
    stack: list[Deployment] = []
    for deployment in log:
        stack = [*stack, deployment] if deployment.action == "promote" else stack[:-1]
    return stack


class Repository:
    def __init__(self, git: Git, project: Project) -> None:
        self._git = git
        self._name = project.name
        self._last_built = project.root / STATE / ("scratch" if project.is_scratch else "") / "last-built.txt"
        # Every ref is under the project's name, so the repository may hold other things too.
        self._branches = f"refs/heads/loadsmith/{self._name}"
        self._tags = f"refs/tags/{self._name}/"

    @classmethod
    @contextmanager
    def open(cls, project: Project) -> Iterator["Repository"]:
        url, head = project.settings.releases or _LOCAL, f"loadsmith/{project.name}/releases"
        with Git.open(url, project.root, project.root / STATE / "git", head) as git:
            yield cls(git, project)

    def versions(self) -> list[str]:
        """The oldest first."""
        names = (ref.removeprefix(f"{self._tags}v") for ref in self._git.refs(self._tags))
        return sorted(filter(str.isdecimal, names), key=int)

    def resolve(self, written: str) -> str:
        versions = self.versions()
        if not versions or (written == "built" and not self._last_built.exists()):
            raise UsageError("No release has been built here. Build one with `loadsmith release build`.")
        version = {"latest": versions[-1]}.get(written) or (
            self._last_built.read_text() if written == "built" else written
        )
        if (version := version.removeprefix("v")) not in versions:
            raise UsageError(f"There is no release {written}. The versions are 1 to {versions[-1]}.")
        return version

    def manifest(self, version: str) -> Manifest:
        try:
            return Manifest(**decode(self._git.read(f"{self._tags}v{version}", MANIFEST)))
        except (ValueError, TypeError, KeyError) as error:
            raise LoadsmithError(
                f"Release {version} was altered after it was built: {MANIFEST} can't be read."
            ) from error

    def read(self, written: str, *, verify: bool = True) -> Release:
        version = self.resolve(written)
        files = self._git.files(f"{self._tags}v{version}")
        files.pop(MANIFEST, None)
        release = Release(self.manifest(version), files)
        if verify:
            release.verify()
            if release.version != version:
                raise LoadsmithError(
                    f"The tag of release {version} was moved to release {release.version}. Move it back."
                )
        return release

    def add(self, release: Release) -> bool:
        """False if someone else has taken its version meanwhile."""
        branch, manifest = f"{self._branches}/releases", release.manifest
        message = "\n".join([f"Release {manifest.version} of {manifest.project}", "", *manifest.summary, ""])
        files = release.files_with_manifest
        commit = self._git.commit(self._git.refs(branch).get(branch), files, message, manifest.built_by)
        return self._git.publish({branch: commit, f"{self._tags}v{manifest.version}": commit})

    def note_built(self, version: str) -> None:
        self._last_built.parent.mkdir(parents=True, exist_ok=True)
        self._last_built.write_text(version)

    def environments(self) -> list[str]:
        return [ref.rpartition("/")[2] for ref in self._git.refs(f"{self._branches}/environments/")]

    def log(self, environment: str) -> list[Deployment]:
        branch = f"{self._branches}/environments/{environment}"
        commit = self._git.refs(branch).get(branch)
        return [Deployment(**each) for each in decode(self._git.read(commit, _LOG))["deployments"]] if commit else []

    def record(self, environment: str, action: str, manifest: Manifest) -> None:
        branch = f"{self._branches}/environments/{environment}"
        deployment = Deployment(environment, action, manifest.version, manifest.digest, acting_user(), now_text())
        message = (
            f"{'Promote' if action == 'promote' else 'Roll back to'} release {manifest.version} in {environment}\n"
        )
        while True:
            content = encode({"deployments": [vars(each) for each in (*self.log(environment), deployment)]}, indent=2)
            commit = self._git.commit(
                self._git.refs(branch).get(branch), {_LOG: content.encode()}, message, deployment.by
            )
            if self._git.publish({branch: commit}):
                return


def promoted_release(project: Project, *, verify: bool = True) -> Release | None:
    if not project.settings.releases and not (project.root / _LOCAL).exists():
        return None
    with Repository.open(project) as repository:
        stack = standing(repository.log(project.environment_name))
        return repository.read(stack[-1].version, verify=verify) if stack else None
