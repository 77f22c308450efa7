"""`int64bot verify`: compiles what `fix` would change, before and after."""

import argparse
import json
import sys
from dataclasses import replace

from bot.cli.commands import Subparsers, add_selection_options
from bot.cli.commands.toolchain import RUNS_CODE, add_toolchain_options, toolchain_from
from bot.cli.scanning import results_for, tell_gaps
from bot.text.terminal import Style, Terminal, progress_line, tell
from rewriters.findings import Family


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "verify",
        help="compile each kernel before and after its fix (runs the project's code)",
        description=f"Compile the kernels of what `fix` would mend, before and after. {RUNS_CODE}",
        epilog="Exits with 1 if a finding is refuted, a fix is broken, a 32-bit product is unaccounted for, "
        "no finding could be checked or GPU code was not analysed, and with 2 on an error.",
    )
    add_selection_options(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text", help="(default: text)")
    parser.add_argument(
        "--no-machine-code", action="store_true", help="quicker: stop at Triton's first IR, and build no C++"
    )
    add_toolchain_options(parser, compilers=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from bot.cli.output.verification import json_verification, text_verification
    from bot.evidence.results import Status
    from bot.evidence.verify import verify

    tools = replace(toolchain_from(args), machine_code=not args.no_machine_code)
    tell("note", RUNS_CODE, Style.NOTE)
    verified, results = [], results_for(args)
    for result in results:
        scan = result.scan
        for family in Family:
            patch = scan.rewrite(result.mendable(family))
            for declined in patch.declined:
                place = f"{result.display(declined.finding.path)}:{declined.finding.span.line}"
                tell("not fixed", f"{place}: {declined.reason}")
            if patch.fixed:
                with progress_line("Compiling") as progress:
                    verified += [(result, kernel) for kernel in verify(scan, patch, tools, progress)]
    if args.format == "json":
        print(json.dumps(json_verification(verified), indent=2))
    else:
        for line in text_verification(verified, Terminal(sys.stdout)):
            print(line)
    sys.stdout.flush()
    kernels = [kernel for _, kernel in verified]
    checks = (check for kernel in kernels for check in kernel.checks)
    checked = any(c.status is not Status.NOT_CHECKABLE or (c.compiled and c.finding.guarded) for c in checks)
    if in_vain := not checked and any(result.findings for result in results):
        tell("incomplete", "there are findings, and none of them could be checked")
    wrong = any(kernel.verdict.status.rejects or kernel.unaccounted for kernel in kernels)
    return int(tell_gaps(results) > 0 or in_vain or wrong)
