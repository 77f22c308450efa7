"""Runs `int64bot scan` of some checkout of the bot on a release."""

import json
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parents[1]


def command(*arguments, bot=HERE):
    """The command line and the environment that run the bot in `bot`, and never code from the release."""
    return [sys.executable, "-P", "-m", "bot.cli", *arguments], os.environ | {"PYTHONPATH": str(bot)}


def findings(name, folder, bot=HERE):
    line, environment = command("scan", "--format", "json", bot=bot)
    done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode > 1:
        sys.exit(f"{name}: {done.stderr.strip()}")
    return json.loads(done.stdout)["findings"]
