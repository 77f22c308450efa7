"""Runs one Triton kernel just below, and at, the size at which int64bot predicts that it fails.

Run `pytest -s` on this file from the project's root. It needs PyTorch, Triton and a GPU, but not int64bot.

Each size runs in a process of its own, since a fault spoils the CUDA context. The kernel first gets plain
tensors, where it may fault. Then it gets tensors between margins that hold one value, and then another: it
must leave the margins as they are, and give the same result both times.
"""

import collections
import fcntl
import functools
import importlib
import json
import os
import subprocess
import sys
import types

import pytest

# The kernel: begin
FINDING = "what is predicted"
FOLDER, MODULE, KERNEL = ".", "module", "kernel"
CASES = {"ordinary": {}, "below": {}, "at": {}}


def launch():
    return (), {}


# The kernel: end

# Floats are between 0.25 and 0.75, indices count down from `largest_index`, and other integers are 1.
Tensor = collections.namedtuple("Tensor", "count dtype largest_index", defaults=(None, None))
FLOATS = ("bfloat16", "float16", "float32")  # for a tensor without a dtype: the first that compiles
MARGIN, PERIOD, CHUNK = 2**20, 65_521, 65_521 * 2**11
MARK = "int64bot-result: "


@pytest.mark.parametrize("case", ["below", "at"])
def test_kernel_stays_inside_its_tensors(case):
    result, log = in_own_process(case)
    report(case, result, log)


def test_time_at_an_ordinary_size():
    result, log = in_own_process("below")
    report("ordinary", {**result, "outcome": "passed", "detail": ""} if "device" in result else result, log)


@functools.cache
def in_own_process(case):
    done = subprocess.run([sys.executable, __file__, case], capture_output=True, text=True)
    lines = [line.partition(MARK)[2] for line in done.stdout.splitlines() if MARK in line]
    last_words = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
    return json.loads(lines[-1]) if lines else {"outcome": "error", "detail": last_words}, done.stderr[-2000:]


def report(case, result, log):
    print(f"\n{MARK}{json.dumps({'case': case, **result})}")
    if result["outcome"] == "skipped":
        pytest.skip(result["detail"])
    if result["outcome"] != "passed":
        pytest.fail(f"{CASES[case]}: {result['detail']}\n{FINDING}\n{log}", pytrace=False)


def finish(outcome, detail="", **more):
    print(MARK + json.dumps({"outcome": outcome, "detail": detail, **more}), flush=True)
    os._exit(0)


