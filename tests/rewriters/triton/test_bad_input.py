import pytest

from rewriters import analyse
from tests.support.kernels import PATH, module, only_finding, tree_of

GOOD = module("""
    @triton.jit
    def kernel(x, stride):
        tl.store(x + tl.program_id(0) * stride, 0.0)
    """)


def kernel(body):
    return "@triton.jit\ndef kernel(x, stride):\n    row = tl.program_id(0)\n" + body


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (module("def broken(:\n"), "syntax error on line 4"),
        (GOOD.encode() + b"# \xff\xfe\n", "not valid text"),
        (module(kernel("    y = " + "(" * 400 + "1" + ")" * 400)), "nested too deeply"),
        (module(kernel("    tl.store(x + row * stride" + " + 1" * 5000 + ", 0)")), "nested too deeply"),
    ],
    ids=["syntax", "encoding", "brackets", "sum"],
)
def test_a_bad_file_is_skipped_with_its_reason_and_the_scan_goes_on(source, reason):
    report = analyse(tree_of(source, good=GOOD))
    assert [(file.path, reason in file.reason) for file in report.skipped] == [(PATH, True)]
    assert [finding.path for finding in report.findings] == ["good.py"]


def test_a_launch_file_that_cannot_be_read_does_not_cost_the_kernel():
    deep = (
        "from kernels import kernel\ndef go(x):\n    n = len(x)"
        + " + 1" * 2000
        + "\n    kernel[(n,)](x, n)\n"
    )
    report = analyse(tree_of(GOOD, broken="from kernels import kernel\nkernel[(1,)](", deep=deep), [PATH])
    assert (len(report.findings), report.skipped) == (1, ())


def test_a_long_chain_of_assignments():
    chain = "    row = row + 1\n" * 3000
    assert only_finding(kernel(chain + "    tl.store(x + row * stride, 0.0)\n")).fixable


@pytest.mark.parametrize(
    "step", ["row = row * row + stride", "row = row + row", "row = tl.cdiv(row, stride) * row"]
)
def test_bounds_do_not_explode(step):
    host = (
        "def launch(x):\n    n = x.shape[0]\n"
        + "    n = n * n + x.shape[1]\n" * 60
        + "    kernel[(n,)](x, n)\n"
    )
    report = analyse(tree_of(module(kernel(f"    {step}\n" * 200 + "    tl.store(x + row, 0.0)\n") + host)))
    assert (report.skipped, report.functions) == ((), 1)


def test_huge_constants_in_host_code_do_not_explode():
    host = "def launch(x):\n    n = 2**60\n" + "    n = n**60 << 64\n" * 30 + "    kernel[(n,)](x, [n] * n)\n"
    assert analyse(tree_of(GOOD + host)).skipped == ()


def test_doubling_tuples_do_not_explode():
    doubling = "    t = (1, 2)\n" + "    t = t + t\n" * 60
    assert only_finding(kernel(doubling + "    tl.store(x + row * stride, 0.0)\n")).fixable
    assert analyse(tree_of(GOOD + "def launch(x):\n" + doubling + "    kernel[t](x, 2)\n")).skipped == ()


def test_recursive_helpers_end():
    helpers = """
@triton.jit
def even(row, stride):
    return odd(row, stride) + odd(row, stride)

@triton.jit
def odd(row, stride):
    return even(row, stride) + row * stride
"""
    assert only_finding(helpers + kernel("    tl.store(x + even(row, stride), 0.0)\n")).function == "odd"


def test_helpers_that_fan_out_are_given_up_on():
    calls = lambda level: " + ".join([f"f{level + 1}(row) * 2"] * 8)  # noqa: E731
    helpers = "".join(f"@triton.jit\ndef f{level}(row):\n    return {calls(level)}\n" for level in range(8))
    (skipped,) = analyse(tree_of(module(helpers + kernel("    tl.store(x + f0(row), 0.0)\n")))).skipped
    assert "too large" in skipped.reason


def test_modules_that_import_each_other():
    source = GOOD.replace("tl.program_id(0)", "(tl.program_id(0) + LOOP)") + "from other import LOOP\n"
    assert len(analyse(tree_of(source, other="from kernels import LOOP\n")).findings) == 1


def test_many_helpers_that_call_each_other_are_given_up_on():
    calls = lambda n: " + ".join(f"f{(n + step) % 40}(row) * 2" for step in (1, 2, 3))  # noqa: E731
    helpers = "".join(f"@triton.jit\ndef f{n}(row):\n    return {calls(n)}\n" for n in range(40))
    (skipped,) = analyse(tree_of(module(helpers + kernel("    tl.store(x + f0(row), 0.0)\n")))).skipped
    assert "too large" in skipped.reason
