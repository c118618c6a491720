"""How an ODBC connection string is written: `key=value;key={value in braces, with }} for a brace}`."""

import re
from collections.abc import Callable

# Or else any other part, such as a variable that stands for several keys.
_PART = re.compile(
    r"(?P<key>[^=;]+)=(?:\s*\{(?P<braced>(?:\$\{\w+\}|\}\}|[^}])*)\}(?=\s*(?:;|$))|(?P<bare>[^;]*))|[^;]+"
)
# How the key of a secret ends, here and among a URL's options.
SECRET_KEY_END = r"(?:pwd|passw(?:or)?d|passphrase|secret|token|(?:secret|access|api|private)_?key)"
_SECRET_KEY = re.compile(rf"(?i){SECRET_KEY_END}\s*$")


def attribute(key: str, value: str) -> str:
    # Not every driver takes braces around every value. A bare password, though, may be read as URL-encoded.
    needs_braces = ";" in value or value.lstrip().startswith("{") or (value and _SECRET_KEY.search(key))
    return f"{key}={{{value.replace('}', '}}')}}}" if needs_braces else f"{key}={value}"


def attributes(text: str) -> dict[str, str]:
    """By their keys in lower case."""
    return {part["key"].strip().lower(): _value(part) for part in _PART.finditer(text) if part["key"]}


def odbc_passwords(text: str) -> list[str]:
    return [_value(part) for part in _PART.finditer(text) if part["key"] and _SECRET_KEY.search(part["key"])]


def filled(text: str, fill: Callable[[str], str]) -> str:
    """Passes each part through `fill`, and puts a value that has changed in braces if it needs them."""

    def rewritten(part: re.Match[str]) -> str:
        if not part["key"]:
            return fill(part[0])
        value = fill(_value(part))
        return part[0] if value == _value(part) else attribute(part["key"], value)

    return _PART.sub(rewritten, text)


def _value(part: re.Match[str]) -> str:
    return part["bare"] if part["braced"] is None else part["braced"].replace("}}", "}")
