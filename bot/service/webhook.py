"""`POST /webhook`: verify, enqueue durably, answer."""

import hashlib
import hmac
import json
import logging
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from http import HTTPStatus
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from urllib.parse import parse_qs

import sqlalchemy as sa
from anyio import CapacityLimiter, to_thread
from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from bot.jobs.job import Kind
from bot.jobs.logs import log, log_context
from bot.jobs.queue import Queue
from bot.service.events import MalformedEvent, job_for
from bot.service.metrics import Metrics

LARGEST_BODY = 25 * 2**20
_IN_MEMORY = 2**20  # more of a body that is not yet verified goes to disk
_NAME = re.compile(r"[\w.-]{1,100}", re.ASCII)


class _Refused(Exception):
    def __init__(self, status: HTTPStatus, result: str, detail: str) -> None:
        self.status, self.result, self.detail = status, result, detail


_TOO_LARGE = (HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "too_large", "the body is over 25 MB")
_BAD_SIGNATURE = (HTTPStatus.UNAUTHORIZED, "bad_signature", "X-Hub-Signature-256 is missing or wrong")


@dataclass
class Webhook:
    secret: str = field(repr=False)
    queue: Queue
    metrics: Metrics
    settle_seconds: int
    # SQLite has one writer. A line in order is far quicker than its own sleeping and retrying.
    _writer: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(1))

    async def receive(self, request: Request) -> JSONResponse:
        event, delivery = (request.headers.get(f"x-github-{name}", "") for name in ("event", "delivery"))
        with self.metrics.webhook_seconds.time(), log_context(delivery=delivery[:100], event=event[:100]):
            try:
                result = await self._accept(request, event, delivery)
                status = HTTPStatus.ACCEPTED if result == "queued" else HTTPStatus.OK
                log("delivery", result=result)
                response = JSONResponse({"result": result}, status)
            except _Refused as refusal:
                result = refusal.result
                log("delivery", logging.WARNING, result=result, detail=refusal.detail)
                response = JSONResponse({"result": result, "detail": refusal.detail}, refusal.status)
        self.metrics.deliveries.labels(result).inc()
        return response

    async def _accept(self, request: Request, event: str, delivery: str) -> str:
        if int(request.headers.get("content-length", 0)) > LARGEST_BODY:
            raise _Refused(*_TOO_LARGE)
        try:
            with SpooledTemporaryFile(_IN_MEMORY) as spool:
                expected = await self._signature(request.stream(), spool)
                if not hmac.compare_digest(
                    expected.encode(), request.headers.get("x-hub-signature-256", "").encode()
                ):
                    raise _Refused(*_BAD_SIGNATURE)
                if not (_NAME.fullmatch(event) and _NAME.fullmatch(delivery)):
                    raise MalformedEvent("X-GitHub-Event or X-GitHub-Delivery is missing or wrong")
                spool.seek(0)
                job = job_for(event, _decode(spool.read()))
        except (MalformedEvent, ClientDisconnect) as error:
            raise _Refused(
                HTTPStatus.BAD_REQUEST, "malformed", str(error) or "the body is cut short"
            ) from None
        if not job:
            return "ignored"
        delay = self.settle_seconds if job.kind in (Kind.SCAN, Kind.REVIEW) else 0
        try:
            fresh = await to_thread.run_sync(self.queue.accept, delivery, job, delay, limiter=self._writer)
        except sa.exc.SQLAlchemyError as error:
            log("the database refused a delivery", logging.ERROR, reason=str(error))
            raise _Refused(HTTPStatus.SERVICE_UNAVAILABLE, "not_stored", "redeliver it later") from None
        return "queued" if fresh else "duplicate"

    async def _signature(self, body: AsyncIterator[bytes], spool: IO[bytes]) -> str:
        digest = hmac.new(self.secret.encode(errors="surrogateescape"), digestmod=hashlib.sha256)
        async for chunk in body:
            if spool.tell() + len(chunk) > LARGEST_BODY:
                raise _Refused(*_TOO_LARGE)
            digest.update(chunk)
            spool.write(chunk)
        return f"sha256={digest.hexdigest()}"


def _decode(body: bytes) -> Any:
    try:
        return json.loads(parse_qs(body.decode())["payload"][0] if body.startswith(b"payload=") else body)
    except (ValueError, KeyError, RecursionError):
        raise MalformedEvent("the body is not JSON") from None
