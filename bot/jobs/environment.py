"""The operator's settings: the environment, over the credentials that `app create` stored."""

import fcntl
import json
import os
import re
import secrets
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from bot.errors import UserError
from bot.github.host import TOKEN_VARIABLES, Host, token_from_environment

MIB = 2**20
CREDENTIALS_FILE = "app.json"
_SECRET_VARIABLES = (
    "INT64BOT_WEBHOOK_SECRET",
    "INT64BOT_OPERATOR_TOKEN",
    "INT64BOT_DATABASE_URL",
    "INT64BOT_PRIVATE_KEY_FILE",
    "INT64BOT_APP_FILE",
    *TOKEN_VARIABLES,
)


@dataclass(frozen=True)
class Limits:
    """For one job."""

    seconds: int = 900
    memory_bytes: int = 4096 * MIB
    clone_bytes: int = 4096 * MIB
    niceness: int = 0


_Count = Annotated[int, Field(ge=1, lt=10**9)]
_Amount = Annotated[int, Field(ge=0, lt=10**9)]


class _Numbers(BaseModel):
    """Each is the variable of that name, after INT64BOT_."""

    job_seconds: _Count = Limits.seconds
    job_memory_mib: _Count = Limits.memory_bytes // MIB
    clone_mib: _Count = Limits.clone_bytes // MIB
    cache_mib: _Amount = 20_480
    concurrency: _Count = 2
    settle_seconds: _Amount = 1
    shutdown_seconds: _Amount = 20
    sweep_seconds: _Count = 3600
    takeover_seconds: Annotated[int, Field(ge=3, lt=10**9)] = 60


@dataclass(frozen=True)
class Credentials:
    app_id: str
    private_key: str = field(repr=False)
    webhook_secret: str = field(repr=False)


class Config(_Numbers):
    host: Host
    credentials: Credentials | None  # without the App's, only watch lists are served
    token: str | None = Field(repr=False)  # the operator's own, for watch lists
    database_url: str = Field(repr=False)
    data_dir: Path
    forks: frozenset[str]  # lower-case names of the forks to serve
    niceness: int = 0

    @property
    def limits(self) -> Limits:
        return Limits(self.job_seconds, self.job_memory_mib * MIB, self.clone_mib * MIB, self.niceness)

    @property
    def clones(self) -> Path:
        return self.data_dir / "clones"


def load_config(app: Literal["needed", "if set", "unused"] = "needed") -> Config:
    folder, numbers = data_dir(), _numbers()
    stored = _stored_credentials(_credentials_file(folder, used=app != "unused"))
    return Config(
        credentials=None if app == "unused" else _credentials(stored, needed=app == "needed"),
        host=Host(stored["api_url"]) if stored and not _variable("API_URL") else Host.from_environment(),
        token=token_from_environment(),
        database_url=database_url(),
        data_dir=folder,
        **numbers.model_dump(),
        forks=frozenset(_variable("FORKS").lower().replace(",", " ").split()),
    )


def _credentials_file(folder: Path, used: bool) -> Path:
    if not (used and (named := _variable("APP_FILE"))):
        return folder / CREDENTIALS_FILE
    if not os.path.isfile(named):
        raise UserError("INT64BOT_APP_FILE names no file; it takes the app.json that `app create` stored")
    return Path(named)


def _credentials(stored: Mapping[str, str], needed: bool) -> Credentials | None:
    key_file = _variable("PRIVATE_KEY_FILE")
    given = {
        "APP_ID": _variable("APP_ID") or stored.get("app_id", ""),
        "PRIVATE_KEY_FILE": _read_key(key_file) if key_file else stored.get("private_key", ""),
        "WEBHOOK_SECRET": _variable("WEBHOOK_SECRET") or stored.get("webhook_secret", ""),
    }
    if not (needed or any(given.values())):
        return None
    # Only the webhook has a use for its secret.
    wanted = given if needed else ("APP_ID", "PRIVATE_KEY_FILE")
    if missing := [f"INT64BOT_{name}" for name in wanted if not given[name].strip()]:
        raise UserError(f"set {', '.join(missing)}, or run `int64bot app create`")
    if not re.fullmatch(r"[0-9]{1,18}", given["APP_ID"]):
        raise UserError("INT64BOT_APP_ID must be the App's number, not its name or client id")
    return Credentials(given["APP_ID"], given["PRIVATE_KEY_FILE"], given["WEBHOOK_SECRET"])


def data_dir() -> Path:
    default = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share", "int64bot")
    return Path(os.path.abspath(os.path.expanduser(_variable("DATA_DIR") or default)))


def database_url() -> str:
    return _variable("DATABASE_URL") or f"sqlite:///{data_dir() / 'int64bot.sqlite'}"


def make_data_dir(folder: Path) -> None:
    """It holds credentials and private code, so it is its owner's alone."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(f"cannot write in {folder}: {error.strerror}; set INT64BOT_DATA_DIR") from None


def operator_token(folder: Path) -> str:
    """Unless one is set, it is made at the first start and kept in the data directory."""
    if token := _variable("OPERATOR_TOKEN"):
        return token
    file = folder / "operator-token"
    with open(file, "a+", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)  # processes that start together must agree
        if not file.read_text().strip():
            stream.write(secrets.token_urlsafe(32) + "\n")
    return file.read_text().strip()


def drop_secret_variables() -> None:
    """So that no job's process inherits them."""
    for name in _SECRET_VARIABLES:
        os.environ.pop(name, None)


def store_credentials(file: Path, host: Host, app_id: str, private_key: str, webhook_secret: str) -> None:
    fields = {"version": 1, "api_url": host.api_url, "app_id": app_id, "private_key": private_key}
    text = json.dumps({**fields, "webhook_secret": webhook_secret}, indent=2) + "\n"
    # Whole or not at all, and at no moment readable by others.
    descriptor, draft = tempfile.mkstemp(dir=file.parent)  # mode 600
    with open(descriptor, "w") as stream:
        stream.write(text)
        stream.flush()
        os.fsync(descriptor)
    os.replace(draft, file)


def _stored_credentials(file: Path) -> dict[str, str]:
    if not file.exists():
        return {}
    try:
        data = json.loads(file.read_bytes())
        if data["version"] != 1:
            raise UserError(f"{file} was written by a newer int64bot")
        return {key: str(data[key] or "") for key in ("api_url", "app_id", "private_key", "webhook_secret")}
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{file} is damaged: restore it, or remove it and set the variables") from None


def _read_key(name: str) -> str:
    try:
        return Path(name).read_text(errors="replace")
    except OSError as error:
        # The value is not repeated: people put the key itself there.
        raise UserError(
            f"cannot read the file that INT64BOT_PRIVATE_KEY_FILE names: {error.strerror}"
        ) from None


def _variable(name: str) -> str:
    return os.environ.get(f"INT64BOT_{name}", "").strip()


def _numbers() -> _Numbers:
    given = {name: text for name in _Numbers.model_fields if (text := _variable(name.upper()))}
    try:
        return _Numbers.model_validate(given)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        least = _Numbers.model_json_schema()["properties"][name]["minimum"]
        raise UserError(
            f"INT64BOT_{name.upper()} must be a whole number from {least} on, not {given[name]!r}"
        ) from None
