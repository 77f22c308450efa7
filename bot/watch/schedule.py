"""When a watch list is due."""

import re
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from croniter import croniter

_FIELDS = ("minute", "hour", "day of the month", "month", "day of the week")
_NAMED = ("@hourly", "@daily", "@weekly", "@monthly")


@dataclass(frozen=True)
class Schedule:
    cron: str = "@daily"
    zone: str = "UTC"

    def next_after(self, moment: float) -> float:
        start = datetime.fromtimestamp(moment, ZoneInfo(self.zone))
        times = croniter(self.cron, start)
        due = float(times.get_next(float))
        # When the clocks go back, an hour comes twice. As in cron, a named hour means the first of them.
        while not self._is_hourly and datetime.fromtimestamp(due, start.tzinfo).fold:
            due = float(times.get_next(float))
        return due

    @property
    def _is_hourly(self) -> bool:
        return bool(croniter.expand(self.cron)[0][1] == ["*"])


def read_cron(value: object) -> str:
    parts = value.split() if isinstance(value, str) else []
    if len(parts) == 1 and parts[0].lower() in _NAMED:
        return parts[0].lower()
    if len(parts) != len(_FIELDS):
        raise ValueError(
            f'must be five cron fields, such as "0 6 * * 1", or one of {", ".join(_NAMED)}; not {value!r}'
        )
    for place, (part, name) in enumerate(zip(parts, _FIELDS, strict=True)):
        alone = [*"*" * place, part, *"*" * (len(parts) - place - 1)]
        # croniter's R is another random value each time that it is asked, so a run would soon be due.
        if not croniter.is_valid(" ".join(alone)) or re.search(r"\bR\b", part, re.IGNORECASE):
            raise ValueError(f"{value!r} has {part!r} for the {name}, which cron does not take")
    try:
        Schedule(" ".join(parts)).next_after(0)
    except ValueError:
        raise ValueError(f"{value!r} names a day that never comes") from None
    return " ".join(parts)


def read_zone(value: object) -> str:
    try:
        return ZoneInfo(str(value)).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f'must be a zone such as "UTC" or "Europe/Paris", not {value!r}') from None
