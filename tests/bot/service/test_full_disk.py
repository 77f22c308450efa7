from pathlib import Path

import pytest
import requests

from tests.support.disk import can_mount, full, with_disk
from tests.support.github.kernels import faulty
from tests.support.service.process import Server, until
from tests.support.service.world import World


def test_a_full_disk_shows_in_the_health_and_loses_nothing(github, tmp_path):
    if not can_mount(tmp_path / "probe"):
        pytest.skip("`unshare` cannot mount a tmpfs here")
    server = Server(github, tmp_path, forked=False, takeover_seconds=6)
    server.command = with_disk(server.data, 32, server.command)
    server.may_log_tracebacks = True  # DBOS does

    def get(path):
        reply = requests.get(server.url + path)
        return reply.status_code, reply.json()["status"]

    with server:
        world = World(server)
        repository = world.installed({"README.md": ""})
        pull = world.propose(repository, {"README.md": "Hello\n"})
        gate = github.hold("GET .*/permission")
        world.comment(pull, "/int64bot help", wait=False)
        assert gate.reached.wait(60)
        world.comment(pull, "/int64bot help", wait=False)  # only the queue knows of it
        with full(Path(f"/proc/{server.process.pid}/root{server.data}")) as fill:
            until(lambda: get("/healthz") == (503, "cannot store"), "the health to say so")
            assert get("/livez") == (200, "ok")
            repository.commit({"a.py": faulty("a")})
            assert server.deliver("push", world.push_event(repository)) == "not_stored"
            with gate:
                pass
            until(lambda: fill() or server.logged("job lost"), "the job to fail")
        until(lambda: get("/healthz") == (200, "ok"), "the health to return")
        until(lambda: len(repository.pulls) == 2, "the refused push to be made up for")
        until(lambda: not server.metric("int64bot_queued_jobs"), "the jobs to end")
        assert len(world.answers(pull)) == 2 and server.logged("lost jobs put back")
