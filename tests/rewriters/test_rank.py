"""Operations that more files use come first."""

from rewriters import SourceTree, analyse
from tests.support.github.kernels import faulty


def users(files):
    contents = {path: text.encode() for path, text in files.items()}
    return {
        each.entry.path: each.entry.users for each in analyse(SourceTree("p", contents, contents)).operations
    }


def test_an_import_counts_for_its_own_module_and_not_for_a_namesake():
    files = {"ops/fast.py": faulty("scale"), "ops/draft.py": faulty("scale")}
    assert users(files | {"model.py": "from ops.fast import scale\n"}) == {
        "ops/fast.py": 1,
        "ops/draft.py": 0,
    }
