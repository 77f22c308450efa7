"""Widens what holds a value: a variable, or a function's result."""

from itertools import pairwise

from rewriters.cuda.plan.conversions import converted
from rewriters.cuda.plan.facts import Facts
from rewriters.cuda.plan.steps import (
    Limit,
    Objection,
    Parameter,
    Retype,
    Steps,
    Store,
    Use,
    Widen,
    cast,
    retyped,
    short,
)
from rewriters.cuda.plan.variables import first_value, statement_of
from rewriters.cuda.source import types
from rewriters.cuda.source.loop_macros import MacroLoop, macro_loop
from rewriters.cuda.source.syntax import (
    Syntax,
    bare,
    child,
    declarator,
    enclosing,
    has_word,
    items,
    last_name,
    operator,
    sides,
    text,
)
from rewriters.cuda.source.types import Type
from rewriters.cuda.walk.outline import LOOPS
from rewriters.findings import Edit
from rewriters.ir.graph import Source


def stored(at: Store) -> Steps:
    facts, core = at.facts, at.core
    kind = facts.trace.declared.get(core, types.UNKNOWN)
    first = at.node.start_byte < statement_of(core).end_byte
    if core.parent is not None and core.parent.type == "reference_declarator":
        if first or kind.width.narrow:
            raise Objection(f"it goes to the reference `{text(core)}`")
        yield from converted(at, kind, statement_of(core))
    elif not kind.width.narrow:
        yield from converted(at, kind, core if first else at.node.parent or core)
        yield from _columns_kept_narrow(at) if first and kind.is_wide else ()
    elif first and is_deduced(core):
        yield Retype(facts, core, at.signed, deduced=True)
    else:
        yield local(facts, core)


def _columns_kept_narrow(flat: Store) -> Steps:
    """The compiler knew that `flat % width` has 32 bits. Without that, a loop takes more registers."""
    facts, value = flat.facts, flat.facts.value(flat.node)
    is_flat = value and value.type == types.UNSIGNED and value.node.sources == Source.PROGRAM | Source.LANE
    if not is_flat or len(facts.variables.sources(flat.core)) > 1 or not facts.extends(flat.node):
        return
    for remainder in (use.parent for use in facts.variables.uses[flat.core] if use.parent):
        core = declarator(remainder.parent).core if operator(remainder) == "%" else None
        if core not in facts.variables.uses or core is None or sides(remainder)[0].text != flat.core.text:
            continue
        loops = (node for use in facts.variables.uses[core] for node in enclosing(use) if node.type in LOOPS)
        if facts.type(core).is_wide and facts.is_leaf(sides(remainder)[1]) and any(loops):
            yield from (cast(facts, remainder, "unsigned"), Limit(f"{text(sides(remainder)[1])} <= 2**32"))


def local(facts: Facts, core: Syntax) -> Retype | Parameter:
    """The task for a variable whose type is written out, or will be."""
    own = statement_of(core) in facts.function.parameters and facts.trace.declared[core] == types.INT
    if own and not facts.signature.problem:
        return Parameter(facts, core, facts.function.parameters.index(statement_of(core)))
    if statement_of(core).type != "declaration" and not loop_around(facts, core):
        raise Objection(f"`{text(core)}` is a parameter, whose type other code relies on")
    return Retype(facts, core, facts.trace.declared[core].signed)


def is_deduced(core: Syntax) -> bool:
    return text(child(statement_of(core), "type")) in ("auto", "decltype(auto)")


def is_set_once(facts: Facts, core: Syntax) -> bool:
    """A local of 32 bits, which no loop steps."""
    statement = statement_of(core)
    in_a_block = statement.type == "declaration" and statement.parent and statement.parent.type not in LOOPS
    is_kept = not facts.variables.is_stepped(core) and len(facts.variables.sources(core)) == 1
    is_plain = facts.type(core).bits == 32 and not is_deduced(core) and first_value(core) is not None
    return bool(in_a_block and is_plain and is_kept)


