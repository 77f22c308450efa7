"""Generated kernels compute the same after their fix. `benchmarks.same_results` is the long run."""

import shutil
from importlib.util import find_spec

import pytest

from tests.support.generated.comparison import harmed, trials

each_language = pytest.mark.parametrize(
    "language",
    [
        pytest.param("cuda", marks=pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")),
        pytest.param("triton", marks=pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")),
    ],
)


@each_language
def test_a_fix_keeps_the_results_of_generated_kernels(language):
    done = trials(language, [*range(150), 9312])  # the long run once found a harm at that seed

    different = harmed(done)
    assert not different, f"{len(different)} differ. The smallest:\n{different[0]}"
    assert sum(trial.rewritten for trial in done) >= len(done) / 2


@each_language
def test_a_naive_widening_is_caught(language):
    done = trials(language, range(40), naive=True)

    assert {None, "computes something else"} <= {trial.harm for trial in done}
