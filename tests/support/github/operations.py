"""An autograd function whose forward and backward kernels overflow, each in a file of its own."""

from tests.support.github.kernels import KERNEL

_KERNEL = KERNEL.partition("\n\n\ndef NAME(")[0] + "\n"
_FUNCTION = """\
import torch
from NAME_backward import NAME_backward_kernel
from NAME_forward import NAME_forward_kernel


class TITLE(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        n_tokens, hidden_size = x.shape
        NAME_forward_kernel[(n_tokens,)](x, x.stride(0), hidden_size, BLOCK=1024)
        return x

    @staticmethod
    def backward(ctx, grad):
        n_tokens, hidden_size = grad.shape
        NAME_backward_kernel[(n_tokens,)](grad, grad.stride(0), hidden_size, BLOCK=1024)
        return grad
"""


def autograd(name):
    """The operation is `name.title()`."""
    kernels = {
        f"{name}_{way}.py": _KERNEL.replace("NAME", f"{name}_{way}") for way in ("forward", "backward")
    }
    return {f"{name}.py": _FUNCTION.replace("NAME", name).replace("TITLE", name.title()), **kernels}


def widened(source):
    return source.replace("tl.program_id(0)", "tl.program_id(0).to(tl.int64)")


def unmendable(name):
    """Its backward kernel hands an offset of unknown type to `tl.rand`."""
    files = autograd(name)
    files[f"{name}_backward.py"] = files[f"{name}_backward.py"].replace(
        "    pointers = x_ptr + row * row_stride + cols\n",
        "    at = tl.load(x_ptr + row) * row_stride\n"
        "    pointers = x_ptr + at + cols\n"
        "    tl.store(x_ptr, tl.rand(7, at))\n",
    )
    return files


def sharing(name, other):
    """A second operation, which launches the forward kernel of `autograd(other)` and one of its own."""
    launch = (
        f"    {other}_forward_kernel[(batch_size * seq_len,)](x, x.stride(0), hidden_size, BLOCK=BLOCK)\n"
    )
    source = KERNEL.replace("NAME", name) + launch
    return {f"{name}.py": f"from {other}_forward import {other}_forward_kernel\n{source}"}
