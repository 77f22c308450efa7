import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from rewriters.ir.notation import written
from rewriters.ir.polynomial import Poly, Symbol, apply

SYMBOLS = {name: Symbol(name) for name in "abc"}
FUNCTIONS = {
    "cdiv": lambda a, b: -(-a // b),
    "min": min,
    "max": max,
    "next_power_of_2": lambda a: next(2**n for n in range(999) if 2**n >= a),
}
a, b, c = map(Poly.of, SYMBOLS.values())

leaves = st.one_of(st.sampled_from("abc"), st.integers(1, 9))
divisors = st.one_of(leaves, st.tuples(st.sampled_from("*+"), leaves, leaves))
trees = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.tuples(st.sampled_from(["+", "-", "*", "min", "max"]), inner, inner),
        st.tuples(st.sampled_from(["//", "cdiv"]), inner, divisors),
        st.tuples(st.just("//"), st.tuples(st.just("-"), inner, st.just(1)), divisors),
        st.tuples(st.just("next_power_of_2"), inner),
    ),
    max_leaves=8,
)
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv}


def computed(tree, leaf, call):
    if not isinstance(tree, tuple):
        return leaf(tree)
    name, *operands = tree
    values = [computed(operand, leaf, call) for operand in operands]
    return OPERATORS[name](*values) if name in OPERATORS else call(name, *values)


@settings(max_examples=600, deadline=None, derandomize=True)
@given(trees, st.fixed_dictionaries(dict.fromkeys("abc", st.integers(1, 40))))
def test_simplifying_and_writing_keep_the_value(tree, values):
    expected = computed(tree, lambda leaf: values.get(leaf, leaf), lambda name, *v: FUNCTIONS[name](*v))
    poly = computed(tree, lambda leaf: Poly.of(SYMBOLS.get(leaf, leaf)), apply)
    assert poly.evaluate(lambda symbol: values[symbol.name]) == expected
    assert eval(written(poly), FUNCTIONS | values) == expected


def test_a_split_and_rejoined_index_is_the_index_again():
    last = a * b - 1
    assert last // b * b + (b - 1) == last


def test_common_factors_are_written_outside():
    assert written((a * b - 1) * c) == "(a * b - 1) * c"
    assert written(((a - 1) * b + 1) * c - 1) == "(a * b + 1 - b) * c - 1"
    assert written((a + b - 1) // b) == "cdiv(a, b)"
