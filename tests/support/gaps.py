"""A kernel that cannot be analysed once a helper in another file has grown."""

USES_HELPER = """\
import triton
import triton.language as tl
from helper import total

@triton.jit
def kernel(x_ptr):
    tl.store(x_ptr + total(tl.program_id(0)).to(tl.int64) * 2, 0.0)
"""
TOO_MANY = 1500


def helper(terms):
    return f"import triton\n\n@triton.jit\ndef total(x):\n    return {' + '.join(['x'] * terms)}\n"
