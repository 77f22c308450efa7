"""An operation is what a package's users call, with every kernel behind it."""

import pytest

from rewriters import Confidence, Outcome, analyse, rewrite
from tests.rewriters.test_operations import launched
from tests.rewriters.triton.test_reach import kernels_by_operation
from tests.support.kernels import module, tree_of

STEPS = "from pkg.first import run as one\nfrom pkg.second import run as two\n"
BOTH = {"first_kernel", "second_kernel"}
UNMENDABLE = "(row * stride).to(tl.int32)"


def package(api, exports="from pkg.api import attend\n", second="row * stride", **more):
    files = {
        "__init__": exports,
        "api": module(STEPS + api),
        "first": module(launched("run", "first_kernel")),
        "second": module(launched("run", "second_kernel", second)),
    }
    return tree_of("").with_contents({f"pkg/{k}.py": v.encode() for k, v in (files | more).items()})


@pytest.mark.parametrize(
    "exports", ["from pkg.api import attend", "from .api import *", "from .api import attend as go"]
)
def test_inner_launchers_belong_to_the_exported_function(exports):
    tree = package("def steps(x):\n    one(x)\n    two(x)\ndef attend(x):\n    steps(x)\n", exports)
    name = "steps" if "*" in exports else "attend"
    assert kernels_by_operation(tree) == {name: BOTH}
    assert kernels_by_operation(tree, ["pkg/first.py"]) == {name: BOTH}


def test_an_exported_launcher_is_an_operation_too():
    exports = "from pkg.api import attend\nfrom pkg.first import run\n"
    tree = package("def attend(x):\n    one(x)\n    two(x)\n", exports)
    assert kernels_by_operation(tree) == {"attend": BOTH, "run": {"first_kernel"}}


@pytest.mark.parametrize(
    "api",
    [
        "def attend(model):\n    model.one = one\n    setattr(model, 'two', two)\n",
        "class Net:\n    def forward(self, x):\n        one(x)\n        two(x)\n"
        "def attend(x):\n    one(x)\n    two(Net()(x))\n",
    ],
    ids=["a patch", "an application"],
)
def test_what_only_puts_operations_together_is_none(api):
    assert [each.name for each in analyse(package(api)).operations] == ["run", "run"]


@pytest.mark.parametrize(
    ("body", "mended"),
    [
        ("if fast:\n        return one(x)\n    return two(x)", ["pkg/first.py"]),
        ("if fast:\n        y = one(x)\n    else:\n        y = two(x)", ["pkg/first.py"]),
        ("if fast:\n        one(x)\n    two(x)", []),
    ],
)
def test_a_back_end_without_a_fix_holds_back_only_what_runs_with_it(body, mended):
    tree = package(f"def attend(x, fast):\n    {body}\n", second=UNMENDABLE)
    operations = analyse(tree).operations
    assert [each.outcome for each in operations if each.name == "attend"] == [Outcome.DECLINED]
    patch = rewrite(tree, [each for each in operations if not each.reason])
    assert [change.path for change in patch.changes] == mended


@pytest.mark.parametrize(
    "api",
    [
        """
def _make():
    @jax.custom_gradient
    def forward(x):
        return one(x), lambda grad: two(grad)
    return forward
def attend(x):
    return _make()(x)
""",
        """
@jax.custom_vjp
def attend(x):
    return one(x)
def backward(saved, grad):
    return two(grad)
attend.defvjp(attend, backward)
""",
        """
@torch.library.custom_op("p::f", mutates_args=())
def _forward(x):
    return one(x)
@torch.library.custom_op("p::b", mutates_args=())
def gradient(x):
    return two(x)
def backward(ctx, grad):
    return gradient(grad)
_forward.register_autograd(backward)
def attend(x):
    return _forward(x)
""",
        """
def _make():
    class _Op(torch.autograd.Function):
        def forward(ctx, x):
            one(x)
        def backward(ctx, grad):
            two(grad)
    return _Op
_half = _make()
def attend(x):
    return _half.apply(x)
""",
    ],
    ids=["nested gradient", "defvjp", "register_autograd", "a factory's class"],
)
def test_passes_are_one_operation_however_they_are_declared(api):
    assert kernels_by_operation(package(api)) == {"attend": BOTH}


def test_the_kernels_behind_a_table_of_classes_are_a_part_of_the_operation():
    api = """
from pkg.third import Third
KINDS = [Third]
BY_NAME = {kind.name: kind for kind in KINDS}
@torch.library.custom_op("p::f", mutates_args=())
def attend(x, name):
    one(x)
    two(x)
    BY_NAME[name].go(x)
"""
    third = module(launched("run_third", "third_kernel") + "class Third:\n    go = run_third\n")
    assert kernels_by_operation(package(api, third=third)) == {"attend": BOTH | {"third_kernel"}}


@pytest.mark.parametrize(("user", "spare"), [("scale", Confidence.MEDIUM), ("scale_v1", Confidence.HIGH)])
def test_a_variant_that_its_module_passes_over_needs_a_user(user, spare):
    source = "".join(launched(name, f"{name}_kernel") for name in ("scale_v1", "scale_v2", "shift"))
    tree = tree_of(module(source + "scale = scale_v2\n"), user=f"from kernels import {user}\n")
    found = {each.name: each.confidence for each in analyse(tree).operations}
    assert found == {"scale_v1": spare, "scale_v2": Confidence.HIGH, "shift": Confidence.HIGH}


def test_functions_may_import_namesakes_for_themselves():
    exports = "".join(
        f"def {name}(x):\n    from pkg.{file} import run\n    run(x)\n"
        for name, file in (("old", "first"), ("new", "second"))
    )
    assert kernels_by_operation(package("", exports)) == {"old": {"first_kernel"}, "new": {"second_kernel"}}


def test_an_autograd_function_goes_by_the_exported_name():
    inner = launched("_run", "first_kernel") + (
        "class _Op(torch.autograd.Function):\n    def forward(ctx, x):\n        _run(x)\n"
        "def run(x):\n    return _Op.apply(x)\n"
    )
    tree = package("def attend(x):\n    return one(x)\n", first=module(inner))
    assert kernels_by_operation(tree, ["pkg/first.py"]) == {"attend": {"first_kernel"}}
