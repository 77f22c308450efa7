"""Builds one translation unit of a checkout with nvcc, and reads what it says."""

import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bot.evidence import sandbox
from bot.evidence.build_flags import read_database
from bot.evidence.includes import UNIT_SUFFIXES, Includes
from bot.evidence.libraries import NO_HALVES, TORCH_HEADER, Libraries
from bot.evidence.mirror import mirrored
from bot.evidence.results import Resources, Toolchain

_LONGEST_MESSAGE = 200
_SHELL_SIGNS = re.compile(r"[$`\\\n]")  # nvcc hands its arguments to a shell, which would act on these
_DEVICE_CODE = re.compile(rb"__global__|__device__|<<<")
_CUDA_SWITCH = re.compile(rb"^[ \t]*#[ \t]*if.*?\b(\w*(?:WITH|USE)_CUDA)\b", re.M)
_ERROR = re.compile(r"\b(?:error|fatal)\b[^:\n]*:\s*(.+)")
_WARNING = re.compile(r"([^/\s:(]+)[(:][\d:)]+ warning(?: #(\d+)\S*)?: (.+?)(?: \[(-W\S+)\])?$", re.M)
_KERNEL = re.compile(r"entry function '(\w+)'.*?(\d+) bytes spill stores.*?Used (\d+) registers", re.S)


@dataclass(frozen=True)
class Build:
    error: str = ""  # the first; empty if it built
    said: str = ""
    cut_short: bool = False  # by our limits, so the error says nothing of the code
    defined: frozenset[str] = frozenset()  # functions, with their parameters
    needed: frozenset[str] = frozenset()

    def resources(self, functions: Iterable[str]) -> Resources | None:
        """The most among the instantiations of those that are kernels."""
        names = {function.rpartition("::")[2] for function in functions}
        kernels = _KERNEL.findall(self.said)
        own = [each for each in kernels if each[0] in names or any(f"{len(n)}{n}" in each[0] for n in names)]
        return Resources(*(max(int(each[n]) for each in own) for n in (2, 1))) if own else None

    def warnings_since(self, before: "Build") -> list[str]:
        """They are counted by file and kind, since a patch moves lines and changes the types in a message."""
        known = Counter((file, n or flag or text) for file, n, text, flag in _WARNING.findall(before.said))
        new = []
        for file, number, text, flag in _WARNING.findall(self.said):
            known[file, number or flag or text] -= 1
            if known[file, number or flag or text] < 0:
                new.append(f"{file}: {text[:_LONGEST_MESSAGE]}")
        return list(dict.fromkeys(new))


Builds = Mapping[str, tuple[Build, Build]]  # of each unit, before and after


def find_nvcc() -> str | None:
    home = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    return shutil.which("nvcc") or shutil.which("nvcc", path=os.path.join(home, "bin"))


