"""An operation answers for what its own launches of a shared kernel do."""

from rewriters import SourceTree, analyse
from tests.support.kernels import module

KERNEL = module("""
    @triton.jit
    def kernel(x, pairs, n_rows, n_cols, PAIRS: tl.constexpr):
        row = tl.program_id(0)
        tl.store(x + row * n_cols + tl.arange(0, 64), 0.0)
        if PAIRS:
            tl.store(pairs + row * n_rows, 0.0)

    def launch(x, pairs=None):
        n_rows, n_cols = x.shape
        kernel[(n_rows,)](x, pairs, n_rows, n_cols, pairs is not None)

    def plain(x):
        launch(x)

    def paired(x, pairs):
        launch(x, pairs)

    def small(x):
        assert x.shape[0] <= 1024 and x.shape[1] <= 1024
        launch(x)
""")


def operations_of(*names):
    files = {"package/ops.py": KERNEL, "package/__init__.py": f"from .ops import {', '.join(names)}\n"}
    contents = {path: text.encode() for path, text in files.items()}
    return {each.name: each for each in analyse(SourceTree("project", contents, contents)).operations}


def test_code_under_a_flag_that_it_never_sets_neither_leads_nor_ranks_it():
    found = operations_of("plain", "paired")
    assert [(name, each.first.expression) for name, each in found.items()] == [
        ("paired", "row * n_rows"),
        ("plain", "row * n_cols"),
    ]
    assert set(found["plain"].findings) == set(found["paired"].findings)  # the kernel is mended once


def test_one_whose_guards_prove_everything_is_not_reported():
    assert list(operations_of("paired", "small")) == ["paired"]
