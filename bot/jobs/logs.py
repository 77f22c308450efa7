"""Logs: a JSON object a line, with the delivery that caused it and without secrets."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

_logger = logging.getLogger("int64bot")
_context: ContextVar[Mapping[str, object]] = ContextVar("log context")
_secrets: list[str] = []


def start_logging() -> None:
    """Our libraries' warnings come out in the same form."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("dbos").addHandler(logging.NullHandler())  # or it would add a handler of its own
    _logger.setLevel(logging.INFO)


def log(message: str, level: int = logging.INFO, /, **fields: object) -> None:
    _logger.log(level, message, extra={"fields": fields})


@contextmanager
def log_context(**fields: object) -> Iterator[None]:
    previous = _context.set({**_context.get({}), **fields})
    try:
        yield
    finally:
        _context.reset(previous)


@contextmanager
def hidden(secret: str) -> Iterator[None]:
    """Tokens have no fixed form, so they are found by value, for as long as they are in use."""
    _secrets.append(secret)
    try:
        yield
    finally:
        _secrets.remove(secret)


def redact(text: str) -> str:
    for secret in tuple(filter(None, _secrets)):
        text = text.replace(secret, "***")
    return text


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **_context.get({}),
            **getattr(record, "fields", {"logger": record.name}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps({key: redact(v) if isinstance(v, str) else v for key, v in line.items()})
