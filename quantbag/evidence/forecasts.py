"""Tests of forecasts.

Each averages across tickers within a date first, and allows for overlapping labels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr

from quantbag.evidence.confidence_set import MCS_SIZE, confidence_set, same_losses
from quantbag.evidence.means import ROUNDING, MeanTest, mean_test, rms
from quantbag.evidence.ranks import Sorted, correlations
from quantbag.timing import Floats, Ints

MIN_TICKERS = 3
PLAIN_BIAS = 3
"""A bias of this many standard errors earns a note."""
TELLING_BIAS = 2
"""So does this smaller one, where ``ONE_SIDED`` of the forecasts are on its side."""
ONE_SIDED = 0.9
_ACCURACY = ("mse", "baseline_mse", "r2_oos", "r2_zero", "clark_west_t", "clark_west_p")
_DIRECTION = ("share_up", "hit_rate", "hit_rate_by_chance", "hit_rate_t", "hit_rate_p")
FIGURES = (*_ACCURACY, "bias", "bias_t", *_DIRECTION, "rank_ic", "rank_ic_t", "rank_ic_p")
PAIR_COLUMNS = ("model", "rival", "mse_difference", "dm_t", "dm_p")
CONFUSION = ("true_down", "false_down", "false_up", "true_up")
COLUMNS = ("n_forecasts", *FIGURES, "error_rate", *CONFUSION, "mcs_p", "in_mcs")
"""All that the table by model may have."""


@dataclass(frozen=True)
class Scored:
    """One model's forecasts whose outcome is known.

    ``date`` numbers the run's decision times in order.
    """

    date: Ints
    forecast: Floats
    baseline: Floats
    actual: Floats
    rows_by_date: Ints
    rank_ic: MeanTest | None = None
    """Against the returns that followed, where a study knows them. Otherwise it is worked out
    against ``actual``."""

    @classmethod
    def of(
        cls, date: Ints, forecast: Floats, baseline: Floats, actual: Floats, n_dates: int
    ) -> Self:
        """Keep the forecasts whose outcome is known."""
        known = np.isfinite(forecast + actual)
        date = date[known]
        rows_by_date = np.bincount(date, minlength=n_dates)
        return cls(date, forecast[known], baseline[known], actual[known], rows_by_date)

    @cached_property
    def is_score(self) -> bool:
        """Whether the values are not in the label's units, and so have no baseline."""
        return bool(len(self.date) and np.isnan(self.baseline).all())

    def by_date(self, values: Floats) -> Floats:
        """The mean across tickers at each of the run's dates; NaN where the model has no row."""
        sums = np.bincount(self.date, values, len(self.rows_by_date))
        return sums / np.where(self.rows_by_date > 0, self.rows_by_date, np.nan)

    def side_by_side(self, values: Floats) -> Floats:
        """A row for each of the run's dates, with its values and then NaN."""
        filled = np.arange(self.rows_by_date.max()) < self.rows_by_date[:, None]
        rows = np.full(filled.shape, np.nan)
        rows[filled] = values[np.argsort(self.date, kind="stable")]
        return rows

    def test(self, values: Floats, horizon: int) -> MeanTest:
        return mean_test(self.by_date(values)[self.rows_by_date > 0], horizon)


def scored_by_model(predictions: pd.DataFrame, models: Sequence[str]) -> dict[str, Scored]:
    """Split a long table of ``time``, ``model``, ``forecast``, ``baseline`` and ``actual``."""
    dates, times = pd.factorize(predictions["time"], sort=True)
    columns = [predictions[column].to_numpy(float) for column in ("forecast", "baseline", "actual")]
    by_model = {}
    for model in models:
        rows = (predictions["model"] == model).to_numpy(bool)
        forecast, baseline, actual = (column[rows] for column in columns)
        by_model[model] = Scored.of(dates[rows], forecast, baseline, actual, len(times))
    return by_model


