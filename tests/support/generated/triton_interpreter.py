"""A script that runs generated kernels in Triton's interpreter: a JSON list of sources in, outcomes out.

It patches Triton for good, so it needs a process of its own, with TRITON_INTERPRET=1.
"""

import dataclasses
import hashlib
import json
import linecache
import sys
from types import SimpleNamespace

import numpy as np
import triton.language as tl
from triton.runtime import interpreter

SLACK, LENGTH = 64, 512
ROWS, COLUMNS, STRIDE = 4, 5, 6
builder = interpreter.interpreter_builder


class Memory:
    """Checks each access, and digests what is there after each store, so that none can hide another."""

    def __init__(self):
        self.digest = hashlib.sha1()
        self.arrays = [
            np.arange(LENGTH, dtype=np.float32),
            np.zeros(LENGTH, np.float32),
            np.zeros(4, np.int64),
            np.array([1, -1, 0, 2**31 - 1], np.int32),
            np.array([3, 0, 2**32 - 1, 1], np.uint32),
            np.array([0, 3, 1, -1], np.int16),
        ]
        self.spans = [(array.ctypes.data, array.ctypes.data + array.nbytes) for array in self.arrays]

    def tensors(self):
        return [_tensor(array[SLACK:] if len(array) == LENGTH else array) for array in self.arrays]

    def load(self, pointers, mask, *rest):
        mask = self._checked(pointers, mask)
        return type(builder).create_masked_load(builder, pointers, mask, *rest)

    def store(self, pointers, value, mask, *rest):
        mask = self._checked(pointers, mask)
        type(builder).create_masked_store(builder, pointers, value, mask, *rest)
        for array in self.arrays:
            self.digest.update(array)

    def _checked(self, pointers, mask):
        # The interpreter spreads a scalar comparison over a block in the type of its operands.
        mask = interpreter.TensorHandle(mask.data.astype(bool), tl.int1)
        for address in pointers.data[mask.data].tolist():
            if not any(start <= address < end for start, end in self.spans):
                raise IndexError("an access out of bounds")
        return mask


def _tensor(array):
    tensor = SimpleNamespace(shape=(ROWS, COLUMNS), dtype=array.dtype.name, stride=lambda axis: STRIDE)
    tensor.data_ptr, tensor.to = lambda: array.ctypes.data, lambda dtype: tensor
    return tensor


def typed_range(*bounds):
    """The compiler gives a loop's variable the type of its bounds. The interpreter's is a Python int."""
    semantic = interpreter.interpreter_semantic
    kind = tl.int32
    for bound in bounds:
        kind = semantic.integer_promote_impl(kind, semantic.to_tensor(bound).dtype)
    return (tl.full((), value, kind) for value in range(*bounds))


def outcome(source, name):
    memory = Memory()
    builder.create_masked_load, builder.create_masked_store = memory.load, memory.store
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    scope = {"__name__": name, "torch": np, "range": typed_range}
    try:
        exec(compile(source.replace("import torch", ""), name, "exec"), scope)
        scope["run"](*memory.tensors(), -2, -1640531535)
    except Exception as error:
        return f"fails to run: {error}"
    return memory.digest.hexdigest()


def main():
    np.seterr(all="ignore")
    # There is no device to copy from, and patching the language anew at each call takes most of the time.
    interpreter.GridExecutor._init_args_hst = lambda _, args, named: (args, named)
    interpreter.GridExecutor._restore_args_dev = lambda *_: None
    interpreter._patch_lang(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
    interpreter._patch_lang = lambda _: SimpleNamespace(restore=lambda: None)
    # Its rewriting is for assigned constants and chained comparisons, which only Triton's own functions have.
    rewrite = interpreter.FunctionRewriter.rewrite_ast
    interpreter.FunctionRewriter.rewrite_ast = lambda self: (
        rewrite(self) if self.fn.__module__.startswith("triton.") else self.fn
    )
    builder.options = dataclasses.replace(builder.options, sanitize_overflow=False)
    sources = json.load(sys.stdin)
    json.dump([outcome(source, f"kernel{number}") for number, source in enumerate(sources)], sys.stdout)


if __name__ == "__main__":
    main()
