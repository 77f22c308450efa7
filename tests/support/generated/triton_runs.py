"""Runs generated Triton kernels in the interpreter, in a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

INTERPRETER = Path(__file__).with_name("triton_interpreter.py")


def outcomes(sources):
    """For each source a digest of its memory, or a text that starts with `fails`."""
    done = subprocess.run(
        [sys.executable, "-P", INTERPRETER],
        input=json.dumps(sources),
        env=os.environ | {"TRITON_INTERPRET": "1"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(done.stdout)
