"""Jobs that misbehave. They are here so that a child process can import them."""

import subprocess
import threading


def ask_back(argument, ask):
    return ask(argument)


def hang_with_a_grandchild(argument, ask):
    ask(subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
    threading.Event().wait()


def hoard(size, ask):
    kept = b"x" * size
    threading.Event().wait()
    return kept


def grab(size, ask):
    try:
        return len(b"x" * size)
    except MemoryError:
        return "refused"
