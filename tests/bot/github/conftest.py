from tests.support.pr_command import github, nobody_at_home, upstream, waits  # noqa: F401
