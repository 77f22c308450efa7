"""Renders the HTML pages. Every value is escaped, and no page runs a script."""

import time
from datetime import UTC, datetime
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from bot.text.numbers import counted, thousands
from bot.text.templating import TEMPLATES
from bot.text.terminal import printable

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def page(name: str, /, **variables: Any) -> str:
    return _ENVIRONMENT.get_template(f"{name}.html.j2").render(variables)


def _relative(moment: int) -> str:
    seconds = round(moment - time.time())
    units = ((86_400, "day"), (3600, "hour"), (60, "minute"), (1, "second"))
    span = next((counted(abs(seconds) // size, unit) for size, unit in units if abs(seconds) >= size), None)
    return "now" if span is None else f"in {span}" if seconds > 0 else f"{span} ago"


_ENVIRONMENT = Environment(
    loader=FileSystemLoader(TEMPLATES),
    autoescape=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters.update(
    counted=counted,
    thousands=thousands,
    relative=_relative,
    utc=lambda moment: f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M:%S} UTC",
)
