import pytest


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
