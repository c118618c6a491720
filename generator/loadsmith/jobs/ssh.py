"""Reaches a job's host with OpenSSH's client, which never asks a question and never trusts an unknown host."""

from urllib.parse import parse_qsl, unquote, urlsplit

from loadsmith.bundle.environment import Url
from loadsmith.errors import LoadsmithError, Unreachable, UsageError, suggest
from loadsmith.jobs.call import Call

_FIXED = ("BatchMode=yes", "StrictHostKeyChecking=yes", "ConnectTimeout=15", "ServerAliveInterval=30", "LogLevel=ERROR")
_OPTIONS = {
    "key_file": ("-o", "IdentitiesOnly=yes", "-i", "{}"),
    "known_hosts": ("-o", 'UserKnownHostsFile="{}"'),
    "config": ("-F", "{}"),
}
_MENDS = {
    "Host key verification failed": "Check the host's key, and add it to known_hosts.",
    "Permission denied": "Check the user and its key.",
}


def command(call: Call) -> list[str]:
    """Up to the remote command."""
    address, wrong = call.address(), call.wrong_connection("ssh://user@host:port, with a key and no password")
    if not isinstance(address, Url) or address.scheme != "ssh":
        raise wrong
    try:
        parts = urlsplit(address.text)
        port = parts.port
    except ValueError:
        raise wrong from None
    if not parts.hostname or parts.password:
        raise wrong
    words = ["ssh", "-T", *(word for option in _FIXED for word in ("-o", option))]
    words += ["-p", str(port)] if port else []
    words += ["-l", unquote(parts.username)] if parts.username else []
    for name, value in parse_qsl(parts.query):
        if name not in _OPTIONS:
            raise UsageError(
                f"The connection {call.plan.connection} has the unknown option {name}. {suggest(name, _OPTIONS)}"
            )
        words += (word.format(value) for word in _OPTIONS[name])
    return [*words, "--", parts.hostname]


def refusal(call: Call) -> LoadsmithError:
    """Why the job did not start, by what ssh has said."""
    start = f"It did not start, as SSH gave no shell on the connection {call.plan.connection}."
    mend = next((mend for sign, mend in _MENDS.items() if sign in call.last_lines), None)
    return LoadsmithError(f"{start} {mend}") if mend else Unreachable(f"{start} Is the host up?")
