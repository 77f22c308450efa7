import os
import subprocess

import pytest

from bot.cli import main
from bot.repo.settings import SETTINGS_PATH
from tests.support.command_line import FAULTY, INT64BOT, int64bot, write_files


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["scan", "ops/missing.py"], "ops/missing.py: no such file or directory"),
        (["fix", "new\nline\x1b"], r"new\nline\x1b: no such file or directory"),
        (["scan", "--assume", "seq_len"], "expected NAME=VALUE"),
        (["scan", "--assume", "n=4x"], "expected a whole number from 1 to 2^63 - 1, not '4x'"),
        (["scan", "--assume", "n=1,5"], "not '1,5'"),
        (["scan", "--assume", "n=-1"], "not '-1'"),
        (["scan", "--jobs", "0"], "--jobs"),
        (["scan", "--format", "xml"], "see `int64bot scan --help`"),
        (["scan", "file:///no/such/repository"], "cannot clone file:///no/such/repository"),
        (["scan", "misspelt"], f"{SETTINGS_PATH}: unknown key `exlude`"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(tmp_path, monkeypatch, capsys, args, message):
    monkeypatch.chdir(write_files(tmp_path, {f"misspelt/{SETTINGS_PATH}": "exlude = []"}))
    assert main(args) == 2
    output, errors = capsys.readouterr()
    assert (output, errors.count("\n")) == ("", 1)
    assert errors.startswith("error: ")
    assert message in errors


def test_no_command_shows_the_commands(capsys):
    assert main([]) == 2
    assert "scan" in capsys.readouterr().err


def failing_with(error):
    def run(args):
        raise error

    return run


def test_ctrl_c_is_quiet(monkeypatch, capsys):
    monkeypatch.setattr("bot.cli.commands.scan.run", failing_with(KeyboardInterrupt()))
    assert main(["scan"]) == 130
    assert capsys.readouterr() == ("", "")


def test_a_crash_is_not_mistaken_for_findings(monkeypatch, capsys):
    monkeypatch.setattr("bot.cli.commands.scan.run", failing_with(KeyError("lost")))
    assert main(["scan"]) == 2
    assert "KeyError: 'lost'" in capsys.readouterr().err


def test_a_closed_pipe_is_quiet(tmp_path):
    (tmp_path / "a.py").touch()
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*INT64BOT, "scan"], cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_an_ascii_terminal_still_gets_the_report(tmp_path):
    done = int64bot(write_files(tmp_path, {"é.py": FAULTY}), "scan", env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (1, "")
    assert r"--> \xe9.py:9" in done.stdout
