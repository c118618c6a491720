"""A folder on Google Cloud Storage. Credentials and endpoint are wherever Google's client finds them."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from loadsmith.errors import missing_extra
from loadsmith.sources.buckets import Bucket

try:
    from google.api_core.exceptions import GoogleAPIError
    from google.auth.exceptions import GoogleAuthError
    from google.cloud.storage import Client
    from google.cloud.storage.exceptions import DataCorruption
    from google.cloud.storage.retry import DEFAULT_RETRY
    from urllib3.exceptions import HTTPError
except ImportError:
    raise missing_extra("A folder on Google Cloud Storage", "gcs") from None

# The client's own two minutes would hold up every load of a store that is down.
PATIENCE_SECONDS = 20.0


class GcsFolder(Bucket):
    # A malformed bucket name is a ValueError.
    _faults = (GoogleAPIError, GoogleAuthError, DataCorruption, HTTPError, OSError, ValueError)

    @cached_property
    def _objects(self) -> Any:
        # Reading needs no project, and a person's credentials may name none.
        return Client(project=None).bucket(self._bucket)

    def _list(self, prefix: str, *, is_deep: bool) -> Iterator[tuple[str, str]]:
        blobs = self._objects.list_blobs(
            prefix=prefix,
            delimiter=None if is_deep else "/",
            fields="items(name,generation),nextPageToken",
            retry=DEFAULT_RETRY.with_timeout(PATIENCE_SECONDS),
        )
        return ((blob.name, str(blob.generation)) for blob in blobs)

    def _download(self, key: str, target: Path) -> str:
        blob = self._objects.blob(key)
        with target.open("wb") as copy:
            # The client would unpack a .gz that is stored with that content encoding.
            blob.download_to_file(copy, raw_download=key.lower().endswith(".gz"))
        return str(blob.generation)
