"""Slack on loopback: chat.postMessage and a webhook, with the limits that Slack documents."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def _breaks_limits(message):
    for block in message["blocks"]:
        limit = 150 if block["type"] == "header" else 3000
        texts = [(block["text"], limit)] if "text" in block else [(field, 2000) for field in block["fields"]]
        if len(texts) > 10 or any(not 0 < len(text["text"]) <= limit for text, limit in texts):
            return True
    return len(message["blocks"]) > 50


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        slack = self.server.slack
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        slack.request_times.append(time.monotonic())
        is_webhook = self.path.startswith("/hook")
        if slack.statuses:
            return self._reply(slack.statuses.pop(0), "unavailable")
        if not is_webhook and self.headers["Authorization"] != f"Bearer {slack.TOKEN}":
            return self._reply(200, '{"ok": false, "error": "invalid_auth"}')
        if _breaks_limits(message):
            return self._reply(400 if is_webhook else 200, '{"ok": false, "error": "invalid_blocks"}')
        slack.messages.append({"channel": self.path} | message)
        return self._reply(200, "ok" if is_webhook else '{"ok": true, "ts": "1.1"}')

    def _reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class Slack:
    TOKEN = "xoxb-only-a-test"

    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"
        self.settings = {"token": "${SLACK_TOKEN}", "channel": "#dw", "base_url": f"{self.url}/api/"}
        self.messages = []
        self.request_times = []
        self.statuses = []  # with which the next requests are refused

    @property
    def texts(self):
        return [json.dumps(message, ensure_ascii=False) for message in self.messages]

    @classmethod
    @contextmanager
    def running(cls):
        with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
            server.slack = cls(server.server_port)
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            yield server.slack
            server.shutdown()
