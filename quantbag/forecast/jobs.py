"""The unit of work: one fit, with its forecasts or its curve. A job gives the same arrays wherever it runs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quantbag.errors import QuantbagError, StudyError
from quantbag.forecast import scoring
from quantbag.forecast.dataset import Dataset
from quantbag.forecast.fitted import Arrays, Fitted
from quantbag.forecast.folds import Schedule
from quantbag.forecast.models import Learner
from quantbag.timing import Floats, Ints

LEAST_TRAINING_ROWS = 10
MODEL = "model/"
"""The prefix of the arrays that hold the fitted trees."""


@dataclass(frozen=True)
class Job:
    model: str
    learner: Learner
    group: str
    """The ticker whose rows it reads, or the pool."""
    fit_row: int
    end_row: int
    window: int | None
    seed: int
    fold: int
    """The fold of the curves that it scores, from 1; 0 for none."""
    forecasts: bool
    unfinished: bool
    """Its block of forecasts may yet grow, so its trees are worth keeping."""

    def train(self, data: Dataset) -> Dataset:
        return data.training(self.fit_row, self.window)

    def test(self, data: Dataset) -> Dataset:
        return data.between(self.fit_row, self.end_row) if self.forecasts else self.scored(data)

    def scored(self, data: Dataset) -> Dataset:
        """A fold is scored on the labels known by its end, so that later bars never change it."""
        rows = data.between(self.fit_row, self.end_row)
        return rows[(rows.known <= self.end_row) & ~np.isnan(rows.y)]


def plan(
    learners: Mapping[str, Learner],
    datasets: Mapping[str, Dataset],
    schedule: Schedule,
    ready: Mapping[str, int],
    times: Ints,
) -> list[Job]:
    """Every fit, in order of time. A group is first fitted at the first refit on or after its ``ready`` row."""
    spans = [(*block, 0) for block in schedule.blocks]
    spans += [(*fold, number) for number, fold in enumerate(schedule.folds if schedule.n_folds else [], 1)]
    labelled = {group: np.sort(data.known) for group, data in datasets.items()}
    jobs: dict[tuple[str, str, int, int], Job] = {}
    for fit_row, end_row, fold in sorted(spans):
        seeds = {model: learner.seed_for(int(times[fit_row])) for model, learner in learners.items()}
        roles = (fold, not fold, not fold and end_row == schedule.n_bars)
        for group, data in datasets.items():
            too_old = data.row.searchsorted(0 if schedule.window is None else fit_row - schedule.window)
            if fit_row < ready[group] or labelled[group].searchsorted(fit_row, "right") - too_old < LEAST_TRAINING_ROWS:
                continue
            alike = [
                Job(model, learner, group, fit_row, end_row, schedule.window, seeds[model], *roles)
                for model, learner in learners.items()
            ]
            for job in alike if len(alike[0].test(data)) else ():
                block = (job.model, group, fit_row, 0)
                if fold and end_row == schedule.n_bars and job.learner.has_one_size:  # a hold-out's one fit serves both
                    jobs[block] = replace(jobs[block], fold=fold)
                else:
                    jobs[job.model, group, fit_row, fold] = job
    return list(jobs.values())


def run_job(job: Job, data: Dataset, earlier: Arrays | None = None) -> Arrays:
    """``earlier`` is this fit's output for fewer test rows, with its trees: they predict, and nothing is fitted."""
    try:
        return _extend(job, data, earlier) if earlier else _fit(job, data)
    except QuantbagError:
        raise
    except Exception as error:
        raise StudyError(f"Model {job.model!r} failed on {job.group}: {type(error).__name__}: {error}") from error


def _fit(job: Job, data: Dataset) -> Arrays:
    train, learner = job.train(data), job.learner
    choice = np.array(scoring.choose(learner, job.seed, train))
    params = chosen(learner, choice)
    fitted = Fitted.fit(learner, params | (_for_curves(learner, params) if job.fold else {}), job.seed, train)
    output = _curve(job, fitted, params, train, job.scored(data)) if job.fold else {}
    if job.forecasts:
        output |= {"choice": choice, "baseline": np.array(train.y.mean()), **scoring.tree_importances(fitted.estimator)}
        output |= _forecasts(fitted, job.test(data))
    return output | (_model(fitted, trees=not job.fold) if job.unfinished else {})


