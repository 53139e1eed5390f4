"""The unit of work: one fit, with its forecasts or its curve.

A job gives the same numbers wherever it runs.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quantbag.errors import QuantbagError, StudyError
from quantbag.forecast.dataset import Dataset
from quantbag.forecast.fitting import large, scoring, shrinkage
from quantbag.forecast.fitting.output import Block, Curve, Disagreement, Drawing, Fit, MemberSpread
from quantbag.forecast.fitting.splits import LEAST_TRAINING_ROWS, Split, WalkForward
from quantbag.forecast.fitting.threads import in_threads
from quantbag.forecast.models import abilities
from quantbag.forecast.models.adapter import FittedModel
from quantbag.forecast.models.learners import Learner
from quantbag.timing import Floats, Ints

CURVE_ROWS = 2**17
"""The most training rows, and the most test rows, on which a curve's errors are measured."""


@dataclass(frozen=True)
class Job:
    model: str
    learner: Learner
    group: str
    """The ticker whose rows it reads, or the pool."""
    split: Split
    seed: int
    fold: int = 0
    """The fold of the curves that it scores, from 1; 0 for none."""
    forecasts: bool = True
    """A job that neither forecasts nor scores a fold is a pilot: see ``shrinkage``."""
    unfinished: bool = False
    """Its block of forecasts may yet grow, so its trees are worth keeping."""

    def train(self, data: Dataset) -> Dataset:
        return self.split.training_rows(data)

    def test(self, data: Dataset) -> Dataset:
        return self.split.test_rows(data) if self.forecasts else self.split.scored_rows(data)

    def size(self, data: Dataset) -> int:
        """Its training rows, before the purge."""
        return sum(int(end - first) for first, end in data.row.searchsorted(self.split.train))


def plan(
    learners: Mapping[str, Learner],
    datasets: Mapping[str, Dataset],
    walk: WalkForward,
    ready: Mapping[str, int],
    times: Ints,
) -> list[Job]:
    """Every fit, in order of time.

    A group is first fitted at the first refit on or after its ``ready`` row.
    """
    splits = [(block, 0) for block in walk.blocks]
    splits += [(fold, number) for number, fold in enumerate(walk.folds, 1)]
    splits.sort(key=lambda pair: (pair[0].test, pair[1]))
    known_rows = {group: np.sort(data.known[~np.isnan(data.y)]) for group, data in datasets.items()}
    jobs: dict[tuple[str, str, int, int], Job] = {}
    for split, fold in splits:
        fit_row = split.first_test_row
        is_last = split.test[-1].end == walk.n_bars
        time = int(times[fit_row])
        seeds = {model: learner.seed_for(time) for model, learner in learners.items()}
        for group, data in datasets.items():
            if fit_row < ready[group] or not _can_train(split, data, known_rows[group]):
                continue
            if not len(split.scored_rows(data) if fold else split.test_rows(data)):
                continue
            for model, learner in learners.items():
                block = (model, group, fit_row, 0)
                if not fold:
                    jobs[block] = Job(
                        model, learner, group, split, seeds[model], unfinished=is_last
                    )
                elif is_last and learner.has_one_size:
                    # A hold-out's one fit both forecasts and is scored.
                    jobs[block] = replace(jobs[block], fold=fold)
                else:
                    scored = Job(model, learner, group, split, seeds[model], fold, forecasts=False)
                    jobs[model, group, fit_row, fold] = scored
    return list(jobs.values())


def _can_train(split: Split, data: Dataset, known_rows: Ints) -> bool:
    """Whether a split has enough training rows. ``known_rows`` are the labels', sorted."""
    n_known = known_rows.searchsorted(split.first_test_row, "right")
    # A quick bound, which is too low where rows from before the window have no label.
    at_least = int(n_known - data.row.searchsorted(split.train[0].first))
    return at_least >= LEAST_TRAINING_ROWS or len(split.training_rows(data)) >= LEAST_TRAINING_ROWS


def run_job(job: Job, data: Dataset, earlier: Fit | None = None) -> Fit:
    """Do a job on its group's rows.

    ``earlier`` is this fit from when it had fewer test rows. Its trees predict, with no new fit.
    """
    try:
        return _extend(job, data, earlier) if earlier else _fit(job, data)
    except QuantbagError:
        raise
    except (Exception, SystemExit) as error:
        raise StudyError(
            f"Model {job.model!r} failed on {job.group}: {type(error).__name__}: {error}"
        ) from error


def refit(job: Job, data: Dataset, choice: Ints) -> FittedModel:
    """The model of a finished job, fitted again from its seed."""
    return FittedModel.fit(job.learner, chosen(job.learner, choice), job.seed, job.train(data))


def chosen(learner: Learner, choice: Sequence[int] | Ints) -> dict[str, Any]:
    """The tuned parameters that a block's ``choice`` stands for."""
    candidate, size = choice
    return learner.candidates[candidate] | ({"n_estimators": int(size)} if size else {})


