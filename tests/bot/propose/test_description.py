import re
from dataclasses import replace

import pytest

from bot.github.markers import Text
from bot.propose.description import fingerprints_in
from bot.propose.precedents import Kind, Precedent
from bot.propose.proposal import propose
from bot.propose.selection import candidates
from bot.repo.checkout import scan_checkout
from bot.repo.origin import Published
from bot.repo.settings import PullRequestSettings, Settings
from rewriters.findings import (
    Basis,
    Confidence,
    Declined,
    Edge,
    Example,
    FileChange,
    LeftAlone,
    Origin,
    Report,
    Skipped,
    Span,
)
from tests.support.command_line import FAULTY, SHORT_INDEX, write_files
from tests.support.descriptions import (
    COMMIT,
    THRESHOLD,
    described,
    finding,
    kernel_source,
    operation,
    page,
    patch_of,
)

FROM_THE_TABLE = tuple(replace(size, origin=Origin.TABLE) for size in THRESHOLD.sizes)


def text_of(root, *arguments, **changes):
    return page(described(root, *arguments, **changes).body).text


def with_threshold(line=8, **changes):
    return finding(span=Span(line, 1, line, 9), threshold=replace(THRESHOLD, **changes))


@pytest.mark.parametrize(
    "statement",
    [
        "row * row_stride at ops/scale.py:8 overflows when (batch * seq_len - 1) * width >= 2**31",
        "1,679,999 × 5,120 = 8,601,594,880, which wraps to 11,660,288, in a tensor of 16.02 GiB",
        "batch * seq_len = 419,432 rows, in a tensor of 4 GiB",
        "batch = 4 (given with --assume); seq_len = 420,000 (from this repository's settings); "
        "width = 5,120 (from the bot's table of plausible sizes, so yours will give other figures); "
        "2 bytes an element (a guess)",
        "Fix: row = tl.program_id(0).to(tl.int64)",
        "Every changed file parses.",
        "not compiled and not run on a GPU, the project's tests were not run",
        "A bot, int64bot, wrote this",
        "To refuse it, close the pull request",
    ],
)
def test_the_body_says(tmp_path, statement):
    assert statement in text_of(tmp_path)


def test_the_product_and_its_launch_have_permalinks_if_the_commit_is_on_the_web(tmp_path):
    file = f"https://github.com/acme/kernels/blob/{COMMIT}/ops/scale.py"
    assert page(described(tmp_path).body).links == [f"{file}#L8", f"{file}#L20"]
    assert page(described(tmp_path, repository=None).body).links == []
    assert page(described(tmp_path, commit=None).body).links == []


def test_an_operation_has_one_size_and_one_example_and_its_kernels_are_a_table(tmp_path):
    later = finding(function="backward", threshold=replace(THRESHOLD, edges=(Edge(31, 777, 776, 2**32),)))
    norm = operation(with_threshold(9), finding(), later, name="Norm", limits=tuple("abcdefghij"))
    description = described(tmp_path, patch_of(norm))
    text = page(description.body).text
    assert description.title == "Fix 32-bit offset overflow in Norm"
    assert "Norm fails from 419,432 rows" in text and "777" not in text
    assert text.count("Example:") == 1 and "ops/scale.py:9 overflows" in text
    assert "Limits that remain: a, b, c, d, e, f, g, h and 2 more." in text
    assert "scale_rows row * row_stride scale.py:9 backward row * row_stride scale.py:8" in " ".join(
        text.split()
    )
    assert "- Norm (ops/scale.py)\n  fails: row * row_stride overflows when" in description.commit_message


@pytest.mark.parametrize("basis", [Basis.CONDITION, Basis.LIMIT])
def test_guessed_sizes_give_way_to_the_tensor(tmp_path, basis):
    guessed = with_threshold(basis=basis, tensor="logits", sizes=FROM_THE_TABLE)
    description = described(tmp_path, patch_of(guessed))
    text = page(description.body).text
    assert "fails from 2^31 elements of logits" in text
    for told in text, description.commit_message:
        assert "419,432" not in told and (THRESHOLD.condition in told) == (basis is Basis.CONDITION)


