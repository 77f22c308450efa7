"""What checks show of tensors and sizes, kept so that it can be taken back where they may not have run."""

from collections.abc import Sequence
from copy import copy
from itertools import count
from typing import Any, NamedTuple, TypeVar

from rewriters.ir.graph import Guard
from rewriters.ir.polynomial import Poly, Symbol
from rewriters.ir.tensors import Element, Extents, Layout
from rewriters.python.host_values import Axes, Thing, Value

_T = TypeVar("_T")
_copies = count()


class Fact(NamedTuple):
    subject: Thing | Layout | Extents | Symbol
    fields: dict[str, object]


class Way(NamedTuple):
    """What holds at the end of one way through some code."""

    guards: list[Guard]
    facts: list[Fact]


class Facts:
    def __init__(self) -> None:
        self._replaced: list[Fact] = []

    def __len__(self) -> int:
        return len(self._replaced)

    def learn(self, subject: Thing | Layout | Extents | Symbol, **fields: object) -> None:
        self._replaced.append(Fact(subject, {name: getattr(subject, name) for name in fields}))
        vars(subject).update(fields)

    def learn_element(self, tensor: Thing, element: Element | None) -> None:
        if element and not tensor.element:
            self.learn(tensor, element=element)

    def shaped(self, tensor: Thing) -> Layout:
        """Its layout, which is about to be told its rank."""
        if (layout := tensor.layout).rank is None:
            self.learn(layout.shape, rank=None, sizes=dict(layout.sizes))
        return layout

    def since(self, mark: int) -> list[Fact]:
        return [Fact(each, {n: getattr(each, n) for n in old}) for each, old in self._replaced[mark:]]

    def take_back(self, mark: int) -> None:
        while len(self) > mark:
            subject, old = self._replaced.pop()
            vars(subject).update(old)

    def learn_shared(self, ways: Sequence[Way]) -> None:
        for subject, fields in ways[0].facts:
            if all(any(f.subject is subject and f.fields == fields for f in way.facts) for way in ways[1:]):
                self.learn(subject, **fields)

    def as_now(self, value: Value, mark: int) -> Value:
        """A tensor that keeps its type and its contiguity when the facts since the mark are taken back."""
        if not (isinstance(value, Thing) and any(fact.subject is value for fact in self._replaced[mark:])):
            return value
        twin = copy(value)
        twin.known_layout = copy(value.known_layout) if value.is_packed else value.known_layout
        return twin


def copied(values: _T) -> _T:
    """A copy that nothing is taken back from, with all the sizes that its parts share."""
    twins: dict[int, Any] = {}
    pending: list[Any] = []

    def twin_of(value: Any) -> Any:
        match value:
            case Thing() | Layout() | Extents() | Symbol() | Axes() | list():
                if id(value) not in twins:
                    pending.append(twin := twins.setdefault(id(value), copy(value)))
                    if isinstance(twin, Symbol):  # it sorts as before, but equals no other
                        twin.key, twin.symbols = (twin.key[0], "", (next(_copies),)), frozenset([twin])
                return twins[id(value)]
            case Poly() if value.symbols:
                return value.substitute(lambda atom: Poly.of(twin_of(atom)) if type(atom) is Symbol else None)
            case Guard():
                return Guard(twin_of(value.value), value.most)
            case tuple():
                return tuple(map(twin_of, value))
            case dict():
                return {twin_of(key): twin_of(item) for key, item in value.items()}
        return value

    result: _T = twin_of(values)
    for each in pending:
        if isinstance(each, list):
            each[:] = map(twin_of, each)
        else:
            vars(each).update(twin_of(vars(each)))
    return result
