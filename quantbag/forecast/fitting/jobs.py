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
from quantbag.forecast.fitting import large, scoring
from quantbag.forecast.fitting.output import Block, Curve, Disagreement, Drawing, Fit, MemberSpread
from quantbag.forecast.fitting.splits import Split, WalkForward
from quantbag.forecast.fitting.threads import in_threads
from quantbag.forecast.models.adapter import FittedModel
from quantbag.forecast.models.learners import Learner
from quantbag.timing import Floats, Ints

LEAST_TRAINING_ROWS = 10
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
    """A job that neither forecasts nor scores a fold is a pilot, which tries every strength of
    shrinkage.
    """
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
    splits = [(block, 0) for block in walk.blocks] + [
        (fold, number) for number, fold in enumerate(walk.folds, 1)
    ]
    labelled = {group: np.sort(data.known[~np.isnan(data.y)]) for group, data in datasets.items()}
    jobs: dict[tuple[str, str, int, int], Job] = {}
    for split, fold in sorted(splits, key=lambda pair: (pair[0].test, pair[1])):
        fit_row = split.first_test_row
        is_last = split.test[-1].end == walk.n_bars
        seeds = {
            model: learner.seed_for(int(times[fit_row])) for model, learner in learners.items()
        }
        for group, data in datasets.items():
            if fit_row < ready[group]:
                continue
            # A quick bound, which is too low where rows from before the window have no label.
            at_least = labelled[group].searchsorted(fit_row, "right") - data.row.searchsorted(
                split.train[0].first
            )
            if (
                at_least < LEAST_TRAINING_ROWS
                and len(split.training_rows(data)) < LEAST_TRAINING_ROWS
            ):
                continue
            alike = [
                Job(
                    model, learner, group, split, seeds[model], fold, not fold, is_last and not fold
                )
                for model, learner in learners.items()
            ]
            for job in alike if len(alike[0].test(data)) else ():
                block = (job.model, group, fit_row, 0)
                if (
                    fold and is_last and job.learner.has_one_size
                ):  # A hold-out's one fit both forecasts and is scored.
                    jobs[block] = replace(jobs[block], fold=fold)
                else:
                    jobs[job.model, group, fit_row, fold] = job
    return list(jobs.values())


def run_job(job: Job, data: Dataset, earlier: Fit | None = None) -> Fit:
    """``earlier`` is this fit from when it had fewer test rows, with its trees: they predict, and
    nothing is fitted.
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
        return Fit(errors=scoring.strength_errors(learner, job.seed, train, job.test(data)))
    choice = np.array(scoring.choose(learner, job.seed, train))
    params = chosen(learner, choice)
    model = FittedModel.fit(
        learner, params | (_for_curves(learner, params, train) if job.fold else {}), job.seed, train
    )
    fit = Fit()
    if job.fold:
        curve, spread = _curve(job, model, params, train, job.split.scored_rows(data))
        fit = replace(fit, curve=curve, spread=spread)
    if job.forecasts:
        forecast, disagreement = _forecasts(model, job.test(data), job.learner.threads)
        importances = (
            scoring.shares(model.estimator, name)
            for name in ("feature_importances_", "split_counts_")
        )
        block = Block(forecast, float(train.y.mean()), choice, *importances)
        fit = replace(fit, block=block, disagreement=disagreement)
    if job.unfinished and hasattr(model.estimator, "top_levels"):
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

    threads = threads if large.is_tree_ensemble(model.estimator) else 1
    forecast, *spread = np.hstack(
        in_threads(of_chunk, range(0, len(test), scoring.CHUNK_ROWS), threads)
    )
    return forecast, Disagreement(*spread) if spread else None


def _check_row_by_row(model: FittedModel, test: Dataset, forecast: Floats) -> None:
    """A block is predicted in one call, which shows a user's model the later rows.

    Ours read one row at a time.
    """
    if not large.is_tree_ensemble(model.estimator):
        alone = model.predict(test.X[test.row == test.row[0]])
        if not np.allclose(
            alone, forecast[: len(alone)], rtol=0, atol=1e-4 * np.abs(forecast).max() + 1e-12
        ):
            raise ValueError(
                "it sees ahead: its forecast for a date changes when later rows are predicted "
                "with it. Learn any scaling or smoothing in fit, as StandardScaler does, and "
                "seed any randomness."
            )


def _for_curves(learner: Learner, params: dict[str, Any], train: Dataset) -> dict[str, Any]:
    grown = {"n_estimators": learner.curve_size} if learner.curve_size else {}
    # Only our own bagging leaves overlapping labels out of its out-of-bag rows. On a large set, to
    # score them all would take far longer than the fit.
    settings = learner.estimator.get_params(deep=False) | params
    if (
        "label_span" in settings
        and "oob_score" in settings
        and not large.is_binned(learner, len(train))
    ):
        grown["oob_score"] = bool(settings["bootstrap"] or settings["max_samples"])
    return grown


def _curve(
    job: Job, model: FittedModel, params: dict[str, Any], train: Dataset, test: Dataset
) -> tuple[Curve, MemberSpread | None]:
    """A model that cannot be staged gives one point."""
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
    if _for_curves(learner, params, train).get("oob_score"):
        curve = replace(curve, oob_score=getattr(model.estimator, "oob_score_", np.nan))
    if learner.probabilities:
        baseline_error = float(np.mean((mean > 0.5) != unseen.y))
        curve = replace(
            curve, train_error=train_error, test_error=test_error, baseline_error=baseline_error
        )
    return curve, scoring.member_spread(model, test, sizes)
