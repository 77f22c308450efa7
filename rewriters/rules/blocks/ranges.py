"""`triton-arange-size` and `triton-block-too-large`: the extent of a `tl.arange`."""

import ast
import re
from collections.abc import Iterator
from itertools import islice, product

from rewriters.findings import Confidence, Misfit, Origin
from rewriters.ir.notation import written
from rewriters.ir.polynomial import Call, Poly, Symbol, next_power_of_two
from rewriters.ranking import names
from rewriters.ranking.plausible import Role
from rewriters.rules.blocks.scene import Case, Fault, Scene, fitting, is_size, value, written_case
from rewriters.triton.trace import Site

SIZE_RULE = "triton-arange-size"
WIDTH_RULE = "triton-block-too-large"

_MOST_CASES = 256
_WIDEST_BLOCK = 65_536
_OF_A_MODEL = (Role.HEAD_SIZE, Role.HEADS, Role.HIDDEN, Role.EXPERTS)
_UNEVEN = 96
_NPU = re.compile(r"(?<![a-z])(npu|ascend)(?![a-z])", re.IGNORECASE)


def range_faults(scene: Scene) -> Iterator[Fault]:
    seen: set[tuple[object, Poly]] = set()
    for site, node in scene.trace.ranges:
        extent = scene.forms[node]
        if (site.function, extent) not in seen and is_size(extent) and isinstance(site.node, ast.Call):
            seen.add((site.function, extent))
            if fault := _too_wide(scene, site, extent) or _uneven(scene, site, extent):
                yield fault


def _padded(extent: Poly) -> Poly | None:
    """The `n` of `next_power_of_2(n)`."""
    (atom,) = next((term for term in extent.terms if len(term) == 1), (None,))
    is_padding = isinstance(atom, Call) and atom.function == "next_power_of_2" and extent == Poly.of(atom)
    return atom.arguments[0] if is_padding and isinstance(atom, Call) else None


def _lanes(extent: Poly, case: Case) -> int:
    """Triton's `next_power_of_2` gives 0 for 0."""
    inner = _padded(extent)
    return 0 if inner and not value(inner, case) else value(extent, case)


def _uneven(scene: Scene, site: Site, extent: Poly) -> Fault | None:
    symbols = extent.ordered_symbols
    supplied = [scene.supplied(symbol) for symbol in symbols]
    known = all(supplied)
    if not known and not (scene.launch and extent.symbol and _is_model_size(scene, extent.symbol)):
        return None
    for sizes in (
        islice(product(*supplied), _MOST_CASES) if known else [(scene.guessed(symbols[0], _UNEVEN),)]
    ):
        case = dict(zip(symbols, sizes, strict=True))
        lanes = _lanes(extent, case)
        if lanes >= 0 and lanes.bit_count() != 1 and (doubts := scene.doubts(case, site)) is not None:
            break
    else:
        return None
    from_source = all(size.origin is Origin.SOURCE for size in sizes)
    if from_source and (len(symbols) > 1 or any(s.role is not Role.TILE for s in symbols)):
        doubts.append("the launch has several values, which may not meet in this way")
    if from_source and _is_for_an_npu(scene):
        doubts.append("the code is for an NPU, whose compiler takes any extent")
    if not known:
        doubts.insert(0, f"no size is given for `{sizes[0].name}`; `--assume` takes one")
    # Code that could never compile would not have been released, so a doubt there is likely the reason.
    unlikely = not known or (from_source and bool(doubts))
    spelt = written(extent) if symbols else ast.unparse(site.node.args[-1]) if site.node.args else str(lanes)  # type: ignore[union-attr]
    misfit = Misfit(
        condition=f"{spelt} is {'0' if lanes == 0 else 'not a power of two'}",
        case=written_case(case) or "this launch",
        consequence=f"`tl.arange` does not compile for {lanes:,} lanes",
        remedy="pad to a power of two, and mask the added lanes",
        sizes=tuple(sizes),
        fits=() if unlikely else fitting(case, lambda other: _lanes(extent, other).bit_count() == 1),
    )
    confidence = Confidence.LOW if unlikely else Confidence.MEDIUM if doubts else Confidence.HIGH
    objection = "no size is known at which it fails" if unlikely else ""
    assert isinstance(site.node, ast.Call)
    return Fault(
        SIZE_RULE, site.function, site.node, confidence, misfit, scene.location, tuple(doubts), (), objection
    )


def _is_for_an_npu(scene: Scene) -> bool:
    paths = {scene.kernel.module.path, *([scene.location.path] if scene.location else [])}
    return any(_NPU.search(scene.project.module(path).text) for path in paths)


def _is_model_size(scene: Scene, symbol: Symbol) -> bool:
    spellings = scene.names_of(symbol)
    if symbol.layout is not None:
        return True
    return not any(map(_is_block, spellings)) and any(names.role_of_size(n) in _OF_A_MODEL for n in spellings)


def _is_block(name: str) -> bool:
    words = names.words(name)
    return names.is_tile(name) or any(word in words for word in ("block", "tile", "chunk", "pad", "pow"))


def _too_wide(scene: Scene, site: Site, extent: Poly) -> Fault | None:
    symbol = (_padded(extent) or extent).symbol
    if symbol is None or symbol.choices:
        return None
    spellings = scene.names_of(symbol)
    tiled = any(
        word in names.words(name) for name in spellings for word in ("block", "tile", "chunk", "split")
    )
    if tiled or all(names.role_of_size(name) is not Role.VOCABULARY for name in spellings):
        return None
    size = next(iter(scene.supplied(symbol)), None) or scene.guessed(symbol, Role.VOCABULARY.range.typical)
    case, lanes = {symbol: size}, next_power_of_two(size.value)
    if lanes <= _WIDEST_BLOCK or (doubts := scene.doubts(case, site)) is None:
        return None
    misfit = Misfit(
        condition=f"{written(extent)} > {_WIDEST_BLOCK}",
        case=written_case(case),
        consequence=f"one program holds {lanes:,} lanes of each value, far more than its registers take",
        remedy="loop over blocks of a fixed size",
        sizes=(size,),
    )
    guesses = ("whether it then fails or only spills depends on the GPU", *doubts)
    advice = "a loop over blocks needs the kernel's reductions to be rewritten"
    assert isinstance(site.node, ast.Call)
    return Fault(
        WIDTH_RULE, site.function, site.node, Confidence.MEDIUM, misfit, scene.location, guesses, (), advice
    )
