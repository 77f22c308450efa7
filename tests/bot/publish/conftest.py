from tests.support.pr_command import github, nobody_at_home, pr, upstream, waits  # noqa: F401
