"""Plans the launches that show a finding on a GPU: an ordinary one, one just below it, and one at it."""

import keyword
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from bot.evidence.intervals import Interval
from bot.evidence.signatures import Arguments, Signature, Sort
from bot.evidence.subjects import Subject, Subjects, Unsupported, contained
from bot.evidence.trials import Trial, element_of
from bot.evidence.usage import functions_in
from bot.evidence.values import Values, fitting_sizes
from rewriters.findings import GIB, Finding, Misfit, Origin, Threshold
from rewriters.ir.graph import ancestors
from rewriters.ir.polynomial import Poly, Symbol, product
from rewriters.python.host_values import Thing
from rewriters.ranking.plausible import Role
from rewriters.rules.blocks.conditions import Conditions, around_line

_ORDINARY = 8192
_FURTHEST = 256  # how far from the edge to look for a size that the launch allows
_LARGEST_FACTOR = 4096
_MOST_STEPS = 2**31
_MOST_VARIANTS = 12
_COMFORTABLE_BYTES = 36 * GIB
# Limits for the sizes that the finding does not depend on. Small ones save memory.
_TYPICAL: Mapping[Role, int] = {}
_MODEST = {
    **dict.fromkeys([Role.BATCH, Role.HEADS, Role.EXPERTS, Role.FEW], 1),
    **dict.fromkeys([Role.TOKENS, Role.SEQUENCE, Role.PAGES, Role.HIDDEN, Role.VOCABULARY], 128),
}
_LOCKS = frozenset(["atomic_cas", "atomic_xchg"])
_TAKEN = ("cdiv", "next_power_of_2", "min", "max", "dict", "grid", "tl", "triton", "Tensor", "function")

Case = Mapping[Symbol, int]


@dataclass(frozen=True)
class Buffer:
    count: Poly  # elements
    largest_index: Poly | None  # where it holds the indices that reach the edge
    indexes: bool


@dataclass(frozen=True)
class Experiment:
    finding: Finding
    subject: Subject
    cases: Mapping[str, Case]  # "ordinary", "below" and "at"
    grid: Sequence[Poly]
    arguments: Arguments
    formulas: Mapping[Poly, Poly]  # each size among the arguments, in the cases' variables
    buffers: Mapping[str, Buffer]
    widest_block: int

    def size(self, case: str) -> int:
        return math.prod(self.cases[case].values())

    @property
    def gpu_bytes(self) -> int:
        """At the failing size, with margins as long as the tensors."""
        counts = (
            (name, each.count.evaluate(self.cases["at"].__getitem__)) for name, each in self.buffers.items()
        )
        return sum(2 * count * element_of(self.arguments[name]).bytes for name, count in counts)


@contained()
def plan(subjects: Subjects, findings: Sequence[Finding], others: Sequence[Finding] = ()) -> Experiment:
    """For the first of one function's findings that can be shown. Raises Unsupported.

    `others` are the function's findings of other rules, which the sizes steer clear of where they can.
    """
    reasons, large = [], []
    for finding in sorted(findings, key=lambda finding: finding.seriousness):
        for most in (_TYPICAL, _MODEST):
            try:
                experiment = _Planner(subjects, finding, most, fitting_sizes(others)).plan()
            except Unsupported as reason:
                reasons.append(reason)
                continue
            if experiment.gpu_bytes <= _COMFORTABLE_BYTES:
                return experiment
            large.append(experiment)
    if not large:
        raise reasons[0]
    smallest = min(large, key=lambda experiment: experiment.gpu_bytes)
    if smallest.gpu_bytes > 2 * subjects.options.gpu_memory_gib * GIB:
        raise Unsupported(f"its tensors would take {smallest.gpu_bytes // 2 // GIB:,} GiB")
    return smallest


