"""Runs the rules of a language over one file."""

from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import Protocol

from rewriters.analysis.limits import named_sizes
from rewriters.findings import Entry, Family, Finding, LeftAlone, Options, Report, Skipped, Span
from rewriters.ignores import Ignores
from rewriters.inputs import Inputs
from rewriters.ir.graph import TooComplex
from rewriters.ir.routines import Routine
from rewriters.rules.registry import RULES
from rewriters.sources import UnreadableSource


class Reader(Protocol):
    """A language's view of one tree."""

    inputs: Inputs

    def prepare(self) -> None:
        """Builds what every file's scan needs, so that worker processes inherit it."""

    def routines(self, path: str) -> tuple[Iterable[Routine], Sequence[Skipped]]:
        """The file's functions, and what else in it could not be read."""

    @property
    def ignores(self) -> Callable[[str], Ignores]:
        """Of a file."""

    @property
    def parsed_bytes(self) -> int:
        """How much source it holds as syntax trees."""

    def forget(self) -> None:
        """Lets go of those trees and of all that was derived from them. No result changes by it."""


class Scanner:
    def __init__(self, language: str, rules: Sequence[str], reader: Reader, options: Options) -> None:
        self.reader, self._options = reader, options
        for module in rules:
            import_module(f"rewriters.rules.{module}")
        self._rules = RULES[language]

    def scan(self, path: str, *, comments_only: bool = False) -> Report:
        """`comments_only` is for a file with no GPU code."""
        try:
            if comments_only:
                return Report(unused_ignores=tuple(self.reader.ignores(path).unused(path, ())))
            return self._scan(path)
        except UnreadableSource as error:
            return Report(skipped=(Skipped(path, str(error)),))
        except RecursionError:
            return Report(skipped=(Skipped(path, "nested too deeply"),))
        except Exception as error:  # one odd file must not cost the user all the others
            return Report(skipped=(Skipped(path, f"a fault in int64bot ({error!r}); please report it"),))

    def _scan(self, path: str) -> Report:
        routines, unread = self.reader.routines(path)
        findings: dict[tuple[Span, str], Finding] = {}  # a function is read once for each `#if` arm
        left_alone: dict[tuple[Span, str], LeftAlone] = {}
        entries: dict[Entry, None] = {}
        skipped: dict[int, Skipped] = {}
        lines, names, options = set(), set[str](), self._options
        for routine in routines:
            lines.add(routine.line)
            try:
                results = [each for rule in self._rules for each in rule(routine, self._options)]
                gap = routine.gap()
                if options.assume or options.sizes or options.limits:
                    names.update(*(named_sizes(each.graph) for each in routine.lowerings()))
            except (TooComplex, RecursionError) as error:
                results, gap = [], str(error) if isinstance(error, TooComplex) else "it is nested too deeply"
            found = [
                each
                for each in results
                if isinstance(each, Finding) and each.rule not in self._options.rules_off
            ]
            findings = {(finding.span, finding.rule): finding for finding in reversed(found)} | findings
            left_alone |= {(e.span, e.expression): e for e in results if isinstance(e, LeftAlone)}
            if any(finding.family is Family.OVERFLOW for finding in found):
                entries |= dict.fromkeys(routine.entries())
            if gap:
                reason = f"`{routine.name}` at line {routine.line} was not analysed: {gap}"
                skipped[routine.line] = Skipped(path, reason, routine.line, routine.name)
        gaps = (*skipped.values(), *unread)
        return Report(
            findings=tuple(findings[key] for key in sorted(findings)),
            left_alone=tuple(left_alone[key] for key in sorted(left_alone)),
            skipped=gaps,
            functions=len(lines - skipped.keys()),
            entries=tuple(entries),
            unused_ignores=tuple(self.reader.ignores(path).unused(path, [gap.function for gap in gaps])),
            size_names=frozenset(names),
        )
