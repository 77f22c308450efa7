import re
from pathlib import Path

import pytest

from rewriters.findings import RULES
from rewriters.ranking.plausible import Role
from tests.support.kernels import fixed, module

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)[1]


def test_the_table_of_plausible_sizes_is_the_one_in_use():
    _, *rows = (line.split() for line in block("docs/analysis.md", "text").splitlines())
    assert rows == [[role.name.lower(), f"{role.range.typical:,}", f"{role.range.most:,}"] for role in Role]


def test_every_rule_has_its_section():
    assert set(re.findall("^## (.*)", (ROOT / "docs/rules.md").read_text(), re.M)) == set(RULES)


def rule_example(without):
    lines = block("docs/rules.md", "diff").splitlines()
    return module("".join(line[1:] + "\n" for line in lines if not line.startswith(without)))


def test_the_rules_example_is_its_real_fix():
    assert fixed(rule_example(without="+")).decode() == rule_example(without="-")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