class _Planner:
    def __init__(
        self, subjects: Subjects, finding: Finding, most: Mapping[Role, int], fitting: Mapping[str, int]
    ) -> None:
        self._subjects, self._finding, self._node = subjects, finding, subjects.node(finding)
        if finding.launch is None:
            raise Unsupported("no launch of this kernel was found")
        self._subject = subject = subjects.of(finding)
        if subject.launch is None or subject.launch.grid is None:
            raise Unsupported("the launch's grid is not understood")
        if subject.kernel.node not in subject.kernel.module.tree.body and subject.kernel.node.col_offset:
            raise Unsupported("the kernel is defined inside other code, so a test cannot import it")
        self._launch, self._signature = subject.launch, Signature(subject)
        if any(function.words & _LOCKS for function in functions_in(subject.trace)):
            raise Unsupported("the kernel uses a lock, on which it could wait for ever with made-up contents")
        if any(usage.addresses for usage in self._signature.usages.values()):
            raise Unsupported("a tensor holds addresses, which only the project can fill in")
        threshold = finding.threshold
        chosen = {**fitting, **{size.name: size.value for size in threshold.sizes}}
        # A stride matters only from the second row on.
        fewest = 2 if all(node.uniform for node in subject.trace.values[self._node]) else 1
        self._values = Values(
            subject.trace.graph, subjects.options, chosen, lambda role: max(most.get(role, 2**31), fewest)
        )
        self._free = {name: Symbol(_identifier(name, n)) for n, name in enumerate(_growing(threshold))}
        self._quantity = product(map(Poly.of, self._free.values()))
        self._formulas: dict[Poly, Poly] = {}
        host = around_line(subjects.project.module(finding.launch.path), finding.launch.line)
        self._conditions = Conditions(host, finding.launch.line) if host else None

    def plan(self) -> Experiment:
        threshold = self._finding.threshold
        if isinstance(threshold, Misfit):
            even = [self._case(size, 0) for size in threshold.fits]
            cases = {"ordinary": even[0], "below": even[0], "at": self._case(threshold.sizes[0].value, 0)}
        else:
            edge = threshold.edges[0].size
            if edge < 2:
                raise Unsupported("by the finding's arithmetic it fails at every size")
            ordinary = self._case(max(min(_ORDINARY, edge // 8), 1), -1)
            cases = {"ordinary": ordinary, "below": self._case(edge - 1, -1), "at": self._case(edge, 1)}
            even = list(cases.values())
        reasons: list[Unsupported] = []
        for arguments in list(self._signature.variants(plainest_first=True))[:_MOST_VARIANTS]:
            try:
                if experiment := self._with(arguments, cases, even):
                    return experiment
            except Unsupported as reason:
                reasons.append(reason)
        raise reasons[0] if reasons else Unsupported("no flags were found that reach this code")

    def _formula(self, poly: Poly) -> Poly:
        if poly not in self._formulas:
            self._formulas[poly] = self._values.formula(poly, self._free)
        return self._formulas[poly]

    def _number(self, poly: Poly, case: Case) -> int:
        return self._formula(poly).evaluate(case.__getitem__)

    def _case(self, size: int, direction: int) -> Case:
        """The nearest size, in that direction, that the launch allows."""
        for distance in range(_FURTHEST if direction else 1):
            for factors in _factorings(size + direction * distance, len(self._free)):
                if self._is_allowed(case := dict(zip(self._free.values(), factors, strict=True))):
                    return case
        raise Unsupported(f"the launch allows no size near {size:,}")

    def _is_allowed(self, case: Case) -> bool:
        if any(self._number(guard.value, case) > guard.most for guard in self._values.sizes.guards):
            return False
        named = {**self._values.chosen, **{name: case[symbol] for name, symbol in self._free.items()}}
        verdicts = self._conditions.verdicts(named) if self._conditions else ()
        return all(passed is not False for _, passed in verdicts)

    def _trial(self, arguments: Arguments, case: Case, largest: Mapping[str, Poly]) -> Trial:
        contents = {}
        for name, argument in arguments.items():
            if argument.sort is Sort.POINTER and "int" in str(argument.value):
                plain = int(not self._signature.usages[name].indexes)
                most = largest[name].evaluate(case.__getitem__) if name in largest else plain
                contents[name] = Interval(0 if name in largest else plain, most)
        return Trial(
            self._subjects.project, self._subject, arguments, lambda p: self._number(p, case), contents
        )

    def _with(
        self, arguments: Arguments, cases: Mapping[str, Case], even: Sequence[Case]
    ) -> Experiment | None:
        """None if these arguments do not lead to the finding's code."""
        first = self._trial(arguments, even[0], {})
        if self._node not in first.trace.values:
            return None
        if lengths := first.loaded_lengths():
            raise Unsupported(f"`{lengths[0]}` holds lengths or offsets, which only the project can fill in")
        largest: Mapping[str, Poly] = {}
        if isinstance(self._finding.threshold, Threshold):
            largest = self._indices(arguments, cases, first.tensors_behind(first.trace.values[self._node]))
        trials = [self._trial(arguments, case, largest) for case in even]
        if trials[-1].steps > _MOST_STEPS:
            raise Unsupported("the kernel would run for too long at that size")
        self._check_shapes(trials[-1], even[-1])
        sizes = [math.prod(case.values()) for case in even]
        buffers = {
            name: Buffer(
                self._count(sizes, [trial.reach.get(name, 1) for trial in trials]),
                largest.get(name),
                self._signature.usages[name].indexes,
            )
            for name, argument in arguments.items()
            if argument.sort is Sort.POINTER
        }
        grid = [self._formula(axis) for axis in self._launch.grid or ()]
        widest = trials[-1].widest_block
        return Experiment(
            self._finding, self._subject, cases, grid, arguments, self._formulas, buffers, widest
        )

    def _check_shapes(self, trial: Trial, case: Case) -> None:
        """Sizes such as a length and its number of chunks may go together in a way that no line states."""
        settle = self._values.sizes.settle
        passed = [*(self._launch.grid or ()), *self._launch.arguments.values()]
        used = {symbol for size in passed if isinstance(size, Poly) for symbol in settle(size).symbols}
        for name, reach in trial.reach.items():
            tensor = self._launch.arguments.get(name)
            layout = tensor.known_layout if isinstance(tensor, Thing) else None
            if layout and not layout.is_view and (elements := layout.elements()) and reach > 2**30:
                # A size that the kernel never gets may be whatever the others need.
                count = self._number(elements, case) if settle(elements).symbols <= used else reach
                if not 0.9 * count <= reach <= 1.02 * count and not trial.tensors_behind(
                    trial.addresses_in(name)
                ):
                    raise Unsupported(
                        f"the launch's sizes are related in a way that it does not state (see `{name}`)"
                    )

    def _indices(self, arguments: Arguments, cases: Mapping[str, Case], loaded: list[str]) -> dict[str, Poly]:
        """What the index tensors must hold for the product to wrap at the edge, and nothing before it."""
        if len(loaded) > 1:
            raise Unsupported(f"the index comes from several loads of `{'`, `'.join(sorted(set(loaded)))}`")
        options = [dict.fromkeys(loaded, most) for most in (self._quantity - 1, self._quantity) if loaded]
        reason = "with these arguments the product does not reach 2^31 at the predicted size"
        for largest in [*options, {}]:
            at = self._trial(arguments, cases["at"], largest)
            if set(at.trace.values[self._node]).isdisjoint(ancestors(at.wrapped)):
                continue
            early = self._trial(arguments, cases["below"], largest).wrapped
            if not early:
                return largest
            line = min(
                (node.site.node.lineno for node in early if node.site), default=self._finding.span.line
            )
            reason = f"with these arguments line {line} may wrap below the predicted size"
        raise Unsupported(reason)

    def _count(self, sizes: Sequence[int], reaches: Sequence[int]) -> Poly:
        """A straight line over the sizes that is nowhere below what the kernel reaches."""
        slope = max(round((reaches[-1] - reaches[0]) / max(sizes[-1] - sizes[0], 1)), 0)
        return self._quantity * slope + max(r - slope * s for s, r in zip(sizes, reaches, strict=True))


def _growing(threshold: Threshold | Misfit) -> list[str]:
    if isinstance(threshold, Threshold):
        if threshold.edges[0].bits != 31:
            raise Unsupported("an unsigned offset wraps into its own tensor, where no margin can show it")
        names = [size.name for size in threshold.sizes]
        return [threshold.quantity] if threshold.quantity in names else threshold.quantity.split(" * ")
    if len(threshold.fits) < 2 or threshold.sizes[0].origin is Origin.SOURCE:
        raise Unsupported("no size of the input is known at which it works and next to which it fails")
    return [threshold.sizes[0].name]


def _identifier(name: str, number: int) -> str:
    plain = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
    usable = plain.isidentifier() and not keyword.iskeyword(plain) and plain not in _TAKEN
    return plain if usable else f"size_{number}"


def _factorings(size: int, count: int) -> Iterator[tuple[int, ...]]:
    """A batch of one first: the other ways are for grids whose second axis ends at 65,535."""
    if count == 1 and size >= 0:
        yield (size,)
    for factor in range(1, min(_LARGEST_FACTOR, size) + 1) if count == 2 else ():
        if size % factor == 0:
            yield factor, size // factor
            yield from [(size // factor, factor)] if factor > 1 else ()
