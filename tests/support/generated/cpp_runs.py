"""Builds generated CUDA kernels with g++, many to a program, and runs them on the CPU."""

import re
import subprocess
import tempfile
from pathlib import Path

HEADER = Path(__file__).with_name("on_the_cpu.h")
COMPILE = ["g++", "-std=c++17", "-O0", "-fwrapv", "-w", "-include", str(HEADER), "-x", "c++", "-"]


def outcomes(sources):
    """For each source a digest of its memory, or a text that starts with `fails`."""
    found = dict.fromkeys(range(len(sources)), "fails to run")
    left = dict(enumerate(sources))
    with tempfile.TemporaryDirectory() as folder:
        while errors := _build(left, folder):
            for number, error in errors.items():
                found[number] = f"fails to build: {error}"
                del left[number]
        printed = subprocess.run(["./a.out"], cwd=folder, capture_output=True, text=True, check=True).stdout
    found |= {int(number): digest for number, digest in map(str.split, printed.splitlines())}
    return list(found.values())


def _build(sources, folder):
    """The first error of each source that has one."""
    parts = [
        f'#line 1 "kernel{number}"\nnamespace k{number} {{\n{_with_loops(source)}}}\n'
        for number, source in sources.items()
    ]
    calls = "".join(f"report({number}, k{number}::run);\n" for number in sources)
    program = f"{''.join(parts)}int main() {{\n{calls}}}\n"
    done = subprocess.run(COMPILE, input=program, cwd=folder, capture_output=True, text=True)
    errors = re.findall(r"^kernel(\d+):\d+:\d+: (?:fatal )?error: (.*)", done.stderr, re.MULTILINE)
    assert errors or done.returncode == 0, done.stderr
    return {int(number): error for number, error in reversed(errors)}


def _with_loops(source):
    return re.sub(r"(\w+)<<<(.*?)>>>", r"LAUNCH(\2) \1", source)
