import json
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from bot.errors import UserError
from bot.evidence.sandbox import Limits, run


def python(code, env=None, **limits):
    return run([sys.executable, "-S", "-c", code], Limits(**{"seconds": 60, **limits}), env=env)


def has_ended(pid):
    with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            process.wait(2)
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def test_gives_the_status_and_both_streams():
    outcome = python("import sys; print('out'); sys.exit('err')")
    assert (outcome.stdout, outcome.stderr, outcome.ok) == ("out\n", "err\n", False)
    assert outcome.ending == "exited with status 1"


def test_the_child_gets_no_credentials_and_an_empty_home(monkeypatch):
    for name in ("GITHUB_TOKEN", "INT64BOT_WEBHOOK_SECRET", "SSH_AUTH_SOCK", "HTTPS_PROXY", "ANY_NEW_KEY"):
        monkeypatch.setenv(name, "hush")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    code = "import os, json; print(json.dumps([dict(os.environ), os.listdir(os.environ['HOME'])]))"
    outcome = python(code, env={"ADDED": "1"})
    seen, files = json.loads(outcome.stdout)
    assert outcome.ok and "hush" not in outcome.stdout
    assert (seen["CUDA_VISIBLE_DEVICES"], seen["ADDED"], files) == ("3", "1", [])
    assert not Path(seen["HOME"]).exists()


def test_time_is_limited():
    outcome = python("import time; time.sleep(60)", seconds=0.3)
    assert (outcome.exceeded, outcome.ending) == ("time", "took more than 0.3 s")


def test_resident_memory_is_limited_but_address_space_is_not():
    reserve = "import mmap, time; m = mmap.mmap(-1, 2**30, mmap.MAP_PRIVATE); time.sleep(0.6)"
    assert python(reserve, memory_bytes=2**25).ok
    in_a_grandchild = "import os, time\nif not os.fork(): b = b'x' * 2**26\ntime.sleep(60)"
    assert python(in_a_grandchild, memory_bytes=2**25).exceeded == "memory"


def test_only_the_end_of_long_output_is_kept():
    assert python("print('x' * 500_000 + 'end')", output_bytes=8).stdout == "xxxxend\n"


def test_endless_output_counts_as_memory():
    assert python("while True: print('x' * 10_000)", memory_bytes=2**25).exceeded == "memory"


def test_what_the_child_leaves_running_is_ended():
    outcome = python("import os, time\nif pid := os.fork(): print(pid)\nelse: time.sleep(60)")
    assert outcome.ok and has_ended(int(outcome.stdout))


def test_a_descendant_in_a_session_of_its_own_is_ended():
    code = "import os, time\nif not os.fork(): os.setsid(); print(os.getpid(), flush=True)\ntime.sleep(60)"
    assert has_ended(int(python(code, seconds=1.5).stdout))


def test_a_missing_program_is_a_clear_error(tmp_path):
    with pytest.raises(UserError, match=r"cannot run .*absent: No such file"):
        run([tmp_path / "absent"], Limits())
