"""The errors that a command reports in one message, with no traceback."""


class InputError(ValueError):
    """A setting or file is unusable. The message names the cause and the fix."""


class RunError(RuntimeError):
    """Some runs of a sweep failed. The others are stored."""