def _fit(job: Job, data: Dataset) -> Fit:
    train = job.train(data)
    learner = job.learner
    if not (job.forecasts or job.fold):
        return Fit(errors=shrinkage.pilot_errors(learner, job.seed, train, job.test(data)))
    choice = np.array(scoring.choose(learner, job.seed, train))
    params = chosen(learner, choice)
    curve_params = _for_curves(learner, params, train) if job.fold else {}
    model = FittedModel.fit(learner, params | curve_params, job.seed, train)
    fit = Fit()
    if job.fold:
        curve, spread = _curve(job, model, params, train, job.split.scored_rows(data))
        fit = replace(fit, curve=curve, spread=spread)
    if job.forecasts:
        forecast, disagreement = _forecasts(model, job.test(data), job.learner.threads)
        importances = abilities.importances(model.estimator)
        block = Block(forecast, float(train.y.mean()), choice, *importances)
        fit = replace(fit, block=block, disagreement=disagreement)
    if job.unfinished and abilities.can_be_drawn(model.estimator):
        fit = replace(fit, drawing=Drawing(json.dumps(model.estimator.top_levels()).encode()))
    return replace(fit, trees=model.to_arrays() or None) if job.unfinished and not job.fold else fit


def _extend(job: Job, data: Dataset, earlier: Fit) -> Fit:
    assert earlier.block and earlier.trees
    model = FittedModel.restore(
        job.learner, chosen(job.learner, earlier.block.choice), earlier.trees
    )
    forecast, disagreement = _forecasts(model, job.test(data), job.learner.threads)
    fit = replace(
        earlier, block=replace(earlier.block, forecast=forecast), disagreement=disagreement
    )
    return fit if job.unfinished else replace(fit, trees=None, drawing=None)


def _forecasts(
    model: FittedModel, test: Dataset, threads: int
) -> tuple[Floats, Disagreement | None]:
    def of_chunk(first: int) -> Floats:
        chunk = test[first : first + scoring.CHUNK_ROWS]
        forecast = model.predict(chunk.X)
        if not np.isfinite(forecast).all():
            raise ValueError(
                "it forecast NaN or infinity. Make it return a finite number for every row."
            )
        _check_row_by_row(model, chunk, forecast)
        spread = scoring.disagreement(model, chunk, forecast)
        return np.array([forecast, *(vars(spread).values() if spread else ())])

    threads = threads if abilities.is_tree_ensemble(model.estimator) else 1
    chunks = in_threads(of_chunk, range(0, len(test), scoring.CHUNK_ROWS), threads)
    forecast, *spread = np.hstack(chunks)
    return forecast, Disagreement(*spread) if spread else None


def _check_row_by_row(model: FittedModel, test: Dataset, forecast: Floats) -> None:
    """Refuse a model that reads the later rows of a block, which is predicted in one call."""
    if abilities.is_tree_ensemble(model.estimator):  # Ours read one row at a time.
        return
    alone = model.predict(test.X[test.row == test.row[0]])
    tolerance = 1e-4 * np.abs(forecast).max() + 1e-12
    if not np.allclose(alone, forecast[: len(alone)], rtol=0, atol=tolerance):
        raise ValueError(
            "it sees ahead: its forecast for a date changes when later rows are predicted with "
            "it. Learn any scaling or smoothing in fit, as StandardScaler does, and seed any "
            "randomness."
        )


def _for_curves(learner: Learner, params: dict[str, Any], train: Dataset) -> dict[str, Any]:
    """The parameters by which a fit for the curves differs from one that forecasts."""
    changes: dict[str, Any] = {"n_estimators": learner.curve_size} if learner.curve_size else {}
    settings = learner.estimator.get_params(deep=False) | params
    # On a large set, to score every row out of bag would take far longer than the fit.
    if abilities.can_score_out_of_bag(settings) and not large.is_binned(learner, len(train)):
        changes["oob_score"] = True
    return changes


def _curve(
    job: Job, model: FittedModel, params: dict[str, Any], train: Dataset, test: Dataset
) -> tuple[Curve, MemberSpread | None]:
    """Score a fold at each ensemble size. A model that cannot be staged gives one point."""
    learner = job.learner
    trading_size = params.get("n_estimators", getattr(learner.estimator, "n_estimators", 1))
    largest = learner.curve_size or model.n_stages or 1
    sizes = scoring.curve_sizes(largest) if model.n_stages else np.array([largest])
    seen = train.sampled(CURVE_ROWS)
    unseen = test.sampled(CURVE_ROWS)
    train_mse, train_error = scoring.staged_errors(model, seen, sizes)
    test_mse, test_error = scoring.staged_errors(model, unseen, sizes)
    mean = train.y.mean()
    cluster = scoring.clusters(train)
    size = trading_size if learner.curve_size else largest
    alone, together = scoring.permutation_importance(model, test, cluster, size, job.seed)
    curve = Curve(
        n_estimators=sizes,
        train_mse=train_mse,
        test_mse=test_mse,
        baseline_mse=float(np.mean((unseen.y - mean) ** 2)),
        train_baseline_mse=float(np.mean((seen.y - mean) ** 2)),
        train_rows=len(train),
        test_rows=len(test),
        train_span=train.row[[0, -1]],
        permutation=alone,
        cluster=cluster,
        cluster_permutation=together,
    )
    if "oob_score" in _for_curves(learner, params, train):
        curve = replace(curve, oob_score=getattr(model.estimator, "oob_score_", np.nan))
    if learner.probabilities:
        baseline_error = float(np.mean((mean > 0.5) != unseen.y))
        curve = replace(
            curve, train_error=train_error, test_error=test_error, baseline_error=baseline_error
        )
    return curve, scoring.member_spread(model, test, sizes)
