"""Scans a checkout on disk: its settings, its files and the analysis, put together."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pathspec import GitIgnoreSpec

from bot.errors import UserError
from bot.repo.discovery import list_sources, root_for
from bot.repo.gaps import accepted_paths
from bot.repo.requirements import least_triton
from bot.repo.settings import Settings, load_settings
from bot.repo.units import findings_of
from rewriters import SUFFIXES, Finding, Operation, Options, Patch, Report, SourceTree, analyse, rewrite
from rewriters.findings import Skipped
from rewriters.sources import UnreadableSource


@dataclass(frozen=True)
class Scan:
    tree: SourceTree
    settings: Settings
    options: Options
    report: Report
    targets: tuple[str, ...] = ()  # the files that were reported on
    passed_over: int = 0  # tests and vendored files, in the folders that were reported on
    accepted: frozenset[str] = frozenset()  # paths that were skipped, and fail nothing

    @property
    def gaps(self) -> list[Skipped]:
        """The GPU code that was not analysed."""
        return [each for each in self.report.skipped if each.path not in self.accepted]

    @property
    def idle_includes(self) -> list[str]:
        """The patterns of `include` that match no source file."""
        wanted = (pattern for pattern in self.settings.include if not pattern.startswith("!"))
        return [pattern for pattern in wanted if not _chosen(self.tree.paths, Settings(include=(pattern,)))]

    def only(self, names: Collection[str]) -> "Scan":
        """With all that was found in the operations of these names, and nothing else. With none, as it is."""
        if not names:
            return self
        operations = tuple(each for each in self.report.operations if each.name in names)
        functions = {function for operation in operations for function in operation.entry.functions}
        blocks = (f for f in self.report.findings if not f.operation and (f.path, f.function) in functions)
        findings = sorted(findings_of(*operations, *blocks), key=lambda f: (f.path, f.span))
        files = {path for path, _ in functions}
        skipped = tuple(
            each
            for each in self.report.skipped
            if (each.path, each.function) in functions or (each.path in files and not each.function)
        )
        alone = tuple(each for each in self.report.left_alone if (each.path, each.function) in functions)
        report = Report(tuple(findings), alone, skipped, self.report.functions, operations)
        return replace(self, report=report)

    def covers(self, path: str) -> bool:
        """Whether operations were followed into that file."""
        return path in self.targets or (path in self.tree.paths and bool(_chosen([path], self.settings)))

    def rewrite(self, findings: Iterable[Finding | Operation]) -> Patch:
        """Fixes the findings in memory, within the repository's line limit."""
        # A scan should not wait for their imports.
        from rewriters.layout.clang_format import laid_out
        from rewriters.layout.line_limits import line_limit

        patch = rewrite(
            self.tree,
            findings,
            self.options,
            lambda path: self.settings.line_length or line_limit(self.tree, path),
        )
        if self.settings.line_length:
            return patch
        return replace(patch, changes=tuple(laid_out(self.tree, change) for change in patch.changes))


def scan_checkout(
    root: Path,
    paths: Sequence[str] = (),
    *,
    assume: Mapping[str, int] | None = None,
    settings: Settings | None = None,
    progress: Callable[[int, int], None] | None = None,
    jobs: int | None = None,
    cache: Path | None = None,
    kernels_elsewhere: bool = False,
) -> Scan:
    """Reports on `paths`: files or folders, relative to `root`. By default on all, with every core.

    `cache` is a folder for this checkout alone. It is passed over for single files, where it saves nothing.
    """
    _require(Path(), str(root))
    settings = settings or load_settings(root)
    off = tuple(sorted(rule for rule, on in settings.rules.items() if not on))
    options = Options(
        dict(assume or {}),
        settings.sizes,
        settings.gpu_memory_gib,
        jobs or _cores(),
        settings.cpp_cast,
        off,
        settings.limits,
        least_triton(Path(root)),
    )
    tree, targets, skipped, passed_over = _select(SourceTree(root, ()), paths or ["."], settings)
    if progress:
        progress(0, len(targets))
    if paths and all(path.endswith(SUFFIXES) for path in paths) and not kernels_elsewhere:
        cache = None
    within = _chosen(tree.paths, settings) if paths else ()
    report = analyse(
        tree, targets, options, progress, cache=cache, within=within, kernels_elsewhere=kernels_elsewhere
    )
    report = replace(report, skipped=tuple(sorted({*report.skipped, *skipped})))
    accepted = accepted_paths(tree, report.skipped, settings)
    return Scan(tree, settings, options, report, targets, passed_over, accepted)


def group_by_root(paths: Iterable[str]) -> dict[Path, list[str]]:
    """Sorts paths from the command line by their checkout, and makes each relative to it."""
    groups: dict[Path, list[str]] = {}
    for name in paths:
        _require(Path(), name)
        # After a link, `..` is not the folder that the spelling suggests.
        folder, last = os.path.split(name)
        exact = os.path.join(os.path.realpath(folder), last) if ".." in Path(name).parts else name
        path = Path(os.path.abspath(exact))
        root = root_for(path)
        groups.setdefault(root.resolve(), []).append(path.relative_to(root).as_posix())
    return groups


def _require(folder: Path, name: str) -> None:
    try:
        os.lstat(name and folder / name)
    except OSError as error:
        hint = f"; for an operation, write `--operation {name}`" if name.isidentifier() else ""
        raise UserError(f"{name or repr(name)}: {str(error.strerror).lower()}{hint}") from error


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _select(
    checkout: SourceTree, paths: Sequence[str], settings: Settings
) -> tuple[SourceTree, tuple[str, ...], list[Skipped], int]:
    """The files to read, those to report on, what cannot be scanned, and how many are passed over."""
    files, folders, skipped = [], [], []
    for name in paths:
        _require(checkout.root, name)
        try:
            real = checkout.locate(name)
        except UnreadableSource as error:
            skipped.append(Skipped(name, str(error)))
            continue
        path = real.relative_to(checkout.root).as_posix()
        if real.is_dir():
            folders.append(path)
        elif path.endswith(SUFFIXES):
            files.append(path)
        else:
            skipped.append(Skipped(path, f"not a source file ({', '.join(SUFFIXES)})"))

    included = [pattern.lstrip("/") for pattern in settings.include]
    listing = list_sources(checkout.root, [*files, *folders, *included])
    targets = set(files)
    for folder in folders:
        inside = [path for path in listing.sources if _is_under(path, folder)]
        chosen = _chosen(inside, settings)
        # The settings narrow a folder that was named outright, but never rule it out.
        targets.update(chosen if chosen or folder == "." else inside)
        skipped += [Skipped(*item) for item in listing.unreadable.items() if _is_under(item[0], folder)]
    tree = SourceTree(checkout.root, [*listing.sources, *files], others=listing.others)
    passed_over = sum(any(_is_under(path, folder) for folder in folders) for path in tree.others)
    return tree, tuple(sorted(targets)), skipped, passed_over


def _is_under(path: str, folder: str) -> bool:
    return folder == "." or f"{path}/".startswith(f"{folder}/")


def _chosen(paths: Iterable[str], settings: Settings) -> list[str]:
    include = GitIgnoreSpec.from_lines(settings.include or ["*"])
    exclude = GitIgnoreSpec.from_lines(settings.exclude)
    return [path for path in paths if include.match_file(path) and not exclude.match_file(path)]
