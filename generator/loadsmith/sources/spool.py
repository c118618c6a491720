"""The file in which a source's rows wait for the warehouse.

A line holds each value as text in single quotes, or NULL, and then END. Bytes are written as `\\x` and hex.
"""

import re
from collections.abc import Iterable, Sequence
from operator import methodcaller

from loadsmith.errors import DataFault
from loadsmith.sources.conversion import read_csv
from loadsmith.sources.relations import origin_of
from loadsmith.sources.request import Request

# Shows that a driver has handed over the whole line.
END = ",~"
# Stands for a text with a NUL in it, where the database or its driver would end the text there.
HAS_NUL = "nul-5c1f0a7e93d84b26"

_MEND = "Mend it in the source or in the extract's sql, or cast it to binary there."
NUL_COMPLAINT = f"a value holds the character NUL, which text can't. {_MEND}"

_is_whole = methodcaller("endswith", END)
_VALUE = re.compile(r"(?:'[^']*')+|NULL")
_NOT_UTF8 = re.compile("[\ud800-\udfff]")


def unchecked_text(raw: bytes) -> str:
    """Keeps what is not UTF-8, so that `spool` can name the column that holds it."""
    return raw.decode(errors="surrogateescape")


def spool(chunks: Iterable[Sequence[str]], request: Request) -> str:
    """Returns the DuckDB relation that reads the lines back, with the columns c0, c1 and so on."""
    file, count = request.scratch / "source.csv", 0
    with file.open("wb") as stream:
        for lines in chunks:
            if not all(lines):
                raise DataFault(
                    f"{origin_of(request)} has a row that is too large for its server to send. "
                    "Leave out the largest column, or raise the server's limit, such as MySQL's max_allowed_packet."
                )
            text = "\n".join(lines) + "\n"
            try:
                if "\0" in text or HAS_NUL in text or not all(map(_is_whole, lines)):
                    raise _fault(lines, request)
                stream.write(text.encode())
            except UnicodeEncodeError:
                raise _fault(lines, request) from None
            count += len(lines)
            request.progress(f"{count:,} rows read")
    types = ["VARCHAR"] * (len(request.types) + 1)
    return read_csv(file, types, quote="'", escape="'", nullstr="NULL", new_line="\\n")


def _fault(lines: Sequence[str], request: Request) -> DataFault:
    """Names the first column whose value can't be carried."""
    for line in lines:
        position = 0
        for name in request.types:
            place, value = f"{origin_of(request)}, column {name}", _VALUE.match(line, position)
            if not value or not (line.startswith(",", value.end()) and (_is_whole(line) or line[value.end() + 1 :])):
                return DataFault(f"{place}: the driver has cut a value short. Raise its limit on the size of text.")
            if "\0" in value[0] or HAS_NUL in value[0]:
                return DataFault(f"{place}: {NUL_COMPLAINT}")
            if _NOT_UTF8.search(value[0]):
                return DataFault(f"{place}: a value is not valid Unicode text. {_MEND}")
            position = value.end() + 1
    return DataFault(f"{origin_of(request)}: the driver has cut a row short. Raise its limit on the size of text.")
