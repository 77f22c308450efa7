"""Fixes each source by itself, with any version of the bot: only its public API is used."""

import gc
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[3]


def fixes(sources, name, bot=PROJECT):
    """For each source, its text with every shown finding fixed, and the reasons for those declined."""
    done = subprocess.run(
        [sys.executable, "-P", __file__, name],
        input=json.dumps(sources),
        env=os.environ | {"PYTHONPATH": str(bot)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(done.stdout)


def _fix(source, file):
    from rewriters import Confidence, SourceTree, analyse, rewrite

    file.write_text(source)
    tree = SourceTree(file.parent, [file.name])
    try:
        shown = [finding for finding in analyse(tree).findings if finding.confidence is not Confidence.LOW]
        patch = rewrite(tree, shown)
    except Exception as error:
        error.add_note(source)
        raise
    after = patch.changes[0].after.decode() if patch.changes else source
    return after, [item.reason for item in patch.declined]


if __name__ == "__main__":
    gc.set_threshold(200_000)
    with tempfile.TemporaryDirectory() as folder:
        json.dump([_fix(source, Path(folder, sys.argv[1])) for source in json.load(sys.stdin)], sys.stdout)
