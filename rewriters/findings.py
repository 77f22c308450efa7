"""The plain data that the analysis hands out. Paths are POSIX, relative to the source tree's root."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

GIB = 2**30
NOT_WHOLE = "cannot be mended whole"  # in the reason of a finding that only its operation holds back
ONE_AXIS = re.compile(r"\S+ <=? 2\*\*3[12]")  # a limit on one size alone
UNUSUAL = 1000  # the rarity of an overflow whose sizes have one reason not to occur together
REMOTE = UNUSUAL**2  # with two, no ordinary workload is likely to meet it

RULES: Mapping[str, str] = {
    "triton-offset-overflow": "A Triton kernel computes an offset in 32 bits that can pass 2^31",
    "cuda-offset-overflow": "CUDA or HIP code computes an offset in 32 bits that can pass 2^31",
    "cuda-size-overflow": "Host code computes a size in 32 bits that can pass 2^31",
    "cuda-narrow-size": "A 64-bit size is stored in a 32-bit field",
    "triton-block-mask": "A mask compares the index within a block with the whole extent",
    "triton-arange-size": "The extent of a `tl.arange` is zero or not a power of two",
    "triton-block-too-large": "One block is as wide as a vocabulary",
}


class Family(StrEnum):
    """Fixes of different families never share a pull request."""

    OVERFLOW = "overflow"  # fixed by casts, which change no result that was right
    BLOCKS = "blocks"  # fixed by masks, padding and guards, which change what a kernel does


class Confidence(StrEnum):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"

    def at_least(self, other: "Confidence") -> bool:
        order = list(Confidence)
        return order.index(self) <= order.index(other)


class Shape(StrEnum):
    """Where the large factor of a product comes from."""

    PROGRAM_ID = "pid*stride"
    LOADED = "loaded*stride"
    TILE = "arange*stride"
    LOOP = "loop*stride"
    FLAT_INDEX = "flat-index"
    ARGUMENTS = "arg*arg"


class Origin(StrEnum):
    """Who chose the value of a size in a worked example."""

    ASSUMED = "assumed"
    SETTINGS = "settings"
    TABLE = "table"
    SOURCE = "source"  # written in the kernel, its launch or its autotune configs; only in a Misfit


class Basis(StrEnum):
    """How much of a threshold the source bears out. No more than that is put to a maintainer."""

    SIZES = "sizes"  # each size that matters has a known meaning, or is the user's
    CONDITION = "condition"  # which holds, though the values of its sizes are guesses
    LIMIT = "limit"  # only that the offset or the size passes what its type holds


@dataclass(frozen=True, order=True)
class Span:
    """Lines and columns start at 1. Columns count characters, and the end column is exclusive."""

    line: int
    column: int
    end_line: int
    end_column: int


@dataclass(frozen=True, order=True)
class Location:
    path: str
    line: int


@dataclass(frozen=True)
class Size:
    name: str
    value: int
    origin: Origin


@dataclass(frozen=True)
class Edge:
    """The smallest size at which the product reaches `2**bits`, with the other sizes as in the example."""

    bits: int  # 31: the sign flips. 32: the value wraps past zero.
    size: int  # of Threshold.quantity
    index: int  # the largest value of the index factor at that size
    tensor_bytes: int


@dataclass(frozen=True)
class Example:
    """`index × stride = true_value`, which 32-bit arithmetic turns into `wrapped_value`.

    The two are equal where the sizes that the user gave are too small to overflow.
    """

    index: int
    stride: int
    true_value: int
    wrapped_value: int
    tensor_bytes: int


@dataclass(frozen=True)
class Threshold:
    condition: str  # in the host code's names: "(batch * seq_len - 1) * heads * head_dim >= 2**31"
    quantity: str  # the size that grows: "batch * seq_len", or "q_len = k_len"
    unit: str  # what it counts, plural: "rows"
    edges: tuple[Edge, ...]  # never empty; the first is where the kernel starts to fail
    example: Example
    sizes: tuple[Size, ...]
    element_bytes: int
    element_bytes_known: bool  # false where the source names no dtype and the table's default is used
    rarity: float = 1.0  # the first failing size over a large workload's: the lower, the sooner it is met
    failing: "Threshold | None" = None  # where the user's sizes still fit: the same, grown until it fails
    basis: Basis = Basis.SIZES
    roughly: str = ""  # a long condition without its rounding and its lesser terms
    tensor: str = ""  # into which it is an offset, if it is one
    is_term: bool = True  # false where it is divided on its way, so that no tensor need be as large
    factors: frozenset[str] = frozenset()  # the sizes that it grows with
    # Its share of the limit, with its factors at one size; 0 where its bound is not to be trusted.
    load: float = 0
    untyped: str = ""  # the tensor that its index is loaded from, if that may be 64-bit already
    ends_unsigned: bool = False  # a signed product in an unsigned sum: undefined, and sure to fail from 2^32

    @property
    def growing(self) -> list[str]:
        """The names in `quantity`."""
        whole = any(size.name == self.quantity for size in self.sizes)
        return [self.quantity] if whole else re.split(" [*=] ", self.quantity)

    def precedes(self, other: "Threshold") -> bool:
        """`batch * rows * width` fails before `rows * width`, however unusual its own example is."""
        is_outer = self.tensor == other.tensor != "" and len(self.factors) > len(other.factors)
        is_larger = self.factors >= other.factors and self.load > 1.5 * other.load > 0
        is_told = self.basis is not Basis.LIMIT or other.basis is Basis.LIMIT
        return is_told and (is_larger or (is_outer and self.load > 0))

    @property
    def evidence(self) -> "Threshold":
        """With an example that overflows."""
        return self.failing or self


@dataclass(frozen=True)
class Misfit:
    """The sizes at which a block of lanes does not fit its extent. In prose, `code` stands in backticks."""

    condition: str  # "heads % BLOCK_H != 0"
    case: str  # one that fails, in short: "heads = 12, BLOCK_H = 8"
    consequence: str  # in that case: "the last block runs 4 past the end"
    remedy: str  # "compare the absolute index"
    sizes: tuple[Size, ...]
    fits: tuple[int, ...] = ()  # two nearby values of the first size at which nothing fails, if known


@dataclass(frozen=True, order=True)
class Edit:
    """Puts `prefix` and `suffix` around the text at `span`, or puts `replacement` in its place."""

    path: str
    span: Span
    prefix: str = ""
    suffix: str = ""
    replacement: str = ""
    # The places of types. The edit is left out where another one replaces any of them.
    spared_by: tuple[tuple[str, Span], ...] = field(default=(), compare=False)

    def splices(self) -> Iterator[tuple[Span, str]]:
        """The same edit as plain replacements. An empty span is an insertion."""
        at = self.span
        if self.replacement:
            yield at, self.replacement
        if self.prefix:
            yield Span(at.line, at.column, at.line, at.column), self.prefix
        if self.suffix:
            yield Span(at.end_line, at.end_column, at.end_line, at.end_column), self.suffix


def together(edits: Iterable[Edit]) -> list[Edit]:
    """The edits of several plans, each once and in order, without those that others make needless."""
    distinct = set(edits)
    retyped = {(edit.path, edit.span) for edit in distinct if edit.replacement and not edit.spared_by}
    return sorted(edit for edit in distinct if retyped.isdisjoint(edit.spared_by))


@dataclass(frozen=True)
class Plan:
    """The edits that make one expression 64-bit, or why none are safe."""

    edits: tuple[Edit, ...] = ()
    objection: str = ""
    needless: str = ""  # why 64 bits would gain nothing, so that it is a limit
    hands_on: bool = False  # the edits reach into a function that takes the value
    limits: tuple[str, ...] = ()  # of values on the way that stay 32-bit


@dataclass(frozen=True)
class Finding:
    """One open obligation, or one block that does not fit.

    Its edits are safe alone, and with those of any other findings. Only a whole operation's are a cure.
    """

    rule: str
    path: str
    span: Span
    function: str
    expression: str  # on one line
    confidence: Confidence
    fingerprint: str
    shape: Shape
    threshold: Threshold | Misfit  # both have `condition` and `sizes`
    launch: Location | None = None
    guesses: tuple[str, ...] = ()  # why the confidence is not high; `code` stands in backticks
    edits: tuple[Edit, ...] = ()
    unfixable_reason: str = ""
    operation: str = ""  # the name of the first one that it is a part of; empty for a block
    guard: tuple[Edit, ...] = ()  # refuses the sizes at which it fails, should its operation need that
    by_name_alone: bool = False  # no use in sight shows that it is an offset or a size
    follows_a_count: bool = False  # it fails only where a count on the host does, so a guard there covers it

    @property
    def guarded(self) -> bool:
        """Whether its edits are its guard."""
        return bool(self.guard) and self.edits == self.guard

    @property
    def fixable(self) -> bool:
        return bool(self.edits)

    @property
    def family(self) -> Family:
        return Family.OVERFLOW if isinstance(self.threshold, Threshold) else Family.BLOCKS

    @property
    def overflow(self) -> Threshold:
        """The threshold, for code that has chosen findings of Family.OVERFLOW."""
        if not isinstance(self.threshold, Threshold):
            raise TypeError(f"a finding of {self.rule} is no overflow")
        return self.threshold

    @property
    def seriousness(self) -> tuple[int, float, str, Span]:
        """Sorts the surest first, and among those the one that a workload meets first."""
        rarity = self.overflow.rarity if self.family is Family.OVERFLOW else 0
        return list(Confidence).index(self.confidence), rarity, self.path, self.span


@dataclass(frozen=True)
class Entry:
    """The nearest thing that a user calls, with every GPU function that it reaches."""

    name: str
    path: str
    line: int
    functions: tuple[tuple[str, str], ...]  # the path and name of each
    confidence: Confidence = Confidence.HIGH  # that somebody can reach it
    doubt: str = ""  # why that is not high
    aside: bool = False  # experimental, an example, a second back end, or a kernel with no launcher
    users: int = 0  # how many files refer to it
    bound_as: tuple[str, ...] = ()  # the names by which Python calls a C++ function
    serves: frozenset[str] = frozenset()  # the autograd functions that do, each with its path
    back_ends: tuple["Entry", ...] = ()  # of which a call runs one; operations too, should it be declined
    lacks: frozenset[tuple[str, Span]] = frozenset()  # places in shared kernels that only others overflow
    others: frozenset[Location] = frozenset()  # launches of shared code that it does not make

    def has(self, finding: Finding) -> bool:
        return (finding.path, finding.span) not in self.lacks


class Outcome(StrEnum):
    MENDED = "mended"  # by its findings' edits, which leave nothing open
    GUARDED = "guarded"  # it cannot be widened, so its edits refuse the sizes that it got wrong
    DECLINED = "declined"


@dataclass(frozen=True)
class Operation:
    """An entry with all its open obligations, in whichever files they are. It is mended whole, or not."""

    entry: Entry
    confidence: Confidence
    guesses: tuple[str, ...]  # why the confidence is not high
    findings: tuple[Finding, ...]  # the one that fails first leads
    limits: tuple[str, ...]  # that remain after the fix, such as `heads * head_dim < 2**31`
    outcome: Outcome
    reason: str = ""  # where and why it is declined
    trusted: tuple["LeftAlone", ...] = ()  # stay 32-bit on the project's word, so the cure rests on that

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def first(self) -> Finding:
        """Its threshold is the operation's."""
        return self.findings[0]

    @property
    def rarity(self) -> float:
        return min(f.overflow.rarity for f in self.findings if f is self.first or self.entry.has(f))

    @property
    def standing(self) -> tuple[object, ...]:
        """Sorts first what is sure, in the main line, within a workload's reach, and widened."""
        sure = list(Confidence).index(self.confidence)
        return sure, self.entry.aside, self.rarity >= REMOTE, self.outcome is Outcome.GUARDED

    @property
    def rank(self) -> tuple[object, ...]:
        """Then what fails at ordinary sizes, is much used, and is met first."""
        entry, rarity = self.entry, self.rarity
        used = entry.users.bit_length()  # twice as many files is more used; one more is not
        return *self.standing, rarity >= UNUSUAL, -used, rarity, -entry.users, entry.path, entry.line


