"""What holds at a launch that branches, loops and recursion lead to."""

import textwrap

import pytest

from rewriters import analyse
from tests.rewriters.triton.test_callers import FILL, GATHER, PER_HEAD, attend
from tests.rewriters.triton.test_host_facts import LONG, SMALL
from tests.support.kernels import module, tree_of

BESIDE, APART = "beside its caller", "in another file"
FLAT = "tl.program_id(0) * BLOCK"
COUNTED = FILL.replace("run(x)", "run(x, n)").replace("x.numel()", "n")


@pytest.fixture(params=[BESIDE, APART])
def found(request):
    """A private launcher is walked from its caller, and one in another file inherits its callers' checks."""

    def expressions(inner, body):
        body = textwrap.indent(body, "    ")
        if request.param == APART:
            operations = attend(inner, body.lstrip())
        else:
            source = f"{inner}def attend(q, k, n):\n{body}\n".replace("run(", "_run(")
            operations = analyse(tree_of(module(source))).operations
        return [f.expression for each in operations for f in each.findings]

    return expressions


@pytest.mark.parametrize(
    ("body", "may_be_large"),
    [
        (f"{SMALL}\nfor _ in n:\n    run(q)\n    q = torch.cat([q, q])", True),
        (f"{SMALL}\nfor _ in n:\n    q = torch.cat([q, q])\nrun(q)", True),
        (f"{SMALL}\nfor _ in n:\n    run(q)\n    q = q.float()", False),
        (f"{SMALL}\nfor q in k:\n    run(q)", True),
        (f"{SMALL}\nrun(q)\nq = torch.cat([q, q])\nrun(q)", True),
        ("z = torch.empty(64)\nwhile n:\n    run(z)\n    z = torch.empty(2 * z.shape[0])", True),
        ("z = torch.empty(64)\nwhile n:\n    run(z)\n    z = torch.empty(z.shape[0])", False),
        ("assert k < 64\nz = torch.empty(k)\nwhile n:\n    run(z)\n    z = torch.cat([z, z])", True),
        (f"{SMALL}\nz = q\nwhile n:\n    run(z)\n    z = q\n    q = torch.cat([q, q])", True),
        (f"while n:\n    {SMALL}\n    run(q)\n    q = torch.cat([q, q])", False),
    ],
)
def test_a_tensor_that_a_loop_replaces_may_have_any_size(found, body, may_be_large):
    assert found(FILL, body) == [FLAT] * may_be_large


@pytest.mark.parametrize(
    ("body", "may_be_large"),
    [
        ("assert n < 1024\nwhile k:\n    run(q, n)\n    n *= 2", True),
        ("assert n < 1024\nwhile k:\n    n *= 2\nrun(q, n)", True),
        ("assert n < 1024\nwhile k:\n    run(q, n)", False),
        ("assert k.numel() < 64\nm = q.numel()\nwhile n:\n    m = k.numel()\nrun(q, m)", True),
    ],
)
def test_a_number_that_a_loop_changes_may_have_any_value(found, body, may_be_large):
    assert found(COUNTED, body) == [FLAT] * may_be_large


@pytest.mark.parametrize(
    ("loop", "may_be_narrow"),
    [
        ("if q:\n    k = k.int()\n    break\n|run(q, k)", True),
        ("if q:\n    k = k.int()\n    continue\n|run(q, k)", True),
        ("k = k.int()\nbreak\n|run(q, k)", True),
        ("run(q, k)\nif q:\n    k = k.int()\n    continue\n|", True),
        ("run(q, k)\nif q:\n    k = k.int()\n    break\n|", False),
        ("if q:\n    k = k + 1\n    break\n|run(q, k)", False),
        ("if q:\n    j = k.int()\n    break\nj = k\n|run(q, j)", True),
        ("for _ in q:\n    k = k.int()\n    break\nk = k.long()\n|run(q, k)", False),
        ("if q:\n    break\n|else:\n    k = k.int()\nrun(q, k)", True),
    ],
)
def test_what_is_assigned_before_a_jump_is_kept(found, loop, may_be_narrow):
    inside, after = loop.split("|")
    body = f"k = k.long()\nfor _ in n:\n{textwrap.indent(inside, '    ')}{after}"
    assert found(GATHER, body) == ["row * stride"] * may_be_narrow


CHECKS = {
    "contiguity": (PER_HEAD, "pass", "assert q.is_contiguous()", "run(q)", "s * stride_s"),
    "rank": (FILL, "assert q.shape[0] < 2**30", "assert q.ndim == 1", "run(q)", FLAT),
    "shape": (FILL, "pass", "assert q.shape == (64, 64)", "run(q)", FLAT),
    "size": (FILL, "assert k.numel() < 2**30", "assert q.numel() == k.numel()", "run(q)", FLAT),
    "type": (GATHER, "pass", LONG, "run(q, k)", "row * stride"),
}


@pytest.mark.parametrize(
    "body",
    [
        "if n:\n    {check}\n{run}",
        "if n:\n    {check}\nelse:\n    {run}",
        "if n:\n    {check}\n    {run}\nelse:\n    {run}",
        "if n:\n    {run}\n    return\n{check}",
        "for _ in n:\n    {check}\n{run}",
        "try:\n    {check}\nexcept AssertionError:\n    pass\n{run}",
        "def check():\n    if n:\n        return\n    {check}\ncheck()\n{run}",
        "def check():\n    {check}\nn and check()\n{run}",
    ],
)
@pytest.mark.parametrize("kind", CHECKS)
def test_a_check_does_not_hold_where_it_may_not_have_run(found, kind, body):
    inner, first, check, run, expression = CHECKS[kind]
    assert found(inner, f"{first}\n{body.format(check=check, run=run)}") == [expression]


@pytest.mark.parametrize(
    "body",
    [
        "{check}\n{run}",
        "if n:\n    {check}\n    {run}",
        "if n:\n    return\n{check}\n{run}",
        "if n:\n    {check}\nelse:\n    return\n{run}",
        "def check():\n    {check}\n    if n:\n        return\ncheck()\n{run}",
    ],
)
@pytest.mark.parametrize(
    ("found", "kind"),
    [*((BESIDE, kind) for kind in CHECKS), *((APART, kind) for kind in ("contiguity", "shape", "type"))],
    indirect=["found"],
)
def test_a_check_holds_where_it_has_run(found, kind, body):
    inner, first, check, run, _ = CHECKS[kind]
    assert found(inner, f"{first}\n{body.format(check=check, run=run)}") == []


@pytest.mark.parametrize(
    ("inner", "again", "body", "expected"),
    [
        (FILL, "run(torch.cat([x, x]))", f"{SMALL}\nrun(q)", [FLAT]),
        (FILL, "run(x.float())", f"{SMALL}\nrun(q)", []),
        (COUNTED, "run(x, 2 * n)", "assert n < 1024\nrun(q, n)", [FLAT]),
        (GATHER, "run(x, index.int())", "run(q, k.long())", ["row * stride"]),
        (GATHER, "run(x, index)", "run(q, k.long())", []),
    ],
    ids=["larger", "as large", "doubled", "narrower", "as wide"],
)
def test_a_launcher_that_calls_itself_is_one_of_its_callers(found, inner, again, body, expected):
    assert found(f"{inner}    if x.any():\n        {again}\n", body) == expected
