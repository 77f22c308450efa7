"""Addresses of a repository's pages on the web."""

from dataclasses import dataclass
from urllib.parse import quote

GITHUB = "https://github.com"
# GitHub forwards this host to the same page, and a link to it leaves no note in the target's timeline.
GITHUB_WITHOUT_BACKLINKS = "https://redirect.github.com"


@dataclass(frozen=True)
class WebRepository:
    base_url: str  # "https://github.com", or the address of a server with the same page layout
    owner: str
    name: str

    @property
    def full_name(self) -> str:
        return f"{self.owner}/{self.name}"

    def permalink(self, commit: str, path: str, line: int, end_line: int | None = None) -> str:
        lines = f"L{line}-L{end_line}" if end_line and end_line != line else f"L{line}"
        return f"{self._page(self.base_url, 'blob', commit, path)}#{lines}"

    def commit(self, commit: str) -> str:
        return self._page(self.base_url, "commit", commit)

    def pull_request(self, number: int) -> str | None:
        """None on a server where every link to a pull request leaves a backlink."""
        if self.base_url.rstrip("/").lower() != GITHUB:
            return None
        return self._page(GITHUB_WITHOUT_BACKLINKS, "pull", str(number))

    def _page(self, host: str, *parts: str) -> str:
        path = "/".join([self.owner, self.name, *parts])
        return f"{host.rstrip('/')}/{quote(path, errors='surrogateescape')}"
