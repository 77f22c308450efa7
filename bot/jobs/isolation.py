"""Runs a function in a child process, within limits. The child dies with the server."""

import json
import multiprocessing
import os
import resource
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import forkserver
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, Protocol, TypeVar

from bot.errors import UserError
from bot.jobs.environment import Limits
from bot.processes import Family
from bot.text.numbers import gib

# Children are forked from a clean process that has the imports done, and has never seen the App's key.
_CONTEXT = multiprocessing.get_context("forkserver")
_WATCH_SECONDS = 0.25
PRELOAD = ["bot.jobs.preloaded"]

Ask = Callable[[Any], Any]
T = TypeVar("T")


class OverLimit(UserError):
    """Another attempt would end the same way."""


class Crashed(UserError):
    """The child ended without a result."""


class Interrupted(Exception):
    """The server is stopping, or has lost its lease."""


class Stop(Protocol):
    def is_set(self) -> bool: ...


def out_of_memory(limits: Limits) -> OverLimit:
    return OverLimit(
        f"the job needs more than {gib(limits.memory_bytes)} of memory (INT64BOT_JOB_MEMORY_MIB)"
    )


def prepare() -> None:
    """Children get the environment as it is when the first one starts."""
    os.environ["PYTHONSAFEPATH"] = "1"  # import nothing from the current directory
    _CONTEXT.set_forkserver_preload(PRELOAD)


def warm_up() -> None:
    """Does the imports now, which would otherwise delay the first job."""
    forkserver.ensure_running()


def run_isolated(
    function: Callable[[T, Ask], Any], argument: T, limits: Limits, answer: Ask, stop: Stop
) -> Any:
    """What the child passes to its `ask` comes to `answer`. That, and its result, travel as JSON."""
    ours, theirs = _CONTEXT.Pipe()
    child = _CONTEXT.Process(target=_child, args=(function, argument, limits, theirs))
    with ours:
        with theirs:
            child.start()
        assert child.pid is not None
        family = Family(child.pid)
        try:
            return _supervise(child, family, ours, limits, answer, stop)
        finally:
            family.kill()
            child.join()
            child.close()


def _supervise(
    child: BaseProcess, family: Family, pipe: Connection, limits: Limits, answer: Ask, stop: Stop
) -> Any:
    deadline, measured = time.monotonic() + limits.seconds, time.monotonic()
    while not stop.is_set():
        if wait([pipe, child.sentinel], _WATCH_SECONDS):
            try:
                message = json.loads(pipe.recv_bytes()) if pipe.poll() else None
            except (EOFError, OSError):
                message = None
            if message is None:
                child.join(_WATCH_SECONDS)
                raise Crashed(f"the job's process died (exit status {child.exitcode})")
            if "result" in message:
                return message["result"]
            if stop.is_set():  # it may be asking whether it may write
                break
            reply = json.dumps(answer(message["question"])).encode()
            with suppress(OSError):  # the next turn tells how it ended
                pipe.send_bytes(reply)
        if time.monotonic() > deadline:
            raise OverLimit(f"the job takes more than {limits.seconds} s (INT64BOT_JOB_SECONDS)")
        if time.monotonic() >= measured + _WATCH_SECONDS:  # it reads every process of the machine
            measured = time.monotonic()
            if family.resident_bytes() > limits.memory_bytes:
                raise out_of_memory(limits)
    raise Interrupted


def _child(function: Callable[[T, Ask], Any], argument: T, limits: Limits, pipe: Connection) -> None:
    def ask(question: Any) -> Any:
        pipe.send_bytes(json.dumps({"question": question}).encode())
        return json.loads(pipe.recv_bytes())

    os.setpgid(0, 0)
    os.nice(limits.niceness)
    threading.Thread(target=_die_with_the_server, daemon=True).start()
    # The server adds up the whole family's memory, but a burst could come between two of its looks.
    ceilings = {resource.RLIMIT_DATA: 2 * limits.memory_bytes, resource.RLIMIT_FSIZE: limits.clone_bytes}
    for limit, value in {**ceilings, resource.RLIMIT_CORE: 0}.items():
        with suppress(ValueError):  # a lower limit is in force
            resource.setrlimit(limit, (value, value))
    with suppress(ConnectionError, EOFError):  # the server has died, and a traceback would break its log
        pipe.send_bytes(json.dumps({"result": function(argument, ask)}).encode())


def _die_with_the_server() -> None:
    """Or this job would still be writing when the next server starts it again."""
    server = multiprocessing.parent_process()
    assert server is not None
    server.join()
    Family(os.getpid()).kill()
