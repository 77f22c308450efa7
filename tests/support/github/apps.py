"""The stand-in's App: registration, installations, tokens, and commits made through the API."""

import base64
import functools
import json
import subprocess
import tempfile
import time
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlencode

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.github.routes import Refusal, repository_json, route, user_json
from tests.support.github.state import SERIAL
from tests.support.repositories import ENVIRONMENT

LEVELS = {"read": 1, "write": 2}


@functools.cache
def private_key(name="app"):
    return rsa.generate_private_key(65537, 2048)


def pem(key):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(*form, serialization.NoEncryption()).decode()


@dataclass(eq=False)
class Installation:
    id: int
    account: str
    repositories: list
    permissions: dict
    suspended: bool = False


@dataclass(eq=False)
class App:
    permissions: dict
    events: list
    id: int = 4242
    slug: str = "int64bot-test"
    webhook_secret: str = "secret-of-the-webhook"
    code: str | None = None  # of the manifest flow, until it is used
    installations: dict = field(default_factory=dict)
    deliveries: list = field(default_factory=list)  # GitHub's log, oldest first

    @property
    def login(self):
        return f"{self.slug}[bot]"

    def install(self, *repositories):
        installation = Installation(
            next(SERIAL), repositories[0].owner, [*repositories], {**self.permissions}
        )
        self.installations[installation.id] = installation
        return installation

    def log_delivery(self, event, payload, status, guid=None, seconds_ago=0):
        when = datetime.now(UTC) - timedelta(seconds=seconds_ago)
        entry = {"id": next(SERIAL), "guid": guid or str(uuid.uuid4()), "event": event, "status_code": status}
        request = {"headers": {}, "payload": payload}
        self.deliveries.append({**entry, "delivered_at": f"{when:%Y-%m-%dT%H:%M:%SZ}", "request": request})

    def installation_of(self, repository):
        return next(item for item in self.installations.values() if repository in item.repositories)


@dataclass
class Grant:
    installation: Installation
    repository_ids: list | None
    permissions: dict

    def reaches(self, repository):
        narrowed_away = self.repository_ids is not None and repository.id not in self.repository_ids
        return repository in self.installation.repositories and not narrowed_away

    def allows(self, need):
        name, level = need.split(":")
        return LEVELS.get(self.permissions.get(name), 0) >= LEVELS[level]


def authorise(request, need):
    if need == "app":
        _check_jwt(request)
    elif need != "nothing" and not request.login:
        raise Refusal(401, "Bad credentials")
    elif request.grant and not request.grant.allows(need):
        raise Refusal(403, "Resource not accessible by integration")


def _check_jwt(request):
    app, public = request.github.app, private_key().public_key()
    try:
        claims = jwt.decode(
            request.token, public, ["RS256"], issuer=str(app.id), options={"require": ["iat", "exp"]}
        )
    except jwt.PyJWTError:
        raise Refusal(401, "A JSON web token could not be decoded") from None
    assert request.headers["Authorization"].startswith("Bearer ")
    assert claims["exp"] - claims["iat"] <= 600 and claims["iat"] <= time.time() - 59


def register(request):
    """The page that a manifest is posted to, with a person who agrees at once."""
    manifest = request.github.manifest = json.loads(dict(parse_qsl(request.body.decode()))["manifest"])
    assert manifest["url"] and manifest["hook_attributes"]["url"]
    app = App(manifest["default_permissions"], manifest["default_events"], code="secret-code")
    request.github.app = app
    return (
        302,
        {"Location": f"{manifest['redirect_url']}?code={app.code}&state={request.query['state']}"},
        b"",
    )


def app_json(github):
    app = github.app
    described = {"id": app.id, "slug": app.slug, "html_url": f"{github.url}/apps/{app.slug}"}
    return {**described, "permissions": app.permissions, "events": app.events}


@route("POST /app-manifests/{code}/conversions", "nothing")
def convert_manifest(request):
    app = request.github.app
    if not app or request.arguments["code"] != app.code:
        raise Refusal(404, "Not Found")
    app.code = None
    return 201, {**app_json(request.github), "pem": pem(private_key()), "webhook_secret": app.webhook_secret}


@route("GET /app", "app")
def get_app(request):
    return 200, app_json(request.github)


