"""The error that a person can do something about."""


class UserError(Exception):
    """Bad input, or a failure outside the program. The CLI prints it as one line and exits with 2."""


class Outdated(UserError):
    """The repository changed during the run, which must start again."""
