"""Runs git so that a repository cannot run code, prompt or hang, and a token stays with its host."""

import base64
import hashlib
import io
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from bot.errors import UserError
from bot.github.host import Host, parse_full_name, token_from_environment
from rewriters.sources import MAX_FILE_BYTES

LOCAL_TIMEOUT = 120.0
NETWORK_TIMEOUT = 1800.0

_CONFIG = (
    ("core.hooksPath", os.devnull),
    ("core.fsmonitor", "false"),
    ("submodule.recurse", "false"),
    ("log.showSignature", "false"),
    ("color.ui", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("http.lowSpeedLimit", "1"),  # a transfer that stalls ends long before the time-out
    ("http.lowSpeedTime", "120"),
)
_ENVIRONMENT = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "GCM_INTERACTIVE": "never",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_LFS_SKIP_SMUDGE": "1",
}
# Set when we run inside a hook, these would point git at another repository; traces would log the token.
_UNWANTED_VARIABLE = re.compile(
    r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|PREFIX|\w*OBJECT_DIRECTOR\w+|TRACE\w*|CURL_VERBOSE)"
)
_SHOWS_DIFFS = frozenset({"blame", "diff", "diff-tree", "log", "show"})
_FROM_THE_SERVER = re.compile(
    r"rejected\]|returned error: \d|HTTP \d{3}|Empty reply|Failed to connect|Could not resolve"
    r"|Authentication failed|could not read Username|couldn't find remote ref|repository .* not found"
)
# Outranks the repository's own attributes, so the work tree holds the bytes of the blobs.
_RAW_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"


