"""The three ways to write a cast, and text with its casts to 64 bits taken out. Needs no parser."""

import re
from dataclasses import dataclass

CAST_EXAMPLES = '"static_cast<int64_t>", "(size_t)" or "int64_t()"'
WIDE_TYPE = r"(?:(?:std)?::)?(?:u?int64_t|size_t|ptrdiff_t|(?:unsigned )?long(?: long| int|_\w+)*)"

_TYPE = r"[A-Za-z_][\w:]{0,60}(?: long){0,2}"
_FORMS = {
    "static_cast<{type}>({value})": re.compile(rf"static_cast<({_TYPE})>", re.ASCII),
    "({type}){value}": re.compile(rf"\(({_TYPE})\)", re.ASCII),
    "{type}({value})": re.compile(r"([A-Za-z_][\w:]{0,60})\(\)", re.ASCII),
}
# `long` has 32 bits on Windows.
_NARROW = re.compile(
    r"(?:std::)?(?:u?int(?:(?:8|16|32)_t)?|unsigned(?: long)?|long|short|char|bool|float|double)"
)
_WIDE_CAST = re.compile(rf"(?:static_cast\s*<\s*|\(\s*)?{WIDE_TYPE}\s*[>)(]")
_ANY_CAST = re.compile(
    rf"static_cast\s*<[\w:\s]+>|\b{WIDE_TYPE}(?=\s*[({{)])"
    rf"|integral_constant<[\w:\s]+, 1>\{{\}}\s*\*|[\s(){{}}]"
)


@dataclass(frozen=True)
class Cast:
    form: str = "static_cast<{type}>({value})"
    type: str = "int64_t"

    @staticmethod
    def read(spelling: str) -> "Cast | None":
        for form, pattern in _FORMS.items():
            if (match := pattern.fullmatch(spelling)) and not _NARROW.fullmatch(match[1]):
                return Cast(form, match[1])
        return None

    def around(self, *, bracketed: bool) -> tuple[str, str]:
        """The text before and after an operand, which may bring brackets of its own."""
        form = self.form.replace("({value})", "{value}") if bracketed else self.form
        before, _, after = form.replace("{type}", self.type).partition("{value}")
        return before, after


def is_wide_cast(expression: str) -> bool:
    """Whether it begins with a cast to a type that is named like a 64-bit one."""
    return bool(_WIDE_CAST.match(expression))


def without_casts(expression: str) -> str:
    """Also without layout and brackets: the same for a product before and after its fix."""
    return _ANY_CAST.sub("", expression)
