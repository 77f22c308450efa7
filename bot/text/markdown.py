"""Keeps text from a repository as text, in GitHub's Markdown and in titles and commit messages."""

import re
import unicodedata
from urllib.parse import quote

MAX_VALUE_CHARACTERS = 400

# GitHub finds mentions and references in the rendered text, where a backslash no longer protects them.
# A zero-width space at these points does.
_BREAK = "\u200b"
_REFERENCE_START = re.compile(r"@|#|(?<![a-z0-9])gh(?=-\d)|:(?=//)|www(?=\.)", re.IGNORECASE | re.ASCII)
_EMOJI_START = re.compile(r":(?=[\w+-]+:)")
_COMMIT_ID = re.compile(r"(?<![a-z0-9])(?=[0-9]*[a-f])[0-9a-f]{7,}(?![a-z0-9])", re.IGNORECASE | re.ASCII)
_INLINE_MARKUP = re.compile(r"[\\`*\[\]|~$#]|!$|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_MARKUP = re.compile(r"^(?=[-+=:^])(?!-[0-9])|^[0-9]+(?=[.)](?: |$))")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"})
# What ends a code span, a table cell or a link's label, or is live where backticks mean nothing (in HTML).
_UNSAFE_IN_BACKTICKS = re.compile(r"[`|<]|\]:")


class Formatted(str):
    """Ready to be sent. Whatever is computed from it is a plain `str`, and so is escaped again."""

    __slots__ = ()


class PlainText:
    """For titles and commit messages: no markup, but GitHub still acts on mentions and references."""

    def text(self, value: object) -> Formatted:
        return value if isinstance(value, Formatted) else Formatted(self._escape(_one_line(value)))

    def code(self, value: object) -> Formatted:
        return self.text(value)

    def link(self, label: object, url: object) -> Formatted:
        return self.text(label)

    def prose(self, value: object) -> Formatted:
        """A sentence in which `code` stands in backticks."""
        return self.text(value)

    def _escape(self, text: str) -> str:
        return _REFERENCE_START.sub(rf"\g<0>{_BREAK}", text)


class Markdown(PlainText):
    def code(self, value: object) -> Formatted:
        text = _one_line(value)
        if not text:
            return Formatted()
        if _UNSAFE_IN_BACKTICKS.search(text) or _REFERENCE_START.search(text):
            return Formatted(f"<code>{self._escape(text)}</code>")
        return Formatted(f"`{text}`")

    def link(self, label: object, url: object) -> Formatted:
        """Only the label, where there is no web address."""
        if not (isinstance(url, str) and url.startswith(("https://", "http://"))):
            return self.text(label)
        return Formatted(f"[{self.text(label)}]({quote(url, safe='%/:#?=', errors='replace')})")

    def prose(self, value: object) -> Formatted:
        parts = re.split(r"(?<![^ (])`([^`]+)`(?![^ .,;:)'])", _one_line(value))
        return Formatted("".join(self.code(p) if i % 2 else self._escape(p) for i, p in enumerate(parts)))

    def _escape(self, text: str) -> str:
        text = _EMOJI_START.sub(rf"\g<0>{_BREAK}", super()._escape(text))
        text = _COMMIT_ID.sub(lambda match: _BREAK.join(re.findall(".{1,6}", match[0])), text)
        text = _INLINE_MARKUP.sub(r"\\\g<0>", text).translate(_ENTITIES)
        return _BLOCK_MARKUP.sub(r"\g<0>\\", text)


def _one_line(value: object) -> str:
    """Short, and with nothing that a terminal would obey or that reorders what the reader sees."""
    text = "" if value is None else " ".join(str(value).split())
    if len(text) > MAX_VALUE_CHARACTERS:
        text = text[: MAX_VALUE_CHARACTERS - 1] + "…"
    return "".join("\ufffd" if unicodedata.category(c).startswith("C") else c for c in text)


def without_references(markdown: str) -> str:
    """Somebody's Markdown as it is, with its links and code, but so that it mentions and closes nothing."""
    parts = re.split(r"(`[^`\n]+`|https?://[^\s<>()]+)", markdown)
    parts[::2] = [re.sub(r"(?<![\w.])@(?=\w)|(?<!&)#(?=\d)", rf"\g<0>{_BREAK}", part) for part in parts[::2]]
    return "".join(parts)


def fenced(kind: str, code: str) -> Formatted:
    """A code block that nothing inside it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return Formatted(f"{fence}{kind}\n{code}\n{fence}")
