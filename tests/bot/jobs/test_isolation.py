import sys
import threading

import psutil
import pytest

from bot.jobs.environment import MIB, Limits
from bot.jobs.isolation import Interrupted, OverLimit, run_isolated
from tests.support.service import children
from tests.support.service.process import has_ended, until


def run(function, argument=None, answer=lambda question: None, stop=None, **limits):
    return run_isolated(function, argument, Limits(**limits), answer, stop or threading.Event())


def test_a_child_can_ask_and_return():
    assert run(children.ask_back, "token", str.upper) == "TOKEN"


def test_a_job_that_is_stopped_takes_its_own_children_with_it():
    started, stop = [], threading.Event()

    def answer(pid):
        started.append(psutil.Process(pid))
        stop.set()

    with pytest.raises(Interrupted):
        run(children.hang_with_a_grandchild, answer=answer, stop=stop)
    until(lambda: has_ended(started[0]))


def test_time_is_limited():
    with pytest.raises(OverLimit, match="more than 1 s"):
        run(children.hoard, 0, seconds=1)


def test_memory_is_limited():
    with pytest.raises(OverLimit, match="more than 300 MiB of memory"):
        run(children.hoard, 320 * MIB, memory_bytes=300 * MIB, seconds=120)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts mappings towards RLIMIT_DATA")
def test_a_burst_of_memory_is_refused_by_the_system():
    assert run(children.grab, 1000 * MIB, memory_bytes=300 * MIB) == "refused"
