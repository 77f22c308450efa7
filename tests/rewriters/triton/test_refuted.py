"""Findings and fixes that the real compiler, or a GPU, showed to be wrong."""

import pytest

from rewriters import rewrite
from tests.support.compiler import triton_ir
from tests.support.kernels import findings_in, module, tree_of

SWIZZLED = """
@triton.jit
def kernel(x_ptr, row_stride, n_rows, n_cols):
    row, col = tl.swizzle2d(tl.program_id(0){cast}, tl.program_id(1), n_rows, n_cols, 8)
    tl.store(x_ptr + row * row_stride + col, 0.0)

def launch(x):
    n_rows, n_cols = x.shape
    kernel[(n_rows, n_cols)](x, x.stride(0), n_rows, n_cols)
"""

EARLY_RETURN = """
@triton.jit
def offset_of(row, row_stride, IS_FLAT: tl.constexpr):
    if IS_FLAT:
        return row
    return row * row_stride

@triton.jit
def kernel(x_ptr, row_stride, IS_FLAT: tl.constexpr):
    tl.store(x_ptr + offset_of(tl.program_id(0), row_stride, IS_FLAT), 0.0)

def launch(x, flat):
    n_rows, n_cols = x.shape
    kernel[(n_rows,)](x, x.stride(0), flat)
"""


@pytest.mark.parametrize(("cast", "count"), [("", 1), (".to(tl.int64)", 0)])
def test_a_swizzled_index_is_as_wide_as_its_inputs(cast, count):
    assert len(findings_in(SWIZZLED.format(cast=cast))) == count


def test_a_helpers_early_return_keeps_the_type_of_its_last(tmp_path):
    (finding,) = findings_in(EARLY_RETURN)
    changes = rewrite(tree_of(module(EARLY_RETURN)), [finding]).changes
    assert changes or "64" in finding.unfixable_reason or "type" in finding.unfixable_reason
    for change in changes:
        assert "tt.store" in triton_ir(
            change.after.decode().replace("import torch\n", ""), tmp_path, IS_FLAT=True
        )
