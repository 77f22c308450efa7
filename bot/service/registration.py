"""Registers the App through GitHub's manifest flow, with a page on loopback."""

import json
import re
import secrets
import socket
import threading
from contextlib import closing
from http import HTTPStatus
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI
from fastapi.responses import HTMLResponse

from bot.errors import UserError
from bot.github.app import DASHBOARD_EVENTS, DASHBOARD_PERMISSIONS, EVENTS, PERMISSIONS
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
        "default_permissions": {**PERMISSIONS, **DASHBOARD_PERMISSIONS},
        "default_events": sorted([*EVENTS, *DASHBOARD_EVENTS]),
    }


def register_app(wanted: dict[str, Any], organisation: str | None, port: int) -> None:
    host, file = Host.from_environment(), data_dir() / CREDENTIALS_FILE
    if organisation and not re.fullmatch(r"[\w-]+", organisation, re.ASCII):
        raise UserError(f"--org takes an organisation's login, not {organisation!r}")
    if file.exists():
        raise UserError(f"{file} already holds an App's credentials; move it away to register another")
    make_data_dir(file.parent)  # GitHub shows the key once, so there must be a place for it first
    settings = f"/organizations/{organisation}/settings" if organisation else "/settings"
    secret, web = secrets.token_urlsafe(24), FastAPI(openapi_url=None)
    server = uvicorn.Server(uvicorn.Config(web, log_config=None, access_log=False))  # addresses hold the code
    outcome: str | UserError = UserError("nobody registered the App within an hour")

    def show(status: HTTPStatus, step: str, **variables: object) -> HTMLResponse:
        return HTMLResponse(page("service/register", step=step, **variables), status, HEADERS)

    @web.get("/")
    @web.get("/done")
    def respond(state: str = "", code: str = "") -> HTMLResponse:
        nonlocal outcome
        # Without this, any web page could hand us the credentials of an App of its own.
        if not secrets.compare_digest(state.encode(), secret.encode()):
            return show(HTTPStatus.FORBIDDEN, "stranger")
        if not re.fullmatch(r"[\w-]+", code, re.ASCII):
            posted = json.dumps({**wanted, "redirect_url": f"{origin}/done"})
            action = f"{host.web_url}{settings}/apps/new?state={secret}"
            return show(HTTPStatus.OK, "form", action=action, posted=posted, app=wanted, host=host)
        try:
            outcome = _convert(host, code, file)
            return show(HTTPStatus.OK, "done", url=outcome, file=str(file))
        except (UserError, OSError) as error:
            outcome = UserError(str(error).replace(code, "***"))
            return show(HTTPStatus.BAD_GATEWAY, "failed", reason=str(outcome))
        finally:
            server.should_exit = True

    with socket.create_server(("127.0.0.1", port)) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        print(f"Open {origin}/?state={secret} in a browser that is signed in to {host.name}.", flush=True)
        impatience = threading.Timer(_PATIENCE_SECONDS, setattr, (server, "should_exit", True))
        impatience.daemon = True
        impatience.start()
        server.run([listener])
    if isinstance(outcome, UserError):
        raise outcome
    print(printable(f"The credentials are in {file}."))
    print(printable(f"Now run `int64bot serve`, and install the App at {outcome}"))


def _convert(host: Host, code: str, file: Path) -> str:
    """Stores the new App's credentials, and gives the address to install it at."""
    with closing(Client(host, "")) as client:
        app = client.write("POST", f"/app-manifests/{code}/conversions", None, look=lambda: None)
    store_credentials(file, host, str(app["id"]), app["pem"], app["webhook_secret"])
    return f"{app['html_url']}/installations/new"