class Builder:
    def __init__(self, root: Path, tools: Toolchain, nvcc: str) -> None:
        self._root, self._tools, self._nvcc = root, tools, nvcc
        self._build_root = (tools.build_root or root).resolve()
        places = (self._build_root / folder / "compile_commands.json" for folder in (".", "build"))
        database = tools.compile_commands or next(filter(Path.is_file, places), None)
        self.database = read_database(database, self._build_root) if database else {}
        self._libraries = Libraries(tools.python)
        system = [Path("/usr/include"), Path(nvcc).resolve().parents[1] / "include"]
        self.includes = Includes(root, [*self._libraries.folders, *system])
        release = re.search(r"release ([\d.]+)", sandbox.run([nvcc, "--version"], sandbox.Limits(60)).stdout)
        self.name = f"nvcc {release[1] + ' ' if release else ''}for sm_{tools.architecture}"

    def build(self, unit: str, contents: Mapping[str, bytes], header: str = "") -> Build:
        """With these files replaced, and with `header` before all else."""
        with mirrored(self._root, contents) as root, tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "first.h").write_text(header)
            flags = self.database.get(unit) or self._flags(unit)
            flags = [self._moved(flag, root) for flag in (*flags, *self._tools.nvcc_flags)]
            if any(map(_SHELL_SIGNS.search, [unit, str(root), *flags])):
                return Build("a path or a flag has a sign that nvcc would give to a shell", cut_short=True)
            own = [f"-arch=sm_{self._tools.architecture}", "-Xptxas", "-v", "-include", f"{scratch}/first.h"]
            own += ["-Xcompiler", "-Wall"] if self._is_for_the_host(unit) else ["-x", "cu"]
            command = [self._nvcc, *own, *flags, "-c", f"./{unit}", "-o", f"{scratch}/unit.o"]
            limits = sandbox.Limits(seconds=self._tools.seconds, output_bytes=2**24)
            done = sandbox.run(command, limits, cwd=root, env={"LC_ALL": "C"})
            if not done.ok:
                first = None if done.exceeded else _ERROR.search(done.stderr)
                error = first[1].strip()[:_LONGEST_MESSAGE] if first else f"nvcc {done.ending}"
                return Build(error, done.stderr, cut_short=bool(done.exceeded))
            listed = sandbox.run(["nm", "--demangle", "--extern-only", f"{scratch}/unit.o"], limits).stdout
        symbols = re.findall(r"^[\da-f ]+ ([TWU]) (.+)$", listed, re.M)
        needed = frozenset(symbol for kind, symbol in symbols if kind == "U")
        return Build("", done.stderr + done.stdout, False, frozenset(s for _, s in symbols) - needed, needed)

    def _is_for_the_host(self, unit: str) -> bool:
        texts = map(self.includes.text, self.includes.reach(unit).files)
        is_cpp = unit.endswith(UNIT_SUFFIXES[1:])
        return is_cpp and (unit in self.database or not any(map(_DEVICE_CODE.search, texts)))

    def _flags(self, unit: str) -> list[str]:
        """In place of the project's own, which only running its `setup.py` would give."""
        reach = self.includes.reach(unit)
        switches = {
            s.decode() for file in reach.files for s in _CUDA_SWITCH.findall(self.includes.text(file))
        }
        flags = ["--expt-relaxed-constexpr", "--extended-lambda", *(f"-D{name}" for name in sorted(switches))]
        flags += [word for folder in reach.folders for word in ("-I", f"./{folder}")]
        flags += [word for folder in self._libraries.folders for word in ("-isystem", str(folder))]
        if not any(map(TORCH_HEADER.match, reach.outside)):
            return [*flags, "-std=c++17"]
        return [*flags, *self._libraries.flags_of_torch(), *(f"-D{name}" for name in self._no_halves)]

    @cached_property
    def _no_halves(self) -> list[str]:
        scripts = (path for path in self.includes.paths if path.endswith((".py", ".txt", ".cmake")))
        return [] if any(NO_HALVES[0].encode() in self.includes.text(p) for p in scripts) else NO_HALVES

    def _moved(self, flag: str, mirror: Path) -> str:
        """What only the user's checkout has, such as generated headers, is read from there."""
        if not Path(flag).is_relative_to(self._build_root):
            return flag
        moved = mirror / Path(flag).relative_to(self._build_root)
        return str(moved) if moved.exists() else flag

    def linked_with(self, builds: Builds) -> list[str]:
        """The other units that may define or call a function whose parameters the patch changes."""
        gone: set[str] = set()
        for before, after in (pair for pair in builds.values() if not (pair[0].error or pair[1].error)):
            old, new = before.defined | before.needed, after.defined | after.needed
            gone |= {_name(symbol) for symbol in old - new} & {_name(symbol) for symbol in new - old}
        gone = set(filter(str.isidentifier, gone))
        words = re.compile(rb"\b(?:%s)\b" % "|".join(gone).encode())
        units = (path for path in sorted(self.includes.paths - builds.keys()) if path.endswith(UNIT_SUFFIXES))
        return [unit for unit in units if words.search(self.includes.text(unit))] if gone else []


def unlinked(builds: Builds) -> Iterator[tuple[str, str, str]]:
    """A unit, a function that it calls and that nothing defines any more, and the unit that used to."""
    whole = {unit: pair for unit, pair in builds.items() if not (pair[0].error or pair[1].error)}
    defined = frozenset().union(*(after.defined for _, after in whole.values()))
    earlier = frozenset().union(*(before.defined for before, _ in whole.values()))
    for unit, (before, after) in whole.items():
        missing = after.needed - defined - (before.needed - earlier)  # or a unit that was not built has it
        homes = {_name(s): home for home, pair in whole.items() for s in before.needed & pair[0].defined}
        yield from ((unit, s, homes[_name(s)]) for s in sorted(missing) if _name(s) in homes)


def _name(symbol: str) -> str:
    """`fill` of `void ops::fill<float>(float*, int)`."""
    bare = re.sub(r"<.*>|\[abi:\w+\]", "", symbol.replace("(anonymous namespace)", "").partition("(")[0])
    return re.split(r"[ :]", bare)[-1]
