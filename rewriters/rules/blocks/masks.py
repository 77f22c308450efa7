"""`triton-block-mask`: a pointer moves on by whole blocks, but its mask counts from the block's start."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product

from rewriters.findings import Confidence, Misfit, Origin, Size
from rewriters.ir.graph import Fact, Node, Op, Source, ancestors, facts_of
from rewriters.ir.notation import written
from rewriters.ir.polynomial import Call, Poly, Symbol, apply
from rewriters.ir.routines import NO_LAUNCH
from rewriters.rules.blocks.conditions import Conditions
from rewriters.rules.blocks.forms import Counter, coefficient
from rewriters.rules.blocks.mask_fix import absolute_mask
from rewriters.rules.blocks.scene import Case, Fault, Scene, fitting, is_size, value, written_case
from rewriters.rules.blocks.syntax import Objection
from rewriters.triton.trace import Access, Site

RULE = "triton-block-mask"

_MOST_CASES = 400


@dataclass(frozen=True)
class _LocalMask:
    """`lanes * scale < extent * scale`"""

    lanes: Counter
    scale: Poly
    extent: Poly


def mask_faults(scene: Scene) -> Iterator[Fault]:
    if not _walks_in_blocks(scene):
        return
    users: dict[Fact, list[Access]] = {}
    for access in scene.trace.accesses:
        for fact in facts_of(access.mask) if isinstance(access.mask, Node) else ():
            if fact.value.sources == Source.LANE and fact.limit.uniform:
                users.setdefault(fact, []).append(access)
    for fact, accesses in users.items():
        mask = _local_mask(scene, fact)
        if mask and _may_have_blocks(scene, mask):
            blocks = [_block_index(scene, mask, access) for access in accesses]
            for site, own in _comparisons(scene, fact, accesses).items() if any(blocks) else ():
                theirs = [blocks[number] for number in own]
                if any(theirs) and (fault := _fault(scene, site, mask, [accesses[n] for n in own], theirs)):
                    yield fault


def _walks_in_blocks(scene: Scene) -> bool:
    grid = scene.launch.grid if scene.launch else None
    return (
        grid is None or any(map(_rounds_up, grid)) or any(n.op is Op.RANGE for n in scene.trace.graph.nodes)
    )


def _rounds_up(count: Poly) -> bool:
    return count.constant not in (None, 1) or any(isinstance(a, Call) for term in count.terms for a in term)


def _local_mask(scene: Scene, fact: Fact) -> _LocalMask | None:
    forms = scene.forms
    side, limit = forms[fact.value], forms[fact.limit] + int(not fact.strict)
    lanes = [forms.counters[symbol] for symbol in side.symbols if symbol in forms.counters]
    if len(lanes) != 1 or not is_size(limit):
        return None
    scale = coefficient(side, lanes[0].symbol)
    if len(scale.terms) != 1 or not is_size(scale) or not is_size(lanes[0].count):
        return None
    extent, rest = limit.divide_terms(scale)
    return None if rest.terms or extent == lanes[0].count else _LocalMask(lanes[0], scale, extent)


def _may_have_blocks(scene: Scene, mask: _LocalMask) -> bool:
    """Saves writing out the addresses behind the usual mask, that of a block padded to hold a whole row."""
    return mask.lanes.count != apply("next_power_of_2", mask.extent)


def _block_index(scene: Scene, mask: _LocalMask, access: Access) -> Counter | None:
    """The counter that moves the address by one block of these lanes, where nothing holds it back."""
    assert isinstance(access.mask, Node)
    address = scene.forms[access.address]
    step = coefficient(address, mask.lanes.symbol) * mask.lanes.count
    needed = apply("cdiv", mask.extent, mask.lanes.count)
    for symbol in address.ordered_symbols if step.terms else ():
        block = scene.forms.counters.get(symbol)
        if block is None or block.node.sources & Source.LANE or coefficient(address, symbol) != step:
            continue
        if block.count != needed and not (scene.launch is None and block.count.is_open):
            continue
        limits = [access.mask, *(side for fact in access.facts for side in fact[:2]), *_tests(scene, access)]
        varying = Source.LOADED | (block.node.sources & Source.LOOP)
        if (
            not any(node.ancestry >> block.node.number & 1 for node in limits)
            and not access.mask.sources & varying
        ):
            return block
    return None


def _tests(scene: Scene, access: Access) -> Iterator[Node]:
    """Of the branches on the way. An `==` among them leaves no fact."""
    for test, _ in Conditions(access.site.function, access.site.node.lineno).tests:
        yield from scene.trace.values.get(test, ())


def _fault(
    scene: Scene, site: Site, mask: _LocalMask, accesses: list[Access], blocks: list[Counter | None]
) -> Fault | None:
    access, block = next((a, b) for a, b in zip(accesses, blocks, strict=True) if b)
    width = mask.lanes.count
    for case in islice(_cases(scene, mask), _MOST_CASES):
        extent, lanes = value(mask.extent, case), value(width, case)
        if 0 < lanes < extent and extent % lanes and (doubts := scene.doubts(case, access.site)) is not None:
            break
    else:
        return None
    if any("prune_configs_by" in ast.unparse(decorator) for decorator in scene.kernel.node.decorator_list):
        doubts.append("the autotuner may prune the blocks that do not divide it")
    if any(case[symbol].origin is Origin.TABLE for symbol in width.symbols - mask.extent.symbols):
        doubts.append("the block's size is not known, and may be chosen to divide it")
    if block.count.is_open:
        doubts = [f"{NO_LAUNCH}, so the blocks may be padded on purpose", *doubts[1:]]
    whole, part = _operand(mask.extent), _operand(width)
    misfit = Misfit(
        condition=f"{whole} > {part} and {whole} % {part} != 0",
        case=written_case(case) or "every launch",
        consequence=f"the last block runs {-extent % lanes:,} past the end of {extent:,}",
        remedy="compare the absolute index",
        sizes=tuple(case.values()),
        fits=fitting(case, lambda other: value(mask.extent, other) % max(value(width, other), 1) == 0),
    )
    confidence = Confidence.LOW if block.count.is_open else Confidence.MEDIUM if doubts else Confidence.HIGH
    assert isinstance(site.node, ast.Compare)
    try:
        if any(other != block for other in blocks):
            raise Objection("the mask also guards an access that does not move with the block")
        edits, objection = absolute_mask(scene, site, Poly.of(block.symbol), width, mask.scale, accesses), ""
    except Objection as error:
        edits, objection = (), str(error)
    return Fault(
        RULE, site.function, site.node, confidence, misfit, scene.location, tuple(doubts), edits, objection
    )


def _operand(size: Poly) -> str:
    return written(size) if size.symbol or not size.symbols else f"({written(size)})"


def _comparisons(scene: Scene, fact: Fact, accesses: list[Access]) -> dict[Site, list[int]]:
    """Each place where the fact is written, with the positions of the accesses that it guards."""
    sites = {
        result: Site(function, node)
        for function in dict.fromkeys([*(access.site.function for access in accesses), scene.kernel])
        for node in function.nodes
        if isinstance(node, ast.Compare)
        for result in scene.trace.values.get(node, ())
        if result.operands == (fact.value, fact.limit)
    }
    found: dict[Site, list[int]] = {}
    for position, access in enumerate(accesses):
        assert isinstance(access.mask, Node)
        for node in ancestors([access.mask]):
            if node in sites:
                found.setdefault(sites[node], []).append(position)
    return found


def _cases(scene: Scene, mask: _LocalMask) -> Iterator[Case]:
    """The user's sizes first. They are only examples, so one that divides evenly gives way to others."""

    def options(symbol: Symbol) -> list[Size]:
        supplied, typical = scene.supplied(symbol), scene.sizes.typical(symbol)
        if symbol.choices:
            return sorted(supplied, key=lambda size: -size.value)
        odd = (typical * 3 // 8, typical * 3 // 2, typical + 1, scene.sizes.large(symbol) * 3 // 4 + 1)
        usual = odd if symbol in mask.extent.symbols else (typical, 8)
        return supplied + [scene.guessed(symbol, number) for number in usual if number > 0]

    symbols = list(dict.fromkeys([*mask.extent.ordered_symbols, *mask.lanes.count.ordered_symbols]))
    for sizes in product(*map(options, symbols)):
        yield dict(zip(symbols, sizes, strict=True))
