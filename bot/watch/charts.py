"""The coordinates of the digest's charts."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

WIDTH, LEFT, RIGHT = 900, 56, 60
_TOP, _LINE_HEIGHT, _BARS_AXIS, _BAR_HEIGHT = 12, 110, 178, 32
_MOST_LABELS = 6


def trend_chart(trend: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """A line of what is open. Under it, on a scale of their own, new findings go up and fixed ones down."""
    totals: list[int] = [run["new"] + run["open"] for run in trend]
    step: int = 10 ** int(math.log10(max(max(totals) - min(totals), 10)))
    low, high = min(totals) // step * step, (max(totals) // step + 1) * step
    # What a first scan finds is no change in the code, and would dwarf every other bar.
    new = [run["new"] - run["first_scan"] for run in trend]
    most: int = max(1, *new, *(run["fixed"] for run in trend))
    gap = (WIDTH - LEFT - RIGHT) / len(trend)
    every = math.ceil(len(trend) / _MOST_LABELS)
    one_day = len({run["started_at"][:10] for run in trend[::every]}) < len(trend[::every])

    def height(total: float) -> float:
        return round(_TOP + _LINE_HEIGHT * (high - total) / (high - low), 1)

    def bar(count: int) -> float:
        return round(max(2, _BAR_HEIGHT * count / most), 1) if count else 0

    points = [
        {
            **run,
            "total": total,
            "x": round(LEFT + gap * (index + 0.5), 1),
            "y": height(total),
            "added": added,
            "up": bar(added),
            "down": bar(run["fixed"]),
            "label": _label(run["started_at"], one_day) if (len(trend) - 1 - index) % every == 0 else "",
        }
        for index, (run, total, added) in enumerate(zip(trend, totals, new, strict=True))
    ]
    return {
        "points": points,
        "ticks": [(height(value), value) for value in (low, (low + high) // 2, high)],
        "left": LEFT,
        "right": WIDTH - RIGHT,
        "width": WIDTH,
        "axis": _BARS_AXIS,
        "bar_width": round(min(gap * 0.6, 18), 1),
    }


def sparkline(values: Sequence[int], width: int = 80, height: int = 18) -> str:
    """SVG points. Empty for a single run."""
    if len(values) < 2:
        return ""
    low, span = min(values), max(values) - min(values)
    shares = [(value - low) / span if span else 0.5 for value in values]
    return " ".join(
        f"{width * index / (len(values) - 1):.1f},{height * (1 - share):.1f}"
        for index, share in enumerate(shares)
    )


def _label(moment: str, with_time: bool) -> str:
    return moment[5:16].replace("T", " ") if with_time else moment[:10]
