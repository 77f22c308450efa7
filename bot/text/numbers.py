"""Numbers as people read them."""

import re
from collections.abc import Sequence
from fractions import Fraction

A_SIZE = "a whole number from 1 to 2^63 - 1"

# As context lengths are spoken of, `128k` is 131,072. That is the safer reading of a limit too.
_SCALES = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([,_][0-9]{3})+")
_SIZE = re.compile(
    r"([0-9]{1,19}(?:\.[0-9]{1,19})?(?:e\+?[0-9]{1,2})?) ?([kmg]?)|2 ?(?:\^|\*\*) ?([0-9]{1,2})"
)
_UNITS = (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10))


def read_size(text: str) -> int | None:
    """From `131072`, `131,072`, `1e6`, `128k` or `2**17`. Not `8.000`, which may be 8 or 8,000."""
    found = _SIZE.fullmatch(re.sub("[,_]", "", text) if _GROUPED.fullmatch(text) else text.lower())
    if not found or re.search(r"\.[0-9]{3}$", text):
        return None
    number = Fraction(2 ** int(found[3])) if found[3] else Fraction(found[1]) * _SCALES[found[2]]
    return int(number) if number.denominator == 1 and number < 2**63 else None


def thousands(number: int) -> str:
    return f"{number:,}"


def gib(size_bytes: int) -> str:
    """`4 GiB`, `16.02 GiB`. Below 1 GiB and from 1,024 GiB on, the unit follows the size."""
    for unit, scale in _UNITS:
        if size_bytes >= scale:
            return f"{size_bytes / scale:,.2f}".rstrip("0").rstrip(".") + f" {unit}"
    return counted(size_bytes, "byte")


def counted(number: int, noun: str) -> str:
    """`1 file`, `2 files`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[str]) -> str:
    """`a, b, c and 2 more`."""
    return ", ".join(items[:3]) + f" and {len(items) - 3:,} more" * (len(items) > 3)