class GitError(UserError):
    """The message is one line. `output` is all that git said; neither holds a token."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output

    @property
    def is_remote(self) -> bool:
        """The server refused or was away, so nothing is wrong with the clone."""
        return _FROM_THE_SERVER.search(self.output) is not None


@dataclass(frozen=True)
class Remote:
    """A URL without credentials, and those that go with it."""

    url: str
    token: str | None = field(default=None, repr=False)
    user: str = field(default="x-access-token", repr=False)

    @classmethod
    def on(cls, host: Host, url: str, token: str | None) -> "Remote":
        return cls(url, token if host.serves(url) else None)

    @classmethod
    def named(cls, source: str) -> "Remote":
        """From OWNER/REPO or any git URL, as a user would type it."""
        if embedded := re.fullmatch(r"(https?://)([^/]*)@(.*)", source, re.IGNORECASE | re.DOTALL):
            scheme, credentials, rest = embedded.groups()
            user, colon, password = map(unquote, credentials.partition(":"))
            return cls(scheme + rest, password, user) if colon else cls(scheme + rest, user)
        host = Host.from_environment()
        full_name = parse_full_name(source)
        return cls.on(host, host.clone_url(full_name) if full_name else source, token_from_environment())

    @property
    def _basic(self) -> str:
        return base64.b64encode(f"{self.user}:{self.token}".encode()).decode()

    def config(self) -> list[tuple[str, str]]:
        if not self.token:
            return []
        return [
            ("credential.helper", ""),
            (f"http.{self.url}.extraHeader", ""),
            (f"http.{self.url}.extraHeader", f"Authorization: Basic {self._basic}"),
            # After a redirect git would send the header to the new host.
            (f"http.{self.url}.followRedirects", "false"),
        ]

    def redact(self, text: str) -> str:
        return text.replace(self._basic, "***").replace(self.token, "***") if self.token else text


def run_git(
    cwd: str | os.PathLike[str],
    *args: str,
    timeout: float | None = None,
    stdin: bytes = b"",
    remote: Remote | None = None,
    env: Mapping[str, str] | None = None,
) -> bytes:
    """Git's standard output, or GitError. Without `remote` there is no network, not even a lazy fetch.

    `status`, `add` and a `diff` of the work tree run the repository's clean filters: do not use them.
    """
    if not os.access(cwd, os.X_OK):  # GitPython would fall back to the current directory
        raise GitError(f"cannot enter {os.fspath(cwd)}")
    if args[0] in _SHOWS_DIFFS:
        args = (args[0], "--no-textconv", "--no-ext-diff", *args[1:])
    timeout = timeout or (NETWORK_TIMEOUT if remote else LOCAL_TIMEOUT)
    try:
        status, output, errors = _execute(cwd, args, {**_environment(remote), **(env or {})}, stdin, timeout)
    except subprocess.TimeoutExpired:
        raise GitError(f"git {args[0]} did not finish within {timeout:g} s") from None
    if status:
        said = errors.decode(errors="replace")
        said = remote.redact(said) if remote else said
        raise GitError(f"git {args[0]} failed: {_reason(said) or f'exit status {status}'}", said)
    return output


def git_text(cwd: str | os.PathLike[str], *args: str) -> str | None:
    """The answer to a question that git may have no answer to, such as an unset key."""
    try:
        return os.fsdecode(run_git(cwd, *args)).removesuffix("\n")
    except GitError:
        return None


@contextmanager
def temporary_clone(
    source: str | Remote, *, history: bool = False, borrow_from: Path | None = None
) -> Iterator[Path]:
    """The default branch of a URL or OWNER/REPO, byte for byte. `borrow_from` saves downloading."""
    remote = Remote.named(source) if isinstance(source, str) else source
    options = ["--quiet", "--no-checkout", "--single-branch", "--no-tags", "--template=", "--origin=origin"]
    if not history:
        options.append("--depth=1")
    if borrow_from:
        options.append(f"--reference-if-able={borrow_from}")
    with tempfile.TemporaryDirectory(prefix="int64bot-") as folder:
        root = Path(folder).resolve() / "checkout"
        try:
            run_git(Path.cwd(), "clone", *options, "--", remote.url, str(root), remote=remote)
        except GitError as error:
            raise GitError(f"cannot clone {remote.url}: {why_no_clone(error)}", error.output) from None
        if head_commit(root):
            check_out_head(root)
        yield root


def check_out_head(root: Path) -> None:
    """Makes the work tree hold the blobs of HEAD, byte for byte."""
    (root / ".git/info").mkdir(exist_ok=True)
    (root / ".git/info/attributes").write_text(_RAW_ATTRIBUTES)
    run_git(root, "read-tree", "--reset", "-u", "HEAD", timeout=NETWORK_TIMEOUT)


def check_out(root: Path, commit: str) -> None:
    run_git(root, "update-ref", "--no-deref", "HEAD", commit)
    check_out_head(root)


def head_commit(root: Path) -> str | None:
    return git_text(root, "rev-parse", "--verify", "--quiet", "HEAD^{commit}")


def is_ancestor(root: Path, ancestor: str, descendant: str) -> bool:
    """False too where this clone does not have `ancestor`."""
    return git_text(root, "merge-base", "--is-ancestor", ancestor, descendant) is not None


def holds_blob(file: Path, blob: str) -> bool:
    """Git may have checked it out with other line endings than it stores. A large file is only streamed."""
    with file.open("rb") as stream:
        if is_blob(stream, blob):
            return True
    is_small = file.stat().st_size <= MAX_FILE_BYTES
    return is_small and is_blob(io.BytesIO(file.read_bytes().replace(b"\r\n", b"\n")), blob)


def is_blob(stream: io.BufferedIOBase, blob: str) -> bool:
    header = b"blob %d\0" % stream.seek(0, os.SEEK_END)
    digest = hashlib.new("sha1" if len(blob) == 40 else "sha256", header, usedforsecurity=False)
    stream.seek(0)
    return hashlib.file_digest(stream, lambda: digest).hexdigest() == blob


def _environment(remote: Remote | None) -> dict[str, str]:
    config = [*_CONFIG, *(remote.config() if remote else ())]
    inherited = os.environ.get("GIT_CONFIG_COUNT", "")
    first = int(inherited) if inherited.isdecimal() else 0
    variables = {
        **_ENVIRONMENT,
        "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file" if remote else "none",
        "GIT_CONFIG_COUNT": str(first + len(config)),
    }
    for number, (key, value) in enumerate(config, first):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


def _execute(
    cwd: str | os.PathLike[str], args: tuple[str, ...], env: dict[str, str], stdin: bytes, timeout: float
) -> tuple[int, bytes, bytes]:
    try:
        from git import Git
    except ImportError:  # GitPython looks for git as it is imported
        raise GitError("git is not installed, or not on PATH") from None

    # GitPython can add to the environment, but not take from it.
    unset = [f"-u{name}" for name in os.environ if _UNWANTED_VARIABLE.fullmatch(name)]
    command = [*(["env", *unset] if unset else []), "git", *args]
    # In a session of its own, ssh finds no terminal to prompt on, and git's children end with it.
    running = Git(cwd).execute(
        command, as_process=True, istream=subprocess.PIPE, env=env, start_new_session=True
    )
    process = running.proc
    assert process is not None
    try:
        output, errors = process.communicate(stdin, timeout)
    except BaseException:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        raise
    return process.returncode, output, errors


def _reason(output: str) -> str:
    """The line of git's that says most: the server's own words, else the first error."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    for start in ("remote: error:", "! [", "ssh:", "error: RPC failed", "fatal:", "error:", ""):
        for line in lines:
            if line.startswith(start):
                return " ".join(re.sub(r"^(remote: |fatal: |error: |! )+", "", line).split())
    return ""


def why_no_clone(error: GitError) -> str:
    if re.search("could not read Username|Authentication failed", error.output):
        return "no such repository, or the token is missing, wrong or has no access to it"
    if "returned error: 30" in error.output:
        return "it has moved; give its new address"
    return re.sub(r"^git [\w-]+ failed: (unable to access '.*?': )?", "", str(error))
