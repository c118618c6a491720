"""The kind `container`: an image, run by Docker's or Podman's command line, here or over SSH."""

import re
import secrets
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from loadsmith.bundle.plan import Setting
from loadsmith.jobs.call import Call
from loadsmith.jobs.command import command_words
from loadsmith.jobs.kinds import Kind
from loadsmith.jobs.shell import check_env, run_program, variables

_ANY_ENGINE = '"$(command -v docker || command -v podman || echo docker)"'
# A value reaches the container through the engine's own environment, unless it would steer the engine too.
_STEERING = re.compile(r"PATH|HOME|TMPDIR|(DOCKER|CONTAINERS?|XDG)_(HOST|CONTEXT|CONF\w*|RUNTIME_DIR|DATA_HOME)")


class Container(Kind):
    keys = {
        "image": (str,),
        "command": (str, list),
        "env": (dict,),
        "volumes": (list,),
        "options": (list,),
        "engine": (str, list),
    }
    required = ("image",)

    def check(self, settings: Mapping[str, Setting]) -> Iterator[tuple[str, str]]:
        if not re.fullmatch(r"\w[\w./:@-]*", image := str(settings["image"])):
            yield "image", f"{image!r} is not an image's name. Write it as registry.example.com/etl:1.4."
        for volume in settings.get("volumes", ()):
            if ":/" not in volume:
                yield "volumes", f"{volume!r} names no place in the container. Write it as /srv/data:/data."
        if {"-d", "--detach"}.intersection(settings.get("options", ())):
            yield "options", "A detached container would count as done as soon as it starts. Remove that option."
        yield from check_env(settings)

    def run(self, call: Call) -> None:
        engine = shlex.join(call.words("engine")) or _ANY_ENGINE
        name = re.sub(r"[^A-Za-z0-9_.-]", "_", f"loadsmith-{call.name}-{secrets.token_hex(4)}")
        env = variables(call)
        passed = {key: value for key, value in env.items() if not _STEERING.fullmatch(key)}
        folder = [f"{call.folder}:{call.folder}"] if isinstance(call.folder, Path) else []
        words = ["run", "--rm", "--name", name]
        words += (f"--env={key}" if key in passed else f"--env={key}={value}" for key, value in env.items())
        words += (f"--volume={volume}" for volume in (*folder, *call.words("volumes")))
        words += [*call.words("options"), call.text("image"), *command_words(call)]
        # The container is no child of the engine's client, so killing that would leave it running.
        cleanup = f"{engine} kill {name}; {engine} rm --force {name}"
        run_program(call, f"exec {engine} {shlex.join(words)}", passed, cleanup)
