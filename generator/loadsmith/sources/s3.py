"""A folder on Amazon S3. Credentials, region and endpoint are wherever boto3 finds them."""

import shutil
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

from loadsmith.errors import missing_extra
from loadsmith.sources.buckets import Bucket

try:
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError
except ImportError:
    raise missing_extra("A folder on S3", "s3") from None


class S3Folder(Bucket):
    # A malformed endpoint is a ValueError.
    _faults = (BotoCoreError, ClientError, OSError, ValueError)

    @cached_property
    def _client(self) -> Any:
        return boto3.Session().client("s3")

    def _list(self, prefix: str, *, is_deep: bool) -> Iterator[tuple[str, str]]:
        depth = {} if is_deep else {"Delimiter": "/"}
        for page in self._client.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=prefix, **depth):
            yield from ((found["Key"], found["ETag"].strip('"')) for found in page.get("Contents", ()))

    def _download(self, key: str, target: Path) -> str:
        # One request gives one version, which the several of a ranged download might not.
        response = self._client.get_object(Bucket=self._bucket, Key=key)
        with closing(response["Body"]) as body, target.open("wb") as copy:
            shutil.copyfileobj(body, copy)
        return str(response["ETag"]).strip('"')
