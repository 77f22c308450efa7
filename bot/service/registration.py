"""Registers the App through GitHub's manifest flow, with a page on loopback."""

import json
import re
import secrets
from contextlib import closing
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from bot.errors import UserError
from bot.github.app import EVENTS, PERMISSIONS
from bot.github.client import Client
from bot.github.host import Host
from bot.jobs.environment import CREDENTIALS_FILE, data_dir, make_data_dir, store_credentials
from bot.text.pages import HEADERS, page
from bot.text.terminal import printable

_PATIENCE_SECONDS = 3600  # as long as GitHub's code lasts


def manifest(name: str, url: str, *, public: bool = False) -> dict[str, Any]:
    if not re.fullmatch(r"https?://[^/@?#\s]+(/[^?#\s]*)?", url):
        raise UserError("--url must look like https://HOST, the address at which GitHub reaches the service")
    home = url.rstrip("/").removesuffix("/webhook")
    return {
        "name": name,
        "url": home,
        "description": "Finds and fixes 32-bit offset overflow in GPU kernels.",
        "hook_attributes": {"url": f"{home}/webhook"},
        "public": public,
        "default_permissions": dict(PERMISSIONS),
        "default_events": list(EVENTS),
    }


def register_app(wanted: dict[str, Any], organisation: str | None, port: int) -> None:
    host, file = Host.from_environment(), data_dir() / CREDENTIALS_FILE
    if organisation and not re.fullmatch(r"[\w-]+", organisation, re.ASCII):
        raise UserError(f"--org takes an organisation's login, not {organisation!r}")
    if file.exists():
        raise UserError(f"{file} already holds an App's credentials; move it away to register another")
    make_data_dir(file.parent)  # GitHub shows the key once, so there must be a place for it first
    settings = f"/organizations/{organisation}/settings" if organisation else "/settings"
    flow = _Flow(host, file, wanted, f"{host.web_url}{settings}/apps/new")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            status, html, outcome = flow.respond(self.path, origin)
            try:
                self.send_response(status)
                for name, value in {**HEADERS, "Content-Type": "text/html; charset=utf-8"}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(html.encode())
            finally:
                if outcome:
                    outcomes.put(outcome)

        def log_message(self, *_: Any, **__: Any) -> None:
            """The address holds the code."""

    outcomes: SimpleQueue[str | UserError] = SimpleQueue()
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        origin = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        print(f"Open {origin}/?state={flow.state} in a browser that is signed in to {host.name}.", flush=True)
        try:
            outcome = outcomes.get(timeout=_PATIENCE_SECONDS)
        except Empty:
            outcome = UserError("nobody registered the App within an hour")
        finally:
            server.shutdown()
    if isinstance(outcome, UserError):
        raise outcome
    print(printable(f"The credentials are in {file}."))
    print(printable(f"Now run `int64bot serve`, and install the App at {outcome}"))


class _Flow:
    def __init__(self, host: Host, file: Path, wanted: dict[str, Any], form_url: str) -> None:
        self.host, self.file, self.wanted, self.form_url = host, file, wanted, form_url
        self.state = secrets.token_urlsafe(24)

    def respond(self, target: str, origin: str) -> tuple[HTTPStatus, str, str | UserError | None]:
        """The status and the page; and at the end, the address to install at or the error."""
        url = urlsplit(target)
        query = dict(parse_qsl(url.query))
        # Without this, any web page could hand us the credentials of an App of its own.
        if not secrets.compare_digest(query.get("state", "").encode(), self.state.encode()):
            return HTTPStatus.FORBIDDEN, page("service/register", step="stranger"), None
        if url.path != "/done" or not re.fullmatch(r"[\w-]+", query.get("code", ""), re.ASCII):
            posted = json.dumps({**self.wanted, "redirect_url": f"{origin}/done"})
            action = f"{self.form_url}?state={self.state}"
            form = page(
                "service/register", step="form", action=action, posted=posted, app=self.wanted, host=self.host
            )
            return HTTPStatus.OK, form, None
        try:
            install_url = self._convert(query["code"])
        except (UserError, OSError) as error:
            return (
                HTTPStatus.BAD_GATEWAY,
                page("service/register", step="failed", reason=str(error)),
                UserError(error),
            )
        return (
            HTTPStatus.OK,
            page("service/register", step="done", url=install_url, file=str(self.file)),
            install_url,
        )

    def _convert(self, code: str) -> str:
        with closing(Client(self.host, "")) as client:
            try:
                app = client.write("POST", f"/app-manifests/{code}/conversions", None, look=lambda: None)
            except UserError as error:
                raise UserError(str(error).replace(code, "***")) from None
        store_credentials(self.file, self.host, str(app["id"]), app["pem"], app["webhook_secret"])
        return f"{app['html_url']}/installations/new"
