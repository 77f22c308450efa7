from dataclasses import replace

import pytest

from bot.propose.selection import MOST_LINES, Room, candidates, choose_patch
from bot.repo.checkout import scan_checkout
from rewriters.findings import REMOTE, Basis, Confidence, Edit, Report, Shape, Span
from tests.support.command_line import KERNEL, write_files
from tests.support.descriptions import THRESHOLD, finding, operation, patch_of
from tests.support.github.kernels import faulty
from tests.support.github.operations import autograd, sharing, unmendable


@pytest.fixture
def scan(tmp_path):
    return lambda files, *paths: scan_checkout(write_files(tmp_path, files), paths, jobs=1)


def names(operations):
    return [each.name for each in operations]


def chosen(scan, max_files=5, **room):
    return choose_patch(candidates(scan.report), Room(max_files, **room), scan.rewrite)


def test_candidates_are_sure_and_can_be_mended_whole(scan):
    report = scan(autograd("norm") | unmendable("drop") | {"unseen.py": KERNEL}).report
    assert names(candidates(report)) == ["Norm"]
    assert names(candidates(report, least=Confidence.MEDIUM)) == ["Norm", "scale_kernel"]


@pytest.mark.parametrize("paths", [(), ("norm_forward.py",)])
def test_one_refused_finding_keeps_out_its_operation_wherever_it_is(scan, paths):
    report = scan(autograd("norm"), *paths).report
    (backward,) = (f for f in report.operations[0].findings if f.path == "norm_backward.py")
    assert candidates(report, {backward.fingerprint}) == []


def test_a_refused_edit_does_not_return_under_another_finding():
    refused, same_cast, other = finding("a.py"), finding("a.py", fingerprint="new"), finding("b.py")
    report = Report((refused, same_cast, other), operations=tuple(map(operation, (same_cast, other))))
    assert candidates(report, {refused.fingerprint}) == [operation(other)]


def test_max_files_splits_no_operation_and_never_keeps_out_the_first(scan):
    both, files = scan(autograd("a") | autograd("b")), ["a_backward.py", "a_forward.py"]
    for most in 1, 2, 3:
        assert [change.path for change in chosen(both, most, chosen_by_hand=True).changes] == files
    assert names(chosen(both, 4, chosen_by_hand=True).operations) == ["A", "B"]


def test_a_few_of_one_folder_go_together_unless_a_person_chose_them(scan):
    files = {f"ops/{name}.py": faulty(name) for name in "acde"} | {"ops/b/b.py": faulty("b")}
    assert names(chosen(found := scan(files)).operations) == ["a", "c", "d"]
    assert names(chosen(found, chosen_by_hand=True).operations) == list("abcde")


def test_those_of_the_first_ones_file_come_before_others(scan):
    files = {"a.py": faulty("a") + faulty("y") + faulty("z"), "b.py": faulty("b")}
    found = scan(files)
    a, y, z, b = candidates(found.report)
    assert names(choose_patch([a, b, y, z], Room(5), found.rewrite).operations) == ["a", "y", "z"]


def test_a_files_operations_are_not_split(scan):
    many = scan({"a.py": "".join(map(faulty, "abcd")), "y.py": faulty("y") + faulty("z")})
    assert names(chosen(many).operations) == list("abcd")
    a, b, *_, y, z = candidates(many.report)
    assert names(choose_patch([a, b, y, z], Room(5), many.rewrite).operations) == ["a", "b"]


def test_a_backward_pass_goes_with_its_forward_one_whatever_the_room(scan):
    found = scan({f"{name}.py": faulty(name) for name in ("blur_fwd", "blur_bwd", "crop_bwd")})
    assert sorted(names(chosen(found, 1).operations)) == ["blur_bwd", "blur_fwd"]


def test_the_copies_of_an_operation_go_together_from_any_folder(scan):
    files = {"cuda/ops.py": faulty("blur"), "hip/ops.py": faulty("blur"), "other/ops.py": faulty("crop")}
    assert [change.path for change in chosen(scan(files), 1).changes] == ["cuda/ops.py", "hip/ops.py"]


def test_a_copy_that_nothing_uses_does_not_go_with_one_that_is_exported(scan):
    files = {"pkg/ops.py": faulty("blur"), "pkg/old.py": faulty("blur")}
    patch = chosen(scan(files | {"pkg/__init__.py": "from .ops import blur\n"}), 1)
    assert [change.path for change in patch.changes] == ["pkg/ops.py"]


def test_an_operation_with_guessed_sizes_or_limits_takes_no_other_file_along():
    guessed = operation(finding("a.py", threshold=replace(THRESHOLD, basis=Basis.CONDITION)))
    for lead in guessed, operation(finding("a.py"), limits=("a * b < 2**31",)):
        units = [lead, operation(finding("b.py", "shift_rows"))]
        assert choose_patch(units, Room(5), lambda units: patch_of(*units)).operations == (lead,)


