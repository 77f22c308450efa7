"""The flags with which a project builds a C++ file."""

import json
import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from bot.errors import UserError

# A compilation database is the project's text. Its program is never run, and only these flags are taken.
_PATH_FLAGS = ("-isystem", "-include", "-I")
_VALUE_FLAGS = ("-D", "-U", "-std", "--std", "-maxrregcount", "--maxrregcount")
_SWITCHES = (
    *("--expt-relaxed-constexpr", "--expt-extended-lambda", "--extended-lambda", "--use_fast_math"),
    *("-expt-relaxed-constexpr", "-use_fast_math", "-O0", "-O1", "-O2", "-O3", "-rdc=true"),
)


def read_database(file: Path, root: Path) -> dict[str, list[str]]:
    """By the unit's path within `root`. Paths in the flags are absolute."""
    try:
        flags = {}
        for entry in json.loads(file.read_bytes()):
            folder = file.absolute().parent / entry["directory"]
            words = entry["arguments"] if "arguments" in entry else shlex.split(entry["command"].strip())
            unit = Path(os.path.realpath(folder / entry["file"]))
            if unit.is_relative_to(root):
                flags[unit.relative_to(root).as_posix()] = list(_taken(_expanded(words[1:], folder), folder))
        return flags
    except OSError as error:
        raise UserError(f"{error.filename}: {str(error.strerror).lower()}") from error
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise UserError(f"{file} is not a compilation database ({type(error).__name__}: {error})") from error


def with_absolute_paths(words: Sequence[str], folder: Path) -> list[str]:
    """Flags that the user gave, all of which are kept."""
    result, rest = [], iter(words)
    for word in rest:
        result += _path_flag(word, rest, folder) or [word]
    return result


def _expanded(words: Sequence[str], folder: Path) -> Iterator[str]:
    """CMake puts the include folders of CUDA files into a file of options."""
    rest = iter(words)
    for word in rest:
        if word in ("--options-file", "-optf") or word.startswith("@"):
            file = folder / (word[1:] if word.startswith("@") else next(rest, ""))
            yield from shlex.split(file.read_text(errors="replace")) if file.is_file() else ()
        else:
            yield word


def _taken(words: Iterator[str], folder: Path) -> Iterator[str]:
    for word in words:
        if word in ("-Xcompiler", "-Xptxas", "-Xcudafe", "-Xlinker", "-o", "-ccbin"):
            next(words, None)
        elif word in _VALUE_FLAGS:
            yield from (word, next(words, ""))
        elif word in _SWITCHES or word.startswith(_VALUE_FLAGS):
            yield word.replace("=gnu++", "=c++") if "std=" in word[:6] else word
        else:
            yield from _path_flag(word, words, folder)


def _path_flag(word: str, rest: Iterator[str], folder: Path) -> list[str]:
    flag = next((flag for flag in _PATH_FLAGS if word.startswith(flag)), None)
    if flag is None:
        return []
    name = word.removeprefix(flag).removeprefix("=") or next(rest, "")
    by_search_path = flag == "-include" and not (folder / name).exists()
    return [flag, name if by_search_path else os.path.realpath(folder / name)]
