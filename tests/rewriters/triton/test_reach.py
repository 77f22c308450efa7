"""Which kernels belong to an operation, and whether anybody has a use for it."""

import pytest

from rewriters import Confidence, analyse
from tests.rewriters.test_operations import KERNEL, launched
from tests.support.kernels import module, tree_of

HOLDERS = """
import cores

class Base:
    _held = cores.far_kernel

    @staticmethod
    def _static(x):
        __class__._held[(x.shape[0],)](x, x.stride(0), x.shape[1], 1024)

    def tune(self):
        self._held.configs = []

class Layer(Base):
    def forward(self, x):
        self._static(x)

class Far(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x

    @staticmethod
    def backward(ctx, grad):
        Base._static(grad)

if READY:
    instance = Base()
    bound = instance._static
else:
    instance = bound = None
applied = Far.apply
"""
BLOCK = """
from holders import Base, Far, Layer, applied, bound

class Block(torch.nn.Module):
    def __init__(self):
        self.layer = Layer()

    def forward(self, x):
        _near(x)
        {use}
"""


def kernels_by_operation(tree, targets=None):
    return {each.name: {f.function for f in each.findings} for each in analyse(tree, targets).operations}


@pytest.mark.parametrize(
    "use",
    ["bound(x)", "Base._static(x)", "Far.apply(x)", "applied(x)", "self.layer(x)", "isinstance(x, Far)"],
)
def test_a_kernel_behind_a_class_is_a_part_of_the_operation(use):
    cores = module(KERNEL.format(name="far_kernel", offset="row * stride"))
    tree = tree_of(module(launched("_near") + BLOCK.format(use=use)), holders=module(HOLDERS), cores=cores)
    found = kernels_by_operation(tree)
    assert found["Block.forward"] == {"kernel"} | (set() if "isinstance" in use else {"far_kernel"})
    assert "Base.tune" not in found
    assert {finding.confidence for finding in analyse(tree).findings} == {Confidence.HIGH}


def test_classes_that_derive_from_each_other_are_no_trouble():
    circle = "class A(B):\n    k = B.k\nclass B(A):\n    k = A.k\ndef use(x):\n    run(A.k, A.other)\n"
    assert kernels_by_operation(tree_of(module(launched("run") + "    A.k(B.none)\n" + circle))) == {
        "run": {"kernel"}
    }


PASSES = """
class Scale(torch.autograd.Function):
    def forward(ctx, x, *passes):
        {forward}

    def backward(ctx, grad):
        {backward}

def scale(x):
    return Scale.apply({arguments})
"""
OP = '@torch.library.custom_op("p::q", mutates_args=())\n'


@pytest.mark.parametrize(
    ("prefix", "forward", "backward", "arguments"),
    [
        ("_", "_one(x)", "_two(grad)", "x"),
        ("", "passes[0](x)", "pass", "x, one, two"),
        ("", "one(x)", "pass", "two(x)"),
    ],
    ids=["private custom ops", "launchers as arguments", "a launch before apply"],
)
def test_both_passes_are_one_operation(prefix, forward, backward, arguments):
    source = launched(f"{prefix}one", "first") + launched(f"{prefix}two", "second")
    source = source.replace("def _", f"{OP}def _")
    source += PASSES.format(forward=forward, backward=backward, arguments=arguments)
    assert kernels_by_operation(tree_of(module(source)))["scale"] == {"first", "second"}


@pytest.mark.parametrize(
    ("own", "other", "confidence"),
    [
        ("", "", "medium"),
        ("", "from pkg.ops.fresh import run", "medium"),
        ("", "from pkg.ops.old import kernel", "medium"),
        ("def outer(x):\n    run(x)\n", "", "medium"),
        ("", "from pkg.ops.old import run", "high"),
        ("", "from pkg.ops.old import *", "high"),
        ("", "from pkg.ops import old\nold.run(1)", "high"),
        ("", "load('pkg.ops.old')", "high"),
        ("def outer(x):\n    run(x)\n", "from pkg.ops.old import outer", "high"),
        ("@register('x')\ndef outer(x):\n    run(x)\n", "", "high"),
        ("__all__ = ['run']\n", "", "high"),
    ],
)
def test_code_deep_in_a_package_needs_a_user(own, other, confidence):
    files = {"pkg/__init__.py": "", "pkg/ops/__init__.py": "", "user.py": other}
    files["pkg/ops/old.py"] = module(launched("run") + own)
    tree = tree_of("").with_contents({path: text.encode() for path, text in files.items()})
    assert [each.confidence for each in analyse(tree).operations] == [confidence]


def test_a_kernel_is_as_sure_as_the_operation_elsewhere_that_uses_it():
    files = {"pkg/__init__.py": "", "pkg/ops/__init__.py": ""}
    files["pkg/ops/old.py"] = module(launched("_run") + "def unused(x):\n    _run(x)\n")
    files["pkg/api.py"] = "from pkg.ops.old import _run\ndef used(x):\n    _run(x)\n"
    tree = tree_of("").with_contents({path: text.encode() for path, text in files.items()})
    (finding,) = analyse(tree, ["pkg/ops/old.py"]).findings
    assert (finding.operation, finding.confidence) == ("used", "high")
