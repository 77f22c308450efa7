"""A bound C++ function that the package's Python leaves out is in doubt, whichever paths are scanned."""

import pytest

from rewriters import analyse
from tests.support.cpp import tree_of

NAMES = ("fill", "scale", "shift")
LAUNCHER = """
__global__ void {0}_kernel(float* x, int hidden) {{ x[blockIdx.x * hidden] = 0; }}
void {0}(float* x, int rows, int hidden) {{ {0}_kernel<<<rows, 1>>>(x, hidden); }}
"""


@pytest.mark.parametrize("targets", [None, ["src/fill.cu"], ["src/fill.cu", "src/scale.cu"]])
@pytest.mark.parametrize(
    ("called", "doubt"),
    [(["scale", "shift"], "no Python file calls `fill`"), (["scale"], ""), (NAMES, "")],
)
@pytest.mark.parametrize(
    "binding", ['m.def("{0}", &{0});', 'm.def("ops::{0}(Tensor x)", &{0});', "BIND({0});"]
)
def test_a_binding_is_left_out_if_most_others_are_called(binding, called, doubt, targets):
    files = {f"src/{name}.cu": LAUNCHER.format(name) for name in NAMES}
    bindings = "\n".join(map(binding.format, NAMES))
    files["src/module.cpp"] = f"#define BIND(f) m.def(#f, &f)\nPYBIND11_MODULE(ext, m) {{\n{bindings}\n}}"
    files["pkg/ops.py"] = "import ext\n" + "".join(f"ext.{name}(x)\n" for name in called)
    operations = analyse(tree_of("", files), targets).operations
    assert [each.entry.doubt for each in operations if each.name == "fill"] == [doubt]


CHECK = "def fits(size):\n    assert size < 2**31\n"


@pytest.mark.parametrize(
    ("wrapper", "is_checked"),
    [
        ("def run(x):\n    assert x.numel() <= INT_MAX\n    ext.fill_fwd(x)", True),
        ("def run(x):\n    fits(x.numel())\n    _step(x)\ndef _step(x):\n    ext.fill_fwd(x)", True),
        ("def run(x):\n    fits(x.numel())\n    ext.fill_fwd(x)\ndef raw(x):\n    ext.fill_fwd(x)", False),
        ("def run(x):\n    wide = x.numel() > 2**31\n    ext.fill_fwd(x)", False),
    ],
)
def test_a_check_before_every_call_puts_both_passes_in_doubt(wrapper, is_checked):
    names = "fill_fwd", "fill_bwd"
    bindings = "".join(f'm.def("{name}", &{name});' for name in names)
    source = "".join(map(LAUNCHER.format, names)) + f"PYBIND11_MODULE(ext, m) {{ {bindings} }}"
    files = {"pkg/checks.py": CHECK, "pkg/ops.py": f"{wrapper}\nbackward = ext.fill_bwd\n"}
    confidences = [each.confidence for each in analyse(tree_of(source, files)).operations]
    assert confidences == ["medium" if is_checked else "high"] * 2
