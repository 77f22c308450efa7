"""Runs generated kernels before and after their fixes."""

import difflib
from dataclasses import dataclass

from tests.support.generated import cpp_kernels, cpp_runs, triton_builds, triton_kernels, triton_runs
from tests.support.generated.fixes import PROJECT, fixes

LANGUAGES = {
    "cuda": ("kernels.cu", cpp_kernels, cpp_runs),
    "triton": ("kernels.py", triton_kernels, triton_runs),
}


@dataclass(frozen=True)
class Trial:
    seed: int
    before: str
    after: str
    declined: list[str]
    harm: str | None

    @property
    def rewritten(self):
        return self.after != self.before

    def __str__(self):
        lines = difflib.ndiff(self.before.splitlines(), self.after.splitlines())
        return "\n".join([f"== seed {self.seed}: {self.harm}", *(line for line in lines if line[0] != "?")])


def trials(language, seeds, bot=PROJECT, naive=False):
    """One for each seed. With `naive`, a careless widening stands in for the bot."""
    name, kernels, runs = LANGUAGES[language]
    sources = [kernels.kernel(seed) for seed in seeds]
    fixed = [(kernels.widened_naively(text), []) for text in sources] if naive else fixes(sources, name, bot)
    pairs = [(before, after) for before, (after, _) in zip(sources, fixed, strict=True) if after != before]
    texts = [text for pair in pairs for text in pair]
    outcome = dict(zip(texts, runs.outcomes(texts), strict=True))
    return [
        Trial(seed, before, after, declined, _harm(language, seed, before, after, outcome))
        for seed, before, (after, declined) in zip(seeds, sources, fixed, strict=True)
    ]


def harmed(trials):
    """The smallest first."""
    return sorted((trial for trial in trials if trial.harm), key=lambda trial: len(trial.before))


def _harm(language, seed, before, after, outcome):
    if after == before:
        return None
    assert not outcome[before].startswith("fails"), f"a generated kernel {outcome[before]}\n{before}"
    if language == "triton" and (error := triton_builds.new_error(before, after, seed)):
        return f"fails to build: {error}"
    if outcome[after] == outcome[before]:
        return None
    return outcome[after] if outcome[after].startswith("fails") else "computes something else"