def is_only_a_grid(facts: Facts, node: Syntax) -> bool:
    """Whether a value, or a variable, goes nowhere but to a launch's grid, which has 32 bits."""
    if node in facts.variables.uses:
        uses = facts.variables.uses[node]
        in_sight = not (is_deduced(node) or facts.variables.may_have_hidden_uses(node))
        return in_sight and bool(uses) and all(_is_a_side(facts, use) for use in uses)
    core = declarator(node.parent).core if node.parent and node.parent.type == "init_declarator" else None
    return _is_a_side(facts, node) or (core in facts.variables.uses and is_only_a_grid(facts, core))


def _is_a_side(facts: Facts, node: Syntax) -> bool:
    if (listed := node.parent) and listed.type == "kernel_call_syntax":
        return node == items(listed)[0]
    owner = listed.parent if listed and listed.type in ("argument_list", "initializer_list") else None
    made = declarator(owner).core if owner and owner.type == "init_declarator" else owner
    return made is not None and (
        last_name(made) == "dim3" or facts.trace.declared.get(made, types.UNKNOWN).name == "dim3"
    )


def is_in_memory(target: Syntax) -> bool:
    """An element of an array is data. A field of an object may be another function's offset."""
    while target.type == "field_expression":
        target = bare(child(target, "argument") or target.children[0])
    return target.type in ("subscript_expression", "pointer_expression")


def variable(at: Retype) -> Steps:
    facts, core = at.facts, at.node
    if loop := loop_around(facts, core):
        yield from _written_out(at, loop)
        return
    statement, kind, uses = statement_of(core), facts.trace.declared[core], facts.variables.uses[core]
    specifier, parts = child(statement, "type"), statement.children_by_field_name("declarator")
    if facts.variables.may_have_hidden_uses(core):
        raise Objection(f"`{text(core)}` is also used in a macro, in `asm` or in another `#if` arm")
    is_integer = kind == types.SOME_INTEGER or (kind.is_unknown and text(specifier) in facts.integer_types)
    if not (at.deduced or kind.bits == 32 or is_integer):
        raise Objection(f"`{text(core)}` is of type `{text(specifier)}`, which is no 32-bit integer in sight")
    if specifier is None or not _is_plain(core) or has_word(statement, "static", "extern", "__shared__"):
        raise Objection(f"`{text(core)}` is no plain local variable")
    if len(parts) > 1:
        yield from _split(at, statement, specifier)
    elif not at.deduced:
        yield retyped(facts, specifier, signed=at.signed)
    if not at.deduced and (first := first_value(core)):
        if first.parent and first.parent.type == "initializer_list" and not facts.is_static(first):
            raise Objection(f"`{text(core)}` is initialised with braces")
        yield from given(facts, first, kind)
    for use in uses:
        yield Use(facts, use, at.signed)


def loop_around(facts: Facts, argument: Syntax) -> MacroLoop | None:
    clause = argument.parent and argument.parent.parent
    return macro_loop(clause and clause.parent, facts.unit, facts.project)


def counter_of(facts: Facts, loop: MacroLoop) -> Steps:
    """For an end that has become 64-bit."""
    if not loop.kind.is_wide or loop.strides_over_the_grid:
        yield Retype(facts, loop.counter, loop.kind.signed)


