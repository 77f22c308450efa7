"""Starts servers as forks of one process that has done the imports, which are most of a start's cost.

So is the process that a server forks its jobs from. `Server(forked=False)` starts both as in production.
"""

import atexit
import functools
import gc
import json
import multiprocessing.forkserver
import os
import signal
import subprocess
import sys
import time
from importlib import import_module
from itertools import pairwise
from pathlib import Path

MODULES = ["tests.support.service.hurried", "bot.jobs.preloaded", "bot.service.server", "psycopg"]


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, arguments, folder, environment, log):
        self.pid, self.returncode = _ask([arguments, str(folder), environment, str(log)]), None

    def poll(self):
        if self.returncode is None:
            self.returncode = _ask(self.pid)
        return self.returncode

    def wait(self):
        while self.poll() is None:
            time.sleep(0.02)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    terminate = functools.partialmethod(send_signal, signal.SIGTERM)
    kill = functools.partialmethod(send_signal, signal.SIGKILL)


@functools.cache
def _parent():
    command = [sys.executable, "-P", "-c", f"import {__name__} as forks; forks.answer()"]
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[3]), "PYTHONDONTWRITEBYTECODE": ""}
    process = subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    atexit.register(process.communicate)
    return process


def _ask(question):
    print(json.dumps(question), file=_parent().stdin, flush=True)
    return json.loads(_parent().stdout.readline())


def answer():
    """To a process id, its exit status. To anything else, the id of a new server."""
    for name in MODULES:
        import_module(name)
    gc.freeze()
    for question in map(json.loads, sys.stdin):
        if isinstance(question, int):
            ended, status = os.waitpid(question, os.WNOHANG)
            reply = os.waitstatus_to_exitcode(status) if ended else None
        elif not (reply := os.fork()):
            _become_server(*question)
        print(json.dumps(reply), flush=True)


def _become_server(arguments, folder, environment, log):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = arguments
    with open(os.devnull, "r+") as nowhere, open(log, "a") as file:
        for number, stream in enumerate([nowhere, nowhere, file]):
            os.dup2(stream.fileno(), number)
    # Now, since there is no thread yet.
    multiprocessing.util.spawnv_passfds = _fork_for
    multiprocessing.forkserver.ensure_running()
    import_module("tests.support.service.hurried").run()


def _fork_for(program, command, kept):
    """In place of a new `python -c CODE` that inherits only the files in `kept`."""
    if pid := os.fork():
        return pid
    for last, number in pairwise([2, *sorted(kept), 1024]):
        os.closerange(last + 1, number)
    try:
        exec(command[-1])
    finally:
        os._exit(0)
