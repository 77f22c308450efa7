"""Guesses from its place and its name whether an operation is one that users call."""

import re

_TEST = re.compile(r"(?i)(^|[/_.])(tests?|bench|benchmarks?|conftest)([/_.]|$)")
_ASIDE = re.compile(
    r"(?i)(^|[/_.])(experimental|contrib|legacy|deprecated|examples?|tutorials?|samples?|backends?|tools)([/_.]|$)"
)


def is_test(path: str, name: str) -> bool:
    return bool(_TEST.search(path.rpartition("/")[2]) or _TEST.match(name))


def is_aside(path: str) -> bool:
    """Experimental code, an example or a second back end."""
    return bool(_ASIDE.search(path) or _TEST.search(path))
