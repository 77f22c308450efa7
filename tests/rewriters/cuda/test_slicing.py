"""Passing over statements must change no finding."""

import pytest

from rewriters import analyse
from rewriters.cuda.walk import slicing
from tests.support.cpp import shown, tree_of

LAUNCH = "void run(float* x, int num_tokens, int hidden) {{ {} k<<<num_tokens, 32>>>(x, hidden); }}"
KERNEL = "#define HERE x[at]\n__device__ void put(float* p, int i) {{ float z = 0; int j = i; p[j] = z; }}\n"
KERNEL += "__global__ void k(float* x, int hidden) {{ int token = blockIdx.x; {} }}\n"
BODIES = [
    "int at = token * hidden; int other = 3; int moved = at + other; x[moved] = 0;",
    "int at; if (hidden > 0) { at = token * hidden; } else { at = 0; } x[at] = 0;",
    "int at = token * hidden; HERE = 0;",
    "int at = token * hidden; put(x, at);",
    "auto store = [&](int i) { x[i] = 0; }; store(token * hidden);",
    "auto where = [&]() { return token * hidden; }; x[where()] = 0;",
    "int at = token; at *= hidden; float* p = &x[at]; *p = 0;",
    "using I = int; I row = token; x[row * hidden] = 0;",
    "int row = 0; while (row < token) { x[row * hidden] = 0; row += 1; }",
    "int row = 0; row = token; x[row * hidden] = 0;",
    "switch (hidden & 1) { case 0: x[token * hidden] = 0; break; default: break; }",
]


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize(
    ("guard", "reported"),
    [("", True), ("if (num_tokens > 64) return;", False), ("TORCH_CHECK(num_tokens <= 64);", False)],
)
def test_a_sliced_walk_finds_what_a_whole_one_does(body, guard, reported, monkeypatch):
    tree = tree_of(KERNEL.format(body) + LAUNCH.format(guard))
    sliced = analyse(tree)
    assert bool(shown(tree)) is reported
    monkeypatch.setattr(slicing, "_passed_over", lambda *_: frozenset())
    monkeypatch.setattr(slicing, "worth_a_walk", lambda function, outline, products: products)
    assert analyse(tree).findings == sliced.findings
