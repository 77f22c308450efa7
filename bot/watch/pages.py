"""A digest as Markdown, and as one HTML page that loads nothing and runs no script."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from bot.text.markdown import Formatted
from bot.text.pages import page
from bot.text.templating import render
from bot.text.terminal import printable
from bot.watch.charts import sparkline, trend_chart
from bot.watch.digest import Digest
from bot.watch.outline import outline

_LONGEST_SHOWN_PATCH = 400  # lines; the file has all of them
_COMMENT_OR_FRAME = re.compile(r"<!--.*?-->|</?(?:details|summary|sub)>", re.DOTALL)


def markdown_page(digest: Digest) -> str:
    variables = outline(digest)
    for section in ("new", "open"):
        for operation in variables[section]["shown"]:
            if operation["patch"]:  # our own names, which the escaping would take for commit ids
                operation.update({key: Formatted(operation[key]) for key in ("patch", "description")})
    return re.sub(r"\n{3,}", "\n\n", render("watch/digest.md.j2", variables)).strip() + "\n"


def html_page(digest: Digest) -> str:
    variables = outline(digest)
    featured = {operation["fix"] for section in ("new", "open") for operation in variables[section]["shown"]}
    variables["fixes"] = {name: _fix(fix) for name, fix in digest["fixes"].items() if name in featured}
    for repository in variables["repositories"]:
        repository["sparkline"] = sparkline(repository["history"])
    return page("watch/digest", **variables, chart=trend_chart(digest["trend"]))


def _fix(fix: Mapping[str, str]) -> dict[str, Any]:
    lines = fix["patch"].replace("\r\n", "\n").expandtabs(4).removesuffix("\n").split("\n")
    kinds = {"+": "added", "-": "removed", "@": "dim"}
    shown = [
        ("dim" if line.startswith(("--- ", "+++ ")) else kinds.get(line[:1], ""), line)
        for line in lines[:_LONGEST_SHOWN_PATCH]
    ]
    description = Markup(_MARKDOWN.render(printable(fix["description"], keep="\n\t\u200b")))
    return {
        "title": fix["title"],
        "lines": shown,
        "more": len(lines) - len(shown),
        "description": description,
    }


def _html_as_text(renderer: object, tokens: Sequence[Token], index: int, *_: object) -> str:
    """A repository's own template can put anything into a description."""
    token = tokens[index]
    tags = [
        other.content
        for other in tokens
        if other.content in ("<code>", "</code>") and other.type == token.type
    ]
    if token.content in tags and tags == ["<code>", "</code>"] * (len(tags) // 2):
        return token.content
    text = escape(_COMMENT_OR_FRAME.sub("", token.content))
    return f"<p>{text}</p>" if token.block and text.strip() else str(text)


class _Renderer(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.startswith(("https://", "http://"))


_MARKDOWN = _Renderer("commonmark").enable("table").disable("image")
for _rule in ("html_inline", "html_block"):
    _MARKDOWN.add_render_rule(_rule, _html_as_text)
