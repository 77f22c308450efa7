"""Numbers as people read them."""

_UNITS = (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10))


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