@dataclass(frozen=True)
class LeftAlone:
    """A 32-bit product that is proved, limited or taken on trust."""

    path: str
    span: Span
    function: str
    expression: str
    reason: str
    limit: str = ""  # it fits while this holds; empty where it is proved
    ignored: bool = False  # it would be open, but for a comment
    declared: tuple[str, ...] = ()  # it would be open, but for these of the project's limits

    @property
    def on_trust(self) -> bool:
        return self.ignored or bool(self.declared)


@dataclass(frozen=True, order=True)
class UnusedIgnore:
    path: str
    line: int
    column: int
    reason: str


@dataclass(frozen=True, order=True)
class Skipped:
    path: str
    reason: str
    line: int = 0  # of one function, where the rest of the file was analysed
    function: str = ""


@dataclass(frozen=True)
class Report:
    findings: tuple[Finding, ...] = ()  # of every confidence, by path and position
    left_alone: tuple[LeftAlone, ...] = ()  # in operations that have findings, and all that is on trust
    skipped: tuple[Skipped, ...] = ()
    functions: int = 0  # how many kernels and helpers were analysed
    operations: tuple[Operation, ...] = ()  # those of `findings`, by rank
    entries: tuple[Entry, ...] = ()  # in one file's report, from which the engine makes `operations`
    unused_ignores: tuple[UnusedIgnore, ...] = ()
    size_names: frozenset[str] = frozenset()  # gathered only where the options name a size


