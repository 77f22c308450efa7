from bot.propose.precedents import find_precedents
from rewriters.sources import SourceTree
from tests.support.descriptions import finding
from tests.support.releases import release


def test_the_rotary_kernels_of_a_liger_wheel_get_their_twins_and_the_earlier_fix():
    root = release("liger-kernel==0.8.1")
    tree = SourceTree(root, (path.relative_to(root).as_posix() for path in root.rglob("*.py")))
    findings = [
        finding("liger_kernel/ops/llama4_rope.py", "_llama4_rope_kernel"),
        finding("liger_kernel/ops/qwen2vl_mrope.py", "_triton_qwen2vl_mrope"),
    ]
    *twins, elsewhere = find_precedents(tree, findings, None, None)
    assert {twin.twin_of: twin.path for twin in twins} == {
        "_llama4_rope_kernel": "liger_kernel/ops/backends/_ascend/ops/llama4_rope.py",
        "_triton_qwen2vl_mrope": "liger_kernel/ops/rope.py",
    }
    assert elsewhere.pull_request_url == "https://redirect.github.com/linkedin/Liger-Kernel/pull/804"
