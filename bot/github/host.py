"""Which GitHub we talk to, with which token, and how repositories on it are named."""

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from bot.errors import UserError

PUBLIC_API_URL = "https://api.github.com"
TOKEN_VARIABLES = ("GITHUB_TOKEN", "GH_TOKEN")

_FULL_NAME = re.compile(r"(\w[\w.-]*/(?!\.\.?(?:\.git)?/?$)[\w.-]+?)(?:\.git)?/?", re.ASCII)
_SCP_ADDRESS = re.compile(r"(?:[^@/]+@)?(\w[\w.-]+):(?!//)(.+)")


@dataclass(frozen=True)
class Host:
    api_url: str = PUBLIC_API_URL

    @classmethod
    def from_environment(cls) -> "Host":
        # In a workflow, the token belongs to the server that runs it, which need not be github.com.
        name = "INT64BOT_API_URL" if os.environ.get("INT64BOT_API_URL", "").strip() else "GITHUB_API_URL"
        url = os.environ.get(name, "").strip().rstrip("/") or PUBLIC_API_URL
        if not re.fullmatch(r"https?://[^@?#\s]+", url) or not _host_and_path(url):
            # The value is not repeated, since it may hold a password.
            raise UserError(f"{name} must look like https://HOST/api/v3, without credentials")
        return cls(url)

    @property
    def web_url(self) -> str:
        """Where the pages and the git repositories are."""
        parts = urlsplit(self.api_url)
        if parts.path:
            return re.sub(r"/api(/v\d+)?$", "", self.api_url)
        return f"{parts.scheme}://{parts.netloc.removeprefix('api.')}"

    @property
    def name(self) -> str:
        return urlsplit(self.web_url).hostname or ""

    def clone_url(self, full_name: str) -> str:
        return f"{self.web_url}/{full_name}.git"

    def serves(self, url: str) -> bool:
        """Whether the token may be sent to `url`: same scheme, host and port."""
        return url.lower().startswith(f"{self.web_url.lower()}/")

    def repository_at(self, address: str) -> str | None:
        """OWNER/REPO, if the HTTP or SSH address is that of a repository on this host."""
        host, path = _host_and_path(address) or ("", "")
        if host not in (self.name, f"www.{self.name}", f"ssh.{self.name}"):
            return None
        return parse_full_name(path.removeprefix(f"{urlsplit(self.web_url).path}/"))


def parse_full_name(text: str) -> str | None:
    """OWNER/REPO without a `.git` suffix, or None if `text` is anything else."""
    match = _FULL_NAME.fullmatch(text)
    return match[1] if match else None


def is_network_address(text: str) -> bool:
    return _host_and_path(text) is not None


def token_from_environment() -> str | None:
    for variable in TOKEN_VARIABLES:
        if token := os.environ.get(variable, "").strip():
            # An HTTP library would refuse it with a message that quotes it.
            if not re.fullmatch(r"[!-~]+", token):
                raise UserError(f"{variable} holds characters that no token has")
            return token
    return None


def _host_and_path(address: str) -> tuple[str, str] | None:
    if scp := _SCP_ADDRESS.fullmatch(address):
        return scp[1].lower(), f"/{scp[2].lstrip('/')}"
    try:
        parts = urlsplit(address)
        return (parts.hostname, parts.path) if parts.hostname and parts.port != 0 else None
    except ValueError:
        return None
