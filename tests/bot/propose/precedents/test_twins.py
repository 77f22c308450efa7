from bot.propose.precedents import Kind, find_precedents
from rewriters.findings import Shape
from rewriters.sources import SourceTree
from tests.support.descriptions import CAST, COMMIT, REPOSITORY, finding, kernel_source

UNRELATED = """import triton, triton.language as tl
@triton.jit
def histogram(bins, width):
    tl.atomic_add(bins + tl.program_id(0).to(tl.int64) * width, 1)
"""


def twins(root, files, findings=None, repository=REPOSITORY):
    contents = {path: text.encode() for path, text in {"ops/scale.py": kernel_source(), **files}.items()}
    tree = SourceTree(root, ["gone.py"]).with_contents(contents)
    found = find_precedents(tree, findings or [finding()], repository, COMMIT)
    return [precedent for precedent in found if precedent.kind is Kind.TWIN]


def test_a_copy_with_the_cast_is_a_twin_under_any_name(tmp_path):
    [twin] = twins(
        tmp_path, {"vendor/k.py": kernel_source("anything", CAST), "ops/bad.py": "triton jit int64("}
    )
    assert (twin.function, twin.twin_of, twin.cast) == ("anything", "scale_rows", f"tl.program_id(0){CAST}")
    assert twin.url == f"https://github.com/acme/kernels/blob/{COMMIT}/vendor/k.py#L7"


def test_only_the_closest_twin_is_named(tmp_path):
    files = {"a.py": kernel_source("other", CAST), "b.py": kernel_source("scale_rows_npu", CAST)}
    assert [(twin.path, twin.url) for twin in twins(tmp_path, files, repository=None)] == [("b.py", None)]


def test_an_unrelated_kernel_or_a_copy_without_the_cast_is_no_twin(tmp_path):
    assert twins(tmp_path, {"ops/scale2.py": UNRELATED + kernel_source("scale_rows2")}) == []


def test_a_cast_of_another_shape_makes_no_twin(tmp_path):
    assert twins(tmp_path, {"a.py": kernel_source(cast=CAST)}, [finding(shape=Shape.LOADED)]) == []


def test_a_kernel_that_is_itself_being_fixed_is_no_twin(tmp_path):
    assert twins(tmp_path, {"a.py": kernel_source(cast=CAST)}, [finding(), finding("a.py")]) == []
