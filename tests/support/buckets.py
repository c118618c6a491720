"""Object stores on loopback for the real SDKs: moto's S3, and a stand-in for Google's JSON API."""

import base64
import hashlib
import itertools
import json
import os
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import boto3
import pytest
from moto.server import ThreadedMotoServer

PAGE = 3  # objects in a page of either store's listing


def _new_name():
    return f"bucket-{uuid.uuid4().hex[:12]}"


class S3:
    ENDPOINT_VARIABLE = "AWS_ENDPOINT_URL"

    def __init__(self):
        self._client = boto3.Session().client("s3")
        self._bucket = _new_name()
        self._client.create_bucket(Bucket=self._bucket)
        self.url = f"s3://{self._bucket}"

    def put(self, key, content):
        self._client.put_object(Bucket=self._bucket, Key=key, Body=content)


class Gcs:
    ENDPOINT_VARIABLE = "STORAGE_EMULATOR_HOST"

    def __init__(self, server):
        self._generations = itertools.count(1)
        self.objects, self.refusals, self.downloads = {}, {}, []
        server.buckets[name := _new_name()] = self
        self.url = f"gs://{name}"

    def put(self, key, content, encoding=None):
        self.objects[key] = (content, str(next(self._generations)), encoding)

    def page(self, prefix="", delimiter=None, pageToken="0", **_):
        keys = sorted(key for key in self.objects if key.startswith(prefix))
        keys = [key for key in keys if not delimiter or delimiter not in key.removeprefix(prefix)]
        end = int(pageToken) + PAGE
        items = [{"name": key, "generation": self.objects[key][1]} for key in keys[end - PAGE : end]]
        return ({"items": items} if items else {}) | ({"nextPageToken": str(end)} if end < len(keys) else {})


class _GcsHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        name, _, key = url.path.partition("/storage/v1/b/")[2].partition("/o")
        bucket, key = self.server.buckets.get(name), unquote(key[1:])
        if status := (404 if not bucket or (key and key not in bucket.objects) else bucket.refusals.get(key)):
            self._reply(status, json.dumps({"error": {"code": status, "message": "Refused"}}).encode())
        elif key:
            content, generation, encoding = bucket.objects[key]
            bucket.downloads.append(key)
            digest = base64.b64encode(hashlib.md5(content).digest()).decode()
            headers = {"X-Goog-Generation": generation, "X-Goog-Hash": f"md5={digest}"}
            self._reply(200, content, headers | ({"Content-Encoding": encoding} if encoding else {}))
        else:
            self._reply(200, json.dumps(bucket.page(**dict(parse_qsl(url.query)))).encode())

    def _reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _GcsServer(ThreadingHTTPServer):
    request_queue_size = 64
    buckets = {}


@contextmanager
def running_stores():
    """Yields what makes a new bucket, by scheme. No SDK sees the machine's own settings or credentials meanwhile."""
    with pytest.MonkeyPatch.context() as patch, _GcsServer(("127.0.0.1", 0), _GcsHandler) as gcs:
        for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_"))]:
            patch.delenv(name)
        settings = {
            **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy"),
            **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), os.devnull),
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_MAX_ATTEMPTS": "1",
            "MOTO_S3_DEFAULT_MAX_KEYS": str(PAGE),
            "no_proxy": "127.0.0.1",
            # With this set, Google's client is anonymous.
            Gcs.ENDPOINT_VARIABLE: f"http://127.0.0.1:{gcs.server_port}",
        }
        for name, value in settings.items():
            patch.setenv(name, value)
        s3 = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        s3.start()
        patch.setenv(S3.ENDPOINT_VARIABLE, f"http://127.0.0.1:{s3.get_host_and_port()[1]}")
        threading.Thread(target=gcs.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield {"s3": S3, "gs": lambda: Gcs(gcs)}
        finally:
            gcs.shutdown()
            s3.stop()
