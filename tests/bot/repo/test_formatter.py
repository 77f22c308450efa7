import pytest

from bot.repo.formatter import line_limit
from rewriters import SourceTree
from tests.support.command_line import write_files


def hooks(*lines):
    text = "repos:\n  - repo: local\n    hooks:\n" + "".join(f"      {line}\n" for line in lines)
    return {".pre-commit-config.yaml": text}


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({}, None),
        ({"pyproject.toml": "[project]\nname = 'x'"}, None),
        ({"pyproject.toml": "[tool.ruff]\nline-length = 120"}, 120),
        ({"pyproject.toml": "\ufeff[tool.black]\r\nline_length = 100\r\n"}, 100),
        ({"pyproject.toml": "[tool.black]"}, 88),
        ({"pyproject.toml": "[tool.ruff.format]"}, 88),
        ({"pyproject.toml": "[tool.ruff.lint]\nselect = ['F']"}, None),
        ({"pyproject.toml": "[tool.black]\n[tool.ruff]\nline-length = 99"}, 99),
        ({"ruff.toml": "line-length = 120", "src/.ruff.toml": "line-length = 90"}, 90),
        ({"ruff.toml": "extend = 'lint/base.toml'", "lint/base.toml": "line-length = 95"}, 95),
        ({"ruff.toml": "extend = 'ruff.toml'"}, 88),
        ({".style.yapf": "[style]\ncolumn_limit = 119"}, 119),
        ({"setup.cfg": "[yapf]\nbased_on_style = google"}, 80),
        ({".flake8": "[flake8]\nmax-line-length = 130  # wide"}, 130),
        ({"tox.ini": "[flake8]\nmax_line_length = 120", "pyproject.toml": "[tool.black]"}, 88),
        (
            {".editorconfig": "root = true\n[*]\nmax_line_length = 70\n[*.{py,pyi}]\nmax_line_length = 105"},
            105,
        ),
        ({".editorconfig": "[*]\nmax_line_length = 70\n[*.py]\nmax_line_length = off"}, None),
        ({".editorconfig": "[*.md]\nmax_line_length = 70"}, None),
        (hooks("- id: ruff-format"), 88),
        (hooks("- id: ruff", "# - id: black"), None),
        (
            hooks("- id: black", "  args: ['-l', '110']", "- id: flake8", "  args: [--max-line-length=150]"),
            110,
        ),
        (hooks("- id: black", "- id: isort", "  args: [--line-length=150]"), 88),
        (hooks("- id: black") | {"pyproject.toml": "[tool.ruff]\nline-length = 200"}, 88),
        (hooks("- id: ruff-format") | {"pyproject.toml": "[tool.ruff]\nline-length = 200"}, 200),
        ({"pyproject.toml": "[tool", "setup.cfg": "no section\n[[", "ruff.toml": b"\0"}, None),
        ({"pyproject.toml": "[tool]\nruff = 3\nyapf = []"}, None),
    ],
)
def test_the_limit_is_the_one_that_the_repository_enforces(tmp_path, files, limit):
    assert line_limit(SourceTree(write_files(tmp_path, files), ()), "src/ops/a.py") == limit


def test_settings_outside_the_checkout_are_not_read(tmp_path):
    write_files(tmp_path, {"base.toml": "line-length = 150", "repo/ruff.toml": "extend = '../base.toml'"})
    assert line_limit(SourceTree(tmp_path / "repo", ()), "a.py") == 88
