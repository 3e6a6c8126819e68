"""The one kind of failure that the lab expects."""


class LabError(Exception):
    """A failure to show to the user without a traceback."""
