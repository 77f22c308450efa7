import pytest

from rewriters.findings import Shape
from rewriters.front_ends import language_of
from rewriters.precedents import added_casts, may_add_casts

BEFORE = b"""
__global__ void k(float* x, const int* pages, int hidden) {
  int row = blockIdx.x;
  x[row * hidden] = x[pages[0] * hidden];
}
"""
CUDA = language_of("kernel.cuh")


@pytest.mark.parametrize(
    ("old", "new", "cast", "shape", "at_definition"),
    [
        (b"[row *", b"[static_cast<int64_t>(row) *", "static_cast<int64_t>(row)", Shape.PROGRAM_ID, False),
        (b"pages[0] *", b"(size_t)pages[0] *", "(size_t)pages[0]", Shape.LOADED, False),
        (b"int row", b"int64_t row", "int64_t row = blockIdx.x", Shape.PROGRAM_ID, True),
    ],
)
def test_a_change_that_widens_a_product_is_recognised(old, new, cast, shape, at_definition):
    after = BEFORE.replace(old, new)
    assert may_add_casts(CUDA, BEFORE, after)
    found = added_casts(CUDA, BEFORE, after)
    assert [(c.function, c.text, c.shape, c.at_definition) for c in found] == [
        ("k", cast, shape, at_definition)
    ]


def test_a_cast_that_comes_too_late_is_no_precedent():
    assert added_casts(CUDA, BEFORE, BEFORE.replace(b"row * hidden", b"int64_t(row * hidden)")) == []
