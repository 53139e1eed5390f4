"""The paths of combinatorial purged cross-validation.

The tested span is traded again, from fits on other parts of it. Those fits see later data, so a
path is no backtest and no trial. Their spread shows what the order of history did.

References
----------
López de Prado (2018), "Advances in Financial Machine Learning", chapter 12.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from math import comb
from pathlib import Path
from typing import Any

import numpy as np

from quantbag import forecast as fc
from quantbag.forecast import lazy
from quantbag.forecast.fitting.splits import LEAST_TRAINING_ROWS, Span, Split
from quantbag.forecast.prediction import ARRAYS
from quantbag.study.backtest import Backtest
from quantbag.study.blending import blended
from quantbag.study.forecasting import GroupedRows, combination, neutralised, sharing_features
from quantbag.study.run import Run
from quantbag.workspace.fits import FitCache

N_GROUPS = 6
N_TEST = 2
EMBARGO = 0.01
N_PATHS = comb(N_GROUPS - 1, N_TEST - 1)


def has_paths(run: Run) -> bool:
    """Whether a run has paths. A formula has no fits, and a group must be longer than a label."""
    least_bars = N_GROUPS * (run.spec.horizon + 2)
    return bool(run.forecasting.learners) and len(run.backtest.index) >= least_bars


def path_backtests(run: Run, root: Path | None) -> Iterator[Backtest]:
    """Trade each path.

    The bars before the study's first forecast are always trained on, so every path covers the
    study's own dates.
    """
    spec = run.spec
    market = run.market
    recorded = run.backtest.predictions
    learners = run.forecasting.learners
    n_bars = len(run.prices)
    labels = recorded[next(iter(learners))].labels
    splitter = lazy.CombinatorialSplit(N_GROUPS, N_TEST, spec.horizon, embargo=EMBARGO)
    groups = splitter.groups_of(Span(n_bars - len(run.backtest.index), n_bars))
    decision_rows = np.broadcast_to(np.arange(n_bars)[:, None], labels.known.shape)
    splits = splitter.spans(decision_rows, labels.known, groups)
    paths: list[dict[str, fc.Prediction]] = [dict(recorded) for _ in splitter.paths]
    for features, sharing in sharing_features(spec, learners).items():
        cache = FitCache(root, spec.cache_mb * 10**6)
        rows = GroupedRows.of(spec, market, labels, features, cache)
        jobs = list(_jobs(rows, sharing, splits))
        with closing(cache):
            fits, _ = rows.fit(spec, jobs, cache, None, warn=False)
        for name in sharing:
            fits_by_split: dict[Split, list[tuple[fc.Job, fc.Fit]]] = {s: [] for s in splits}
            for job, fit in fits:
                if job.model == name:
                    fits_by_split[job.split].append((job, fit))
            for path, numbers in zip(paths, splitter.paths, strict=True):
                pieces = (
                    fc.gather(
                        run.prices, labels, rows.data, rows.places, fits_by_split[splits[number]]
                    )
                    for number in numbers
                )
                path[name] = _joined(recorded[name], pieces, groups)
    for path in paths:
        for model in spec.models:
            if model.combines:
                path[model.name] = combination(spec, model, path)
        path.update(neutralised(spec, market, path))
        for model in spec.models:
            if model.blends:
                path[model.name] = blended(spec, model, market, path, groups[0].first)
        yield replace(run.backtest, predictions=path)


def _jobs(
    rows: GroupedRows, learners: Mapping[str, fc.Learner], splits: Sequence[Split]
) -> Iterator[fc.Job]:
    """A job for each learner, split and group of rows that has enough to train on and to test."""
    for number, split in enumerate(splits):
        for group, data in rows.datasets.items():
            if len(split.test_rows(data)) and len(split.training_rows(data)) >= LEAST_TRAINING_ROWS:
                for name, learner in learners.items():
                    yield fc.Job(name, learner, group, split, learner.seed_for(number))


def _joined(
    recorded: fc.Prediction, pieces: Iterator[fc.Prediction], groups: Sequence[Span]
) -> fc.Prediction:
    """Each piece's forecasts in its own group, on the cells that the study forecast."""
    parts = [
        piece[slice(*piece.row.searchsorted(group))]
        for piece, group in zip(pieces, groups, strict=True)
    ]
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in ARRAYS
    }
    whole = replace(recorded, **arrays)
    return whole[np.isin(whole.cells, recorded.cells, assume_unique=True)]
