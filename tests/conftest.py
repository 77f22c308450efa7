import gc
import multiprocessing

import pytest

gc.set_threshold(200_000)  # as the command and its jobs do
multiprocessing.set_forkserver_preload(["bot.jobs.preloaded"])  # whichever test starts the first job


def pytest_collection_modifyitems(items):
    """The shared server costs time even while it is idle, so its tests come together at the end."""
    items.sort(key=lambda item: "shared_server" in item.fixturenames)
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _plain_environment(tmp_path_factory):
    """No test sees the developer's token, server, cache or colour preferences."""
    with pytest.MonkeyPatch.context() as patch:
        for name in (
            "GITHUB_TOKEN",
            "GH_TOKEN",
            "INT64BOT_API_URL",
            "GITHUB_API_URL",
            "NO_COLOR",
            "FORCE_COLOR",
        ):
            patch.delenv(name, raising=False)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
