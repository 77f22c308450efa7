import re
from pathlib import Path

import pytest

from rewriters.ranking.plausible import JOINT_LIMITS, Role
from tests.support.kernels import fixed, module

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)[1]


def test_the_table_of_plausible_sizes_is_the_one_in_use():
    rows = [
        line
        for line in (ROOT / "docs/analysis.md").read_text().splitlines()
        if re.match(r"\| `.*\| [\d,]+ \|", line)
    ]
    ranges = [
        f"| `{role.name.lower()}` | {r.typical:,} | {r.large:,} | {r.most:,} | {'yes' if r.grows else 'no'} |"
        for role, r in ((role, role.range) for role in Role)
    ]
    limits = [
        f"| `{a.name.lower()}` × `{b.name.lower()}` | {most:,} |" for (a, b), most in JOINT_LIMITS.items()
    ]
    assert rows == ranges + limits


def rule_example(without):
    lines = block("docs/rules/triton-offset-overflow.md", "diff").splitlines()
    return module("".join(line[1:] + "\n" for line in lines if not line.startswith(without)))


def test_the_rules_example_is_its_real_fix():
    assert fixed(rule_example(without="+")).decode() == rule_example(without="-")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
