import subprocess
import sys

from tests.support.command_line import on_terminal

PROGRESS = """
import sys
from bot.text import terminal
terminal.PROGRESS_AFTER_SECONDS = float(sys.argv[1])
with terminal.progress_line() as progress:
    progress(600, 1200)
"""
DIFF = r"from bot.text.terminal import print_diff; print_diff(b'+a\x1b[2J\xe9\r\n')"


def python(*args):
    return [sys.executable, "-c", *args]


def test_progress_is_drawn_and_erased_on_a_terminal(tmp_path):
    drawn = on_terminal(python(PROGRESS, "0"), tmp_path)
    assert drawn == "\rScanning [============            ] 600/1,200 files\x1b[K\r\x1b[K"


def test_many_files_are_announced_before_the_first_is_done(tmp_path):
    drawn = on_terminal(python(PROGRESS.replace("(600,", "(0,"), "3600"), tmp_path)
    assert drawn == "\rScanning 1,200 files\x1b[K\r\x1b[K"


def test_a_short_run_and_a_pipe_get_no_progress(tmp_path):
    assert on_terminal(python(PROGRESS, "3600"), tmp_path) == ""
    assert subprocess.check_output(python(PROGRESS, "0"), stderr=subprocess.STDOUT) == b""


def test_a_diff_is_exact_in_a_pipe_and_harmless_on_a_terminal(tmp_path):
    assert subprocess.check_output(python(DIFF)) == b"+a\x1b[2J\xe9\r\n"
    assert on_terminal(python(DIFF), tmp_path) == "\x1b[32m+a\\x1b[2J\\xe9\x1b[0m\n"
    assert on_terminal(python(DIFF), tmp_path, {"NO_COLOR": "1"}) == "+a\\x1b[2J\\xe9\n"
