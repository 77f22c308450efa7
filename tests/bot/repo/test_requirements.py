import pytest

from bot.repo.checkout import scan_checkout
from bot.repo.requirements import allows_triton_2
from tests.support.command_line import write_files
from tests.support.compiler import triton_ir
from tests.support.kernels import module


@pytest.mark.parametrize(
    ("path", "text", "allowed"),
    [
        ("requirements/base.txt", "numpy\r\ntorch>=2.2.0,<=2.5.1\r\n", True),
        ("setup.py", 'setup(install_requires=["torch>=2.1", "triton>=3.0.0"])', False),
        ("pyproject.toml", 'dependencies = ["torch >= 2.6", "triton==2.3.1"]', True),
        ("pyproject.toml", 'torch = "^2.1"', True),
        ("requirements.txt", "torch\npytorch-lightning>=1.0\nfast-torch>=0.1\ntorch>=2.10", False),
        ("requirements.txt", "\0", False),
    ],
)
def test_the_least_version_decides(tmp_path, path, text, allowed):
    assert allows_triton_2(write_files(tmp_path, {path: text})) is allowed


def test_a_loop_index_is_widened_without_tl_cast_there(tmp_path):
    source = module("""
        @triton.jit
        def kernel(x_ptr, stride, n_rows):
            for row in range(n_rows):
                tl.store(x_ptr + row * stride + tl.arange(0, 4096), 0.0)
    """)
    scan = scan_checkout(write_files(tmp_path, {"k.py": source, "requirements.txt": "triton>=2.3"}))
    after = scan.rewrite(scan.report.operations).changes[0].after.decode()
    assert "tl.full([], row, tl.int64) * stride" in after and "tl.cast" not in after
    assert "arith.extsi %row : i32 to i64" in triton_ir(after.replace("import torch\n", ""), tmp_path)
