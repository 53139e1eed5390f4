"""Purged splits by date: when models are refitted, and the folds of the curves."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.forecast.dataset import Dataset
from quantbag.timing import Bools, Ints

LEAST_TRAINING_ROWS = 10


class Span(NamedTuple):
    """Rows of the calendar, from ``first`` up to but not including ``end``."""

    first: int
    end: int


@dataclass(frozen=True)
class Split:
    """Any training and test rows, as spans in order of time.

    The purge is one rule: a training row counts only if its label is known by the end of its own
    span.
    """

    train: tuple[Span, ...]
    test: tuple[Span, ...]

    @property
    def first_test_row(self) -> int:
        """In a walk forward, the row at whose close the model is fitted."""
        return self.test[0].first

    def training_rows(self, data: Dataset) -> Dataset:
        def usable(rows: Dataset, span: Span) -> Bools:
            return timing.trainable(
                rows.row, rows.known, span.end, span.end - span.first
            ) & ~np.isnan(rows.y)

        return _select(data, self.train, usable)

    def test_rows(self, data: Dataset) -> Dataset:
        return _select(data, self.test, lambda rows, _: np.ones(len(rows), bool))

    def scored_rows(self, data: Dataset) -> Dataset:
        """The test rows whose labels are known by the end of their span, so that later bars never
        change a score.
        """
        return _select(
            data, self.test, lambda rows, span: (rows.known <= span.end) & ~np.isnan(rows.y)
        )


def _select(
    data: Dataset, spans: Sequence[Span], keep: Callable[[Dataset, Span], Bools]
) -> Dataset:
    """The kept rows of these spans: a view where they are adjacent, as they nearly always are."""
    places = np.concatenate(
        [
            data.row.searchsorted(span.first) + np.flatnonzero(keep(data.between(*span), span))
            for span in spans
        ]
    )
    adjacent = len(places) and places[-1] - places[0] + 1 == len(places)
    return data[places[0] : places[-1] + 1] if adjacent else data[places]


@dataclass(frozen=True)
class WalkForward:
    """Refits at row ``first`` and then ``every`` so many rows, each on the last ``window`` rows or
    on all.
    """

    n_bars: int
    first: int
    every: int
    window: int | None
    n_folds: int

    @property
    def blocks(self) -> list[Split]:
        """A split for each refit, tested up to the next."""
        rows = [*timing.refit_rows(self.n_bars, self.first, self.every).tolist(), self.n_bars]
        return [self.split(first, end) for first, end in pairwise(rows)]

    @property
    def folds(self) -> list[Split]:
        """The splits of the error curves.

        They share out the finished blocks, so they move only when a refit is due.

        While no block has finished, the first one is the only fold.
        """
        finished = np.array([block.test[0] for block in self.blocks[:-1] or self.blocks])
        runs = np.array_split(finished, min(self.n_folds, len(finished))) if self.n_folds else []
        return [self.split(int(run[0, 0]), int(run[-1, 1])) for run in runs]

    def split(self, first: int, end: int) -> Split:
        """A fit at row ``first``, tested up to ``end``."""
        oldest = 0 if self.window is None else max(first - self.window, 0)
        return Split((Span(oldest, first),), (Span(first, end),))


def purged_folds(
    decided: Ints, known: Ints, n_splits: int, first: int | None = None, window: int | None = None
) -> Iterator[tuple[Ints, Ints]]:
    """Train and test positions for equal runs of dates, after the ``first`` dates (by default, one
    run's worth).
    """
    dates = np.unique(decided)
    for run in np.array_split(
        dates[len(dates) // (n_splits + 1) if first is None else first :], n_splits
    ):
        train = (
            np.flatnonzero(timing.trainable(decided, known, run[0], window)) if len(run) else run
        )
        if not len(train):
            raise StudyError(
                f"{len(dates)} dates are too few for {n_splits} purged folds. Use more bars or a "
                "shorter horizon."
            )
        yield train, np.flatnonzero((decided >= run[0]) & (decided <= run[-1]))


def dated_rows(X: Any, groups: Any, fill: timing.Fill, horizon: int) -> tuple[Ints, Ints]:
    """The number of each row's date, and of the date by which its label is known, on its ticker's
    own bars.
    """
    keys = (
        X.index.to_frame(index=False)
        if hasattr(X, "iloc")
        else pd.DataFrame(index=range(np.shape(X)[0]))
    )
    times = keys.select_dtypes(["datetime", "datetimetz"])
    if groups is None:
        groups = times.iloc[:, 0] if times.shape[1] else keys.index
    decided = pd.factorize(pd.Index(groups), sort=True)[0]
    tickers = (
        keys.drop(columns=times.columns).iloc[:, -1] if keys.shape[1] > 1 else np.zeros(len(keys))
    )
    column = pd.factorize(tickers)[0]
    bars = np.full((decided.max(initial=0) + 1, column.max(initial=0) + 1), np.nan)
    bars[decided, column] = 1
    return decided, timing.label_returns(bars, fill, horizon)[1][decided, column]
