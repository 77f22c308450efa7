"""Host code that seems to show a type or a size, next to code that does."""

import textwrap

import pytest

from tests.rewriters.triton.test_callers import FILL, GATHER, RUN, attend, operations, untyped
from tests.support.kernels import fixed, module

LONG = "assert k.dtype == torch.int64"
SMALL = "assert q.numel() < 2**30"
CHECK = f"def check(q):\n    {SMALL}\n    return q\n"


def reported(inner, body):
    return bool(attend(inner, textwrap.indent(body, "    ").lstrip()))


@pytest.mark.parametrize(
    ("index", "may_be_narrow"),
    [
        ("k.int() + n.long()[0]", True),
        ("k.int() + n.long().sum()", True),
        ("k.int().clamp(max=torch.tensor(5, dtype=torch.int64))", True),
        ("k.int() + torch.arange(8)", False),
        ("k.long() + n.long().sum()", False),
        ("torch.cat([k.int(), n.long()])", False),
        ("k.long().to(**n)", True),
        ("k.long().to(*n)", True),
        ("torch.arange(8, **n)", True),
        ("torch.zeros_like(k.long(), **n)", True),
        ("k.to(torch.int64, **n)", False),
        ("k.to(dtype=torch.int64, **n)", False),
    ],
)
def test_the_type_of_a_result(index, may_be_narrow):
    assert reported(GATHER, f"run(q, {index})") == may_be_narrow


@pytest.mark.parametrize(
    ("body", "may_be_narrow"),
    [
        ("if k is None or k.dtype == torch.int64:\n    run(q, k)", False),
        ("if k is not None or k.dtype == torch.int64:\n    run(q, k)", True),
        ("if k is not None and k.dtype != torch.int64:\n    return\nrun(q, k)", False),
        ("if k is None and k.dtype != torch.int64:\n    return\nrun(q, k)", True),
        (f"if n:\n    {LONG}\nrun(q, k)", True),
        ("if n:\n    assert k.dtype in (torch.int64,)\nrun(q, k)", True),
        (f"if n:\n    {LONG}\n    run(q, k)", False),
        (f"if n:\n    {LONG}\nelse:\n    return\nrun(q, k)", False),
        (f"if n:\n    {LONG}\nelse:\n    {LONG}\nrun(q, k)", False),
        (f"try:\n    {LONG}\nexcept AssertionError:\n    pass\nrun(q, k)", True),
        (f"try:\n    {LONG}\nexcept AssertionError:\n    raise\nrun(q, k)", False),
        (f"def check():\n    if n:\n        return\n    {LONG}\ncheck()\nrun(q, k)", True),
        (f"def check():\n    {LONG}\n    if n:\n        return\ncheck()\nrun(q, k)", False),
        ("for _ in n:\n    k = k.long()\nrun(q, k)", True),
        ("k = k.long()\nfor _ in n:\n    run(q, k)\n    k = k.int()", True),
        ("k = k.long()\nfor _ in n:\n    run(q, k)\n    k = k + 1", False),
        ("k = k.long()\nmatch n:\n    case 1:\n        k = k.int()\nrun(q, k)", True),
    ],
)
def test_a_type_holds_only_where_every_way_shows_it(body, may_be_narrow):
    assert reported(GATHER, body) == may_be_narrow


@pytest.mark.parametrize(
    ("body", "may_be_large"),
    [
        ("if k is None:\n    k = torch.empty(1024)\nrun(k)", True),
        ("z = torch.empty(16)\nif n:\n    z = q\nrun(z)", True),
        (f"{SMALL}\nrun(q if n else k)", True),
        (f"{SMALL}\nrun(q if n else torch.empty(0))", False),
        (f"{SMALL}\nif k is None:\n    k = torch.empty_like(q)\nrun(k)", False),
        (f"{SMALL}\nfor _ in n:\n    run(q)\n    q = torch.cat([q, q])", True),
        (f"{SMALL}\nfor _ in n:\n    run(q)\n    q = q.float()", False),
        (f"{CHECK}ok = n and check(q)\nrun(q)", True),
        (f"{CHECK}ok = check(q) and n\nrun(q)", False),
        (f"{CHECK}run(check(q) if n else q)", True),
        (f"{CHECK}run(check(q) if n else check(q))", False),
        (f"try:\n    {SMALL}\n    run(q)\nexcept AssertionError:\n    run(q)", True),
        (f"try:\n    {SMALL}\n    run(q)\nexcept AssertionError:\n    pass", False),
        (f"with contextlib.suppress(AssertionError):\n    {SMALL}\nrun(q)", True),
    ],
)
def test_a_size_holds_only_where_every_way_shows_it(body, may_be_large):
    assert reported(FILL, body) == may_be_large


@pytest.mark.parametrize(
    ("head", "stored", "expected"),
    [
        ("class Layer(torch.nn.Module):", "rows", None),
        ("class Layer(Base):", "rows.long()", None),
        ("class Layer(Base):", "rows.int()", "index"),
        ("class Layer(elsewhere.Base):", "rows.long()", "index"),
        ("class Layer(torch.nn.Embedding):", "rows.long()", "index"),
        ("class Layer:\n    rows: torch.Tensor = None", "rows.long()", "index"),
        ("class Layer:\n    def load(self, key, t):\n        setattr(self, key, t)", "rows.long()", "index"),
        ("class Layer:\n    def load(self, t):\n        self.rows.data = t", "rows.long()", "index"),
    ],
)
def test_a_field_has_a_type_only_if_all_its_stores_are_seen(head, stored, expected):
    base = f"class Base:\n    def __init__(self, rows):\n        self.rows = {stored}\n"
    layer = f"""from pkg.base import Base
{head}
    def reset(self, n):
        self.rows = torch.zeros(n, dtype=torch.int64)
    def forward(self, x):
        run(x, self.rows)
"""
    assert untyped(operations(GATHER, RUN + layer, base=base)) == expected


@pytest.mark.parametrize(
    ("other", "is_handed_on"),
    [
        (RUN, False),
        (f"{RUN}def apply(x, fn=run):\n    fn(x)\n", True),
        (f"{RUN}class Layer:\n    forward = staticmethod(run)\n", True),
        ("from pkg.ops.inner import run as go\ndef apply(x, fn=go):\n    fn(x)\n", True),
        ("from pkg.ops import inner\ndef apply(x, fn=inner.run):\n    fn(x)\n", True),
    ],
)
@pytest.mark.parametrize("name", ["run", "_run"])
def test_a_function_that_is_handed_on_has_unseen_callers(name, other, is_handed_on):
    api = f"{RUN}def attend(q):\n    {SMALL}\n    run(q)\n"
    inner, api, other = (text.replace("run", name) for text in (FILL, api, other))
    assert bool(operations(inner, api, "from pkg.api import attend\n", other=other)) == is_handed_on


def test_a_cast_is_not_put_inside_a_string_that_ends_like_a_comment():
    source = '''
@triton.jit
def kernel(x, y, s, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    c = tl.arange(0, BLOCK)
    tl.store(y, ((row * 1103515245 + 12345) >> 16).to(tl.float32))
    """text
    # inside"""
    a = tl.load(x + row * s + c)
    b = tl.load(y + row * n + c)
    tl.store(y + row * s + c, a + b)
def run(x, y):
    kernel[(x.shape[0],)](x, y, x.stride(0), x.shape[1], BLOCK=1024)
'''
    expected = source.replace("    a = ", "    row = row.to(tl.int64)\n    a = ")
    assert fixed(module(source)).decode() == module(expected)
