"""Errors that a user can mend. Each message names the place, the value and the remedy."""


class QuantbagError(Exception):
    """The base of every error that a user can mend; ``exit_status`` is what the command line returns for it."""

    exit_status = 2


class DataError(QuantbagError):
    """Prices or weights that cannot be read, or that would make a result wrong."""


class StudyError(QuantbagError):
    """A setting that is unknown, out of range or at odds with the prices."""


class LookAheadError(StudyError):
    """A user's feature or rule whose past values change when later prices are removed."""


class StorageError(QuantbagError):
    """A file that cannot be written, is not ours to replace, or comes from a newer release."""


class TryAgainError(QuantbagError):
    """A source that is unreachable or stale, or a workspace that is busy."""

    exit_status = 75
