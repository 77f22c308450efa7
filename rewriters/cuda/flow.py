"""Follows a value that has become 64-bit to its uses, widening what would narrow it again."""

import re
from collections.abc import Callable

from rewriters.cuda import library, types, wrapping
from rewriters.cuda.project import Project
from rewriters.cuda.syntax import (
    Syntax,
    bare,
    child,
    declarator,
    enclosing,
    has_word,
    items,
    last_name,
    matches,
    operator,
    sides,
    text,
)
from rewriters.cuda.trace import Trace, Value
from rewriters.cuda.types import Sort, Type
from rewriters.cuda.units import Function
from rewriters.cuda.variables import declaration_of, statement_of, uses_of
from rewriters.findings import Edit
from rewriters.ir.graph import Source

_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_ENDS = ("expression_statement", "for_statement", "condition_clause", "do_statement", "comma_expression")
_CASTS = ("static_cast", "reinterpret_cast")
_MOST_VARIABLES = 8
_MOST_USES = 200  # each is followed again for every product that feeds the variable


class Objection(Exception):
    """The message says why the edit would do harm."""


class Flow:
    """The edits that one cast makes necessary. Raises `Objection` at a use that it cannot vouch for."""

    def __init__(
        self, project: Project, trace_of: Callable[[Function], Trace], wide: str, *, signed: bool
    ) -> None:
        self._project, self._trace_of, self._wide, self._signed = project, trace_of, wide, signed
        self.edits: set[Edit] = set()
        self._wide_nodes: set[Syntax] = set()  # expressions that the edits so far make 64-bit
        self.known_wide: frozenset[Syntax] = frozenset()
        self.widened: set[Syntax] = set()
        self.fallback: Callable[[Syntax, list[Syntax], Function], None] | None = None

    def type_of(self, node: Syntax, function: Function) -> Type:
        value = self.value_of(node, function)
        kind = value.type if value else types.UNKNOWN
        return types.LONG if kind.is_unknown and node in self.known_wide else kind

    def follow(self, node: Syntax, function: Function) -> None:
        self._wide_nodes.add(node)
        while (parent := node.parent) is not None and self._passes_on(node, parent, function):
            self._wide_nodes.add(node := parent)

    def _passes_on(self, node: Syntax, parent: Syntax, function: Function) -> bool:
        """Whether `parent` becomes 64-bit as well."""
        match parent.type:
            case "parenthesized_expression":
                return True
            case "binary_expression":
                return self._operand(node, parent, operator(parent), function)
            case "conditional_expression":
                if node == child(parent, "condition"):
                    return False
                for arm in (child(parent, "consequence"), child(parent, "alternative")):
                    if arm is not None and arm != node:
                        self.require_unwrapped(arm, function)
                return not self.type_of(parent, function).is_wide
            case "unary_expression" if operator(parent) in ("!", "-", "+"):
                self._needs_sign(node, function, "it is negated")
                return operator(parent) != "!"
            case "update_expression":
                if operator(parent) == "--" and not self.type_of(node, function).signed:
                    raise Objection(f"`{_short(parent)}` is unsigned, and may rely on wrapping at 32 bits")
                return True
            case "subscript_argument_list":
                base = self.type_of(child(parent.parent, "argument") or parent, function)
                if base.sort is Sort.RECORD and (base.record or not base.element):
                    raise Objection(
                        f"it goes to the `operator[]` of `{base.name}`, which may narrow it again"
                    )
            case "cast_expression":
                self._cast_to(self.type_of(parent, function), parent)
            case "init_declarator" if node == child(parent, "value"):
                self._variable(declarator(parent).core, function)
            case "assignment_expression":
                self._assigned(node, parent, function)
            case "argument_list" | "initializer_list":
                self._argument(node, parent, function)
            case "return_statement":
                self._returned(parent, function)
            case kind if kind not in (*_ENDS, "new_declarator"):
                raise Objection(f"it is used in `{_short(parent)}`, where 64 bits may not fit")
        return False

    def _needs_sign(self, node: Syntax, function: Function, why: str) -> None:
        if not self._signed and self.type_of(node, function).signed:
            raise Objection(f"{why}, and `{self._wide}` is unsigned")

    def value_of(self, node: Syntax, function: Function) -> Value | None:
        values = self._trace_of(function).values
        return values.get(node) or values.get(bare(node))

    def require_unwrapped(self, node: Syntax, function: Function) -> None:
        """An unsigned value that wrapped below zero is put right by 32-bit arithmetic, and not by 64-bit."""
        value = self.value_of(node, function)
        if value and wrapping.may_have_wrapped(value, self._trace_of(function)):
            raise Objection(f"`{_short(node)}` is unsigned, and may rely on wrapping at 32 bits")

    def _stores(self, source: Syntax, kind: Type, function: Function) -> None:
        """A value that a variable gets, now that the variable is 64-bit."""
        value = self.value_of(source, function)
        if value and not kind.signed and wrapping.may_be_negative(value, self._trace_of(function)):
            raise Objection(f"`{_short(source)}` may be negative, and is stored as unsigned")
        if source not in self._wide_nodes:
            self.require_unwrapped(source, function)

    def _operand(self, node: Syntax, parent: Syntax, sign: str, function: Function) -> bool:
        left, right = sides(parent)
        other = right if node == left else left
        own, kind = self.type_of(node, function), self.type_of(other, function)
        if kind.sort is Sort.FLOAT or (kind.is_wide and sign not in _COMPARISONS):
            self.require_unwrapped(node, function)
        if kind.sort is Sort.FLOAT:
            self._needs_sign(node, function, "it becomes a floating-point number")
        if (
            kind.is_pointer
            or kind.sort is Sort.FLOAT
            or sign in ("&&", "||")
            or self.type_of(parent, function).is_pointer
        ):
            return False
        if kind.sort is Sort.RECORD or (sign in ("<<", ">>") and node == right):
            raise Objection(f"it is used in `{_short(parent)}`, where 64 bits may not fit")
        if sign in _COMPARISONS:
            self._compared(node, other, own, kind, function)
            return False
        if sign in ("/", "%", ">>"):
            self._needs_sign(node, function, "it is divided")
            self.require_unwrapped(node, function)
            if not kind.is_wide and sign != ">>":
                self._divided(parent, function)
        elif sign not in ("+", "-", "*", "<<"):
            raise Objection(f"its bits are mixed in `{_short(parent)}`")
        self.require_unwrapped(other, function)
        if sign in ("*", "<<") and self.widened:
            self._require_offset(parent, function)
        if kind.is_wide and kind.signed and not self._signed:
            raise Objection(f"`{self._wide}` would make `{_short(parent)}` unsigned")
        return not kind.is_wide

    def _require_offset(self, product: Syntax, function: Function) -> None:
        trace = self._trace_of(function)
        value = trace.values.get(product)
        if value is None or not wrapping.ends_in_an_offset(value.node, trace):
            raise Objection(f"`{_short(product)}` gives no offset, and may wrap on purpose")

    def _compared(self, node: Syntax, other: Syntax, own: Type, kind: Type, function: Function) -> None:
        self._needs_sign(node, function, "it is compared")
        self.require_unwrapped(node, function)
        value, whole = self.value_of(other, function), self.value_of(node, function)
        if whole and wrapping.may_hold_a_marker(whole):
            raise Objection(f"`{_short(node)}` is unsigned, and its check may rely on wrapping at 32 bits")
        if value and wrapping.is_near_a_limit(value):
            raise Objection(f"it is compared with `{_short(other)}`, which may be a 32-bit marker")
        if (
            not own.signed
            and value
            and wrapping.may_be_negative(value, self._trace_of(function))
            and value.static
        ):
            raise Objection(f"it is unsigned, and compared with `{_short(other)}`, which may be negative")
        if value and whole and whole.node.uniform and not value.node.uniform and not kind.is_wide:
            raise Objection(f"it bounds `{_short(other)}`, a 32-bit index that could not reach it")
        if bare(other).type == "number_literal":
            return
        mixes = (kind.is_wide and not kind.signed) if self._signed else (kind.signed or kind.is_unknown)
        if mixes and own.is_integer and not own.signed:
            raise Objection(f"comparing it with `{_short(other)}` would mix signed and unsigned")

    def _divided(self, division: Syntax, function: Function) -> None:
        values = self._trace_of(function).values
        whole, divisor = values.get(division), values.get(sides(division)[1])
        by_constant = divisor is not None and divisor.static and text(sides(division)[1]) != "warpSize"
        in_loop = any(
            node.type in ("for_statement", "while_statement", "do_statement") for node in enclosing(division)
        )
        varies = whole is None or whole.node.sources & (Source.LANE | Source.LOOP | Source.LOADED)
        if function.on_device and not by_constant and (varies or in_loop or not function.is_kernel):
            raise Objection(f"`{_short(division)}` would become a slow 64-bit division for each element")

    def _cast_to(self, kind: Type, cast: Syntax) -> None:
        if not (kind.is_wide or kind.sort is Sort.FLOAT):
            raise Objection(f"`{_short(cast)}` may narrow the result again")

    def _assigned(self, node: Syntax, assignment: Syntax, function: Function) -> None:
        target, source = sides(assignment)
        sign = operator(assignment)[:-1]
        if assignment.parent is None or assignment.parent.type not in _ENDS:
            raise Objection(f"the value of `{_short(assignment)}` is used")
        if node == target:
            own = self.type_of(target, function)
            if sign == "-" and not own.signed:
                raise Objection(f"`{_short(assignment)}` is unsigned, and may rely on wrapping at 32 bits")
            self._stores(source, own, function)
            if sign:
                self._operand(node, assignment, sign, function)
            return
        kind = self.type_of(target, function)
        if sign in ("/", "%") and not kind.is_wide:
            self._divided(assignment, function)
        if kind.is_wide or kind.is_pointer or kind.sort is Sort.FLOAT:
            return
        core = declaration_of(target, self._trace_of(function)) if target.type == "identifier" else None
        if core is None:
            raise Objection(f"it is stored in `{_short(target)}`, whose type other code relies on")
        self._variable(core, function)

    def _argument(self, node: Syntax, listed: Syntax, function: Function) -> None:
        call, trace = listed.parent, self._trace_of(function)
        assert call is not None
        name, position = last_name(call), items(listed).index(node)
        as_written = function.place.unit.source[listed.start_byte : listed.start_byte + 1]
        if call.type == "init_declarator":
            core = declarator(call).core
            kind = trace.declared.get(core, types.UNKNOWN) if core else types.UNKNOWN
            if (
                "vector" in kind.name
                and kind.record is None
                and kind.name != "vector type"
                and as_written == b"("
            ):
                return None if position == 0 else self._refuse(node, call)
            return (
                self._variable(core, function)
                if kind.is_integer and as_written == b"("
                else self._refuse(node, call)
            )
        if listed.type == "initializer_list":
            shape = call.parent is not None and library.MAKES_TENSOR.fullmatch(last_name(call.parent))
            return None if shape and self._signed else self._refuse(node, listed)
        if call.type != "call_expression":
            return self._refuse(node, call)
        if name in _CASTS or types.built_in(name) or (call not in trace.callees and name.endswith("_t")):
            return self._cast_to(self.type_of(call, function), call)
        if library.TAKES_WIDE_SIZES.fullmatch(name) and not (
            name.lower().find("memset") >= 0 and position == 1
        ):
            return None
        if name == "assert" or (
            name in ("resize", "reserve") and position == 0 and call not in trace.callees
        ):
            return None
        callees = trace.callees.get(call, [])
        kinds = [listed_types[position] for _, listed_types in callees if position < len(listed_types)]
        if (
            callees
            and len(kinds) == len(callees)
            and all(kind.is_wide and kind == kinds[0] for kind in kinds)
        ):
            return None
        if len(callees) != 1 or not kinds or not kinds[0].is_integer:
            return self._refuse(node, call)
        callee = callees[0][0]
        self._calls_of(callee, function, f"it is passed to `{name}` as 32 bits")
        self._variable(declarator(child(callee.parameters[position], "declarator")).core, callee)
        for other, caller in self._calls_of(callee, function, ""):
            for argument in items(child(other, "arguments"))[position : position + 1]:
                self._stores(argument, kinds[0], caller)
        return None

    @staticmethod
    def _refuse(node: Syntax, user: Syntax) -> None:
        raise Objection(f"`{_short(node)}` is used in `{_short(user)}`, where 64 bits may not fit")

    def _returned(self, statement: Syntax, function: Function) -> None:
        kind, specifier = self._trace_of(function).returns or types.UNKNOWN, function.returns
        if any(node.type == "lambda_expression" for node in enclosing(statement)):
            raise Objection("a lambda returns it, and its callers rely on its type")
        if kind.is_wide or kind.sort is Sort.FLOAT or specifier in self.widened:
            return
        single = len(matches(function.syntax, "(return_statement) @it")) == 1
        if specifier is None or not (kind.is_integer or (text(specifier) == "auto" and single)):
            raise Objection(f"`{function.name}` returns it as `{text(specifier)}`, which may narrow it again")
        calls = self._calls_of(function, function, f"`{function.name}` returns it as 32 bits")
        self.widened.add(specifier)
        if kind.is_integer:
            self._retype(specifier, function)
        for call, caller in calls:
            self.follow(call, caller)

    def _calls_of(self, callee: Function, user: Function, problem: str) -> list[tuple[Syntax, Function]]:
        """Every use of a helper, which must all be plain calls in this file."""
        unit = user.place.unit
        calls = {
            call.start_byte: (call, caller)
            for caller in unit.functions
            if callee.name.encode() in caller.code and not caller.broken and caller.body
            for call in matches(caller.body, "(call_expression) @it")
            if last_name(call) == callee.name
        }
        mentions = len(re.findall(rb"\b%s\b" % re.escape(callee.name.encode()), unit.code))
        private = callee.place.unit is unit and self._project.mentioning(callee.name, unit.path) == [
            unit.path
        ]
        if (
            not private
            or callee.body is None
            or callee.broken
            or callee.is_kernel
            or mentions != len(calls) + 1
        ):
            raise Objection(f"{problem}, and other code relies on that signature")
        if not calls or (not callee.on_device and not has_word(callee.syntax, "static", "inline")):
            raise Objection(f"{problem}, and its callers are not all in sight")
        return list(calls.values())

    def _variable(self, core: Syntax | None, function: Function) -> None:
        kind = self._trace_of(function).declared.get(core) if core else None
        if core is None or kind is None or kind.sort is Sort.RECORD:
            raise Objection("it initialises something whose type is not visible")
        statement = statement_of(core)
        if core.parent is not None and core.parent.type == "reference_declarator":
            raise Objection(f"the reference `{text(core)}` is bound to it")
        specifier = child(statement, "type")
        if (
            kind.is_wide
            or kind.sort is Sort.FLOAT
            or kind.is_pointer
            or core in self.widened
            or specifier is None
        ):
            return
        edits, widened = set(self.edits), set(self.widened)
        self.widened.add(core)
        uses = self.uses(core, function)
        try:
            if len(self.widened) > _MOST_VARIABLES:
                raise Objection("too many variables would have to change their type")
            if specifier.type != "placeholder_type_specifier":
                if kind.is_unknown and not re.search(r"(?i)idx|ind|int|size|off", text(specifier)):
                    raise Objection(f"`{text(specifier)}`, the type of `{text(core)}`, is not visible")
                if kind.signed and not self._signed:
                    raise Objection(f"`{text(core)}` is signed, and `{self._wide}` is not")
                self._retype(specifier, function)
            first = declarator(core.parent) if core.parent and core.parent.type == "init_declarator" else None
            if len(statement.children_by_field_name("declarator")) > 1 or (
                core.parent != statement and not first
            ):
                raise Objection(
                    f"`{text(core)}` shares its declaration with another variable, or is a reference"
                )
            if first and first.value is not None:
                self._stores(first.value, kind, function)
            for use in uses:
                self.follow(use, function)
        except Objection:
            if self.fallback is None or widened:
                raise
            self.edits, self.widened = edits, widened
            self.fallback(core, uses, function)

    def _retype(self, specifier: Syntax, function: Function) -> None:
        unit = function.place.unit
        if re.search(r"\b(const|volatile)\b", text(specifier)):
            raise Objection(f"the type `{text(specifier)}` has a qualifier inside it")
        self.edits.add(Edit(unit.path, unit.span_of(specifier), replacement=self._wide))

    def uses(self, core: Syntax, function: Function) -> list[Syntax]:
        trace = self._trace_of(function)
        if core not in trace.uses:
            trace.uses[core] = uses_of(core, trace, self._project)
        if (found := trace.uses[core]) is None:
            raise Objection(f"`{text(core)}` is also used in a macro, in `asm` or in another `#if` arm")
        if len(found) > _MOST_USES:
            raise Objection(f"`{text(core)}` has too many uses to follow")
        return found


def _short(node: Syntax) -> str:
    spelt = " ".join(text(node).split()).replace('" "', '"..."')
    return spelt if len(spelt) <= 60 else f"{spelt[:57]}..."
