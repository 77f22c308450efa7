"""Renders Jinja2 templates so that every value is escaped, and a repository's own run within limits."""

import json
import os
import subprocess
import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from jinja2 import (
    ChoiceLoader,
    DictLoader,
    FileSystemLoader,
    PrefixLoader,
    StrictUndefined,
    TemplateSyntaxError,
)
from jinja2.runtime import BlockReference, Context, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment

from bot.errors import UserError
from bot.text.markdown import Formatted, Markdown, PlainText
from bot.text.numbers import counted, gib, thousands

OVERRIDES_FOLDER = ".github/int64bot"
MAX_SECONDS = 10
MAX_MEMORY_BYTES = 512 * 2**20
MAX_OUTPUT_CHARACTERS = 2**20

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has them inside the package, a checkout beside it.
TEMPLATES = _PACKAGE / "templates" if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent / "templates"


class _Environment(ImmutableSandboxedEnvironment):
    def call(self, context: Context, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = super().call(context, callee, *args, **kwargs)
        # What a macro or `super()` returns has been through the escaping once already.
        return Formatted(result) if isinstance(callee, Macro | BlockReference) else result


def render(name: str, variables: Mapping[str, Any]) -> str:
    """One of the shipped templates."""
    return _SHIPPED[_style(name)].get_template(name).render(variables)


def compile_shipped() -> None:
    """For a process that others are forked from. Compiling is half the work of a small job."""
    for name in _SHIPPED[Markdown].list_templates(filter_func=lambda n: n.endswith((".md.j2", ".txt.j2"))):
        if not name.startswith(("default/", "watch/")):
            _SHIPPED[_style(name)].get_template(name)


def _style(name: str) -> type[PlainText]:
    return Markdown if ".md." in name else PlainText


def render_override(name: str, source: str, variables: Mapping[str, Any]) -> str:
    """A repository's template. It runs in a process that has no secrets and can be stopped."""
    environment = {key: os.environ[key] for key in ("LD_LIBRARY_PATH", "PYTHONHOME") if key in os.environ}
    environment["PYTHONPATH"] = os.pathsep.join([str(_PACKAGE.parent), *filter(os.path.isabs, sys.path)])
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__],  # -P: the current directory may be the scanned checkout
            input=json.dumps([name, source, variables]).encode(),
            capture_output=True,
            env=environment,
            timeout=MAX_SECONDS,
            check=False,
        )
        reply = json.loads(child.stdout) if child.returncode == 0 else {"error": ": could not be rendered"}
    except subprocess.TimeoutExpired:
        reply = {"error": f": takes more than {MAX_SECONDS} s"}
    if "error" in reply:
        raise UserError(f"{OVERRIDES_FOLDER}/{name}{reply['error']}")
    return str(reply["text"])


def _environment(style: PlainText, overrides: Mapping[str, str]) -> _Environment:
    shipped = FileSystemLoader(TEMPLATES)
    environment = _Environment(
        loader=ChoiceLoader([DictLoader(overrides), PrefixLoader({"default": shipped}), shipped]),
        finalize=style.text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        code=style.code, link=style.link, prose=style.prose, counted=counted, gib=gib, thousands=thousands
    )
    return environment


_SHIPPED = {style: _environment(style(), {}) for style in (Markdown, PlainText)}


def _limit_this_process() -> None:
    import resource

    # The CPU limit ends this process even if the parent is no longer there to do it.
    for limit, value in (resource.RLIMIT_AS, MAX_MEMORY_BYTES), (resource.RLIMIT_CPU, 2 * MAX_SECONDS):
        with suppress(ValueError):  # a lower limit is in force, or the system has none (memory, on macOS)
            resource.setrlimit(limit, (value, value))


def _reply(name: str, source: str, variables: Mapping[str, Any]) -> dict[str, str]:
    pieces, length = [], 0
    try:
        for piece in _environment(_style(name)(), {name: source}).get_template(name).generate(variables):
            pieces.append(piece)
            length += len(piece)
            if length > MAX_OUTPUT_CHARACTERS:
                return {"error": f": writes more than {MAX_OUTPUT_CHARACTERS:,} characters"}
    except MemoryError:
        return {"error": f": needs more than {gib(MAX_MEMORY_BYTES)} of memory"}
    except Exception as error:  # a template can raise anything
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == "<template>"]
        line = error.lineno if isinstance(error, TemplateSyntaxError) else next(reversed(lines), None)
        reason = f"{type(error).__name__}: {getattr(error, 'message', None) or error}"
        return {"error": f"{f':{line}' if line else ''}: {PlainText().text(reason)}"}
    return {"text": "".join(pieces)}


if __name__ == "__main__":
    _limit_this_process()
    json.dump(_reply(*json.load(sys.stdin)), sys.stdout)
