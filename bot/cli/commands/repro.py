"""`int64bot repro`: writes a test for each Triton operation, and on request runs it."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from bot.cli.commands import Subparsers, add_selection_options
from bot.cli.commands.toolchain import RUNS_CODE, add_toolchain_options, toolchain_from
from bot.cli.scanning import results_for
from bot.errors import UserError
from bot.text.terminal import Style, Terminal, tell

if TYPE_CHECKING:
    from bot.cli.output.reproduction import Entry


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "repro",
        help="write a test that shows a Triton operation's overflow on a GPU",
        description="Write a pytest file for each faulty Triton operation, which the project can keep. "
        "It calls the operation on large tensors, fails before the fix and passes after it.",
        epilog="With --run, exits with 1 if a prediction or a fix proves wrong. Exits with 2 on an error.",
    )
    add_selection_options(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("int64bot-repro"),
        metavar="DIR",
        help="(default: %(default)s)",
    )
    parser.add_argument(
        "--run", action="store_true", dest="runs", help=f"run each before and after the fix. {RUNS_CODE}"
    )
    parser.add_argument("--format", choices=("text", "json"), default="text", help="(default: text)")
    add_toolchain_options(parser, compilers=False)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from bot.cli.output.reproduction import json_reproductions, text_entry, text_summary
    from bot.evidence.runs import Outcome

    terminal, entries = Terminal(sys.stdout), []
    for entry in _entries(args):
        entries.append(entry)
        if args.format == "text":
            print(*text_entry(entry, terminal), sep="\n", flush=True)
    print(
        json.dumps(json_reproductions(entries), indent=2) if args.format == "json" else text_summary(entries)
    )
    wrong = (Outcome.REFUTED, Outcome.NOT_FIXED)
    return int(any(entry.run and entry.run.outcome in wrong for entry in entries))


def _entries(args: argparse.Namespace) -> Iterator["Entry"]:
    from bot.cli.output.reproduction import Entry
    from bot.evidence.reproductions import reproductions
    from bot.evidence.runs import run_reproduction

    tools, names = toolchain_from(args), set[str]()
    if args.runs:
        tell("note", RUNS_CODE, Style.NOTE)
    for result in results_for(args):
        scan = result.scan
        for each in reproductions(scan, result.operations, names):
            file = _write(args.output / each.file_name, each.text) if each.text else None
            ran = None
            if file and args.runs:
                patch = scan.rewrite([] if each.operation.reason else [each.operation])
                ran = run_reproduction(each, scan.tree.root, patch, tools)
            yield Entry(result.display(each.operation.first.path), each, file, ran)


def _write(file: Path, text: str) -> Path:
    from bot.evidence.reproductions import MARK

    if file.parent.exists() and not file.parent.is_dir():
        raise UserError(f"--output: {file.parent} is not a folder")
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.is_symlink() or (file.exists() and MARK not in file.read_bytes().partition(b"\n")[0]):
        raise UserError(f"{file} is there already, and int64bot did not write it; name another --output")
    file.write_text(text, encoding="utf-8")
    return file
