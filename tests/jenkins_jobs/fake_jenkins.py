"""A Jenkins on loopback, under the path /ci/. It keeps jobs and builds, and runs nothing."""

import base64
import json
import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.etree import ElementTree

USER, TOKEN = "maija", "11d3adbeefc0ffee5ecret"
PIPELINE = "<flow-definition/>"
FOLDER = "<com.cloudbees.hudson.plugins.folder.Folder/>"
QUEUED = {"cancelled": False, "why": "Waiting for next available executor"}
STARTED = {"cancelled": False, "why": None, "executable": {"number": 7}}


def pipeline_with(*parameters):
    definitions = "".join(f"<parameter><name>{name}</name></parameter>" for name in parameters)
    return f"<flow-definition><parameterDefinitions>{definitions}</parameterDefinitions></flow-definition>"


def next_of(replies):
    """The last one repeats."""
    return replies.pop(0) if len(replies) > 1 else replies[0]


@dataclass
class FakeJenkins:
    url: str = ""
    jobs: dict = field(default_factory=dict)  # full name -> config.xml
    started: list = field(default_factory=list)  # (job, parameters)
    stopped: list = field(default_factory=list)  # queue ids and builds
    queue_item: list = field(default_factory=lambda: [QUEUED, QUEUED, STARTED])  # None once it has expired
    queued_status: int = 201
    builds: list = field(default_factory=lambda: [{"number": 8, "queueId": 111}, {"number": 7, "queueId": 110}])
    log: list = field(default_factory=lambda: [b"Started\r\n", b"", b"Finished\r\n"])
    states: list = field(default_factory=lambda: [{"building": False, "result": "SUCCESS"}])
    verdict: str = "Jenkinsfile successfully validated.\n"
    crumb: int = 1
    crumb_expiries: int = 0  # how many of the next POSTs find their crumb expired
    faults: dict = field(default_factory=dict)  # the end of a path -> its next replies
    stalls_at: str | None = None
    has_ended: threading.Event = field(default_factory=threading.Event)

    def answer(self, method, target, headers, body):
        address = urlsplit(target)
        path, query = address.path.removeprefix("/ci/"), dict(parse_qsl(address.query))
        if headers.get("Authorization") != "Basic " + base64.b64encode(f"{USER}:{TOKEN}".encode()).decode():
            return 401, "<html>Unauthorized</html>", {}
        for end, replies in self.faults.items():
            if path.endswith(end) and replies:
                return replies.pop(0)
        if method == "POST":
            if self.crumb_expiries:
                self.crumb_expiries -= 1
                self.crumb += 1
            if headers.get("Jenkins-Crumb") != str(self.crumb):
                return 403, "<html>No valid crumb was included in the request</html>", {}
        prefix, action = re.fullmatch(r"((?:job/[^/]+/)*)(.*)", path).groups()
        job = "/".join(map(unquote, prefix.split("/")[1::2]))
        reply = self._act(method, job, action, query, body) if not job or job in self.jobs else None
        if action == self.stalls_at:
            self.has_ended.wait()
        return reply or (404, "<html>Not Found</html>", {})

    def _act(self, method, job, action, query, body):
        match method, action:
            case "GET", "crumbIssuer/api/json":
                return 200, {"crumb": str(self.crumb), "crumbRequestField": "Jenkins-Crumb"}, {}
            case "GET", "api/json":
                return 200, self._describe(job), {}
            case "POST", "createItem" | "config.xml":
                ElementTree.fromstring(body)
                self.jobs[f"{job}/{query['name']}".lstrip("/") if action == "createItem" else job] = body
                return 200, "", {}
            case "POST", "build" | "buildWithParameters":
                known = self._parameters(job)
                if bool(known) != (action == "buildWithParameters"):
                    return (400, "Nothing is submitted", {}) if known else (500, "This build is not parameterized", {})
                self.started.append((job, {name: value for name, value in parse_qsl(body) if name in known}))
                return self.queued_status, "", {"Location": f"{self.url}/queue/item/110/"}
            case "GET", "queue/item/110/api/json":
                return (item := next_of(self.queue_item)) and (200, item, {})
            case "POST", "7/stop" | "queue/cancelItem":
                self.stopped.append(query.get("id", action))
                return 200, "", {}
            case "GET", "7/api/json":
                return 200, next_of(self.states), {}
            case "GET", "7/logText/progressiveText":
                # Offsets count markup that is never sent, so they are not the text's lengths.
                piece = int(query["start"]) // 1000
                more = {"X-More-Data": "true"} if piece + 1 < len(self.log) else {}
                return 200, self.log[piece], {"X-Text-Size": str((piece + 1) * 1000), **more}
            case "POST", "pipeline-model-converter/validate":
                self.linted = dict(parse_qsl(body)).get("jenkinsfile")
                return 200, self.verdict, {}
        return None

    def _parameters(self, job):
        return [name.text for name in ElementTree.fromstring(self.jobs[job]).findall(".//parameterDefinitions/*/name")]

    def _describe(self, job):
        config, name = ElementTree.fromstring(self.jobs[job]), job.rpartition("/")[2]
        if config.tag != "flow-definition":
            return {"_class": config.tag, "name": name, "jobs": []}
        definitions = [{"name": name} for name in self._parameters(job)]
        return {
            "_class": "org.jenkinsci.plugins.workflow.job.WorkflowJob",
            "name": name,
            "buildable": config.findtext("disabled") != "true",
            "property": [{}, {"parameterDefinitions": definitions}] if definitions else [],
            "builds": self.builds,
        }


@contextmanager
def running_jenkins():
    jenkins = FakeJenkins()

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            status, content, headers = jenkins.answer(self.command, self.path, self.headers, body)
            content = json.dumps(content) if isinstance(content, dict) else content
            content = content.encode() if isinstance(content, str) else content
            with suppress(ConnectionError):  # a client that timed out has gone
                self.send_response(status)
                for name, value in {**headers, "Content-Length": len(content)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_POST = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        jenkins.url = f"http://127.0.0.1:{server.server_port}/ci"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield jenkins
        finally:
            jenkins.has_ended.set()
            server.shutdown()
