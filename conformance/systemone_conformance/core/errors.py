"""The error that the command line prints as one line."""


class CannotRun(Exception):
    """The run cannot go on (exit status 2). The message names the cause and the cure."""
