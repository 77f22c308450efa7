"""Source in; findings, thresholds and edits out. The names here are the public Python API."""

from rewriters.engine import SUFFIXES, analyse
from rewriters.findings import Confidence, Finding, Operation, Options, Outcome, Patch, Report
from rewriters.patching import rewrite
from rewriters.sources import SourceTree

__all__ = [
    "SUFFIXES",
    "Confidence",
    "Finding",
    "Operation",
    "Options",
    "Outcome",
    "Patch",
    "Report",
    "SourceTree",
    "analyse",
    "rewrite",
]
