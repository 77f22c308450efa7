"""Source in; findings, thresholds and edits out. The names here are the public Python API."""

from rewriters.engine import SUFFIXES, analyse, rewrite
from rewriters.findings import Confidence, Finding, Options, Patch, Report
from rewriters.sources import SourceTree

__all__ = [
    "SUFFIXES",
    "Confidence",
    "Finding",
    "Options",
    "Patch",
    "Report",
    "SourceTree",
    "analyse",
    "rewrite",
]
