import shutil
import subprocess

import pytest

from bot.repo.checkout import scan_checkout
from tests.support.command_line import write_files

pytestmark = pytest.mark.skipif(not shutil.which("clang-format"), reason="clang-format is not installed")

KERNEL = """\
#include <cstdint>
__global__ void scale(float* x, int hidden_size, int first, int second) {
  const int token = blockIdx.x;
  x[token * hidden_size + threadIdx.x] = x[first + threadIdx.x] + x[second];
  int   untidy = 0;
}
"""


def fixed(root, source, style):
    scan = scan_checkout(write_files(root, {"k.cu": source, ".clang-format": style}))
    (change,) = scan.rewrite(scan.report.findings).changes
    return change.after.decode()


def test_changed_lines_are_as_clang_format_wants_them_and_others_stay(tmp_path):
    after = fixed(tmp_path, KERNEL, "BasedOnStyle: Google\nContinuationIndentWidth: 8\n")
    assert "static_cast<int64_t>(token)" in after
    tidy = subprocess.run(
        ["clang-format", "--assume-filename=k.cu"], cwd=tmp_path, input=after, capture_output=True, text=True
    )
    assert tidy.stdout == after.replace("int   untidy", "int untidy") != after


@pytest.mark.parametrize(
    ("source", "style"),
    [(KERNEL.replace("x[second]", "x[ second ]"), "BasedOnStyle: Google\n"), (KERNEL, "NoSuchOption: 1\n")],
)
def test_lines_that_it_did_not_accept_before_get_only_the_cast_and_a_break(tmp_path, source, style):
    after = fixed(tmp_path, source, style)
    assert after.replace("static_cast<int64_t>(token)", "token").replace("=\n     ", "=") == source