def cdiv(a, b):
    return -(-a // b)


def next_power_of_2(n):
    return n and 1 << (n - 1).bit_length()


def function(module, name):
    try:
        return getattr(importlib.import_module(module), name)
    except Exception:
        # The packages above it often import compiled extensions, which the kernel does not need.
        parts = module.split(".")
        if not os.path.isdir(os.path.join(FOLDER, parts[0])):
            raise
        for loaded in [each for each in sys.modules if each.partition(".")[0] == parts[0]]:
            del sys.modules[loaded]
        for end in range(1, len(parts)):
            package = sys.modules[".".join(parts[:end])] = types.ModuleType(".".join(parts[:end]))
            package.__path__ = [os.path.abspath(os.path.join(FOLDER, *parts[:end]))]
        return getattr(importlib.import_module(module), name)


class Run:
    def __init__(self, torch, device, kernel, case, floats):
        self.torch, self.device, self.kernel = torch, device, kernel
        self.grid, self.arguments = launch(**CASES[case])
        self.tensors = {name: each for name, each in self.arguments.items() if isinstance(each, Tensor)}
        self.dtypes = {name: getattr(torch, each.dtype or floats) for name, each in self.tensors.items()}

    def compile(self):
        if self.device == "cuda":
            tensors = {name: self.empty(name, 1) for name in self.tensors}
            self.kernel.warmup(grid=self.grid, **{**self.arguments, **tensors})

    def bytes_needed(self):
        sizes = (
            (sum(self.margins(t.count)) + t.count, self.dtypes[name]) for name, t in self.tensors.items()
        )
        return sum(count * dtype.itemsize for count, dtype in sizes) + 24 * CHUNK

    def margins(self, count):
        """A wrapped offset points about one tensor's length before the start."""
        return cdiv(count, 256) * 256 + MARGIN, min(count, 16 * MARGIN) + MARGIN

    def pattern(self, name):
        torch, dtype = self.torch, self.dtypes[name]
        values = torch.rand(PERIOD, generator=torch.Generator().manual_seed(list(self.tensors).index(name)))
        return (values / 2 + 0.25 if dtype.is_floating_point else torch.ones(PERIOD)).to(self.device, dtype)

    def fill(self, name, tensor):
        largest, whole = self.tensors[name].largest_index, len(tensor) // PERIOD * PERIOD
        if largest is not None:
            tensor.zero_()
            count = min(len(tensor), largest)
            tensor[:count] = self.torch.arange(largest, largest - count, -1, device=self.device)
        else:
            tensor[:whole].view(-1, PERIOD).copy_(self.pattern(name))
            tensor[whole:] = self.pattern(name)[: len(tensor) - whole]
        return tensor

    def empty(self, name, count):
        return self.torch.empty(count, dtype=self.dtypes[name], device=self.device)

    def plain_tensors(self):
        return {name: self.fill(name, self.empty(name, each.count)) for name, each in self.tensors.items()}

    def start(self, tensors):
        self.kernel[self.grid](**{**self.arguments, **tensors})

    def wait(self):
        if self.device == "cuda":
            self.torch.cuda.synchronize()

    def bits(self, tensor):
        return tensor.view(getattr(self.torch, f"int{8 * tensor.element_size()}"))

    def between_margins(self, poison):
        """For each tensor: a checksum, the number of NaNs, and the number of elements that changed."""
        tensors, margins = {}, {}
        for number, (name, each) in enumerate(self.tensors.items()):
            before, after = self.margins(each.count)
            memory = self.empty(name, before + each.count + after)
            # Each tensor has its own, so that a copy from one margin to another shows.
            whole = (poison == 3) + (2 * number if each.largest_index is None else 0)
            value = self.torch.tensor(poison + number if memory.is_floating_point() else whole).to(memory)
            margins[name] = [memory[:before], memory[before + each.count :]], self.bits(value.view(1))
            self.bits(memory).copy_(margins[name][1])
            tensors[name] = self.fill(name, memory[before : before + each.count])
        self.start(tensors)
        self.wait()
        for name, (sides, value) in margins.items():
            for side, where in zip(sides, ("before the start", "past the end"), strict=True):
                if written := sum(int((self.bits(part) != value).sum()) for part in side.split(CHUNK)):
                    raise Wrong(f"silently wrote {written:,} elements {where} of {name}")
        return {name: self.summary(name, tensor) for name, tensor in tensors.items()}

    def summary(self, name, tensor):
        checksum = nans = changed = 0
        start = self.bits(self.pattern(name)).repeat(cdiv(min(len(tensor), CHUNK), PERIOD))
        for part in tensor.split(CHUNK):
            checksum += int(self.bits(part).sum())
            nans += int((part != part).sum())
            changed += int((self.bits(part) != start[: len(part)]).sum())
        return checksum, nans, changed

    def check(self):
        if self.device == "cuda":  # the interpreter would write over Python's own memory
            self.start(self.plain_tensors())
            self.wait()
            self.torch.cuda.empty_cache()
        first, second = self.between_margins(3.0), self.between_margins(float("nan"))
        if first != second:
            again = self.between_margins(3.0)
            for name in first:
                # Atomics can round differently each time. Then only NaNs tell.
                if second[name][1] > first[name][1] or first[name] == again[name] != second[name]:
                    raise Wrong(f"silently computed {name} from memory outside its tensors")
        return {name: changed for name, (_, _, changed) in first.items()}


class Wrong(Exception):
    pass


def describe(error):
    cause = getattr(error, "error_message", None) or error.__cause__ or error
    return (str(cause).strip() or repr(error)).splitlines()[0][:200]


def main(case):
    try:
        import torch
        import triton
    except ImportError as error:
        finish("skipped", f"{error.name} is not installed")
    device = "cpu" if os.environ.get("TRITON_INTERPRET") == "1" else "cuda"
    if device == "cuda" and not torch.cuda.is_available():
        finish("skipped", "there is no GPU")
    sys.path.insert(0, os.path.abspath(FOLDER))
    kernel = function(MODULE, KERNEL)
    # Autotuners and heuristics are passed by: the size that fails depends on the blocks in `launch`.
    while hasattr(kernel, "fn") and not isinstance(kernel.fn, types.FunctionType):
        kernel = kernel.fn
    kernel = kernel if hasattr(kernel, "fn") else triton.jit(kernel)
    for floats in FLOATS if device == "cuda" else FLOATS[-1:]:  # the interpreter computes in NumPy's types
        ordinary, run = (Run(torch, device, kernel, each, floats) for each in ("ordinary", case))
        try:
            ordinary.compile()
            break
        except Exception as error:
            if floats == FLOATS[-1]:
                finish("error", f"it does not compile with these arguments: {describe(error)}")
    try:
        run.compile()
    except Exception as error:
        finish("failed", f"does not compile: {describe(error)}")

    # Reproductions in one folder take turns at the GPU's memory.
    fcntl.flock(os.open(os.path.dirname(os.path.abspath(__file__)), os.O_RDONLY), fcntl.LOCK_EX)
    free = torch.cuda.mem_get_info()[0] if device == "cuda" else 4 * 2**30
    if run.bytes_needed() > free:
        finish("skipped", f"it needs {run.bytes_needed() / 2**30:.1f} GiB, and {free / 2**30:.1f} are free")
    found = {"device": torch.cuda.get_device_name() if device == "cuda" else "Triton's interpreter"}
    try:
        usual = ordinary.check()
    except Exception as error:
        finish("error", f"it fails at an ordinary size with these arguments: {describe(error)}")
    if case == "below" and device == "cuda":
        start = functools.partial(ordinary.start, ordinary.plain_tensors())
        found["milliseconds"] = triton.testing.do_bench(start, return_mode="median")
        del start
    try:
        changed = run.check()
    except torch.OutOfMemoryError:
        finish("skipped", "the GPU ran out of memory")
    except Exception as error:
        finish("failed", describe(error), **found)
    for name, tensor in run.tensors.items():
        if changed[name] < usual[name] / 2 and tensor.count > ordinary.tensors[name].count:
            finish("failed", f"silently left {name} unwritten", **found)
    finish("passed", **found)


if __name__ == "__main__":
    main(sys.argv[1])
