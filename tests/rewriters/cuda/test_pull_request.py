import subprocess
import sys

import pytest

from bot.errors import UserError
from bot.repo.settings import parse_settings
from rewriters.layout.line_limits import line_limit
from tests.support.cpp import PATH, source_of, tree_of

KERNEL = """
__global__ void NAME(float* x, int hidden) { int token = blockIdx.x; x[INDEX * hidden] = 0; }  // a remark
void run_NAME(float* x, int num_tokens, int hidden) { NAME<<<num_tokens, 1>>>(x, hidden); }
"""
ALLOCATION = "void make(void** p, int tokens, int hidden) { cudaMalloc(p, tokens * hidden * sizeof(float)); }"


def dry_run(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    command = [
        sys.executable,
        "-c",
        "import sys, bot.cli; sys.exit(bot.cli.main())",
        "pr",
        folder,
        "--dry-run",
    ]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_kernels_pull_request_cites_its_twin(tmp_path):
    faulty = KERNEL.replace("NAME", "norm_forward").replace("INDEX", "token")
    twin = KERNEL.replace("NAME", "norm_backward").replace("INDEX", "(int64_t)token")
    printed = dry_run(tmp_path, {"forward.cu": source_of(faulty), "backward.cu": source_of(twin)})
    assert "Fix 32-bit offset overflow in run_norm_forward" in printed
    assert "`norm_backward`, which resembles `norm_forward`, already has `(int64_t)token`" in printed
    assert "x[static_cast<int64_t>(token) * hidden]" in printed
    assert ["remark" in line for line in printed.splitlines() if "**Fix:**" in line] == [False]


def test_a_host_sizes_pull_request_speaks_of_sizes_and_follows_the_setting(tmp_path):
    files = {"make.cu": source_of(ALLOCATION), ".github/int64bot.toml": 'cpp_cast = "(size_t)"'}
    printed = dry_run(tmp_path, files)
    assert "Fix 32-bit size overflow in make" in printed and "`make` computes a size in 32 bits" in printed
    assert "cudaMalloc(p, (size_t)tokens * hidden * sizeof(float))" in printed


@pytest.mark.parametrize("value", ['"int64_t"', '"(int)"', '"(size_t); exit(1)"', "64"])
def test_a_setting_that_is_no_wide_cast_is_refused(value):
    with pytest.raises(UserError, match="`cpp_cast` must be a cast to 64 bits"):
        parse_settings(f"cpp_cast = {value}".encode())


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({"ruff.toml": "line-length = 99"}, None),
        ({".clang-format": "BasedOnStyle: Google"}, 80),
        ({".clang-format": "ColumnLimit: 120", "src/.clang-format": "ColumnLimit: 100"}, 100),
        (
            {".clang-format": "ColumnLimit: 120", "src/.clang-format": "BasedOnStyle: InheritParentConfig"},
            120,
        ),
        ({".clang-format": "ColumnLimit: 0"}, None),
        ({".clang-format": "DisableFormat: true"}, None),
    ],
)
def test_the_line_limit_is_clang_formats(files, limit):
    assert line_limit(tree_of("", files), PATH) == limit
