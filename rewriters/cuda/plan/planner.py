"""Plans the edits that make one product 64-bit, or says why none is safe."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from rewriters.cuda.plan import casting, fields, flow, interfaces, storage
from rewriters.cuda.plan.facts import Facts
from rewriters.cuda.plan.signatures import calls_in, signature_of
from rewriters.cuda.plan.steps import (
    ARRIVAL,
    Cut,
    Factor,
    Field,
    Lift,
    Limit,
    Objection,
    Parameter,
    Return,
    Retype,
    Scaled,
    Step,
    Steps,
    Store,
    Task,
    Use,
    Widen,
    narrowed,
)
from rewriters.cuda.plan.style import Styles
from rewriters.cuda.source.resolver import Resolver, parameter_name
from rewriters.cuda.source.syntax import (
    Syntax,
    arithmetic_around,
    bare,
    child,
    declarator,
    is_product,
    items,
    operator,
    sides,
    text,
)
from rewriters.cuda.source.types import INT, LONG, UNSIGNED, Type
from rewriters.cuda.source.units import Declared, Function
from rewriters.cuda.walk.walker import trace_chain
from rewriters.findings import Edit, Plan, together
from rewriters.ir import graph

_MOST_VARIABLES = 40
_CALLS_TRIED = 12
_WORK: dict[type, Callable[[Any], Steps]] = {
    Use: flow.use,
    Store: storage.stored,
    Widen: casting.widen,
    Retype: storage.variable,
    Parameter: interfaces.parameter,
    Return: interfaces.result,
    Field: fields.widened,
}

_Outcome = frozenset[Step]  # without the tasks that are done, but for `Retype` and a product's `Use`


class Planner:
    """For one file. Each function is walked with no caller, since an edit must hold for all of them."""

    def __init__(self, resolver: Resolver, styles: Styles) -> None:
        self._resolver, self._styles = resolver, styles
        self._facts: dict[Function, Facts] = {}
        self._walking: set[Function] = set()
        self._trying: set[Task] = set()
        self._steps: dict[Task, list[Step] | str] = {}
        self._closures: dict[Task, _Outcome | str] = {}
        self._made_wide: list[tuple[set[Edit], set[Syntax]]] = []  # the edits of each plan, and its products
        # These tasks have two ways, and try the better one first.
        self._choices: dict[type, Callable[[Any], list[Step]]] = {
            Factor: self._factor,
            Scaled: self._scaled,
            Store: self._stored,
            Widen: self._widened,
        }

    def plan(self, function: Function, products: list[Syntax]) -> Plan:
        """`products` are the parts of one expression that overflow."""
        try:
            plans = {self._plan(f, found) for f, found in _in_each_variant(function, products)}
        except Objection as objection:
            return Plan(objection=str(objection))
        except graph.TooComplex:
            return Plan(objection="its function is too large to follow every use")
        return plans.pop() if len(plans) == 1 else Plan(objection="its fix differs between `#if` arms")

    def widened_by(self, edits: set[Edit]) -> set[Syntax]:
        return {product for own, products in self._made_wide if own <= edits for product in products}

    def is_worked_with(self, writer: Function, field: Declared) -> bool:
        try:
            return fields.is_worked_with(self._facts_of(writer), field)
        except graph.TooComplex:
            return True

    def _plan(self, function: Function, products: list[Syntax]) -> Plan:
        if function.broken:
            raise Objection("a part of the function could not be parsed")
        facts = self._facts_of(function)
        # One that is 64-bit already is cut short where it is stored, whatever the casts inside it do.
        firsts = dict.fromkeys([*_innermost(products), *(p for p in products if facts.type(p).is_wide)])
        starts = (at for each in firsts for at in facts.where_cut_short(each) or [each])
        outcome = self._reached([_first_task(facts, start) for start in starts], share=True)
        retyped = {step.node for step in outcome if isinstance(step, Retype)}
        edits = {Edit(**vars(step)) for step in outcome if isinstance(step, Edit)}
        edits |= {step.edit for step in outcome if isinstance(step, Lift) and step.variable not in retyped}
        cuts = sorted(f"{step.path}:{step.span.line}" for step in outcome if isinstance(step, Cut))
        if edits and not (ARRIVAL in outcome or cuts or function.on_device):
            return Plan(needless="only a grid takes it, and a grid has 32 bits")
        if not edits:
            raise Objection("it is narrowed outside this function")
        if ARRIVAL not in outcome:
            raise Objection("all that uses it takes 32 bits, so a cast would change nothing")
        hands_on = any(isinstance(step, Retype) and step.facts is not facts for step in outcome)
        if cuts and not function.on_device and (hands_on or facts.type(products[0]).is_wide):
            raise Objection(f"{cuts[0]} takes it as 32 bits, and would go wrong on a large tensor")
        limits = sorted(step.text for step in outcome if isinstance(step, Limit))
        kept = together(edits)
        self._made_wide.append((set(kept), {step.node for step in outcome if isinstance(step, Use)}))
        return Plan(tuple(kept), hands_on=hands_on, limits=tuple(limits))

    def _facts_of(self, function: Function) -> Facts:
        if function not in self._facts:
            trace = trace_chain(self._resolver, [function], bindings=self._always_wide(function))
            # What other code takes as 64 bits, beside a pointer or in a field, is meant to be whole.
            whole = [node for node in trace.handed if node.width is graph.Width.INT64]
            if trace.result and self._returns_an_offset(function, trace.result):
                whole.append(trace.result)
            trace.graph.sinks += [graph.Sink(graph.Use.SIZE, node) for node in whole]
            self._facts[function] = Facts(trace, self._resolver, self._styles, self._facts_of)
        return self._facts[function]

    def _always_wide(self, function: Function) -> dict[str, Type]:
        """The template parameters that every call deduces as one 64-bit type, such as an accumulator's."""
        project, home = self._resolver.project, function.place.unit.path
        names = [text(child(parameter, "type")) for parameter in function.parameters]
        deduced = set(map(parameter_name, function.place.template)).intersection(names)
        if not deduced or function.is_kernel or function in self._walking or text(function.returns) != "auto":
            return {}
        calls = [
            (call, caller)
            for call, caller in calls_in(function.place.unit, function)
            if caller is not function
        ]
        users = (path for path in project.mentioning(function.name, home) if path != home)
        if any(home in project.closure(path) for path in users) or any(c in self._walking for _, c in calls):
            return {}
        self._walking.add(function)
        try:
            given = [list(map(self._facts_of(f).type, items(child(call, "arguments")))) for call, f in calls]
        finally:
            self._walking.remove(function)
        columns = (
            (name, kinds) for name, *kinds in zip(names, *given, strict=False) if name in deduced and kinds
        )
        return {name: LONG for name, kinds in columns if all(kind.is_wide and kind.signed for kind in kinds)}

    def _returns_an_offset(self, function: Function, result: graph.Node) -> bool:
        if not (result.width.narrow or result.width is graph.Width.INT64):
            return False
        self._walking.add(function)
        try:
            signature = signature_of(function, self._resolver.project)
            calls = [(call, caller) for call, caller in signature.calls if caller not in self._walking]
            if not calls:
                return result.width is graph.Width.INT64
            return any(self._facts_of(caller).is_offset(call) for call, caller in calls[:_CALLS_TRIED])
        finally:
            self._walking.remove(function)

    def _reached(self, first: Iterable[Task], *, share: bool) -> _Outcome:
        """With `share`, what follows from a variable is worked out once for all the products that feed it."""
        pending = list(first)
        seen, found, variables = set(pending), set[Step](), 0
        while pending:
            task = pending.pop()
            if share and isinstance(task, Retype | Parameter | Return | Field):
                found |= self._closure(task)
                continue
            if isinstance(task, Retype):
                found.add(task)
                if (variables := variables + 1) > _MOST_VARIABLES:
                    raise Objection("too many variables would have to change their type")
            elif isinstance(task, Use) and is_product(task.node):
                found.add(task)
            for step in self._step(task):
                if not isinstance(step, Task):
                    found |= {step, *_includes(task, step)}
                elif step not in seen:
                    seen.add(step)
                    pending.append(step)
        return frozenset(found)

    def _closure(self, task: Task) -> _Outcome:
        if task not in self._closures:
            try:
                self._closures[task] = self._reached([task], share=False)
            except Objection as objection:
                self._closures[task] = str(objection)
        if isinstance(outcome := self._closures[task], str):
            raise Objection(outcome)
        return outcome

    def _step(self, task: Task) -> list[Step]:
        if task not in self._steps:
            try:
                choose = self._choices.get(type(task), _run)
                self._steps[task] = choose(task)
            except Objection as objection:
                self._steps[task] = str(objection)
        if isinstance(steps := self._steps[task], str):
            raise Objection(steps)
        return steps

    def _factor(self, task: Factor) -> list[Step]:
        whole = Widen(task.facts, task.node)
        if task.facts.type(task.node) == UNSIGNED and self._objects(task, [whole]):
            return list(casting.sign_extended(task))
        return [whole]

    def _widened(self, task: Widen) -> list[Step]:
        """A block's own index is not widened for a comparison's sake, only to be narrowed again."""
        facts, value = task.facts, task.facts.value(task.node)
        core = facts.variables.declarations.get(bare(task.node))
        of_a_block = (
            value and value.node.sources & graph.Source.PROGRAM and not value.node.sources & graph.Source.LANE
        )
        if task.reach and core and of_a_block and facts.type(core) == INT and self._is_cut_again(facts, core):
            return [Limit(f"{text(core)} < 2**31")]
        return _run(task)

    def _is_cut_again(self, facts: Facts, core: Syntax) -> bool:
        uses = (Use(facts, use, facts.type(core).signed) for use in facts.variables.uses[core])
        return any(isinstance(step, Cut) for use in uses for step in self._step(use))

    def _scaled(self, task: Scaled) -> list[Step]:
        if found := casting.shared_index(task):
            retype = Retype(task.facts, found[0], task.facts.type(found[0]).signed)
            with suppress(Objection):
                if self._changes_few_types(retype, found[1]):
                    # A wide type over a 32-bit product would look like half a fix.
                    values = task.facts.variables.sources(found[0])
                    inside = [Widen(task.facts, v) for v in values if casting.holds_a_product(task.facts, v)]
                    return [retype, *(() if self._objects(task, inside) else inside)]
        return list(casting.cast_in(task))

    def _changes_few_types(self, first: Retype, most: int) -> bool:
        """Whether all that follows is new types for so many locals at most, and no division gets slower."""
        tasks: list[Task] = [first]
        for task in tasks:
            if type(task) is Use and task.node.parent and operator(task.node.parent) in ("/", "%"):
                return False
            for step in self._step(task):
                if isinstance(step, Use | Retype):
                    tasks += [step] * (step not in tasks)
                elif step is not ARRIVAL and not (isinstance(step, Edit) and step.replacement):
                    return False
        return sum(isinstance(task, Retype) for task in tasks) <= most

    def _objects(self, task: Task, trial: Iterable[Task]) -> bool:
        """Whether a way to do the task fails. A trial that comes round to its own task does not."""
        if task in self._trying:
            return False
        self._trying.add(task)
        try:
            self._reached(trial, share=False)
        except Objection:
            return True
        finally:
            self._trying.remove(task)
        return False

    def _stored(self, task: Store) -> list[Step]:
        """A variable that cannot be retyped, and holds no offset, gets the 32-bit value."""
        if task.facts.type(task.core).bits == 32 and storage.is_only_a_grid(task.facts, task.core):
            return []
        if operator(bare(task.node)) == "/" and (limit := self._kept_as_an_axis(task)):
            return [limit]
        is_copy = task.facts.type(task.core).width.narrow and not declarator(task.core.parent).reference
        if task.facts.is_needed_once_stored(task.node) or not is_copy:
            return _run(task)
        try:
            steps = _run(task)
            for retype in (step for step in steps if isinstance(step, Retype)):
                for use in (step for step in self._step(retype) if type(step) is Use):
                    self._step(use)
        except Objection:
            return [narrowed(task)]
        return steps

    def _kept_as_an_axis(self, quotient: Store) -> Limit | None:
        """A flat index over a size is one axis's index. A limit, where its variable cannot stay wide."""
        facts, core = quotient.facts, quotient.core
        kind = facts.type(core)
        if kind.bits != 32 or storage.is_deduced(core):
            return None
        trial = (step for step in storage.stored(quotient) if isinstance(step, Task))
        if self._objects(quotient, trial) or self._is_cut_again(facts, core):
            return Limit(f"{text(core)} < 2**{32 - kind.signed}")
        return None


