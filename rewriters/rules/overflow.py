"""An offset or a size is computed in 32 bits, and can pass 2^31."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from rewriters.analysis.obligations import tensors_behind
from rewriters.findings import Basis, Confidence, Edit, Finding, LeftAlone, Options, Plan
from rewriters.fingerprints import fingerprint
from rewriters.ignores import IGNORED
from rewriters.ir.graph import Op, Use
from rewriters.ir.routines import Lowering, Routine, Syntax
from rewriters.ranking.judge import Closed, Open, judgement_of
from rewriters.ranking.wording import AS_WRITTEN
from rewriters.rules.registry import rule

_Found = tuple[Open, Lowering]


@rule("triton", "cuda")
def overflows(routine: Routine, options: Options) -> Iterator[Finding | LeftAlone]:
    opened: dict[Syntax, _Found] = {}
    closed: dict[Syntax, Closed] = {}
    sums: set[Syntax] = set()
    by_themselves: set[Syntax] = set()  # open whatever the host's counts are
    edits: set[Edit] = set()
    for lowering in routine.lowerings():
        judgement = judgement_of(lowering, options)
        for node, reason in judgement.closed.items():
            if (node.op is Op.MULTIPLY or reason.declared) and (
                syntax := routine.syntax_of(node)
            ) is not None:
                reasons = reason, closed.get(syntax, reason)
                closed[syntax] = max(reasons, key=lambda each: (bool(each.declared), bool(each.limit)))
        for node, verdict in judgement.opened.items():
            if (syntax := routine.syntax_of(node)) is not None:
                ways = opened.get(syntax, (verdict, lowering)), (verdict, lowering)
                opened[syntax] = min(ways, key=partial(_rank, routine.path))
                by_themselves.update([syntax] * (not verdict.follows_a_count))
                sums.update([syntax] * (node.op is Op.ADD))
    # Another launch may find a product open inside a sum, and then speaks for it.
    covered = {outer for syntax in opened.keys() - sums for outer in routine.around(syntax)} & sums
    groups = _outermost(routine, (syntax for syntax in opened if syntax not in covered))
    for syntax, parts in sorted(groups.items(), key=lambda group: routine.spelling(group[0]).span):
        verdict, lowering = min((opened[part] for part in parts), key=lambda found: _doubt(*found))
        whole, its_way = opened[syntax]
        if verdict is not whole and lowering is its_way and whole.threshold.basis is not Basis.LIMIT:
            # A part is surer only of its sizes. The whole product still fails first.
            told = replace(whole.threshold, basis=Basis.CONDITION, rarity=verdict.threshold.rarity)
            verdict = replace(verdict, threshold=told)
        narrowed_by, sink = verdict.obligation.narrowed_by, verdict.obligation.sink
        span = routine.spelling(syntax).span
        is_size = sink.use in (Use.SIZE, Use.COUNT)
        if narrowed_by and not narrowed_by.implicit and not is_size:
            plan = Plan(objection="the result is cast to 32 bits again before it is used")
        else:
            plan = routine.plan(parts)
        name = routine.rule_for(is_size=is_size, in_a_tensor=any(tensors_behind(sink.node)))
        own = routine.ignores(routine.path)
        in_the_way = [(e, c) for e in plan.edits if (c := routine.ignores(e.path).on(e.span, name))]
        # A comment where the cast would go speaks for this product, unless it is another function's.
        at_casts = (e.span for e, c in in_the_way if (e.path, c.function) == (routine.path, routine.name))
        if any(own.silences(each, name) for each in (span, *at_casts)):
            closed[syntax] = Closed(IGNORED, ignored=True)
            del opened[syntax]
        elif plan.needless or (plan.objection and (verdict.limit or verdict.is_inner)):
            limit = f"{routine.spelling(syntax).text} < 2**{verdict.obligation.limit.bit_length() - 1}"
            closed[syntax] = Closed(plan.needless or "it is one axis's index", verdict.limit or limit)
            del opened[syntax]
        else:
            if in_the_way:
                plan = Plan(objection="it would change a line that is to be ignored")
            edits.update(plan.edits)
            may_need_one = is_size and (plan.objection or plan.hands_on)
            yield replace(
                finding(name, routine, syntax, verdict, lowering, plan),
                guard=routine.guard(syntax, verdict.obligation.limit) if may_need_one else (),
                by_name_alone=bool(sink.guess),
                follows_a_count=by_themselves.isdisjoint(parts),
            )
            for limit in plan.limits:
                yield LeftAlone(routine.path, span, routine.name, limit, "it is one axis's index", limit)
    wide = routine.widened_by(edits)  # and so under no limit any more
    for syntax, reason in closed.items():
        if syntax not in opened and opened.keys().isdisjoint(routine.around(syntax)):
            span, text, _ = routine.spelling(syntax)
            is_a_part = any(each in closed and each not in wide for each in routine.around(syntax))
            yield LeftAlone(
                routine.path,
                span,
                routine.name,
                text,
                reason.reason,
                reason.limit.replace(AS_WRITTEN, text) * (syntax not in wide and not is_a_part),
                reason.ignored,
                reason.declared,
            )


def finding(name: str, routine: Routine, syntax: Syntax, verdict: Open, way: Lowering, plan: Plan) -> Finding:
    """Its confidence is its own. Its operation's takes that place once all of their files are scanned."""
    span, text, identity = routine.spelling(syntax)
    return Finding(
        rule=name,
        path=routine.path,
        span=span,
        function=routine.name,
        expression=text,
        confidence=list(Confidence)[_doubt(verdict, way)],
        fingerprint=fingerprint(name, routine.path, routine.name, *identity),
        shape=verdict.shape,
        threshold=verdict.threshold,
        launch=way.launch,
        guesses=tuple(filter(None, [way.doubt, verdict.guess])),
        edits=plan.edits,
        unfixable_reason=plan.objection,
    )


def _doubt(verdict: Open, way: Lowering) -> int:
    """The place of its confidence, from 0 for high."""
    return max(verdict.rank[0], list(Confidence).index(way.at_best) * bool(way.doubt))


def _rank(path: str, found: _Found) -> tuple[int, bool, float]:
    """The launch beside a kernel speaks for it better than one of another operation that borrows it."""
    verdict, way = found
    return _doubt(verdict, way), way.launch is None or way.launch.path != path, verdict.rank[1]


def _outermost(routine: Routine, expressions: Iterable[Syntax]) -> dict[Syntax, list[Syntax]]:
    """`a * b * c` is one product to a reader: each that is inside no other, followed by those inside it."""
    groups: dict[Syntax, list[Syntax]] = {syntax: [syntax] for syntax in expressions}
    outers = {syntax: [each for each in routine.around(syntax) if each in groups] for syntax in groups}
    for syntax, around in outers.items():
        if around:
            groups[around[-1]].append(syntax)
    return {syntax: parts for syntax, parts in groups.items() if not outers[syntax]}
