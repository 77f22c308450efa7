"""What the compiler said of a patch."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from rewriters.findings import Finding, Span


class Status(StrEnum):
    """From the worst to the best."""

    BROKEN = "broken"
    REFUTED = "refuted"
    CONFIRMED = "confirmed"
    NOT_CHECKABLE = "not-checkable"

    @property
    def rejects(self) -> bool:
        return self in (Status.BROKEN, Status.REFUTED)


class Resources(NamedTuple):
    registers: int
    spill_bytes: int


@dataclass(frozen=True, order=True)
class Product:
    """A multiplication or a left shift, where it stands before the patch."""

    path: str
    span: Span
    function: str
    expression: str


@dataclass(frozen=True)
class Check:
    """One compilation's word on one finding."""

    finding: Finding
    status: Status
    reason: str = ""  # `code` stands in backticks
    compiler: str = ""
    compiled: bool = False  # to machine code, with the patch
    before: Resources | None = None
    after: Resources | None = None
    unaccounted: tuple[Product, ...] = ()  # in all of the compiled kernel; see `unaccounted.py`
    warnings: tuple[str, ...] = ()  # that the patch adds to its translation unit


@dataclass(frozen=True)
class Unchanged:
    """A kernel of a mended operation in which nothing was found. It is compiled for `unaccounted` alone."""

    path: str
    line: int
    function: str
    beside: Finding  # its operation's first
    reason: str = ""  # why it was not checked, or not to the end
    unaccounted: tuple[Product, ...] = ()


@dataclass(frozen=True)
class KernelResult:
    path: str
    function: str
    checks: tuple[Check, ...]  # one a finding; the first speaks for the kernel
    unaccounted: tuple[Product, ...] = ()  # in any kernel that was compiled for it
    unchanged: tuple[Unchanged, ...] = ()  # of the operations that fail first in this kernel

    @property
    def verdict(self) -> Check:
        return self.checks[0]

    @property
    def confirmed(self) -> int:
        return sum(check.status is Status.CONFIRMED for check in self.checks)

    @property
    def compiled(self) -> bool:
        return any(check.compiled for check in self.checks)

    @property
    def warnings(self) -> list[str]:
        return sorted({warning for check in self.checks for warning in check.warnings})


@dataclass(frozen=True)
class Toolchain:
    python: str  # the one that has the project's packages
    architecture: int = 90
    seconds: int = 120  # for one kernel, one file or one run
    jobs: int = 1
    compile_commands: Path | None = None
    nvcc_flags: tuple[str, ...] = ()
    machine_code: bool = True  # else Triton stops at its first IR, and C++ is not built
    build_root: Path | None = None  # the checkout that those two speak of, where that is not the scanned one


@dataclass(frozen=True)
class Widths:
    """The bits of each product, by its number, in every place where the compiler met it."""

    before: Mapping[int, Collection[int]]
    after: Mapping[int, Collection[int]]

    def judge(self, number: int, unseen: str) -> tuple[Status, str]:
        before, after = self.before.get(number), self.after.get(number)
        if not before or not after:
            return Status.NOT_CHECKABLE, unseen
        if not any(0 < bits <= 32 for bits in before):
            if 0 in before:
                return Status.NOT_CHECKABLE, "a factor's type is not known, and was taken for a float"
            return Status.REFUTED, "the multiplication is 64-bit without the patch"
        if any(0 < bits <= 32 for bits in after):
            return Status.BROKEN, "the multiplication is still 32-bit"
        return Status.CONFIRMED, ""


def by_kernel(checks: Iterable[Check], unchanged: Collection[Unchanged] = ()) -> list[KernelResult]:
    """Of several checks of one finding, one that breaks outweighs the rest; then one that confirms."""
    order = [Status.BROKEN, Status.CONFIRMED, Status.REFUTED, Status.NOT_CHECKABLE]
    best: dict[Finding, Check] = {}
    unaccounted: dict[tuple[str, str], set[Product]] = {}
    for check in sorted(checks, key=lambda check: (order.index(check.status), not check.compiled)):
        best.setdefault(check.finding, check)
        unaccounted.setdefault((check.finding.path, check.finding.function), set()).update(check.unaccounted)
    kernels: dict[tuple[str, str], list[Check]] = {}
    for check in sorted(best.values(), key=lambda c: (list(Status).index(c.status), not c.compiled)):
        kernels.setdefault((check.finding.path, check.finding.function), []).append(check)
    results = []
    for key, each in kernels.items():
        beside = tuple(other for other in unchanged if (other.beside.path, other.beside.function) == key)
        products = unaccounted[key].union(*(other.unaccounted for other in beside))
        results.append(KernelResult(*key, tuple(each), tuple(sorted(products)), beside))
    return sorted(results, key=lambda result: (result.path, min(c.finding.span for c in result.checks)))
