"""Counts what phone GPUs' compilers make of a model. docs/phones.md explains the method."""


class Error(Exception):
    """What the user is told, with no traceback."""
