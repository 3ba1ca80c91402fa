"""The exceptions that the package raises."""


class Error(Exception):
    """A failure of vkc. The message names the cause and the remedy."""


class CancelledError(Error):
    """`Model.cancel` stopped the run."""


class ContextFullError(Error):
    """A conversation has no room for more tokens."""