@pytest.mark.parametrize("known", [True, False])
def test_bytes_are_given_only_for_a_known_element_type(tmp_path, known):
    product = with_threshold(tensor="logits", sizes=FROM_THE_TABLE, element_bytes_known=known)
    text = text_of(tmp_path, patch_of(product))
    assert "may never use: at batch = 4, seq_len = 420,000, width = 5,120 it is" in text
    assert ("GiB" in text) == ("That is 4 GiB of logits." in text) == known


def test_every_tensor_is_named_and_every_term_of_the_first(tmp_path):
    first = with_threshold(tensor="q", sizes=FROM_THE_TABLE)
    term = replace(with_threshold(9, tensor="q"), expression="head * head_stride")
    pool = with_threshold(10, tensor="cache", untyped="slots")
    text = text_of(tmp_path, patch_of(operation(first, term, pool)))
    assert "fails from 2^31 elements in one tensor" in text
    assert "is a 32-bit offset into q, as is head * head_stride." in text
    assert "offsets into cache are 32-bit too" in text and "could not tell the type of slots" in text


def test_a_title_tells_namesakes_apart(tmp_path):
    own, other = operation(finding("ops/fast.py")), operation(finding("ops/slow.py"))
    description = described(tmp_path, patch_of(own), report=Report(operations=(own, other)))
    assert description.title == "Fix 32-bit offset overflow in scale_rows (fast.py)"


def test_sizes_too_small_to_overflow_are_not_said_to_wrap(tmp_path):
    text = text_of(tmp_path, patch_of(with_threshold(example=Example(2, 3, 6, 6, 18))))
    assert "2 × 3 = 6, which still fits" in text


def test_a_second_edge_is_named(tmp_path):
    both = with_threshold(edges=(*THRESHOLD.edges, Edge(32, 838_862, 838_861, 2**33)))
    assert "From 838,862 the offset passes 2^32." in text_of(tmp_path, patch_of(both))


def test_a_fix_that_was_wrapped_is_quoted_whole(tmp_path):
    after = kernel_source(cast=".to(\n        tl.int64\n    )")
    change = FileChange("ops/scale.py", kernel_source().encode(), after.encode())
    assert "Fix: row = tl.program_id(0).to(tl.int64)\n" in text_of(
        tmp_path, patch_of(finding(), changes=(change,))
    )


def test_operations_after_the_first_are_rows_of_a_table(tmp_path):
    findings = [finding(function=f"k{n}", threshold=replace(THRESHOLD, rarity=-n)) for n in range(5)]
    body = described(tmp_path, patch_of(*findings)).body
    assert re.findall(r"### `(\w+)` fails from", body) == ["k4"]
    assert re.findall(r"\| `(\w+)` \| 419,432 rows", body) == ["k3", "k2", "k1", "k0"]


def test_a_product_at_which_two_operations_fail_first_is_worked_out_once(tmp_path):
    a, b = (operation(finding(), finding(f"{name}.py"), name=name, limits=("n",)) for name in "ab")
    text = " ".join(text_of(tmp_path, patch_of(a, b)).split())
    assert text.count("Example:") == 1 and f"b 419,432 rows {THRESHOLD.condition} n " in text


def test_what_is_not_mended_is_explained_or_counted_and_nothing_is_called_safe(tmp_path):
    fixed, declined = finding(), finding("b.py", expression="c * d")
    unfixable = finding(function="other", expression="e * f", edits=(), unfixable_reason="feeds a `bitcast`")
    unsure, dead = finding("c.py", confidence=Confidence.MEDIUM), finding("e.py", confidence=Confidence.LOW)
    report = Report(
        findings=(fixed, declined, unfixable, unsure, dead),
        left_alone=(LeftAlone(fixed.path, fixed.span, fixed.function, "a * b", "stays inside one tile"),),
        skipped=(Skipped("f.py", "syntax error"),),
        operations=(
            *map(operation, (fixed, unsure, dead)),
            operation(fixed, name="wrapper"),
            operation(fixed, declined, name="wider"),
        ),
    )
    patch = patch_of(fixed, declined=(Declined(declined, "the check failed"),))
    text = text_of(tmp_path, patch, report=report)
    assert "c * d in scale_rows, b.py:8: the check failed" in text
    assert "e * f in other, scale.py:8: feeds a bitcast" in text
    assert "The same casts mend wrapper." in text
    assert "leaves 2 other operations that int64bot scan reports" in text
    assert "wider uses a kernel that is changed here, but can still overflow in another." in text
    assert "skipped 1 file" in text
    assert "a * b" not in text and "judged safe" not in text


