"""Combinatorial purged cross-validation (López de Prado 2018, chapter 12)."""

from collections.abc import Iterator
from itertools import combinations, pairwise
from math import comb
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.forecast.fitting.splits import Span, Split, dated_rows
from quantbag.timing import Ints

MAX_SPLITS = 100_000


class CombinatorialSplit(BaseCrossValidator):
    """A scikit-learn splitter that cuts the dates into groups, and tests on every choice of
    ``n_test`` of them.

    No training label overlaps a test label. It trains on later data too, so it shows spread, and is
    no backtest.

    Parameters
    ----------
    n_groups, n_test
        The runs of dates, of equal length but for the last, and how many of them each split tests
        on.
    horizon, fill
        The labels, as in a study. The purge follows from them: with the default fill, ``horizon``
        dates on each side.
    embargo
        Further dates left out after each test group: a count, or a share of them all.

    Notes
    -----
    Rows are dated by ``groups``, else by the index of ``X`` (time, or time and ticker), else by
    their order.

    Examples
    --------
    >>> import numpy as np, quantbag as qb
    >>> splitter = qb.CombinatorialSplit(n_groups=4, n_test=2, horizon=1)
    >>> next(splitter.split(np.zeros((12, 1))))
    (array([ 7,  8,  9, 10, 11]), array([0, 1, 2, 3, 4, 5]))
    >>> splitter.get_n_splits(), splitter.paths.tolist()
    (6, [[0, 0, 1, 2], [1, 3, 3, 4], [2, 4, 5, 5]])
    """

    def __init__(
        self,
        n_groups: int = 6,
        n_test: int = 2,
        horizon: int = 1,
        *,
        embargo: float = 0,
        fill: timing.Fill = "next_open",
    ) -> None:
        self.n_groups = n_groups
        self.n_test = n_test
        self.horizon = horizon
        self.embargo = embargo
        self.fill = fill

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Count the splits.

        Parameters
        ----------
        X, y, groups
            Ignored; scikit-learn passes them.

        Returns
        -------
        The number of ways to choose ``n_test`` of ``n_groups``.

        Examples
        --------
        >>> CombinatorialSplit(6, 2).get_n_splits()
        15
        """
        return len(self._choices())

    @property
    def paths(self) -> Ints:
        """Path x group: the split whose forecasts the path takes for that group.

        Each path covers every date once.
        """
        choices = self._choices()
        tested = [
            [split for split, own in enumerate(choices) if group in own]
            for group in range(self.n_groups)
        ]
        return np.array(tested).T

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Ints, Ints]]:
        """Make the splits.

        Parameters
        ----------
        X, groups
            The rows, and their dates if the index of ``X`` does not give them.
        y
            Ignored.

        Returns
        -------
        For each split, the positions of the training rows and of the test rows.

        Examples
        --------
        >>> [test.tolist() for _, test in CombinatorialSplit(3, 1).split([[0.0]] * 9)]
        [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
        """
        self._choices()
        decided, known = dated_rows(X, groups, self.fill, self.horizon)
        # The last labels of a ticker end after the rows that are given.
        known = np.where(
            known < timing.NEVER, known, decided + self.horizon + timing.fill_lag(self.fill)
        )
        for split in self.spans(
            decided, known, self.groups_of(Span(0, int(decided.max(initial=0)) + 1))
        ):
            train = [
                timing.trainable(decided, known, end, end - first) for first, end in split.train
            ]
            test = [(decided >= first) & (decided < end) for first, end in split.test]
            if not np.any(train):
                raise StudyError(
                    f"horizon = {self.horizon} and embargo = {self.embargo} leave a split with no "
                    "training row. Use more dates, or lower them or n_test."
                )
            yield np.flatnonzero(np.any(train, axis=0)), np.flatnonzero(np.any(test, axis=0))

    def groups_of(self, dates: Span) -> list[Span]:
        """The groups into which these numbered dates are cut.

        :meta private:
        """
        size = (dates.end - dates.first) // self.n_groups
        if not size:
            raise StudyError(
                f"{dates.end - dates.first} dates are too few for n_groups = {self.n_groups}. "
                "Lower it."
            )
        edges = [dates.first + size * group for group in range(self.n_groups)]
        return [Span(*pair) for pair in pairwise([*edges, dates.end])]

    def spans(self, decided: Ints, known: Ints, groups: list[Span]) -> list[Split]:
        """Each split as spans of dates.

        Training starts again once every label of a test group is known.

        :meta private:
        """
        embargo = int(self.embargo if self.embargo >= 1 else self.embargo * groups[-1].end)
        clear = [
            int(
                known[(decided >= first) & (decided < end) & (known < timing.NEVER)].max(
                    initial=end
                )
            )
            + embargo
            for first, end in groups
        ]
        splits = []
        for own in self._choices():
            starts = np.maximum.accumulate([0, *(clear[group] for group in own)]).tolist()
            ends = [*(groups[group].first for group in own), timing.NEVER - 1]
            train = tuple(
                Span(first, end) for first, end in zip(starts, ends, strict=True) if first < end
            )
            splits.append(Split(train, tuple(groups[group] for group in own)))
        return splits

    def _choices(self) -> list[tuple[int, ...]]:
        counts = self.n_groups, self.n_test, self.horizon
        if (
            not all(isinstance(count, Integral) and count >= 1 for count in counts)
            or self.n_test >= self.n_groups
        ):
            raise StudyError(
                f"n_groups, n_test and horizon are {counts}. Give whole numbers from 1, with "
                "n_test under n_groups."
            )
        if not self.embargo >= 0:
            raise StudyError(
                f"embargo = {self.embargo} is a count or a share of the dates. Give 0 or more."
            )
        if self.n_groups > MAX_SPLITS or comb(self.n_groups, self.n_test) > MAX_SPLITS:
            raise StudyError(
                f"{self.n_test} of {self.n_groups} groups make over {MAX_SPLITS:,} splits. Lower "
                "them."
            )
        return list(combinations(range(self.n_groups), self.n_test))
