"""The routes."""

import base64
import hmac
from http import HTTPStatus

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST

from bot.jobs.environment import Config
from bot.jobs.queue import Queue
from bot.jobs.store import Store
from bot.service.metrics import Metrics
from bot.service.webhook import Webhook
from bot.text.pages import HEADERS, page
from bot.watch.folder import LATEST, SERVED
from bot.watch.scheduler import Scheduler


def build_web(
    config: Config,
    operator_token: str,
    store: Store,
    queue: Queue,
    metrics: Metrics,
    webhook: Webhook | None,
    scheduler: Scheduler | None,
) -> FastAPI:
    web = FastAPI(openapi_url=None)
    if webhook:
        web.add_route("/webhook", webhook.receive, ["POST"])

    def require_operator(request: Request) -> None:
        if not hmac.compare_digest(_offered_token(request), operator_token.encode()):
            challenge = {"WWW-Authenticate": 'Basic realm="int64bot", charset="UTF-8"'}
            raise HTTPException(
                HTTPStatus.UNAUTHORIZED, "give the operator's token as the password", challenge
            )

    @web.get("/healthz")
    def health() -> Response:
        if store.is_reachable():
            return JSONResponse({"status": "ok"})
        return JSONResponse({"status": "no database"}, HTTPStatus.SERVICE_UNAVAILABLE)

    @web.get("/metrics", dependencies=[Depends(require_operator)])
    def exposition() -> Response:
        return Response(metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    @web.get("/", dependencies=[Depends(require_operator)])
    def status() -> Response:
        known = {"repositories": store.repositories(), "failures": store.failures(), "queue": queue.depth()}
        return HTMLResponse(
            page("service/status", host=config.host, watching=bool(scheduler), **known), headers=HEADERS
        )

    @web.get("/digests/{name:path}", dependencies=[Depends(require_operator)])
    def digest(name: str) -> Response:
        name = name or f"{LATEST}.html"
        if not (scheduler and SERVED.fullmatch(name) and (file := scheduler.folder / name).is_file()):
            raise HTTPException(HTTPStatus.NOT_FOUND, "no such digest; the first run may not have ended")
        kind = {".html": "text/html", ".json": "application/json"}.get(file.suffix, "text/plain")
        return Response(file.read_bytes(), media_type=kind, headers=HEADERS)

    return web


def _offered_token(request: Request) -> bytes:
    """A browser sends it as a password, with any user name. Prometheus sends it as a bearer token."""
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return value.encode() if scheme.lower() == "bearer" else b""
    try:
        return base64.b64decode(value).partition(b":")[2]
    except ValueError:
        return b""