def proposed(root, source, path="a.py"):
    scan = scan_checkout(write_files(root, {path: source}), jobs=1)
    return propose(scan, Published(), candidates(scan.report)).description


def test_a_cast_back_to_32_bits_is_explained(tmp_path):
    assert "cast back" not in proposed(tmp_path, FAULTY).body
    use = (
        "at = row * row_stride\n    tl.store(x_ptr, at.to(tl.float32, bitcast=True))\n    start = x_ptr + at"
    )
    text = page(proposed(tmp_path, FAULTY.replace("start = x_ptr + row * row_stride", use)).body).text
    assert "cast back to 32 bits (.to(tl.int32)) where a use must keep its result: a.py:10." in text


@pytest.mark.parametrize(("lane", "told"), [("threadIdx.x", True), ("lane", False)])
def test_an_unsigned_sum_is_sure_to_fail_only_later(tmp_path, lane, told):
    source = f"""__global__ void k(float* x, int hidden) {{
      int row = blockIdx.x, lane = threadIdx.x; x[row * hidden + {lane}] = 0;
    }}
    void run(float* x, int num_tokens, int hidden) {{ k<<<num_tokens, hidden>>>(x, hidden); }}"""
    assert ("may stay right up to 2^32" in page(proposed(tmp_path, source, "a.cu").body).text) == told


def test_a_16_bit_overflow_is_not_called_one_of_32(tmp_path):
    description = proposed(tmp_path, SHORT_INDEX)
    assert description.title == "Fix 16-bit offset overflow in scale"
    assert "2**15" in description.body
    assert not re.search(r"32 bits|2(\^|\*\*)3[12]", description.body + description.commit_message)


def test_a_precedent_without_an_address_is_plain_text(tmp_path):
    fix = Precedent(Kind.HISTORY, "Cast", COMMIT, 41, path="a.py", cast="x.to(tl.int64)")
    result = page(described(tmp_path, precedents=[fix], repository=None).body)
    assert "Commit 01234567 (PR 41), “Cast”, added x.to(tl.int64) in a.py." in result.text
    assert result.links == []


@pytest.mark.parametrize(
    ("places", "subject"),
    [
        ([("a.py", "f")], "f"),
        ([("a.py", "f"), ("b.py", "g")], "f and g"),
        ([("x/a.py", "f"), ("y/a.py", "f")], "f"),
        ([("a.py", "f"), ("b.py", "g"), ("c.py", "h")], "f and 2 more operations"),
    ],
)
def test_the_title_names_what_changes_and_heads_the_commit_message(tmp_path, places, subject):
    settings = Settings(pull_request=PullRequestSettings(title_prefix="[Kernel]", sign_off=True))
    description = described(tmp_path, patch_of(*(finding(*place) for place in places)), settings=settings)
    assert description.title == f"[Kernel] Fix 32-bit offset overflow in {subject}"
    assert description.commit_message.startswith(f"{description.title}\n\n")
    assert "Signed-off-by" not in description.commit_message


def test_fingerprints_are_read_back_after_edits_on_github(tmp_path):
    fingerprints = {"3fa9c1", "a,b --> ü"}
    body = described(tmp_path, patch_of(*(finding(fingerprint=word) for word in fingerprints))).body
    assert fingerprints_in("A note from a maintainer.\r\n" + body.replace("\n", "\r\n")) == fingerprints
    assert "3fa9c1" not in page(body).text