def _extend(job: Job, data: Dataset, earlier: Arrays) -> Arrays:
    trees = {key.removeprefix(MODEL): value for key, value in earlier.items() if key.startswith(MODEL)}
    fitted = Fitted.restore(job.learner, chosen(job.learner, earlier["choice"]), trees)
    output = {key: value for key, value in earlier.items() if job.unfinished or not key.startswith((MODEL, "drawing"))}
    return output | _forecasts(fitted, job.test(data))


def chosen(learner: Learner, choice: Sequence[int] | Ints) -> dict[str, Any]:
    candidate, size = choice
    return learner.candidates[candidate] | ({"n_estimators": int(size)} if size else {})


def _model(fitted: Fitted, trees: bool) -> Arrays:
    arrays = {MODEL + key: value for key, value in fitted.to_arrays().items()} if trees else {}
    if hasattr(fitted.estimator, "top_levels"):
        arrays["drawing"] = np.array(json.dumps(fitted.estimator.top_levels()).encode())
    return arrays


def _forecasts(fitted: Fitted, test: Dataset) -> Arrays:
    parts = []
    for chunk in scoring.chunks(test):
        forecast = fitted.predict(chunk.X)
        if not np.isfinite(forecast).all():
            raise ValueError("it forecast NaN or infinity. Make it return a finite number for every row.")
        _check_row_by_row(fitted, chunk, forecast)
        parts.append({"forecast": forecast, **scoring.disagreement(fitted, chunk, forecast)})
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _check_row_by_row(fitted: Fitted, test: Dataset, forecast: Floats) -> None:
    """A block is predicted in one call, which shows a user's model the later rows. Ours read one row at a time."""
    if not hasattr(fitted.estimator, "trees_"):
        alone = fitted.predict(test.X[test.row == test.row[0]])
        if not np.allclose(alone, forecast[: len(alone)], rtol=0, atol=1e-4 * np.abs(forecast).max() + 1e-12):
            raise ValueError(
                "it sees ahead: its forecast for a date changes when later rows are predicted with it. Learn any "
                "scaling or smoothing in fit, as StandardScaler does, and seed any randomness."
            )


def _for_curves(learner: Learner, params: dict[str, Any]) -> dict[str, Any]:
    grown = {"n_estimators": learner.curve_size} if learner.curve_size else {}
    # Only our own bagging leaves overlapping labels out of its out-of-bag rows.
    settings = learner.estimator.get_params(deep=False) | params
    if "label_span" in settings and "oob_score" in settings:
        grown["oob_score"] = bool(settings["bootstrap"] or settings["max_samples"])
    return grown


def _curve(job: Job, fitted: Fitted, params: dict[str, Any], train: Dataset, test: Dataset) -> Arrays:
    learner = job.learner
    trading_size = params.get("n_estimators", getattr(learner.estimator, "n_estimators", 1))
    largest = learner.curve_size or _own_stages(fitted)
    sizes = scoring.curve_sizes(largest) if fitted.has_stages else np.array([largest])
    train_mse, train_error = scoring.staged_errors(fitted, train, sizes)
    test_mse, test_error = scoring.staged_errors(fitted, test, sizes)
    mean = train.y.mean()
    output = {
        "n_estimators": sizes,
        "train_mse": train_mse,
        "test_mse": test_mse,
        "baseline_mse": np.mean((test.y - mean) ** 2),
        "train_baseline_mse": train.y.var(),
        "train_rows": len(train),
        "test_rows": len(test),
        "train_span": train.row[[0, -1]],
        "permutation": scoring.permutation_importance(
            fitted, test, trading_size if learner.curve_size else largest, job.seed
        ),
        **scoring.member_spread(fitted, test, sizes),
    }
    if _for_curves(learner, params).get("oob_score"):
        output["oob_score"] = getattr(fitted.estimator, "oob_score_", np.nan)
    if learner.probabilities:
        baseline_error = np.mean((mean > 0.5) != test.y)
        output |= {"train_error": train_error, "test_error": test_error, "baseline_error": baseline_error}
    return {key: np.asarray(value) for key, value in output.items()}


def _own_stages(fitted: Fitted) -> int:
    """Some boosters call their size by another name."""
    return int(getattr(fitted.estimator, "n_iter_", 1)) if fitted.has_stages else 1
