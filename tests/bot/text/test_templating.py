import re
import sys
from pathlib import Path

import pytest

from bot.errors import UserError
from bot.propose.description import fingerprints_in
from bot.text import templating
from rewriters.findings import LeftAlone, Report, Span
from tests.support.descriptions import described, finding, operation, page, patch_of


@pytest.fixture
def override(tmp_path):
    folder = tmp_path / ".github/int64bot"
    folder.mkdir(parents=True)

    def describe_with(source, name="body.md.j2", patch=None):
        (folder / name).write_bytes(source if isinstance(source, bytes) else source.encode())
        return described(tmp_path, patch)

    return describe_with


def test_the_title_and_commit_message_can_be_replaced(override):
    override("fix: widen\n{{ kernels[0].name }}\n", "title.txt.j2")
    description = override("Touches {{ count.files | counted('file') }}.\x1b", "commit.txt.j2")
    assert description.commit_message == "fix: widen scale_rows\n\nTouches 1 file.\n"


def test_the_example_in_the_manual_extends_the_shipped_body(override):
    manual = (Path(__file__).parents[3] / "docs/descriptions.md").read_text()
    result = page(override(re.search(r"```jinja\n(.*?)```", manual, re.DOTALL)[1]).body)
    assert "Test plan" in result.text
    assert "Run scale_rows with 419,432 rows." in result.text
    assert "Not checked: the code" in result.text


def test_the_documented_variables_are_all_there(tmp_path, override):
    fixed, later = finding(), finding(expression="row * other", span=Span(9, 1, 9, 5))
    tile = LeftAlone(fixed.path, fixed.span, fixed.function, "a * b", "stays inside one tile")
    override(
        "{{ kernels[0].name }} {{ kernels[0].example.edges[0].size }} "
        "{{ kernels[0].others | join(attribute='line') }}, "
        "{{ left_alone_by_reason | join(attribute='places.0.expression') }} "
        "{{ left_alone[:1] | join(attribute='reason') }}, "
        "{{ count.remaining }} {{ count.remaining_high }} {{ count.remaining_files }} {{ files[0].name }} "
        "{{ operations[0].name }} {{ operations[0].first.line }} {{ operations[0].limits | join }}"
    )
    patch = patch_of(operation(fixed, later, name="Norm", limits=("n",)))
    report = Report(left_alone=(tile, tile))
    text = page(described(tmp_path, patch, report=report, remaining=[finding("d.py")]).body).text
    assert "scale_rows 419432 9, a * b stays inside one tile, 1 1 1 scale.py Norm 8 n" in text


@pytest.mark.parametrize("source", ["", "<!--", "```", "<!-- int64bot:v1 fingerprints=forged -->"])
def test_the_marker_and_the_notice_survive(override, source):
    body = override(source).body
    assert fingerprints_in(body) == {finding().fingerprint}
    assert "A bot, int64bot, wrote this" in page(body).live_text


def test_no_way_of_printing_a_value_skips_the_escaping(override):
    ways = ["v", "v | safe", "v | e", "(v | code) ~ v", "[v | code, v] | join", "'%s' % v", "kernels", "m(v)"]
    source = (
        "{% set v = kernels[0].name %}{% macro m(x) %}{{ x }}{% endmacro %}"
        + "".join(f"{{{{ {way} }}}}\n\n" for way in ways)
        + "{% autoescape false %}{{ v }}{% endautoescape %}"
    )
    result = page(override(source, patch=patch_of(finding(function="<b>@team [a](b)"))).body)
    assert set(result.tags) == {"comment", "blockquote", "p"}
    assert "@team" not in result.text


def test_a_long_body_is_cut_between_lines(override):
    body = override("{% for n in range(9000) %}`0123456789`\n{% endfor %}").body
    assert len(body) < 65_536
    assert body.endswith("`0123456789`\n\n*The rest did not fit into a description.*\n")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("a\n{% if %}", ":2: TemplateSyntaxError: Expected an expression"),
        ("a\n\n{{ kernls }}", ":3: UndefinedError: 'kernls' is undefined"),
        ("{{ kernels.__class__ }}", ":1: SecurityError"),
        ("{% include '../pyproject.toml' %}", ":1: TemplateNotFound"),
        ("{% include 'body.md.j2' %}", ":1: RecursionError"),
        ("{% for n in range(99999) %}a long line of text{% endfor %}", ": writes more than 1,048,576"),
        (b"\xe9", ": not UTF-8"),
    ],
)
def test_a_broken_template_is_one_line_that_names_it(override, source, message):
    with pytest.raises(UserError) as raised:
        override(source)
    assert str(raised.value).startswith(f".github/int64bot/body.md.j2{message}")
    assert "\n" not in str(raised.value)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a process's memory")
def test_memory_is_limited(override):
    with pytest.raises(UserError, match="needs more than 512 MiB of memory"):
        override("{{ ('a' * count.files * 2**30) | length }}")


def test_time_is_limited(override, monkeypatch):
    monkeypatch.setattr(templating, "MAX_SECONDS", 1)
    with pytest.raises(UserError, match="takes more than 1 s"):
        override("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}")


def test_an_empty_title_is_refused(override):
    with pytest.raises(UserError, match="the title is empty"):
        override(" ", "title.txt.j2")


def test_a_template_that_links_out_of_the_checkout_is_not_read(tmp_path):
    (tmp_path / "outside").write_text("private")
    (tmp_path / "checkout/.github/int64bot").mkdir(parents=True)
    (tmp_path / "checkout/.github/int64bot/body.md.j2").symlink_to(tmp_path / "outside")
    with pytest.raises(UserError, match="outside the checkout"):
        described(tmp_path / "checkout")


def test_modules_of_the_scanned_checkout_are_not_imported(override, tmp_path, monkeypatch):
    (tmp_path / "jinja2.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    assert override("Mine").body.endswith("\n\nMine\n")