@route("GET /app/hook/deliveries", "app")
def list_deliveries(request):
    github, start = request.github, int(request.query.get("cursor", "v1=0").partition("=")[2])
    end = start + min(int(request.query["per_page"]), github.largest_page)
    newest_first = github.app.deliveries[::-1]
    if newest_first[end:]:
        query = urlencode({**request.query, "cursor": f"v1={end}"})
        request.reply_headers["Link"] = f'<{github.url}{request.path}?{query}>; rel="next"'
    return 200, [{key: item[key] for key in item.keys() - {"request"}} for item in newest_first[start:end]]


@route("GET /app/hook/deliveries/{delivery_id}", "app")
def get_delivery(request):
    wanted = int(request.arguments["delivery_id"])
    return 200, next(item for item in request.github.app.deliveries if item["id"] == wanted)


@route("GET /app/installations", "app")
def list_installations(request):
    return 200, [
        {
            "id": item.id,
            "account": user_json(item.account),
            "permissions": item.permissions,
            "suspended_at": "2020-01-01T00:00:00Z" if item.suspended else None,
        }
        for item in request.page_of([*request.github.app.installations.values()])
    ]


@route("POST /app/installations/{installation_id}/access_tokens", "app")
def mint_token(request):
    github, ids = request.github, request.json.get("repository_ids")
    installation = github.app.installations.get(int(request.arguments["installation_id"]))
    if not installation:
        raise Refusal(404, "Not Found")
    if installation.suspended:
        raise Refusal(403, "This installation has been suspended")
    chosen = [repository for repository in installation.repositories if repository.id in (ids or ())]
    if len(chosen) < len(ids or ()):
        raise Refusal(422, "There is at least one repository that does not exist or is not accessible")
    token = github.token_for(github.app.login)
    github.grants[token] = Grant(installation, ids, request.json.get("permissions", installation.permissions))
    listed = {"repositories": [repository_json(request, item) for item in chosen]} if ids else {}
    return 201, {
        "token": token,
        "expires_at": "2100-01-01T00:00:00Z",
        "permissions": github.grants[token].permissions,
        **listed,
    }


@route("GET /installation/repositories")
def list_repositories(request):
    reached = [item for item in request.grant.installation.repositories if request.grant.reaches(item)]
    listed = [repository_json(request, item) for item in request.page_of(reached)]
    return 200, {"total_count": len(reached), "repositories": listed}


@route("GET /users/{username}")
def get_named_user(request):
    return 200, user_json(request.arguments["username"])


def _plumb(request, *args, stdin=b"", **variables):
    options = {"cwd": request.repository.folder, "env": ENVIRONMENT | variables, "input": stdin}
    return subprocess.run(["git", *args], **options, capture_output=True, check=True).stdout.decode().strip()


def _store(request, content, kind="blob"):
    return _plumb(request, "hash-object", "-w", "-t", kind, "--stdin", stdin=content)


@route("POST /repos/{owner}/{repo}/git/blobs", "contents:write")
def create_blob(request):
    assert request.json["encoding"] == "base64"
    return 201, {"sha": _store(request, base64.b64decode(request.json["content"]))}


@route("POST /repos/{owner}/{repo}/git/trees", "contents:write")
def create_tree(request):
    with tempfile.TemporaryDirectory() as folder:
        index = {"GIT_INDEX_FILE": f"{folder}/index"}
        _plumb(request, "read-tree", request.json["base_tree"], **index)
        for entry in request.json["tree"]:
            blob = entry.get("sha") or _store(request, entry["content"].encode())
            _plumb(
                request, "update-index", "--add", "--cacheinfo", entry["mode"], blob, entry["path"], **index
            )
        return 201, {"sha": _plumb(request, "write-tree", **index)}


@route("POST /repos/{owner}/{repo}/git/commits", "contents:write")
def create_commit(request):
    """GitHub signs only a commit that names no author. The signature here is just a mark of that."""
    fields, when = request.json, f"{int(time.time())} +0000"
    assert not {"author", "committer", "signature"} & fields.keys()
    email = f"{user_json(request.login)['id']}+{request.login}@users.noreply.127.0.0.1"
    email = request.github.commit_emails.get(request.login, email)
    header = [
        f"tree {fields['tree']}",
        *(f"parent {parent}" for parent in fields["parents"]),
        f"author {request.login} <{email}> {when}",
        f"committer GitHub <noreply@example.invalid> {when}",
        "gpgsig -----BEGIN PGP SIGNATURE-----\n \n stand-in\n -----END PGP SIGNATURE-----",
    ]
    content = "\n".join([*header, "", fields["message"].rstrip("\n")])
    return 201, {"sha": _store(request, content.encode(), "commit")}
