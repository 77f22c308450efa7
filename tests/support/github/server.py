"""The stand-in's HTTP side: authentication, routing, paging, git, and faults on demand."""

import base64
import functools
import gzip
import json
import re
import subprocess
import tempfile
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support.github import apps, reviews  # noqa: F401 (they add routes)
from tests.support.github.openapi import completed, operation
from tests.support.github.routes import NEEDS, ROUTES, Refusal
from tests.support.github.state import State
from tests.support.repositories import ENVIRONMENT, git

API = "/api/v3"
PATIENCE_SECONDS = 180


@dataclass
class Request:
    github: "StandIn"
    verb: str
    path: str
    query: dict
    headers: object
    body: bytes
    login: str | None = None
    token: str = ""
    grant: object = None
    repository: object = None
    arguments: dict = field(default_factory=dict)
    reply_headers: dict = field(default_factory=dict)

    def __str__(self):
        return f"{self.verb} {self.path.removeprefix(API)}"

    @property
    def json(self):
        return json.loads(self.body)

    def page_of(self, items):
        size = min(int(self.query.get("per_page", 30)), self.github.largest_page)
        page = int(self.query.get("page", 1))
        if page * size < len(items):
            query = urlencode({**self.query, "page": page + 1})
            self.reply_headers["Link"] = f'<{self.github.url}{self.path}?{query}>; rel="next"'
        return items[(page - 1) * size : page * size]


@dataclass
class Fault:
    pattern: str
    times: int
    reply: tuple | None = None
    after_effect: bool = False
    action: object = None


