from dataclasses import replace

from bot.propose.precedents import Kind, find_precedents, remembering
from bot.repo.checkout import scan_checkout
from rewriters.triton import precedents as triton
from tests.support.github.kernels import faulty, fixed
from tests.support.repositories import commit_files


def test_a_memory_spares_the_parsing_and_changes_no_result(tmp_path, monkeypatch):
    root, file = tmp_path / "repository", tmp_path / "memory.json"
    commit_files(root, {"a.py": faulty("a"), "b.py": faulty("b")})
    commit = commit_files(root, {"b.py": fixed("b")}, "Fix an overflow")
    scan = scan_checkout(root)

    def search():
        with remembering(file):
            return find_precedents(scan.tree, scan.report.findings, None, commit)

    parsed, real = [], triton.LANGUAGE
    counting = replace(real, kernels=lambda source: parsed.append(source) or real.kernels(source))
    monkeypatch.setattr(triton, "LANGUAGE", counting)
    first = search()
    assert [precedent.kind for precedent in first[:2]] == [Kind.HISTORY, Kind.TWIN] and len(parsed) == 3
    assert search() == first and len(parsed) == 3
    file.write_text(file.read_text()[:-9])
    assert search() == first and len(parsed) == 6
