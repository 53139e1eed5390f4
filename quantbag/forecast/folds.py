"""Purged splits by date: when models are refitted, the folds of the curves, and a scikit-learn splitter."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.timing import Ints


@dataclass(frozen=True)
class Schedule:
    """The walk through the panel's rows. A block is (the row of its fit, the row after its last decision)."""

    n_bars: int
    first: int
    every: int
    window: int | None
    n_folds: int

    @property
    def blocks(self) -> list[tuple[int, int]]:
        return list(pairwise([*timing.refit_rows(self.n_bars, self.first, self.every).tolist(), self.n_bars]))

    @property
    def folds(self) -> list[tuple[int, int]]:
        """Runs of finished blocks, so that folds move only when a refit is due; the unfinished one if none is."""
        finished = np.array(self.blocks[:-1] or self.blocks)
        runs = np.array_split(finished, min(self.n_folds, len(finished)))
        return [(int(run[0, 0]), int(run[-1, 1])) for run in runs]


def purged_folds(
    decided: Ints, known: Ints, n_splits: int, first: int | None = None, window: int | None = None
) -> Iterator[tuple[Ints, Ints]]:
    """Train and test positions for equal runs of dates, after the ``first`` dates (by default, one run's worth)."""
    dates = np.unique(decided)
    for run in np.array_split(dates[len(dates) // (n_splits + 1) if first is None else first :], n_splits):
        train = np.flatnonzero(timing.trainable(decided, known, run[0], window)) if len(run) else run
        if not len(train):
            raise StudyError(
                f"{len(dates)} dates are too few for {n_splits} purged folds. Use more bars or a shorter horizon."
            )
        yield train, np.flatnonzero((decided >= run[0]) & (decided <= run[-1]))


class PurgedSplit(BaseCrossValidator):
    """Time-series cross-validation in which a fold trains only on labels known at its first decision.

    Rows are dated by ``groups``, else by the index of ``X`` (time, or time and ticker), else by their order. All the
    rows of a date fall on one side. ``horizon`` and ``fill`` describe the labels; ``window`` makes the training set
    roll over that many dates, and ``min_train`` is the number of dates before the first test fold.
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
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Ints, Ints]]:
        if self.n_splits < 1 or self.horizon < 1:
            raise StudyError(f"n_splits = {self.n_splits} and horizon = {self.horizon} must both be at least 1.")
        keys = X.index.to_frame(index=False) if hasattr(X, "iloc") else pd.DataFrame(index=range(np.shape(X)[0]))
        times = keys.select_dtypes(["datetime", "datetimetz"])
        if groups is None:
            groups = times.iloc[:, 0] if times.shape[1] else keys.index
        decided = pd.factorize(pd.Index(groups), sort=True)[0]
        tickers = keys.drop(columns=times.columns).iloc[:, -1] if keys.shape[1] > 1 else np.zeros(len(keys))
        column = pd.factorize(tickers)[0]
        bars = np.full((decided.max(initial=0) + 1, column.max(initial=0) + 1), np.nan)
        bars[decided, column] = 1
        known = timing.label_returns(bars, self.fill, self.horizon)[1][decided, column]
        return purged_folds(decided, known, self.n_splits, self.min_train, self.window)