def _includes(task: Task, step: Step) -> list[Edit]:
    edit = step.edit if isinstance(step, Lift) else step
    names_it = isinstance(edit, Edit) and "int64_t" in edit.prefix + edit.replacement
    include = task.facts.spelling.include if names_it else None
    return [include] if include else []


def _run(task: Task) -> list[Step]:
    return list(_WORK[type(task)](task))


def _first_task(facts: Facts, product: Syntax) -> Task:
    function = facts.function
    if (
        not facts.is_offset(product)
        and facts.trace.returns_a_product
        and (problem := interfaces.why_result_stays(facts))
    ):
        raise Objection(f"`{function.name}` returns it as `{text(function.returns)}`, and {problem}")
    if (loop := storage.loop_around(facts, product)) and product == loop.counter:
        return Retype(facts, loop.counter, loop.kind.signed)
    product = parts[1] if (parts := facts.cast_parts(product)) else product
    if facts.type(product).is_wide:  # and cut short where it is stored
        product = [product, *arithmetic_around(product)][-1]
        return Use(facts, product, facts.type(product).signed)
    if product.type == "assignment_expression":
        if sides(product)[0] not in facts.variables.declarations:
            raise Objection(f"it is stored in `{text(sides(product)[0])}`, whose type other code relies on")
        return Widen(facts, sides(product)[0], reach=True)
    return Widen(facts, product)


def _in_each_variant(function: Function, products: list[Syntax]) -> Iterable[tuple[Function, list[Syntax]]]:
    """A function is parsed once for each `#if` arm in it, and its types may differ between them."""
    for other in function.place.unit.variants_of(function):
        found = [other.syntax.named_descendant_for_byte_range(*product.byte_range) for product in products]
        same = [f for f, p in zip(found, products, strict=True) if f and f.byte_range == p.byte_range]
        if len(same) == len(products):
            yield other, products if other is function else same


def _innermost(products: list[Syntax]) -> list[Syntax]:
    """Those that no other's cast makes 64-bit: a product is as wide as any of its factors."""
    fed = set()
    for product in products:
        around = list(arithmetic_around(product))
        fed.update([*around, [product, *around][-1].parent])  # which may be a `*=`
    return [product for product in products if product not in fed]
