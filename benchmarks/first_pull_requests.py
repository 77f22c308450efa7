"""Writes the first three pull requests for each checkout, as if the one before were open, for review.

python -m benchmarks.first_pull_requests OUT CHECKOUT...
"""

import sys
from pathlib import Path

from bot.propose.proposal import propose
from bot.propose.selection import candidates
from bot.repo.checkout import scan_checkout
from bot.repo.origin import Published
from bot.repo.patches import unified_diff


def main():
    out, *checkouts = map(Path, sys.argv[1:])
    out.mkdir(parents=True, exist_ok=True)
    for checkout in checkouts:
        scan, offered = scan_checkout(checkout.resolve()), set()
        for number in (1, 2, 3):
            if not (proposal := propose(scan, Published(), candidates(scan.report, offered))):
                break
            offered |= {finding.fingerprint for finding in proposal.patch.fixed}
            text, diff = proposal.description, unified_diff(proposal.patch.changes).decode(errors="replace")
            (out / f"{checkout.name}-{number}.md").write_text(f"{text.title}\n\n{text.body}\n\n{diff}")
            print(f"{checkout.name} {number}: {text.title}", flush=True)


if __name__ == "__main__":
    main()
