"""The kind `command`: a program or a shell's text, here or over SSH."""

import shlex
from collections.abc import Iterator, Mapping

from loadsmith.bundle.plan import Setting
from loadsmith.jobs.call import Call
from loadsmith.jobs.kinds import Kind
from loadsmith.jobs.shell import check_env, run_program, variables


def command_words(call: Call) -> list[str]:
    """Text stops at its first failing line, which would otherwise pass unnoticed."""
    return ["sh", "-ec", text] if (text := call.text("command")) else call.words("command")


class Command(Kind):
    keys = {"command": (str, list), "env": (dict,), "directory": (str,)}
    required = ("command",)

    def check(self, settings: Mapping[str, Setting]) -> Iterator[tuple[str, str]]:
        if not "".join(settings["command"]).strip():
            yield "command", "The command is empty. Give a shell's text, or a list of a program and its arguments."
        yield from check_env(settings)

    def run(self, call: Call) -> None:
        program = f"exec {shlex.join(command_words(call))}"
        if directory := call.text("directory"):
            program = f"cd -- {shlex.quote(directory)} && {program}"
        run_program(call, program, variables(call))
