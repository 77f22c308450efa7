from dataclasses import replace

import pytest

from bot.description import fingerprints_in
from bot.precedents import Kind, Precedent
from bot.settings import PullRequestSettings, Settings
from rewriters.findings import (
    Confidence,
    Declined,
    Edge,
    Example,
    FileChange,
    LeftAlone,
    Origin,
    Report,
    Size,
    Skipped,
    Span,
)
from tests.support.descriptions import COMMIT, THRESHOLD, described, finding, kernel_source, page, patch_of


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
        "width = 5,120 (from the bot's table of plausible sizes); 2 bytes an element (a guess)",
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


def test_a_kernel_has_one_worked_example_at_the_sizes_that_a_person_chose(tmp_path):
    guessed = with_threshold(8, sizes=(Size("a", 1, Origin.TABLE),), edges=(Edge(31, 5, 4, 2**32),))
    text = text_of(tmp_path, patch_of(guessed, with_threshold(9)))
    assert text.count("Example:") == 1
    assert "ops/scale.py:9 overflows" in text
    assert "Likewise: row * row_stride (line 8)." in text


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


def test_kernels_after_the_three_most_serious_are_folded(tmp_path):
    findings = [
        finding(function=f"k{n}", threshold=replace(THRESHOLD, edges=(Edge(31, 9, 8, 2**40 - n),)))
        for n in range(5)
    ]
    shown, folded = described(tmp_path, patch_of(*findings)).body.split("<details>")
    assert [n for n in range(5) if f"`k{n}`" in shown] == [2, 3, 4]
    assert [n for n in range(5) if f"`k{n}`" in folded] == [0, 1]


def test_what_was_left_alone_is_explained_or_counted(tmp_path):
    fixed, declined = finding(), finding("b.py", expression="c * d")
    unfixable = finding(function="other", expression="e * f", edits=(), unfixable_reason="feeds a `bitcast`")
    unsure = finding("c.py", confidence=Confidence.MEDIUM)
    cured_as_well = finding(expression="row * other", confidence=Confidence.MEDIUM)
    report = Report(
        findings=(
            fixed,
            declined,
            unfixable,
            unsure,
            cured_as_well,
            finding("e.py", confidence=Confidence.LOW),
        ),
        left_alone=(
            LeftAlone(fixed.path, fixed.span, fixed.function, "a * b", "stays inside one tile"),
            LeftAlone(fixed.path, fixed.span, fixed.function, "a * b", "stays inside one tile"),
            LeftAlone(fixed.path, fixed.span, fixed.function, "g * h", "stays inside one tile"),
            LeftAlone("b.py", fixed.span, fixed.function, "elsewhere", "small"),
        ),
        skipped=(Skipped("f.py", "syntax error"),),
    )
    patch = patch_of(fixed, declined=(Declined(declined, "the check failed"),))
    text = text_of(tmp_path, patch, report=report, remaining=[finding("d.py")])
    assert "a * b (scale.py:8), g * h (scale.py:8): stays inside one tile" in text
    assert "c * d in scale_rows, b.py:8: the check failed" in text
    assert "e * f in other, scale.py:8: feeds a bitcast" in text
    assert "2 more findings in 2 files (1 at high confidence)" in text
    assert "skipped 1 file" in text
    assert "elsewhere" not in text


def test_a_precedent_without_an_address_is_plain_text(tmp_path):
    fix = Precedent(Kind.HISTORY, "Cast", COMMIT, 41, path="a.py", cast="x.to(tl.int64)")
    result = page(described(tmp_path, precedents=[fix], repository=None).body)
    assert "Commit 01234567 (PR 41), “Cast”, added x.to(tl.int64) in a.py." in result.text
    assert result.links == []


@pytest.mark.parametrize(
    ("places", "subject"),
    [
        ([("a.py", "f")], "f"),
        ([("x/a.py", "f"), ("x/a.py", "g")], "a.py"),
        ([("x/a.py", "f"), ("b.py", "g")], "a.py and b.py"),
        ([("x/a.py", "f"), ("y/a.py", "f")], "2 kernels"),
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


def test_github_takes_the_title_and_body_whatever_the_input(tmp_path):
    long = "😀<" * 2_000
    findings = [finding(long, long, expression=long, fingerprint=f"{n:064x}") for n in range(1_000)]
    description = described(tmp_path, patch_of(*findings))
    assert len(description.title.encode()) <= 256
    assert len(description.body.encode()) < 65_536
    assert set() < fingerprints_in(description.body) <= {f.fingerprint for f in findings}
