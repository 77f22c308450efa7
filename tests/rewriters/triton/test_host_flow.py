"""What holds at a launch that branches, loops and recursion lead to."""

import textwrap

import pytest

from rewriters import analyse
from tests.rewriters.triton.test_callers import FILL, GATHER, PER_HEAD, attend
from tests.rewriters.triton.test_host_facts import LONG
from tests.support.kernels import module, tree_of

BESIDE, APART = "beside its caller", "in another file"
FLAT = "tl.program_id(0) * BLOCK"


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
