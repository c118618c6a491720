"""The lines of a text file, gzipped or not, and the limits on what a packed file may hold."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TextIO

from loadsmith.errors import DataFault
from loadsmith.sources.conversion import MAX_ROW_BYTES
from loadsmith.sources.folders import SourceFile, reading
from loadsmith.sources.request import Request

MEGABYTE = 1024 * 1024
# Tables pack to a tenth or so. Past the free size, one that packs far better is taken for a bomb.
_FREELY_UNPACKED_BYTES = 64 * MEGABYTE
_MAX_PACKING = 200


def is_gzipped(name: str) -> bool:
    return name.lower().endswith(".gz")


def check_packing(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(_FREELY_UNPACKED_BYTES, packed * _MAX_PACKING):
        raise DataFault(
            f"{name} unpacks to over {_FREELY_UNPACKED_BYTES // MEGABYTE} MB and over {_MAX_PACKING} times its size, "
            "as a zip bomb does. If it is sound, deliver it as a plain CSV or JSON Lines file."
        )


def too_long(place: str) -> DataFault:
    return DataFault(f"{place} is over {MAX_ROW_BYTES // MEGABYTE} MB, the limit for a row. Shorten or split it.")


def lines_of(text: TextIO) -> Iterator[str]:
    """A line is cut at MAX_ROW_BYTES characters, so that none fills the memory. The caller refuses one so long."""
    return iter(partial(text.readline, MAX_ROW_BYTES), "")


@contextmanager
def open_text(file: SourceFile, request: Request) -> Iterator[TextIO]:
    """Line ends are left as they are."""
    encoding = request.plan.encoding or "utf-8"
    with reading(file.name), file.path.open("rb") as stored:
        try:
            unpacked = _gunzipped(file.name, stored) if is_gzipped(file.name) else stored
            with io.TextIOWrapper(unpacked, encoding, newline="") as text:
                yield rewound(text)
        except UnicodeError as error:
            raise DataFault(
                f"{file.name} is not {encoding} text. "
                "Save it as UTF-8, or name its encoding in the extract, as in encoding: cp1252 or utf-16."
            ) from error
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise DataFault(f"{file.name} is not a whole gzip file. Have it delivered again. {error}") from error


def rewound(text: TextIO) -> TextIO:
    """At its first character that is not a byte order mark, which not every encoding drops."""
    text.seek(0)
    if text.read(1) != "\ufeff":
        text.seek(0)
    return text


def _gunzipped(name: str, stored: io.BufferedReader) -> gzip.GzipFile:
    """A gzip file doesn't tell its size truly, and unpacking is far quicker than going through its rows."""
    with gzip.GzipFile(fileobj=stored) as unpacked:
        while unpacked.read(MEGABYTE):
            check_packing(name, stored.tell(), unpacked.tell())
    stored.seek(0)
    return gzip.GzipFile(fileobj=stored)