class Gate:
    """Keeps one request waiting for its answer, while all others are served."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self):
        self.reached.set()
        self.opened.wait()

    def __enter__(self):
        assert self.reached.wait(PATIENCE_SECONDS), "no request came to the gate"

    def __exit__(self, *error):
        self.opened.set()


class StandIn(State):
    """A context manager. Leaving it fails if a request or a reply broke GitHub's OpenAPI description."""

    def __init__(self, folder):
        super().__init__(folder)
        self.requests, self.violations, self._faults = [], [], []
        self._lock = threading.RLock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.api_url = self.url + API

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, error_type, error, trace):
        self._server.shutdown()
        self._server.server_close()
        self.verify(faults=not error)

    def verify(self, faults=True):
        """Also clears violations and faults, for a stand-in that several tests share."""
        violations, unused = self.violations, [fault.pattern for fault in self._faults if fault.times == 1]
        self.violations, self._faults = [], []
        assert not violations, "\n".join(violations)
        assert not (faults and unused), f"faults that no request met: {unused}"

    def fail(self, pattern, status, *, message="Failed", headers=None, times=1, after_effect=False):
        """Answers requests whose "VERB /path" matches with an error. Status None drops the connection."""
        reply = status, headers or {}, json.dumps({"message": message}).encode()
        self._faults.append(Fault(pattern, times, reply, after_effect))

    def before(self, pattern, action):
        """Calls `action` once, just before a matching request is served."""
        self._faults.append(Fault(pattern, 1, action=action))

    def hold(self, pattern, *, after_effect=False):
        """A context manager: it is entered when a matching request has come, which waits until it is left."""
        gate = Gate()
        self._faults.append(Fault(pattern, 1, after_effect=after_effect, action=gate))
        return gate

    def take_writes(self):
        """The writes that were attempted since the last call, pushes included."""
        requests, self.requests = self.requests, []
        return [str(r) for r in requests if r.verb != "GET" and not r.path.endswith("git-upload-pack")]

    def answer(self, request):
        label = f"{request} fetch" if b"command=fetch" in request.body else str(request)
        with self._lock:
            self.requests.append(request)
            fault = next((f for f in self._faults if f.times and re.search(f.pattern, label)), None)
            if not fault:
                return self._serve(request)
            fault.times -= 1
            served = self._serve(request) if fault.after_effect else None
        if fault.action:
            fault.action()
        with self._lock:
            return fault.reply or served or self._serve(request)

    def _serve(self, request):
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        token = base64.b64decode(secret).decode().partition(":")[2] if scheme == "Basic" else secret
        request.token, request.login, request.grant = token, self.tokens.get(token), self.grants.get(token)
        try:
            if request.path.endswith("/settings/apps/new"):
                return apps.register(request)
            return (
                self._serve_api(request) if request.path.startswith(API) else self._serve_git(request, token)
            )
        except Exception:
            self.violations.append(f"{request}: {traceback.format_exc()}")
            return 400, {}, b'{"message": "The stand-in found a violation"}'

    def _serve_api(self, request):
        matches = (
            (name, re.fullmatch(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", name), str(request))) for name in ROUTES
        )
        name, match = next(((name, match) for name, match in matches if match), (None, None))
        assert match, "the stand-in has no such route"
        described = operation(name)
        described.check_request(request.query, request.body)
        request.arguments = {key: unquote(value) for key, value in match.groupdict().items()}
        try:
            apps.authorise(request, NEEDS[name])
            if "repo" in request.arguments:
                named = "{owner}/{repo}".format(**request.arguments)
                repository = request.repository = self.find(named)
                if not repository or not self.sees(request, repository):
                    raise Refusal(404, "Not Found")
                if repository.full_name.lower() != named.lower():
                    location = self.url + request.path.replace(named, repository.full_name)
                    return 301 if request.verb == "GET" else 307, {"Location": location}, b"{}"
            status, reply = ROUTES[name](request)
            reply = completed(described.reply, reply)
        except Refusal as refusal:
            status, reply = refusal.status, refusal.reply
        body = json.dumps(reply).encode()
        described.check_reply(status, body)
        return status, {"Content-Type": "application/json", **request.reply_headers}, body

    def _serve_git(self, request, token):
        match = re.fullmatch(r"/([^/]+/[^/]+?)(?:\.git)?/(info/refs|git-\w+-pack)", request.path)
        repository = match and self.find(match[1])
        pushing = "git-receive-pack" in (match and match[2], request.query.get("service"))
        if not request.login and (token or pushing or not repository or repository.private):
            return 401, {"WWW-Authenticate": 'Basic realm="GitHub"'}, b""
        if not repository or not self.sees(request, repository):
            return 404, {}, b""
        if repository.unready_for:
            repository.unready_for -= 1
            return 404, {}, b""
        may_push = (
            request.grant.allows("contents:write") if request.grant else repository.may_push(request.login)
        )
        if pushing and (not may_push or repository.fields.get("archived")):
            return 403, {}, b""
        if b"ref-prefix refs/pull/" in request.body:
            repository.publish_pull_heads()
        service = request.query.get("service", match[2]).removeprefix("git-")
        protocol = request.headers.get("Git-Protocol", "")
        if request.verb == "POST":
            is_packed = request.headers.get("Content-Encoding") == "gzip"
            asked = gzip.decompress(request.body) if is_packed else request.body
            kind, body = "result", _git_service(service, repository.folder, protocol, stdin=asked)
        elif (service, protocol) == ("upload-pack", "version=2"):
            kind, body = "advertisement", _capabilities()
        else:
            title = f"# service=git-{service}\n".encode()
            refs = _git_service(service, repository.folder, protocol, "--advertise-refs")
            kind, body = "advertisement", b"%04x%b0000%b" % (len(title) + 4, title, refs)
        return 200, {"Content-Type": f"application/x-git-{service}-{kind}"}, body


def _git_service(service, folder, protocol, *options, stdin=b""):
    """As `git http-backend` runs it, which would take two more processes."""
    command, variables = ["git", service, "--stateless-rpc", *options, folder], {"GIT_PROTOCOL": protocol}
    return subprocess.run(command, input=stdin, env=ENVIRONMENT | variables, capture_output=True).stdout


@functools.cache
def _capabilities():
    """All that version 2 of the protocol advertises, so it is the same for every repository."""
    with tempfile.TemporaryDirectory() as folder:
        git(folder, "init", "--quiet", "--bare")
        return _git_service("upload-pack", folder, "version=2", "--advertise-refs")


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        url = urlsplit(self.path)
        github = self.server.github
        request = Request(
            github, self.command, url.path, dict(parse_qsl(url.query)), self.headers, self._body()
        )
        status, headers, body = github.answer(request)
        if status is None:
            return
        with suppress(ConnectionError):  # the client gave up waiting
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _handle

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def log_message(self, *args):
        pass
