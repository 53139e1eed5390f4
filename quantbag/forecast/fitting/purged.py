"""Purged folds as a scikit-learn splitter."""

from collections.abc import Iterator
from typing import Any

from sklearn.model_selection import BaseCrossValidator

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.forecast.fitting.splits import dated_rows, purged_folds
from quantbag.timing import Ints


class PurgedSplit(BaseCrossValidator):
    """A scikit-learn splitter in which a fold trains only on labels that are known at its first
    decision.

    Rows are dated by ``groups``, else by the index of ``X`` (time, or time and ticker), else by
    their order. All the rows of a date fall on one side.

    Parameters
    ----------
    n_splits
        The number of folds.
    horizon, fill
        The labels, as in a study. The purge follows from them.
    window
        Train on only this many of the latest dates.
    min_train
        The dates before the first test fold; by default as many as a fold has.

    Examples
    --------
    >>> import quantbag as qb
    >>> next(qb.PurgedSplit(1, horizon=2).split([[0.0]] * 10))
    (array([0, 1, 2]), array([5, 6, 7, 8, 9]))
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        horizon: int = 1,
        fill: timing.Fill = "next_open",
        window: int | None = None,
        min_train: int | None = None,
    ) -> None:
        self.n_splits = n_splits
        self.horizon = horizon
        self.fill = fill
        self.window = window
        self.min_train = min_train

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Count the folds.

        Parameters
        ----------
        X, y, groups
            Ignored; scikit-learn passes them.

        Returns
        -------
        ``n_splits``.

        Examples
        --------
        >>> PurgedSplit(4).get_n_splits()
        4
        """
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Ints, Ints]]:
        """Make the folds, in order of time.

        Parameters
        ----------
        X, groups
            The rows, and their dates if the index of ``X`` does not give them.
        y
            Ignored.

        Returns
        -------
        For each fold, the positions of the training rows and of the test rows.

        Examples
        --------
        >>> [test.tolist() for _, test in PurgedSplit(2).split([[0.0]] * 9)]
        [[3, 4, 5], [6, 7, 8]]
        """
        if self.n_splits < 1 or self.horizon < 1:
            raise StudyError(
                f"n_splits = {self.n_splits} and horizon = {self.horizon} must both be at least 1."
            )
        decided, known = dated_rows(X, groups, self.fill, self.horizon)
        return purged_folds(decided, known, self.n_splits, self.min_train, self.window)
