"""A git repository somewhere, read and written through a private bare copy, so that no work tree is involved."""

import hashlib
import io
import os
import re
import subprocess
import tarfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from loadsmith.bundle.environment import expand
from loadsmith.errors import LoadsmithError, UsageError

_TIMEOUT_SECONDS = 600
_DRAFT = "refs/drafts/commit"


class Git:
    def __init__(self, url: str, copy: Path) -> None:
        self._url = url
        self._copy = copy

    @classmethod
    @contextmanager
    def open(cls, written_url: str, root: Path, copies: Path, head: str) -> Iterator["Git"]:
        """A path with nothing at it becomes a new repository, whose default branch is `head`."""
        url = expand(written_url)
        is_path = not re.match(r"[^/]+:", url)
        git = cls(str(root / url) if is_path else url, copies / hashlib.sha256(written_url.encode()).hexdigest()[:12])
        copies.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{git._copy}.lock"):
            for folder in (git._copy, *([root / url] if is_path else [])):
                if not folder.exists() or not any(folder.iterdir()):
                    cls("", folder)._run("init", "--quiet", "--bare", f"--initial-branch={head}")
            # Nothing else has the copy open, so these are from a process that was killed.
            for stale in (*git._copy.glob("*.lock"), *git._copy.glob("refs/**/*.lock")):
                stale.unlink()
            git.fetch()
            yield git

    def _run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        self._copy.mkdir(parents=True, exist_ok=True)
        command = [
            "git",
            f"--git-dir={self._copy}",
            "-c",
            "core.autocrlf=false",
            "-c",
            "gc.autoDetach=false",
            *arguments,
        ]
        environment = os.environ | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        try:
            done = subprocess.run(command, input=stdin, capture_output=True, env=environment, timeout=_TIMEOUT_SECONDS)
        except FileNotFoundError:
            raise UsageError("Releases are kept with git, which is not installed. Install it.") from None
        except subprocess.TimeoutExpired:
            raise LoadsmithError(f"git {arguments[0]} did not end within {_TIMEOUT_SECONDS} s.") from None
        if done.returncode:
            said = re.sub(r"://[^/\s]*@", "://***@", done.stderr.decode(errors="replace").strip())
            raise LoadsmithError(f"git {arguments[0]} failed: {said}")
        return done.stdout

    def fetch(self) -> None:
        self._run(
            "fetch", "--quiet", "--prune", "--", self._url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"
        )

    def refs(self, prefix: str) -> dict[str, str]:
        """Each commit by the name of a ref that starts with `prefix`."""
        lines = self._run("for-each-ref", "--format=%(refname) %(objectname)", prefix).decode().splitlines()
        return dict(line.split(" ") for line in lines)

    def read(self, commit: str, path: str) -> bytes:
        return self._run("cat-file", "blob", f"{commit}:{path}")

    def has(self, commit: str, path: str) -> bool:
        return bool(self._run("ls-tree", commit, "--", path))

    def files(self, commit: str) -> dict[str, bytes]:
        with tarfile.open(fileobj=io.BytesIO(self._run("archive", commit))) as archive:
            return {
                member.name: content.read()
                for member in archive
                if member.isfile() and (content := archive.extractfile(member))
            }

    def commit(
        self, parent: str | None, files: Mapping[str, bytes], message: str, author: str, folder: str = ""
    ) -> str:
        """The parent's tree with `folder`, or all of it, replaced by these files. No ref points at it yet."""

        def data(content: bytes) -> bytes:
            return b"data %d\n%b\n" % (len(content), content)

        name = re.sub(r"[<>\n]", " ", author)
        stream = [
            f"reset {_DRAFT}\ncommit {_DRAFT}\ncommitter {name} <> {int(time.time())} +0000\n".encode(),
            data(message.encode()),
        ]
        stream.append(
            (f"from {parent}\n" if parent else "").encode() + (f"D {folder}\n" if folder else "deleteall\n").encode()
        )
        prefix = f"{folder}/" if folder else ""
        stream += (f"M 100644 inline {prefix}{path}\n".encode() + data(content) for path, content in files.items())
        self._run("fast-import", "--quiet", "--force", stdin=b"".join(stream))
        return self._run("rev-parse", _DRAFT).decode().strip()

    def same_tree(self, one: str, other: str) -> bool:
        return len(set(self._run("rev-parse", f"{one}^{{tree}}", f"{other}^{{tree}}").split())) == 1

    def publish(self, commits: Mapping[str, str]) -> bool:
        """Moves all of these refs, or none. False if someone else has moved one meanwhile."""
        before = self.refs("refs/")
        try:
            self._run(
                "push", "--quiet", "--atomic", "--", self._url, *(f"{commit}:{ref}" for ref, commit in commits.items())
            )
        except LoadsmithError:
            self.fetch()
            if any(self.refs(ref).get(ref) != before.get(ref) for ref in commits):
                return False
            raise
        self.fetch()
        return True
