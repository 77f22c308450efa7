"""Checks what `serve` needs, and says what to do about each thing that is wrong."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from bot.errors import UserError
from bot.github.app import DASHBOARD_EVENTS, DASHBOARD_PERMISSIONS, EVENTS, PERMISSIONS, App
from bot.github.client import GitHubError
from bot.jobs import database
from bot.jobs.environment import CREDENTIALS_FILE, data_dir, database_url, load_config, make_data_dir
from bot.repo.git import run_git
from bot.text.numbers import counted

OLDEST_GIT = (2, 31)  # takes its configuration, and so the token, from the environment
_LEVELS = (None, "read", "write", "admin")


def examine() -> Iterator[tuple[str, bool, str]]:
    """Each subject, whether it is well, and the detail."""

    @cache
    def app() -> App:
        config = load_config()
        assert config.credentials
        return App(config.host, config.credentials.app_id, config.credentials.private_key)

    described = cache(lambda: _describe(app()))
    credentials = _try("credentials", lambda: _credentials(app(), described()))
    yield credentials
    if credentials[1]:
        yield _try("permissions", lambda: _permissions(described()))
        yield _try("installations", lambda: _installations(app()))
    yield _try("database", _database)
    yield _try("git", _git)


def _try(subject: str, check: Callable[[], str]) -> tuple[str, bool, str]:
    try:
        return subject, True, check()
    except (UserError, OSError) as error:
        return subject, False, str(error)


def _describe(app: App) -> Any:
    try:
        return app.describe()
    except GitHubError as error:
        if error.status in (401, 404):
            raise UserError(
                f"{app.host.name} refused App {app.id}: check the id, the key and the clock"
            ) from None
        raise


def _credentials(app: App, described: Any) -> str:
    file = data_dir() / CREDENTIALS_FILE
    if file.exists() and file.stat().st_mode & 0o077:
        raise UserError(f"others can read the App's key; run `chmod 600 {file}`")
    return f"App {app.id}, {described['slug']}, on {app.host.name}"


def _permissions(described: Any) -> str:
    def missing(permissions: Mapping[str, str], events: Sequence[str]) -> str:
        unheard = [f"the {event} event" for event in events if event not in described["events"]]
        return ", ".join(_lacking(described["permissions"], permissions) + unheard)

    if lacking := missing(PERMISSIONS, EVENTS):
        raise UserError(f"add {lacking} in the App's settings")
    if lacking := missing(DASHBOARD_PERMISSIONS, DASHBOARD_EVENTS):
        return f"all that is needed; for the dashboard issue, add {lacking}"
    spare = sorted(described["permissions"].keys() - PERMISSIONS.keys())
    return f"all there; it does not need {', '.join(spare)}" if spare else "all there, and no others"


def _installations(app: App) -> str:
    installations = app.installations()
    for installation in installations:
        if lacking := _lacking(installation["permissions"]):
            account = (installation["account"] or {}).get("login", installation["id"])
            raise UserError(f"{account} has yet to accept {', '.join(lacking)}")
    suspended = sum(bool(installation["suspended_at"]) for installation in installations)
    return f"{counted(len(installations), 'installation')}, {suspended} suspended"


def _lacking(granted: Mapping[str, str], wanted: Mapping[str, str] = PERMISSIONS) -> list[str]:
    return [
        f"{name}: {level}"
        for name, level in wanted.items()
        if granted.get(name) not in _LEVELS[_LEVELS.index(level) :]
    ]


def _database() -> str:
    make_data_dir(data_dir())
    with database.opened(database_url()) as engine:
        return f"{engine.url.database}, schema {len(database.MIGRATIONS)}"


def _git() -> str:
    version = run_git(".", "version").decode().strip()
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        raise UserError(f"{version} is too old; install {'.'.join(map(str, OLDEST_GIT))} or later")
    return version
