"""What to say of a name that matches nothing."""

import difflib
from collections.abc import Iterable


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """To end the sentence with. Empty where none is near."""
    by_case, wanted = {_plain(each): each for each in sorted(known)}, _plain(name)
    longer = sorted((each for each in by_case if wanted in each), key=len) if len(name) > 3 else []
    close = difflib.get_close_matches(wanted, by_case, n=1, cutoff=0.8 if longer else 0.6) or longer
    return f"; did you mean `{by_case[close[0]]}`?" if close else ""


def _plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")
