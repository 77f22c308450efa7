import re
import shlex

import pytest

from tests.support.command_line import FAULTY, INT64BOT, KERNEL, int64bot, on_terminal, write_files
from tests.support.github.operations import autograd, sharing, unmendable, widened


def offered(output, label):
    return shlex.split(re.search(f"{label}: +int64bot (.*)", output)[1])


def test_a_repository_gets_a_row_an_operation_and_a_path_its_diagnostics(tmp_path):
    write_files(tmp_path, unmendable("drop") | autograd("norm") | {"unseen.py": KERNEL})
    done = int64bot(tmp_path, "scan")
    assert (done.returncode, done.stdout) == (
        1,
        """\
Operation     Confidence  Fails from             Fix  Where
Drop          high        524,289 rows (4 GiB)   no   drop.py:6
Norm          high        524,289 rows (4 GiB)   yes  norm.py:6
scale_kernel  medium      2^31 elements (4 GiB)  yes  unseen.py:6

Scanned 7 files with 5 GPU functions: 5 findings (confidence: 4 high, 1 medium).

See one:  int64bot scan --operation Norm
Mend it:  int64bot fix --operation Norm
""",
    )
    assert int64bot(tmp_path, "scan", "--format=full").stdout.count("-->") == 5
    assert int64bot(tmp_path, "scan", "norm_forward.py", "unseen.py").stdout.count("-->") == 2


def test_it_fits_one_screen_and_its_commands_work_among_namesakes(tmp_path):
    files = {f"a folder with a rather long name/of kernels/{number:02}.py": FAULTY for number in range(30)}
    write_files(tmp_path, files | {f"broken{number}.py": KERNEL + "def (" for number in range(9)})
    screen = on_terminal([*INT64BOT, "scan"], tmp_path, {"NO_COLOR": "1"}, width=80).rpartition("\r")[2]
    assert screen.count("\n") < 24 and "yes  00.py:14\n" in screen
    narrow = on_terminal([*INT64BOT, "scan"], tmp_path, {"NO_COLOR": "1"}, width=40)
    assert "\nscale      524,289 rows (4 GiB)  yes\n" in narrow
    everything = int64bot(tmp_path, *offered(screen, "20 more operations, 7 skipped places")).stdout
    assert (everything.count(" yes "), everything.count("skipped:")) == (30, 9)
    assert int64bot(tmp_path, *offered(screen, "See one")).stdout.count("-->") == 1
    assert int64bot(tmp_path, *offered(screen, "Mend it")).returncode == 0
    assert [name[-5:] for name in files if (tmp_path / name).read_text() != FAULTY] == ["00.py"]


def test_an_operation_is_chosen_by_name_in_scan_pr_and_fix(tmp_path):
    write_files(tmp_path, files := autograd("norm") | autograd("other") | sharing("fused", "norm"))
    shown = int64bot(tmp_path, "scan", "--operation", "fused").stdout
    assert re.findall(r"--> (\w+)", shown) == ["fused", "norm_forward"]
    assert re.findall(r"operation: (\w+)", shown) == ["fused", "fused"]
    proposed = int64bot(tmp_path, "pr", ".", "--dry-run", "--operation", "Other").stdout
    assert re.findall(r"--- a/(\w+)", proposed) == ["other_backward", "other_forward"]
    assert int64bot(tmp_path, "fix", "--operation", "Norm").returncode == 0
    assert {name: (tmp_path / name).read_text() for name in files} == {
        name: widened(source) if name.startswith("norm") else source for name, source in files.items()
    }


def test_a_wrong_name_gets_the_nearest_and_a_declined_operation_its_reason(tmp_path):
    write_files(tmp_path, unmendable("dropout"))
    done = int64bot(tmp_path, "fix", "--operation", "drop")
    assert (done.returncode, done.stderr) == (
        2,
        "error: no operation that can overflow is named `drop`; did you mean `Dropout`?\n",
    )
    assert "--operation Dropout" in int64bot(tmp_path, "scan", "Dropout").stderr
    assert "would reach `rand`" in int64bot(tmp_path, "pr", ".", "--dry-run", "--operation", "Dropout").stderr


@pytest.mark.parametrize("narrowed", [["--operation", "Norm"], ["norm_forward.py", "--confidence", "high"]])
def test_the_fix_that_a_narrowed_scan_offers_leaves_other_operations_alone(tmp_path, narrowed):
    write_files(tmp_path, files := autograd("norm") | autograd("other"))
    command = re.search("`int64bot (.*)` rewrites", int64bot(tmp_path, "scan", *narrowed).stdout)[1]
    assert shlex.split(command) == ["fix", *narrowed]
    int64bot(tmp_path, *shlex.split(command))
    assert {name[:4] for name in files if (tmp_path / name).read_text() != files[name]} == {"norm"}
