import pytest

from bot.propose.proposal import propose
from bot.repo.checkout import scan_checkout
from bot.repo.origin import Published
from bot.repo.requirements import least_triton
from tests.support.command_line import write_files
from tests.support.compiler import triton_ir
from tests.support.kernels import module


@pytest.mark.parametrize(
    ("path", "text", "least"),
    [
        ("requirements/base.txt", "numpy\r\ntorch>=2.2.0,<=2.5.1\r\n", (2, 2)),
        ("setup.py", 'setup(install_requires=["torch>=2.1", "triton>=3.0.0"])', (3, 0)),
        ("pyproject.toml", 'dependencies = ["torch >= 2.6", "triton==2.3.1"]', (2, 3)),
        ("pyproject.toml", 'torch = "^2.1"', (2, 1)),
        ("requirements.txt", "torch\npytorch-lightning>=1.0\nfast-torch>=0.1\ntorch>=2.10", (3, 0)),
        ("requirements.txt", "\0", (3, 0)),
    ],
)
def test_the_least_version_decides(tmp_path, path, text, least):
    assert least_triton(write_files(tmp_path, {path: text})) == least


@pytest.mark.parametrize(
    ("version", "wide"),
    [("2.3", "tl.full([], row, tl.int64)"), ("2.1", "(tl.program_id(0).to(tl.int64) * 0 + row)")],
)
def test_a_loop_index_is_widened_without_tl_cast_there(tmp_path, version, wide):
    source = module("""
        @triton.jit
        def kernel(x_ptr, stride, n_rows):
            for row in range(n_rows):
                tl.store(x_ptr + row * stride + tl.arange(0, 4096), 0.0)
    """)
    scan = scan_checkout(write_files(tmp_path, {"k.py": source, "requirements.txt": f"triton>={version}"}))
    after = scan.rewrite(scan.report.operations).changes[0].after.decode()
    assert f"{wide} * stride" in after and "tl.cast" not in after
    assert "a Triton without `tl.cast`" in propose(scan, Published(), scan.report.operations).description.body
    assert "arith.extsi %row : i32 to i64" in triton_ir(after.replace("import torch\n", ""), tmp_path)
