from bot.repo.discovery import list_sources
from rewriters import Confidence, SourceTree, analyse, rewrite
from rewriters.cuda.files import SUFFIXES
from tests.support.releases import release


def fixable(report):
    return [f for f in report.findings if f.fixable and f.confidence.at_least(Confidence.MEDIUM)]


def test_a_real_release_is_read_and_a_second_fix_has_nothing_to_do():
    root = release("gsplat==1.5.3")
    tree = SourceTree(root, [path for path in list_sources(root).sources if path.endswith(SUFFIXES)])
    report = analyse(tree)
    assert report.functions > 100 and len(report.skipped) <= 0.03 * report.functions

    patch = rewrite(tree, fixable(report))
    assert patch.fixed and patch.declined == ()
    contents = {change.path: change.after for change in patch.changes}
    assert fixable(analyse(tree.with_contents(contents), contents)) == []
