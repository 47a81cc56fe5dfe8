"""The errors that users are meant to see."""

CONTINUES = "Nothing was changed, and the same command continues from the finished parts."


class InputError(ValueError):
    """Bad input or usage. The message names the file, the cause and the remedy."""


class WorkLostError(RuntimeError):
    """A scheduler or worker went away. Nothing was changed, and the same command continues."""
