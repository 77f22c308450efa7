"""`scan --format sarif`: SARIF 2.1.0, with each finding's fix."""

import os
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from bot.cli.output.json_report import json_membership, json_operation
from bot.repo.gaps import HOW_TO_ACCEPT
from bot.repo.results import (
    NOT_ANALYSED,
    Notice,
    Result,
    explanation,
    remedy,
    replacements,
)
from rewriters.findings import RULES, Confidence, Finding, Span

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

_LEVELS = {Confidence.HIGH: "error", Confidence.MEDIUM: "warning", Confidence.LOW: "note"}
_HELP = "Cast the first factor to 64 bits before the multiplication. `int64bot fix` does so where it is safe."
_BLOCK_HELP = {
    "triton-block-mask": "Add the block's start to the index in the mask. `int64bot fix` does so.",
    "triton-arange-size": "Pad the range to a power of two, and mask the added lanes.",
    "triton-block-too-large": "Loop over blocks of a fixed size.",
}
_GAP_RULE = {
    "id": NOT_ANALYSED,
    "shortDescription": {"text": "GPU code was not analysed"},
    "fullDescription": {"text": "GPU code was not analysed, so an overflow in it would go unreported."},
    "help": {"text": HOW_TO_ACCEPT},
}

_Object = dict[str, object]


def sarif_log(results: Sequence[Result]) -> _Object:
    rules = [
        {
            "id": rule,
            "shortDescription": {"text": summary},
            "fullDescription": {"text": f"{summary}."},
            "help": {"text": _BLOCK_HELP.get(rule, _HELP)},
        }
        for rule, summary in RULES.items()
    ]
    skipped: list[_Object] = [
        {
            "level": "warning",
            "message": _message(f"Skipped: {file.reason}"),
            "locations": [{"physicalLocation": {"artifactLocation": _artifact(result, file.path)}}],
        }
        for result in results
        for file in result.scan.report.skipped
    ]
    # Code scanning shows a notification on no pull request, so a gap is a result as well.
    notices = [(each.rule, _notice(result, each)) for result in results for each in result.notices]
    gaps = [{"ruleId": rule, **notice} for rule, notice in notices if rule == NOT_ANALYSED]
    skipped += [notice for rule, notice in notices if rule != NOT_ANALYSED]
    findings = [_result(result, finding) for result in results for finding in result.findings]
    run = {
        "tool": {
            "driver": {"name": "int64bot", "version": version("int64bot"), "rules": [*rules, _GAP_RULE]}
        },
        "columnKind": "unicodeCodePoints",
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": skipped}],
        "results": [*findings, *gaps],
        "properties": {"operations": [json_operation(r, each) for r in results for each in r.operations]},
    }
    return {"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}


def _notice(result: Result, notice: Notice) -> _Object:
    place = {"artifactLocation": _artifact(result, notice.path), "region": {"startLine": notice.line}}
    return {
        "level": notice.level,
        "message": _message(notice.message),
        "locations": [{"physicalLocation": place}],
    }


def _result(result: Result, finding: Finding) -> _Object:
    place = {"artifactLocation": _artifact(result, finding.path), "region": _region(finding.span)}
    entry: _Object = {
        "ruleId": finding.rule,
        "level": _LEVELS[finding.confidence],
        "message": _message(explanation(finding, result.owners.get(finding))),
        "locations": [
            {"physicalLocation": place, "logicalLocations": [{"name": finding.function, "kind": "function"}]}
        ],
        "partialFingerprints": {"int64bot/v1": finding.fingerprint},
        "properties": {"confidence": finding.confidence.value, **json_membership(result, finding)},
    }
    if launch := finding.launch:
        place = {"artifactLocation": _artifact(result, launch.path), "region": {"startLine": launch.line}}
        entry["relatedLocations"] = [{"physicalLocation": place, "message": {"text": "Launched here"}}]
    if finding.fixable:
        changes = [
            {
                "artifactLocation": _artifact(result, path),
                "replacements": [
                    {"deletedRegion": _region(span), "insertedContent": {"text": text}}
                    for span, text in splices
                ],
            }
            for path, splices in replacements(finding.edits).items()
        ]
        entry["fixes"] = [{"description": {"text": remedy(finding).capitalize()}, "artifactChanges": changes}]
    return entry


def _message(text: str) -> _Object:
    """In a message, `{0}` is a placeholder and `[text](target)` a link."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}


def _artifact(result: Result, path: str) -> _Object:
    shown = result.display(path)
    outside = shown.startswith("../")
    return {"uri": Path(os.path.abspath(shown)).as_uri() if outside else quote(os.fsencode(shown))}


def _region(span: Span) -> _Object:
    return {
        "startLine": span.line,
        "startColumn": span.column,
        "endLine": span.end_line,
        "endColumn": span.end_column,
    }
