"""A small kernel with one high-confidence overflow, for repositories that need a pull request."""

KERNEL = """\
import torch
import triton
import triton.language as tl


@triton.jit
def NAME_kernel(x_ptr, row_stride, n_cols, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    pointers = x_ptr + row * row_stride + cols
    tl.store(pointers, tl.load(pointers, mask=cols < n_cols) * 2, mask=cols < n_cols)


def NAME(x: torch.Tensor):
    batch_size, seq_len, hidden_size = x.shape
    x = x.view(-1, hidden_size)
    BLOCK = triton.next_power_of_2(hidden_size)
    NAME_kernel[(batch_size * seq_len,)](x, x.stride(0), hidden_size, BLOCK=BLOCK)
"""


def faulty(name):
    return KERNEL.replace("NAME", name)


def fixed(name):
    return faulty(name).replace("tl.program_id(0)", "tl.program_id(0).to(tl.int64)")
