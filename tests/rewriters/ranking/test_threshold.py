"""Thresholds against real 32-bit arithmetic: the kernel's own source runs on NumPy's int32."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rewriters.findings import Origin
from tests.support.kernels import findings_in, only_finding

ROWS = "tl.store(x + row * width + cols, 0, mask=cols < width)"
# The body and the grid of each kernel.
KERNELS = {
    "terms added to the pointer one by one": (f"row = tl.program_id(0); {ROWS}", "rows"),
    "terms summed in 32 bits": (
        "offset = tl.program_id(0) * width + cols; tl.store(x + offset, 0, mask=cols < width)",
        "rows",
    ),
    "unsigned": (f"row = tl.program_id(0).to(tl.uint32); {ROWS}", "rows"),
    "first row of a block": (f"row = tl.program_id(0) * BLOCK; {ROWS}", "triton.cdiv(rows, BLOCK)"),
    "masked tile": (
        "row = (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))[:, None]; "
        "tl.store(x + row * width + cols[None, :], 0, mask=(row < rows) & (cols[None, :] < width))",
        "triton.cdiv(rows, BLOCK)",
    ),
    "split and rejoined": (
        f"pid = tl.program_id(0); row = pid // BLOCK * BLOCK + pid % BLOCK; {ROWS}",
        "rows",
    ),
    "several programs a row": (f"row = tl.program_id(0) // 4; {ROWS}", "rows * 4"),
    "shifted": (f"row = tl.program_id(0) + 3; {ROWS}", "rows"),
}


def source(name, block):
    body, grid = KERNELS[name]
    return f"""
@triton.jit
def kernel(x, rows, width, BLOCK: tl.constexpr, COLS: tl.constexpr):
    cols = tl.arange(0, COLS)
    {body}

def launch(x):
    rows, hidden = x.shape
    BLOCK = {block}
    kernel[({grid},)](x, rows, hidden, BLOCK, triton.next_power_of_2(hidden))
"""


class Pointer:
    """Adds in 64 bits, as a real one does."""

    __array_ufunc__ = None

    def __init__(self, offset=0):
        self.offset = offset

    def __add__(self, term):
        return Pointer(self.offset + np.asarray(term).astype(np.int64))


class Index(np.ndarray):
    def to(self, dtype):
        return self.astype(dtype if self.dtype == np.int32 else self.dtype)


def addresses(text, rows, hidden, dtype):
    """What the last program stores to, when its integers have this type."""
    stored = []
    state = SimpleNamespace(pid=0)

    class Kernel:
        def __init__(self, function):
            self.function = function

        def __getitem__(self, grid):
            state.pid = grid[0] - 1
            return lambda x, *sizes: self.function(Pointer(), *sizes)

    def store(pointer, value, mask):
        offsets, mask = np.broadcast_arrays(pointer.offset, mask)
        stored.extend([int(offsets[mask].min()), int(offsets[mask].max())])

    tl = SimpleNamespace(
        constexpr=None,
        uint32=np.uint32,
        program_id=lambda axis: np.array([state.pid], dtype).view(Index),
        arange=lambda start, end: np.arange(start, end, dtype=dtype),
        store=store,
    )
    triton = SimpleNamespace(
        jit=Kernel, cdiv=lambda a, b: -(-a // b), next_power_of_2=lambda n: 1 << (n - 1).bit_length()
    )
    scope = {"tl": tl, "triton": triton}
    exec(text, scope)
    scope["launch"](SimpleNamespace(shape=(rows, hidden)))
    return stored


def goes_wrong(text, rows, hidden):
    return addresses(text, rows, hidden, np.int32) != addresses(text, rows, hidden, np.int64)


@pytest.mark.parametrize("name", KERNELS)
@settings(max_examples=25, deadline=None, derandomize=True)
@given(hidden=st.integers(1200, 40_000), block=st.sampled_from([2, 8, 32]))
def test_the_first_failing_size_is_exact(name, hidden, block):
    text = source(name, block)
    threshold = only_finding(text, assume={"hidden": hidden}).threshold
    first = threshold.edges[0].size
    assert threshold.quantity == "rows"
    assert goes_wrong(text, first, hidden)
    assert not goes_wrong(text, first - 1, hidden)
    functions = {"cdiv": lambda a, b: -(-a // b), "hidden": hidden}
    assert [eval(threshold.condition, functions | {"rows": rows}) for rows in (first - 1, first)] == [
        False,
        True,
    ]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(rows=st.integers(1, 2**24), hidden=st.integers(2, 40_000), signed=st.booleans())
def test_the_example_wraps_as_the_machine_does(rows, hidden, signed):
    text = source("terms added to the pointer one by one" if signed else "unsigned", 2)
    example = only_finding(text, assume={"rows": rows, "hidden": hidden}).threshold.example
    assert (example.index, example.stride) == (rows - 1, hidden)
    assert example.true_value == addresses(text, rows, hidden, np.int64)[0]
    assert example.wrapped_value == addresses(text, rows, hidden, np.int32)[0]
    assert example.tensor_bytes == rows * hidden * 2


ROTARY = """
@triton.jit
def kernel(q, row_stride, width: tl.constexpr):
    tl.store(q + tl.program_id(0) * row_stride + tl.arange(0, width), 0.0)

def launch(q):
    batch, seq_len, heads, head_dim = q.shape
    q = q.to(torch.float32)
    kernel[(batch * seq_len,)](q, q.stride(1), heads * head_dim)
"""


def test_batch_and_sequence_grow_as_one_size():
    threshold = only_finding(ROTARY, assume={"heads": 40, "head_dim": 128}).threshold
    assert threshold.condition == "(batch * seq_len - 1) * heads * head_dim >= 2**31"
    assert (threshold.quantity, threshold.unit) == ("batch * seq_len", "rows")
    assert [(edge.bits, edge.size) for edge in threshold.edges] == [(31, 419_432), (32, 838_862)]
    assert threshold.edges[0].tensor_bytes == 419_432 * 5120 * 4
    assert threshold.example.true_value >= 2**31


def test_assumed_sizes_win_over_settings_and_settings_over_the_table():
    threshold = only_finding(ROTARY, assume={"heads": 40}, sizes={"heads": 8, "head_size": 64}).threshold
    sizes = {size.name: (size.value, size.origin) for size in threshold.sizes}
    assert sizes["heads"] == (40, Origin.ASSUMED)
    assert sizes["head_dim"] == (64, Origin.SETTINGS)
    assert sizes["batch"] == (4, Origin.TABLE)


def test_a_stride_can_be_assumed_by_its_parameters_name():
    assert only_finding(ROTARY, assume={"row_stride": 5120}).threshold.edges[0].size == 419_432


def test_assumed_sizes_can_make_a_witness_but_only_as_far_as_they_go():
    thin = ROTARY.replace("q.stride(1), heads * head_dim", "head_dim, head_dim").replace("float32", "float16")
    assert only_finding(thin, assume={"batch": 4, "seq_len": 5_000_000}).threshold.edges[0].size == 2**24 + 1
    assert findings_in(thin, assume={"batch": 4, "seq_len": 420_000}) == []
