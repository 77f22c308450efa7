"""Known faults appear and disappear across the pinned liger-kernel wheels."""

import subprocess

import pytest
from ruff import find_ruff_bin

from bot.propose.proposal import propose
from bot.propose.selection import Room, candidates
from bot.repo.checkout import scan_checkout
from bot.repo.origin import Published
from rewriters import Confidence, Options, SourceTree, analyse, rewrite
from tests.support.kernels import overflows
from tests.support.releases import release

OPS = "liger_kernel/ops/"
FIXED_BY_PR_804 = {"rope.py": "_triton_rope", "rms_norm.py": "_rms_norm_forward_kernel"}
ROTARY = {"llama4_rope.py": "_llama4_rope_kernel", "qwen2vl_mrope.py": "_triton_qwen2vl_mrope"}
SIZES = {"batch_size": 4, "seq_len": 420_000, "n_q_heads": 40, "n_q_head": 40, "head_dim": 128}


def tree_of(version):
    root = release(f"liger-kernel=={version}")
    return SourceTree(root, [path.relative_to(root).as_posix() for path in root.rglob("*.py")])


@pytest.mark.parametrize(
    ("version", "faulty"),
    [
        ("0.6.0", {*FIXED_BY_PR_804.values(), "_triton_qwen2vl_mrope"}),
        ("0.8.1", set(ROTARY.values())),
        ("0.8.7", set()),
    ],
)
def test_faults_come_and_go(version, faulty):
    tree, kernels = tree_of(version), FIXED_BY_PR_804 | ROTARY
    report = analyse(tree, [OPS + file for file in kernels if OPS + file in tree.paths])
    found = {(f.function, f.confidence) for f in report.findings if f.function in kernels.values()}
    assert report.skipped == ()
    assert found == {(function, Confidence.HIGH) for function in faulty}


@pytest.mark.parametrize("file", ROTARY)
def test_the_rotary_kernels_get_the_measured_edge_and_the_one_line_cast(file):
    tree, options = tree_of("0.8.1"), Options(assume=SIZES)
    findings = analyse(tree, [OPS + file], options).findings
    threshold = findings[0].threshold
    assert threshold.edges[0].size == 419_432
    assert (threshold.example.index, threshold.example.stride) == (1_679_999, 5_120)
    (change,) = rewrite(tree, findings, options).changes
    assert change.after == change.before.replace(b"tl.program_id(0)", b"tl.program_id(0).to(tl.int64)")


def test_fixing_a_whole_release_leaves_nothing_to_fix_and_nothing_to_format():
    tree = tree_of("0.8.1")
    report = analyse(tree)
    patch = rewrite(tree, overflows(report), line_limit=lambda path: 120)
    assert (report.skipped, patch.declined) == ((), ())
    assert len(patch.changes) > 20
    after = {change.path: change.after for change in patch.changes}
    assert overflows(analyse(tree.with_contents(after), after)) == []

    def is_formatted(source):
        command = [find_ruff_bin(), "format", "--isolated", "--line-length=120", "-"]
        return subprocess.run(command, input=source, capture_output=True, check=True).stdout == source

    formatted = [change for change in patch.changes if is_formatted(change.before)]
    assert len(formatted) > 20
    assert [change.path for change in formatted if not is_formatted(change.after)] == []


def pull_request(*files, assume=None):
    scan = scan_checkout(release("liger-kernel==0.8.1"), [OPS + file for file in files], assume=assume)
    return propose(scan, Published(), candidates(scan.report), Room(5, chosen_by_hand=True))


def test_the_rotary_kernels_make_one_short_pull_request():
    proposal = pull_request(*ROTARY, assume=SIZES)
    assert {finding.function for finding in proposal.patch.fixed} == set(ROTARY.values())
    assert "`LigerQwen2VLMRopeFunction` fails from 419,432 rows" in proposal.description.body
    assert "| `LigerLlama4RopeFunction` | 419,432 rows |" in proposal.description.body
    assert len(proposal.description.body) < 8_000


def test_group_norm_is_mended_forward_and_backward():
    functions = {finding.function for finding in pull_request("group_norm.py").patch.fixed}
    assert functions == {"_group_norm_forward_kernel", "_group_norm_backward_kernel"}
