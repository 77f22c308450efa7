"""Is an operation right past 2^31 elements, as released and as fixed, and what does the fix cost?

python benchmarks/cure.py benchmarks/cure_operations.py FOLDER/released FOLDER/fixed [--only fla.] [--cost]

Needs PyTorch, Triton and a GPU of 139 GiB, and runs the releases' code. An operation's input is a few rows,
repeated along the first axis. Every repeat of the result and of the gradients must equal that of the few rows
alone, first just under 2^31 elements, then past the operation's limit. `--cost` adds the GPU time at 2^26
elements in each later tree, over that in the first. Prints a JSON line an operation.

Each operation and tree has its own process. They import and compile together, then use the GPU in turn.
"""

import argparse
import gc
import json
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from triton.runtime import Autotuner

BELOW, PAST = 0.9, 1.1
TOLERANCE = 0.05  # of the largest expected value
READY = "ready for the GPU"


def repeated(tensor, copies):
    return tensor.detach().repeat(copies, *[1] * (tensor.ndim - 1)).requires_grad_(tensor.requires_grad)


def outputs_of(function, inputs):
    outputs = function(*inputs)
    return [x for x in (outputs if isinstance(outputs, tuple | list) else [outputs]) if x is not None]


def passes(function, inputs, copies):
    """The outputs, then the inputs' gradients."""
    given = [repeated(x, copies) for x in inputs]
    outputs = outputs_of(function, given)
    yield [x.detach() for x in outputs]
    if wanted := [x for x in given if x.requires_grad]:
        torch.manual_seed(1)
        seeds = [torch.randn(len(x) // copies, *x.shape[1:], device="cuda").to(x.dtype) for x in outputs]
        yield torch.autograd.grad(outputs, wanted, [repeated(seed, copies) for seed in seeds])


def repeats(got, want, copies):
    want = want.float().flatten()
    parts = got.reshape(copies, -1).split(max(1, 2**27 // len(want)))
    return all(((part.float() - want).abs().amax(1) <= TOLERANCE * want.abs().max()).all() for part in parts)


def outcome(function, inputs, expected, copies):
    results = passes(function, inputs, copies)
    for stage, wanted in zip(("forward", "backward"), expected, strict=False):
        try:
            if not all(repeats(got, want, copies) for got, want in zip(next(results), wanted, strict=True)):
                return f"{stage}: wrong result"
        except Exception as error:
            return f"{stage}: {(str(error).strip() or repr(error)).splitlines()[0][:90]}"
    return "right"


def few_rows(function, inputs):
    """The results for the few rows alone, and the size of the largest tensor among them and the inputs."""
    expected = [[x.clone() for x in results] for results in passes(function, inputs, 1)]
    return expected, max(x.numel() for tensors in [inputs, *expected] for x in tensors)


def wait_for_turn():
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    print(READY, flush=True)
    if not sys.stdin.readline():
        sys.exit("the runner has gone")


def trial(function, inputs, limit):
    expected, largest = few_rows(function, inputs)
    wait_for_turn()
    below = outcome(function, inputs, expected, int(BELOW * 2**31 / largest))
    if below != "right":
        return f"fails below 2^31 ({below})"
    torch.cuda.empty_cache()
    return outcome(function, inputs, expected, int(PAST * limit / largest) + 1)


def in_kernels(work):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        work()
        torch.cuda.synchronize()
    return sum(event.self_device_time_total for event in profile.key_averages())


def gpu_time(function, inputs, _limit):
    """The least time in kernels over a few runs, in microseconds."""

    def both_passes():
        outputs = outputs_of(function, given)
        if wanted := [x for x in given if x.requires_grad]:
            torch.autograd.grad(outputs, wanted, [x.detach() for x in outputs])

    _, largest = few_rows(function, inputs)
    in_kernels(inputs[0].clone)  # the profiler is slow to start
    wait_for_turn()
    # A configuration that was chosen for a few rows, on a shared GPU, is a matter of chance.
    for tuner in (each for each in gc.get_objects() if issubclass(type(each), Autotuner)):
        tuner.cache.clear()
    given = [repeated(x, max(1, 2**26 // largest)) for x in inputs]
    both_passes()
    return min(in_kernels(both_passes) for _ in range(10))


MEASURES = {"--trial": trial, "--time": gpu_time}


class Worker:
    """A process that measures one operation in one tree."""

    def __init__(self, measure, operations, name, tree):
        self.errors = tempfile.TemporaryFile("w+")  # noqa: SIM115 (closed by `result`)
        self.process = subprocess.Popen(
            [sys.executable, "-P", __file__, measure, operations, name],
            env=os.environ | {"PYTHONPATH": os.path.abspath(tree)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            text=True,
        )

    def wait_until_ready(self):
        for line in self.process.stdout:
            if line.strip() == READY:
                return

    def result(self, timeout):
        with self.errors:
            try:
                said, _ = self.process.communicate("\n", timeout)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()
                return "not run: timed out"
            if self.process.returncode == 0:
                return said.splitlines()[-1]
            self.errors.seek(0)
            return "not run: " + (self.errors.read().strip() or "?").splitlines()[-1][:140]


def measured(measure, names, options):
    """Each operation's name, and its result in each tree."""
    workers = {name: [Worker(measure, options.operations, name, t) for t in options.trees] for name in names}
    for group in workers.values():
        for worker in group:
            worker.wait_until_ready()
    for name, group in workers.items():
        yield name, [worker.result(options.timeout) for worker in group]


def ratio(after, before):
    return "not run" if "not run" in before + after else round(float(after) / float(before), 3)


def main():
    if sys.argv[1:] and sys.argv[1] in MEASURES:
        measure, operations, name = sys.argv[1:]
        torch.manual_seed(0)
        build, limit = runpy.run_path(operations)["OPERATIONS"][name]
        print(MEASURES[measure](*build(), limit), flush=True)
        os._exit(0)  # a faulted GPU context can hang at exit
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("operations")
    parser.add_argument("trees", nargs="+", help="folders to import the projects from")
    parser.add_argument("--only", nargs="+", default=[""], metavar="PREFIX")
    parser.add_argument("--cost", action="store_true")
    parser.add_argument("--no-trials", action="store_true", help="with --cost, to repeat the timings")
    parser.add_argument("--timeout", type=int, default=90, help="seconds for one turn on the GPU")
    options = parser.parse_args()
    names = [n for n in runpy.run_path(options.operations)["OPERATIONS"] if n.startswith(tuple(options.only))]
    trees = [Path(tree).name for tree in options.trees]
    for name, outcomes in measured("--trial", [] if options.no_trials else names, options):
        print(json.dumps({"operation": name, **dict(zip(trees, outcomes, strict=True))}), flush=True)
    for name, times in measured("--time", names if options.cost else [], options):
        costs = {tree: ratio(time, times[0]) for tree, time in zip(trees[1:], times[1:], strict=True)}
        print(json.dumps({"operation": name, "cost": costs, "microseconds": times}), flush=True)


if __name__ == "__main__":
    main()