def _written_out(at: Retype, loop: MacroLoop) -> Steps:
    """The macro's other users keep it as it is."""
    facts, counter, listed = at.facts, text(loop.counter), loop.counter.parent
    clause = listed and listed.parent
    if not (loop.strides_over_the_grid and clause and clause.parent):
        raise Objection(f"the macro `{loop.name}` declares `{counter}`, and its type must stay")
    if facts.variables.may_have_hidden_uses(loop.counter):
        raise Objection(f"`{counter}` is also used in a macro, in `asm` or in another `#if` arm")
    wide, unit, is_signed = facts.spelling.wide(signed=at.signed), facts.unit, facts.type(loop.end).signed
    if at.signed and not is_signed:
        raise Objection(f"`{loop.name}` compares `{counter}` with an unsigned end")
    first, step = (
        x.join(facts.spelling.cast(wide).around(bracketed=False)) for x in ("blockIdx.x", "blockDim.x")
    )
    gap = unit.gap_before(clause.parent)
    gap += "     " * (gap != " ")
    loose = loop.end.type == "conditional_expression" or operator(loop.end) not in ("", *"+-*/%")
    head = f"for ({wide} {counter} = {first} * blockDim.x + threadIdx.x;{gap}{counter} < {'(' * loose}"
    yield Edit(unit.path, unit.span(clause.parent.start_byte, loop.end.start_byte), replacement=head)
    tail = f"{')' * loose}; {counter} += {step} * gridDim.x)"
    yield Edit(unit.path, unit.span(loop.end.end_byte, clause.end_byte), replacement=tail)
    if not loop.kind.is_wide:
        yield from (Use(facts, use, at.signed) for use in facts.variables.uses[loop.counter])


def _is_plain(core: Syntax) -> bool:
    holder = core.parent.parent if core.parent and core.parent.type == "init_declarator" else core.parent
    return holder is not None and holder.type.endswith("declaration") and child(holder, "value") is None


def given(facts: Facts, source: Syntax, kind: Type) -> Steps:
    """A value that goes into something of type `kind`, now that this is 64-bit."""
    own = facts.type(source)
    cut_short = own.is_wide and not (facts.is_offset(source) or source in facts.trace.stored_in)
    if cut_short or (own == types.UNSIGNED and kind == types.INT and facts.is_data(source)):
        if not kind.is_integer:
            raise Objection(f"`{short(source)}` may be cut short by a type that is not visible")
        yield cast(facts, source, "int" if kind.signed else "unsigned")
    elif not facts.extends(source):
        yield Widen(facts, source)


def _split(at: Retype, statement: Syntax, specifier: Syntax) -> Steps:
    """All that may be large in `int a = .., b = ..;` change together, so that plans agree on the text."""
    facts, unit = at.facts, at.facts.unit
    parts = statement.children_by_field_name("declarator")
    cores = [declarator(part).core or part for part in parts]
    in_block = statement.parent is not None and statement.parent.type == "compound_statement"
    wide = [_is_plain(core) and (not in_block or facts.may_be_large(core)) for core in cores]
    if is_deduced(at.node) or not wide[cores.index(at.node)] or not (in_block or all(wide)):
        raise Objection(f"`{text(at.node)}` shares its declaration with a variable that must keep its type")
    yield from (Retype(facts, core, at.signed) for core, changes in zip(cores, wide, strict=True) if changes)
    edit = retyped(facts, specifier, signed=at.signed)
    yield from [edit] if wide[0] else []
    before = unit.code[statement.start_byte : specifier.start_byte].decode(errors="replace")
    after = " const" * (b"const" in unit.code[specifier.end_byte : parts[0].start_byte])
    for (first, was), (second, now) in pairwise(zip(parts, wide, strict=True)):
        if was != now:
            comma = unit.code.index(b",", first.end_byte)
            kind = f"{before}{edit.replacement if now else text(specifier)}{after} "
            if unit.source[comma + 1 : second.start_byte].strip():  # a comment stays where it is
                yield Edit(unit.path, unit.span(comma, comma + 1), replacement=f"; {kind}".rstrip())
            else:
                gap = unit.gap_before(statement)
                yield Edit(unit.path, unit.span(comma, second.start_byte), replacement=f";{gap}{kind}")


def may_be_written_through(facts: Facts, argument: Syntax) -> bool:
    """Whether a function that takes it by reference could change it."""
    node = bare(argument)
    is_variable = node.type in ("identifier", "assignment_expression") or operator(node) in ("++", "--")
    core = facts.variables.declarations.get(node)
    return is_variable and not (core is not None and has_word(statement_of(core), "const"))