@dataclass(frozen=True)
class FileChange:
    path: str
    before: bytes
    after: bytes


class BadPatch(Exception):
    """The message says what is wrong with the rewritten file."""


@dataclass(frozen=True)
class Declined:
    finding: Finding
    reason: str


@dataclass(frozen=True)
class Patch:
    """Changes that passed the patch check. Nothing has been written to disk."""

    changes: tuple[FileChange, ...] = ()
    fixed: tuple[Finding, ...] = ()
    declined: tuple[Declined, ...] = ()
    checks: tuple[str, ...] = ()  # what was checked, a sentence each
    operations: tuple[Operation, ...] = ()  # those that were asked for, and that it mends


@dataclass(frozen=True)
class Options:
    assume: Mapping[str, int] = field(default_factory=dict)  # from the command line; wins over `sizes`
    sizes: Mapping[str, int] = field(default_factory=dict)  # from the repository's settings
    gpu_memory_gib: int = 192
    jobs: int = 1  # processes; the result does not depend on it
    cpp_cast: str = ""  # such as `(size_t)`; by default, the cast that the repository uses most
    rules_off: tuple[str, ...] = ()
    # What a size, or a product `a * b`, never exceeds.
    limits: Mapping[str, int] = field(default_factory=dict)
    least_triton: tuple[int, int] = (3, 0)  # the oldest version on which fixes must compile
