"""Puts findings together by operation. One confidence and one outcome then hold for all of an operation's."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from rewriters.findings import (
    NOT_WHOLE,
    ONE_AXIS,
    REMOTE,
    UNUSUAL,
    Confidence,
    Entry,
    Family,
    Finding,
    LeftAlone,
    Operation,
    Outcome,
    Skipped,
    Threshold,
)

Place = tuple[str, str]  # a function's path and name


def operations(
    entries: Iterable[Entry],
    findings: Iterable[Finding],
    left_alone: Iterable[LeftAlone],
    skipped: Iterable[Skipped],
) -> list[Operation]:
    """Those with an open obligation, in the order of their rank."""
    opened: dict[Place, list[Finding]] = {}
    for finding in (finding for finding in findings if finding.family is Family.OVERFLOW):
        opened.setdefault((finding.path, finding.function), []).append(finding)
    narrow: dict[Place, list[LeftAlone]] = {}
    for product in left_alone:
        narrow.setdefault((product.path, product.function), []).append(product)
    unread = {(each.path, each.function): each for each in skipped}
    found = [
        _operation(entry, own, [each for f in entry.functions for each in narrow.get(f, ())], unread)
        for entry in entries
        if (own := _needed([finding for function in entry.functions for finding in opened.get(function, ())]))
    ]
    # One that only borrows its findings is left to the operations that have them.
    owned = {f for each in found for f in each.findings if each.entry.has(f) and not each.entry.doubt}
    found = [each for each in found if each.entry.has(each.first) or not owned.issuperset(each.findings)]
    return _sharing_findings(sorted(found, key=lambda operation: operation.rank))


def _needed(findings: list[Finding]) -> list[Finding]:
    """All of them, widened. Where that cannot be done, guards on the counts stand for what follows those."""
    findings = [f for f in findings if f.fixable or not f.by_name_alone] or findings  # no guess holds it back
    alone = [finding for finding in findings if not finding.follows_a_count]
    if all(finding.fixable for finding in findings) or not any(finding.guard for finding in alone):
        return findings if any(f.rule == "cuda-size-overflow" and f.fixable for f in alone) else alone
    if not all(finding.fixable or finding.guard for finding in alone):
        return alone
    return [replace(f, edits=f.guard, unfixable_reason="") if f.guard else f for f in alone]


def _operation(
    entry: Entry, findings: list[Finding], narrow: Sequence[LeftAlone], unread: Mapping[Place, Skipped]
) -> Operation:
    # One stride or extent in a 32-bit field is a limit of the operation, and holds no fix back.
    others = [finding for finding in findings if finding.rule != "cuda-narrow-size"] or findings
    fields = {f"{f.expression} < 2**{f.overflow.edges[0].bits}" for f in findings if f not in others}
    findings = others

    def place(finding: Finding) -> tuple[object, ...]:
        (doubt, rarity, *_), own = finding.seriousness, finding.overflow
        is_unsure = rarity >= UNUSUAL, bool(own.untyped), not own.tensor
        return not entry.has(finding), doubt, finding.launch in entry.others, is_unsure, finding.seriousness

    findings = sorted(findings, key=place)
    surest = findings[0]
    first = min(findings, key=lambda f: (not entry.has(f), f.overflow.rarity >= REMOTE))
    for other in filter(entry.has, findings):
        first = other if other.overflow.precedes(first.overflow) else first
    findings.sort(key=lambda finding: finding is not first)
    confidence = surest.confidence if entry.confidence.at_least(surest.confidence) else entry.confidence
    limits = _strictest({each.limit for each in narrow if each.limit} | fields)
    guesses = [entry.doubt, *surest.guesses]
    if confidence is Confidence.HIGH and (sooner := _met_before(limits, findings)):
        confidence, guesses = Confidence.MEDIUM, [f"a fix gains little, since it still needs `{sooner}`"]
    gaps = (unread.get(place) or unread.get((place[0], "")) for place in entry.functions)
    obstacles = [
        *(
            f"{f.path}:{f.span.line}: `{f.expression}`: {f.unfixable_reason}"
            for f in findings
            if not f.fixable
        ),
        *(f"{gap.path}: {gap.reason}" for gap in gaps if gap and (gap.function or not gap.line)),
    ]
    outcome = Outcome.GUARDED if any(finding.guarded for finding in findings) else Outcome.MENDED
    return Operation(
        entry,
        confidence,
        tuple(filter(None, dict.fromkeys(guesses))),
        tuple(findings),
        limits,
        Outcome.DECLINED if obstacles else outcome,
        obstacles[0] if obstacles else "",
        tuple(each for each in narrow if each.on_trust),
    )


def _met_before(limits: Sequence[str], findings: Sequence[Finding]) -> str:
    """A limit that stays, if each finding meets one about where it first fails."""
    passed = [next((each for each in limits if _is_passed(each, f.overflow)), "") for f in findings]
    return passed[0] if all(passed) else ""


def _is_passed(limit: str, threshold: Threshold) -> bool:
    """With the sizes that the threshold does not name at 1."""
    sizes = {size.name: size.value for size in threshold.sizes} | dict.fromkeys(threshold.growing, 1)
    sizes[threshold.growing[0]] = threshold.edges[0].size
    product, _, bits = limit.rpartition(" < 2**")
    factors = (int(name) if name.isdigit() else sizes.get(name, 1) for name in product.split(" * "))
    return bits.isdigit() and 1.5 * math.prod(factors) >= 2 ** int(bits)


def _strictest(limits: set[str]) -> tuple[str, ...]:
    """Without those whose factors another has too, or that one axis's length is met only after another."""
    parts = {limit: re.split(r" \* | (?=<)", limit) for limit in sorted(limits)}
    sizes = {limit: Counter(p for p in own if not p.isdigit()) for limit, own in parts.items()}
    by_scale = sorted(parts, key=lambda limit: math.prod(int(p) for p in parts[limit] if p.isdigit()))
    largest = {frozenset(sizes[limit].items()): limit for limit in by_scale}.values()
    kept = [limit for limit in largest if not any(sizes[limit] < sizes[other] for other in largest)]
    products = [limit for limit in kept if not ONE_AXIS.fullmatch(limit)]
    return tuple(sorted(products or kept, key=lambda limit: (-min(limit.count(" * "), 2), len(limit), limit)))


def _sharing_findings(ranked: list[Operation]) -> list[Operation]:
    """A finding belongs to the first operation that has it, and that can be mended if there is one."""
    shared: dict[Finding, Finding] = {}
    order = list(Confidence)
    for operation in sorted(ranked, key=lambda o: (order.index(o.confidence), o.outcome is Outcome.DECLINED)):
        for finding in (finding for finding in operation.findings if finding not in shared):
            sure = operation.confidence is Confidence.HIGH
            guesses = () if sure else tuple(dict.fromkeys([*operation.guesses, *finding.guesses]))
            shared[finding] = replace(
                finding, operation=operation.name, confidence=operation.confidence, guesses=guesses
            )
            if operation.reason and finding.fixable:
                reason = f"`{operation.name}` {NOT_WHOLE} ({operation.reason})"
                shared[finding] = replace(shared[finding], edits=(), unfixable_reason=reason)
    return [replace(each, findings=tuple(shared[finding] for finding in each.findings)) for each in ranked]
