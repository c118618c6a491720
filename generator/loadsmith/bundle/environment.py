"""Where things are in one environment. `${NAME}` stays as written until the value is used."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from loadsmith.errors import UsageError

LEDGER_SCHEMA = "loadsmith"

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SECRET_NAME = re.compile("PASS|PWD|PSW|SECRET|TOKEN|KEY|HOOK", re.IGNORECASE)
_SPELT_SECRET = re.compile(r"(?i)(://[^\s:/@]*:)[^\s@]+(?=@)|\b((?:password|passwd|pwd|secret|token) ?= ?)[^\s;&]+")
_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9]*)(?:\+\w+)?://")
_PASSWORD = re.compile(r"(?i)[?&]\w*password=([^&]+)")
# After the first colon and up to the last @, unless a port and a path are what follows that colon.
_LOGIN = re.compile(r"(?s)^([^:/]*://[^:/\[]*:)(?!(?:\d+|\$\{\w+\})/[^@]*[?=])(.+)@")


@dataclass(frozen=True)
class Environment:
    name: str
    root: str  # where relative paths start
    warehouse: str
    dialect: str
    schemas: dict[str, str]
    connections: dict[str, str | dict[str, str]]
    slack: dict[str, Any] | None = None
    release: str = ""  # the version that was promoted, if it came that way
    retention: dict[str, str] = field(default_factory=dict)  # the durations that are set

    def scrub(self, message: str) -> str:
        """Without the secrets that these settings refer to, or anything that is spelt like a password."""
        written = json.dumps([self.warehouse, self.connections, self.slack])
        urls = [url for url in (self.warehouse, *self.connections.values()) if isinstance(url, str)]
        filled = (_VARIABLE.sub(lambda match: os.environ.get(match[1], ""), url) for url in urls)
        secrets = {password for url in filled for password in passwords_in(url)}
        secrets |= {os.environ.get(name, "") for name in _VARIABLE.findall(written) if _SECRET_NAME.search(name)}
        for secret in sorted(secrets, key=len, reverse=True):
            # Blotting out a very short one would garble the message, and show what it is.
            message = message.replace(secret, "***") if len(secret) > 3 else message
        return _SPELT_SECRET.sub(r"\1\2***", message)


def expand(text: str) -> str:
    """Fills in variables. In a URL's user, password or query they are quoted, so any value is safe there."""
    is_url = _SCHEME.match(text) is not None

    def value_of(match: re.Match[str]) -> str:
        if (value := os.environ.get(match[1])) is None:
            raise UsageError(f"The settings use {match[0]}, which is not set. Set that environment variable.")
        quoted = is_url and (match.start() < text.rfind("@") or "?" in text[: match.start()])
        return quote(value, safe="") if quoted else value

    return _VARIABLE.sub(value_of, text)


def scheme_of(url: str) -> str:
    """The kind of database that a URL names. Variables are read only if one stands for the scheme."""
    match = _SCHEME.match(expand(url) if url.startswith("${") else url)
    scheme = match[1].lower() if match else ""
    return "postgresql" if scheme == "postgres" else scheme


def passwords_in(url: str) -> list[str]:
    return [*(password for _, password in _LOGIN.findall(url)), *_PASSWORD.findall(url)]


def holds_password(url: str) -> bool:
    return any(_VARIABLE.sub("", password) for password in passwords_in(url))


@dataclass(frozen=True, repr=False)
class Url:
    """A database URL with its variables filled in. It may hold a password, so it is never shown."""

    scheme: str
    rest: str  # all after ://

    @classmethod
    def read(cls, written: str) -> "Url":
        # A driver would misread a password with a bare / or @, and then echo its parts as a host or a port.
        text = _LOGIN.sub(lambda login: f"{login[1]}{quote(unquote(login[2]), safe='')}@", expand(written))
        return cls(scheme_of(written), text.partition("://")[2])

    @property
    def text(self) -> str:
        return f"{self.scheme}://{self.rest}"

    def file(self, root: str | Path) -> Path:
        """An embedded database's file: three slashes for a relative path, four for an absolute one."""
        return Path(root) / self.rest.removeprefix("/")

    def scrub(self, message: str) -> str:
        for password in passwords_in(self.text):
            message = message.replace(password, "***").replace(unquote(password), "***")
        return message