def test_the_first_version_of_the_marker_stays_readable():
    assert fingerprints_in("<!-- int64bot:v1 fingerprints=ab,cd -->") == {"ab", "cd"}


@pytest.mark.parametrize("body", [None, "", "> <!-- int64bot:v1 fingerprints=quoted -->"])
def test_other_bodies_have_no_fingerprints(body):
    assert fingerprints_in(body) == set()


def test_a_large_patch_loses_detail_but_no_section_and_no_fingerprint(tmp_path):
    findings = [finding(function=f"k{n}", fingerprint=f"{n:016x}") for n in range(1_000)]
    body = described(tmp_path, patch_of(*findings)).body
    assert len(body) < 65_536
    assert "of the 1,000 kernels fit here" in body
    assert "Not checked" in body
    assert len(fingerprints_in(body)) == 1_000


@pytest.mark.parametrize("name", ["kernel", "<_" * 2_000], ids=["many", "long too"])
def test_a_body_is_short_and_its_marker_still_has_every_kernel(tmp_path, name):
    findings = [
        finding(function=f"{n % 60}{name}", expression=name, fingerprint=f"{n:016x}") for n in range(1_200)
    ]
    operations = [operation(*findings[n::20], limits=(name,) * 9) for n in range(20)]
    description = described(tmp_path, patch_of(*operations))
    assert len(description.title + Text("", description.body, COMMIT).section) < 8_000
    remembered = fingerprints_in(description.body)
    assert len({f.function for f in findings if f.fingerprint in remembered}) == 60
    assert "Not checked" in description.body or len(name) > 100


def test_github_takes_the_title_and_body_whatever_the_input(tmp_path):
    long = "😀<" * 2_000
    findings = [finding(long, long, expression=long, fingerprint=f"{n:064x}") for n in range(1_000)]
    description = described(tmp_path, patch_of(*findings))
    assert len(description.title.encode()) <= 256
    assert len(description.body.encode()) < 65_536
    assert set() < fingerprints_in(description.body) <= {f.fingerprint for f in findings}


def test_no_offset_is_called_the_first_where_others_grow_with_other_sizes(tmp_path):
    rows = with_threshold(tensor="x", sizes=FROM_THE_TABLE, factors=frozenset(["batch", "width"]))
    states = with_threshold(9, tensor="h", factors=frozenset(["chunks"]), edges=(Edge(31, 777, 776, 2**32),))
    text = text_of(tmp_path, patch_of(operation(rows, states)))
    assert "For example, in" in text and "Also:" in text and "419,432" not in text


def test_the_quoted_fix_is_whole_where_it_ends_a_statement_of_several_lines(tmp_path):
    source = FAULTY.replace("tl.program_id(0)", "tl.program_id(\n        0,\n    )")
    assert "Fix: row = tl.program_id(0,).to(tl.int64)" in page(proposed(tmp_path, source).body).text


UPSAMPLE = """
__global__ void up(const float* coarse, float* fine, int c, int m, int n) {
  int image = blockIdx.y, at = blockIdx.x * 256 + threadIdx.x;
  if (at < n) fine[image * c * n + at] = coarse[image * c * m];
}
__global__ void unlaunched(float* x, int width) { int row = blockIdx.x; x[row * width] = 0; }
void run(const float* coarse, float* fine, int b, int c, int m, int n) {
  up<<<dim3((n + 255) / 256, b), 256>>>(coarse, fine, c, m, n);
}
"""


def test_each_condition_that_can_come_first_is_given_and_what_the_file_keeps(tmp_path):
    text = page(proposed(tmp_path, UPSAMPLE, "a.cu").body).text
    lead, other = text.split("Also:")
    assert {"image * c * n" in lead, "image * c * n" in other} == {True, False}
    assert "image * c * m" in text and "In the same files, it does not widen unlaunched." in text


def test_a_cpp_fix_does_not_promise_sizes_past_their_declared_type(tmp_path):
    assert "still declared int must fit one" in page(proposed(tmp_path / "c", UPSAMPLE, "a.cu").body).text
    assert "still declared" not in proposed(tmp_path / "t", FAULTY).body