def compare_forecasts(
    forecasts: Mapping[str, Scored], *, horizon: int, probabilities: bool, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table of figures by model, and one of Diebold-Mariano tests by pair of models.

    A model with no ``baseline`` gives scores that are not in the label's units. It is judged on
    direction and rank alone, and has no part in the tests of squared error.
    """
    rows = []
    losses = {}
    for model, scored in forecasts.items():
        rows.append(figures_of(scored, horizon, probabilities))
        if not scored.is_score:
            losses[model] = scored.by_date((scored.actual - scored.forecast) ** 2)
    table = pd.DataFrame(rows, index=pd.Index(list(forecasts), name="model"))
    mcs_p = np.empty(0)
    if losses:
        mcs_p = confidence_set(np.array(list(losses.values())), horizon, seed)
    table["mcs_p"] = pd.Series(mcs_p, list(losses), dtype=float)
    table["in_mcs"] = ~(table.loc[list(losses), "mcs_p"] < MCS_SIZE)
    pairs = []
    for model, rival in combinations(losses, 2):
        test = _diebold_mariano(losses[model], losses[rival], horizon)
        pairs.append((model, rival, test.mean, test.t, test.p_two_sided))
    return table, pd.DataFrame(pairs, columns=PAIR_COLUMNS)


def biases(figures: pd.DataFrame) -> list[str]:
    """Write a note on each model whose forecasts are plainly too high or too low."""
    notes = []
    on_its_side = figures["share_up"].where(figures["bias"] > 0, 1 - figures["share_up"])
    needed = np.where(on_its_side >= ONE_SIDED, TELLING_BIAS, PLAIN_BIAS)
    for model, row in figures[figures["bias_t"].abs() >= needed].iterrows():
        way = "high" if row["bias"] > 0 else "low"
        note = f"Its forecasts are biased: on average they are {abs(row['bias']):.2g} too {way}"
        if pd.notna(row["share_up"]):
            note += f", and {row['share_up']:.1%} of them call a rise"
        notes.append(f"{model}: {note}.")
    return notes


def figures_of(scored: Scored, horizon: int, probabilities: bool) -> dict[str, float]:
    """One model's row of the table, with NaN for the figures that do not apply to it."""
    probabilities = probabilities and not scored.is_score
    zero = 0.5 if probabilities else 0.0
    figures = {"n_forecasts": len(scored.date), **dict.fromkeys(FIGURES, np.nan)}
    if len(scored.date):
        if not scored.is_score:
            figures |= _accuracy(scored, horizon, zero)
        ic = _rank_ic(scored, horizon) if scored.rank_ic is None else scored.rank_ic
        figures |= {"rank_ic": ic.mean, "rank_ic_t": ic.t, "rank_ic_p": ic.p}
        if probabilities or scored.actual.min() < 0:  # A label such as volatility has no direction.
            figures |= _direction(scored, horizon, zero)
        else:
            figures["r2_zero"] = np.nan
    if probabilities:
        confusion_cell = 2 * (scored.forecast > zero) + (scored.actual > zero)
        counts = np.bincount(confusion_cell, minlength=4).tolist()
        figures["error_rate"] = 1 - figures["hit_rate"]
        figures |= dict(zip(CONFUSION, counts, strict=True))
    return figures


def _accuracy(scored: Scored, horizon: int, zero: float) -> dict[str, float]:
    """Squared errors, out-of-sample R², and the test against the training mean.

    References
    ----------
    Campbell and Thompson (2008), "Predicting excess stock returns out of sample".
    Clark and West (2007), "Approximately normal tests for equal predictive accuracy in nested
    models".
    """
    surprise = scored.actual - scored.baseline
    departure = scored.forecast - scored.baseline
    mse = rms(scored.actual - scored.forecast) ** 2
    baseline_mse = rms(surprise) ** 2
    zero_mse = rms(scored.actual - zero) ** 2
    departs = rms(departure) > ROUNDING * rms(scored.actual)
    clark_west = scored.test(2 * surprise * departure, horizon) if departs else MeanTest()
    return {
        "mse": mse,
        "baseline_mse": baseline_mse,
        "r2_oos": 1 - mse / (baseline_mse or np.nan),
        "r2_zero": 1 - mse / (zero_mse or np.nan),
        "clark_west_t": clark_west.t,
        "clark_west_p": clark_west.p,
        "bias": float((scored.forecast - scored.actual).mean()),
        "bias_t": scored.test(scored.forecast - scored.actual, horizon).t,
    }


def _direction(scored: Scored, horizon: int, zero: float) -> dict[str, float]:
    """Test the covariance between the rises called and the rises seen.

    The test's own variance holds for independent rows only, so with overlap or several tickers the
    HAC variance replaces it.

    References
    ----------
    Pesaran and Timmermann (1992), "A simple nonparametric test of predictive performance".
    """
    called = scored.forecast > zero
    rose = scored.actual > zero
    calls = np.count_nonzero(called) / len(called)
    rises = np.count_nonzero(rose) / len(rose)
    together = (called - calls) * (rose - rises)
    error = float(np.sqrt(calls * (1 - calls) * rises * (1 - rises) / len(called))) or np.nan
    if horizon == 1 and scored.rows_by_date.max() == 1:
        t = float(together.mean()) / error
        p = ndtr(-t)
    else:
        test = scored.test(together, horizon)
        t = test.mean / float(np.maximum(test.error, error))
        p = stdtr(test.degrees_of_freedom, -t)
    return {
        "share_up": calls,
        "hit_rate": np.count_nonzero(called == rose) / len(called),
        "hit_rate_by_chance": calls * rises + (1 - calls) * (1 - rises),
        "hit_rate_t": t,
        "hit_rate_p": float(p),
    }


def _rank_ic(scored: Scored, horizon: int) -> MeanTest:
    """The mean over dates of Spearman's correlation across three or more tickers."""
    if scored.rows_by_date.max() < MIN_TICKERS:
        return MeanTest()
    forecast = Sorted.of(scored.side_by_side(scored.forecast))
    actual = Sorted.of(scored.side_by_side(scored.actual))
    ic = correlations(forecast, actual)
    return mean_test(ic[~np.isnan(ic) & (scored.rows_by_date >= MIN_TICKERS)], horizon)


def _diebold_mariano(loss: Floats, rival: Floats, horizon: int) -> MeanTest:
    """Test whether two models' losses differ on the dates that both have.

    References
    ----------
    Diebold and Mariano (1995), "Comparing predictive accuracy".
    """
    shared = ~np.isnan(loss + rival)
    loss = loss[shared]
    rival = rival[shared]
    if shared.any() and same_losses(loss, rival):
        return MeanTest(0.0)
    return mean_test(loss - rival, horizon)
