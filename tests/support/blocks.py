"""Findings and fixes of the rules for blocks, and kernels run by Triton's interpreter on NumPy arrays."""

import importlib.util

import pytest

from rewriters import Options, analyse, rewrite
from rewriters.findings import Family
from tests.support.kernels import module, tree_of


def misfits(text, **options):
    report = analyse(tree_of(module(text)), None, Options(**options))
    assert report.skipped == ()
    return [finding for finding in report.findings if finding.family is Family.BLOCKS]


def mended(text, limit=None, **options):
    patch = rewrite(tree_of(module(text)), misfits(text, **options), Options(**options), lambda path: limit)
    assert patch.declined == ()
    return patch.changes[0].after.decode()


class Array:
    """As much of a tensor as the interpreter asks for."""

    def __init__(self, values):
        self.values, self.dtype = values, values.dtype.name

    def data_ptr(self):
        return self.values.ctypes.data


def interpret(source, folder, grid, *arguments, **constants):
    pytest.importorskip("triton", reason="Triton has no wheel for this platform")
    from triton.runtime import interpreter

    file = folder / f"kernel_{len(list(folder.iterdir()))}.py"
    file.write_text(source.replace("import torch\n", ""))
    spec = importlib.util.spec_from_file_location(file.stem, file)
    loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    with pytest.MonkeyPatch.context() as patch:
        # The arrays are on the host already.
        patch.setattr(interpreter.GridExecutor, "_init_args_hst", lambda self, args, kwargs: (args, kwargs))
        patch.setattr(interpreter.GridExecutor, "_restore_args_dev", lambda *_: None)
        given = [Array(value) if hasattr(value, "ctypes") else value for value in arguments]
        interpreter.InterpretedFunction(loaded.kernel.fn)[grid](*given, **constants)
