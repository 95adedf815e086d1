"""The two ways tracedsl declines to compile: an error for code, a warning for an unusual call."""


class TraceError(Exception):
    """The function's code cannot be compiled. The message names the user's line and the way out."""

    __module__ = "tracedsl"


class FallbackWarning(UserWarning):
    """An unusual call of good code ran undecorated. The message says why."""

    __module__ = "tracedsl"
