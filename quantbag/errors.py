"""Errors that a user can mend. Each message names the place, the value and the remedy."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager


class QuantbagError(Exception):
    """The base of every error that a user can mend; ``exit_status`` is what the command line
    returns for it.

    Parameters
    ----------
    message
        The place, the value and the remedy.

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
    """Prices or weights that cannot be read, or that would make a result wrong.

    Parameters
    ----------
    message
        The place, the value and the remedy.

    Examples
    --------
    >>> DataError("No such file.").exit_status
    2
    """


class StudyError(QuantbagError):
    """A setting that is unknown, out of range or at odds with the prices.

    Parameters
    ----------
    message
        The place, the value and the remedy.

    Examples
    --------
    >>> isinstance(StudyError("Mend this."), QuantbagError)
    True
    """


class LookAheadError(StudyError):
    """A user's feature or rule whose past values change when later prices are removed.

    Parameters
    ----------
    message
        The place, the value and the remedy.

    Examples
    --------
    >>> isinstance(LookAheadError("Mend this."), QuantbagError)
    True
    """


class StorageError(QuantbagError):
    """A file that cannot be written, is not ours to replace, or comes from a newer release.

    Parameters
    ----------
    message
        The place, the value and the remedy.

    Examples
    --------
    >>> isinstance(StorageError("Mend this."), QuantbagError)
    True
    """


class TryAgainError(QuantbagError):
    """A source that is unreachable or stale, or a workspace that is busy.

    Parameters
    ----------
    message
        What is awaited.

    Examples
    --------
    >>> TryAgainError("The workspace is busy.").exit_status
    75
    """

    exit_status = 75


@contextmanager
def refusing_exits() -> Iterator[None]:
    """``sys.exit()`` in a user's function would end a command with its work undone, and with the
    status of success.
    """
    try:
        yield
    except SystemExit as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise StudyError(
            f"{place.name} called sys.exit({'' if error.code is None else repr(error.code)}) at "
            f"line {place.lineno} of {place.filename}, before the work was done. Have it return "
            "its values, or raise an exception."
        ) from error