def test_an_operation_of_the_same_file_stays_out_if_it_is_remote_or_unused():
    used, plain, unused = (operation(finding(function=name)) for name in "abc")
    remote = operation(finding(function="d", threshold=replace(THRESHOLD, rarity=REMOTE)))
    units = [replace(each, entry=replace(each.entry, users=1)) for each in (used, plain, remote)] + [unused]
    assert names(choose_patch(units, Room(5), lambda units: patch_of(*units)).operations) == ["a", "b"]


def test_a_large_operation_goes_alone():
    edits = tuple(Edit("a.py", Span(line, 1, line, 2), suffix=")") for line in range(1, MOST_LINES + 2))
    large, small = operation(finding("a.py", edits=edits)), operation(finding("a.py", "shift_rows"))
    assert choose_patch([large, small], Room(5), lambda units: patch_of(*units)).operations == (large,)


def test_a_declined_operation_gives_its_place_to_the_next(scan):
    found = scan(autograd("a") | autograd("b"))
    a, b = candidates(found.report)
    useless = replace(a.first, edits=(replace(a.first.edits[0], suffix=" + 0"),))
    broken = replace(a, findings=(useless, a.findings[1]))
    patch = choose_patch([broken, b], Room(2), found.rewrite)
    assert [change.path for change in patch.changes] == ["b_backward.py", "b_forward.py"]
    assert {each.finding for each in patch.declined} == set(broken.findings)
    assert not choose_patch([broken], Room(2), found.rewrite).changes


def test_an_open_pull_request_keeps_its_operations_and_finishes_them(scan):
    found = scan({f"{name}/{name}.py": faulty(name) for name in "abcde"} | autograd("z"))
    offered = {each.first.fingerprint for each in found.report.operations if each.name != "a"}
    patch = chosen(found, 9, offered=offered)
    assert (sorted(names(patch.operations)), len(patch.fixed)) == (list("Zbcde"), 6)


def test_it_does_not_grow_by_an_operation_that_only_shares_a_kernel(scan):
    found = scan(autograd("a") | {"more/b.py": sharing("b", "a")["b.py"]})
    first = chosen(found)
    assert len(first.operations) == 1
    assert chosen(found, offered={each.fingerprint for each in first.fixed}) == first


def test_a_pass_waits_while_the_other_cannot_be_mended():
    forward = operation(finding("a.py"), name="blur_fwd")
    backward = operation(finding("b.py", edits=()), name="blur_bwd", reason="a hash")
    backward = replace(backward, entry=replace(backward.entry, path=forward.entry.path))
    assert candidates(Report(operations=(forward,))) == [forward]
    assert candidates(Report(operations=(forward, backward))) == []


def test_bound_functions_of_one_autograd_function_go_together(scan):
    source = """
        __global__ void {0}_kernel(float* x, int hidden) {{ x[blockIdx.x * hidden] = 0; }}
        void {0}(float* x, int rows, int hidden) {{ {0}_kernel<<<rows, 1>>>(x, hidden); }}
        PYBIND11_MODULE(ext, m) {{ m.def("{0}_rows", &{0}, "in place"); }}
    """
    files = {f"{name}/{name}.cu": source.format(name) for name in ("gather", "spread", "wipe")}
    files["ops.py"] = (
        "import torch, ext\nfrom ext import spread_rows as spread\n"
        "class Gather(torch.autograd.Function):\n"
        "    def forward(ctx, x): return ext.gather_rows(x)\n"
        "    def backward(ctx, x): return spread(x)\n"
    )
    assert sorted(names(chosen(scan(files), 1).operations)) == ["gather", "spread"]


def test_a_plain_operation_takes_its_turn_before_a_more_used_one_with_loaded_indices():
    plain, gather = (
        operation(finding("a.py", "plain")),
        operation(finding("b.py", "gather", shape=Shape.LOADED)),
    )
    gather = replace(gather, entry=replace(gather.entry, users=9))
    assert gather.rank < plain.rank
    assert names(candidates(Report(operations=(gather, plain)))) == ["plain", "gather"]


STEPS = """
__global__ void fill(float* x, int hidden) { x[blockIdx.x * hidden] = 0; }
void step(float* x, int num_tokens, int hidden) { fill<<<num_tokens, 1>>>(x, hidden); }
void solve(int num_tokens, int hidden) {
  float* x;
  cudaMalloc(&x, num_tokens * hidden * sizeof(float));
  step(x, num_tokens, hidden);
}
"""


def test_a_step_of_a_larger_operation_goes_alone_only_by_its_name(scan):
    found = scan({"a.cu": STEPS})
    assert sorted(names(found.report.operations)) == ["solve", "step"]
    assert names(candidates(found.report)) == ["solve"]
    assert names(candidates(found.only(["step"]).report)) == ["step"]
