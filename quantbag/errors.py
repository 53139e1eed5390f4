"""Errors that a user can mend. Each message names the place, the value and the remedy."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager


class QuantbagError(Exception):
    """The base of every error that a user can mend. The command line returns its ``exit_status``.

    Examples
    --------
    >>> import quantbag as qb
    >>> try:
    ...     qb.Study(lagz=3)
    ... except qb.QuantbagError as error:
    ...     print(error.exit_status, error)
    2 unknown key 'lagz'. Did you mean 'lags'?
    """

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


@contextmanager
def refusing_exits() -> Iterator[None]:
    """Turn a ``sys.exit()`` in a user's function into an error.

    It would otherwise end a command with its work undone, and with the status of success.
    """
    try:
        yield
    except SystemExit as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        argument = "" if error.code is None else repr(error.code)
        raise StudyError(
            f"{place.name} called sys.exit({argument}) at "
            f"line {place.lineno} of {place.filename}, before the work was done. Have it return "
            "its values, or raise an exception."
        ) from error
