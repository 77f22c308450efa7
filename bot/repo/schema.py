"""What a settings file may hold, and how a mistake is put. Import it late: pydantic is slow to load."""

from collections.abc import Callable, Collection, Mapping
from decimal import Decimal
from functools import cache
from typing import Annotated, Any

from pathspec import GitIgnoreSpec
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    WrapValidator,
    with_config,
)
from pydantic_core import ErrorDetails, PydanticCustomError
from typing_extensions import TypedDict

from bot.text.names import did_you_mean
from bot.text.numbers import A_SIZE, read_size
from rewriters.cuda.casts import CAST_EXAMPLES, Cast
from rewriters.findings import RULES, Confidence


def must_be(wanted: str, test: Callable[[Any], object] = lambda value: True) -> WrapValidator:
    """Puts any fault of the value in the words of the manual."""

    def check(value: object, validate: Callable[[object], object]) -> object:
        try:
            if test(valid := validate(value)):
                return valid
        except ValidationError:
            pass
        raise PydanticCustomError("must_be", "{wanted}", {"wanted": wanted})

    return WrapValidator(check)


def _key(is_known: Callable[[str], bool]) -> AfterValidator:
    def check(key: str) -> str:
        if not is_known(key):
            raise PydanticCustomError("extra_forbidden", "unknown key")
        return key

    return AfterValidator(check)


def _patterns(patterns: list[str]) -> tuple[str, ...]:
    for pattern in patterns:
        if "\\" in pattern:
            raise ValueError(f"has `{pattern}`; write paths with `/`")
        try:
            GitIgnoreSpec.from_lines([pattern])
        except Exception as error:  # pathspec lets the errors of `re` through, beside its own
            raise ValueError(f"has `{pattern}`, which is not a valid pattern") from error
    return tuple(pattern.removeprefix(".") if pattern.startswith("./") else pattern for pattern in patterns)


def _size(value: object) -> int | None:
    return read_size(str(value))


_WHOLE = must_be(A_SIZE)
# TOML puts a key that is appended to the file into the last table, and these take any name.
_SizeName = Annotated[str, _key(lambda name: not _home_of(name))]
Positive = Annotated[int, Field(gt=0, lt=2**63), _WHOLE]
OneLine = Annotated[str, Field(pattern=r"^[^\x00-\x1f\x7f-\x9f\u2028\u2029]*$"), must_be("one line of text")]
_Switch = Annotated[bool, must_be("true or false")]
_Patterns = Annotated[
    list[str], must_be('a list of path patterns, such as ["src/ops"]'), AfterValidator(_patterns)
]


@with_config(ConfigDict(extra="forbid"))
class PullRequestTable(TypedDict, total=False):
    title_prefix: OneLine
    sign_off: _Switch
    max_files: Positive
    max_open: Positive
    add_tests: _Switch


@with_config(ConfigDict(extra="forbid"))
class ScanTable(TypedDict, total=False):
    """What a watch list may set too."""

    include: _Patterns
    exclude: _Patterns
    rules: dict[Annotated[str, _key(lambda name: name in RULES)], _Switch]
    sizes: dict[_SizeName, Annotated[int, BeforeValidator(_size), _WHOLE]]
    limits: dict[_SizeName, Annotated[int, BeforeValidator(_size), Field(gt=0), _WHOLE]]
    gpu_memory_gib: Positive
    line_length: Positive
    cpp_cast: Annotated[
        str, must_be(f"a cast to 64 bits, such as {CAST_EXAMPLES}", lambda c: Cast.read(c) is not None)
    ]
    pull_request: PullRequestTable


class SettingsTable(ScanTable, total=False):
    confidence: Annotated[str, AfterValidator(Confidence), must_be('"high", "medium" or "low"')]
    review: _Switch
    dashboard: _Switch


def validated(table: type, data: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that are given, checked. Raises ValueError, with the first mistake in one line."""
    try:
        return _adapter(table).validate_python(data, strict=True)
    except ValidationError as error:
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise ValueError(_explained(first, table.__annotations__)) from None


@cache
def _adapter(table: type) -> TypeAdapter[dict[str, Any]]:
    return TypeAdapter(table)


def _explained(error: ErrorDetails, top: Collection[str]) -> str:
    *tables, last = (str(part) for part in error["loc"] if part != "[key]")
    key, value = ".".join([*tables, last]), error["input"]
    if error["type"] == "extra_forbidden":
        inner = {"pull_request": PullRequestTable.__annotations__, "rules": RULES}
        known = list(inner.get(tables[0], ()) if tables else top)
        home = _home_of(last)
        advice = f"; it belongs {home}" if home else f"; the keys are {', '.join(known)}"
        return f"unknown key `{key}`{did_you_mean(last, known) or advice}"
    if error["type"] == "value_error":
        return f"`{key}` {error['ctx']['error']}"
    if tables in (["sizes"], ["limits"]) and isinstance(value, dict):
        return f"`{key}` is a table; write a name with a dot in quotes"
    wanted = error["msg"] if error["type"] == "must_be" else f"a table, [{key}]"
    found = str(value).lower() if isinstance(value, bool | Decimal) else repr(value)
    return f"`{key}` must be {wanted}, not {found if len(found) < 60 else found[:56] + ' ...'}"


def _home_of(key: str) -> str:
    if key in SettingsTable.__annotations__:
        return "above the first [table]"
    return "under [pull_request]" if key in PullRequestTable.__annotations__ else ""
