"""Tests of forecasts.

Each averages across tickers within a date first, and allows for overlapping labels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr

from quantbag.evidence.means import ROUNDING, MeanTest, mean_test, rms
from quantbag.evidence.ranks import Sorted, correlations
from quantbag.evidence.resampling import MIN_BLOCKS, block_starts
from quantbag.timing import Floats, Ints

MCS_SIZE = 0.05
MCS_RESAMPLES = 1000
MIN_TICKERS = 3
PLAIN_BIAS = 3
TELLING_BIAS = 2
ONE_SIDED = 0.9
"""In standard errors.

The smaller bias is worth a note where this share of the forecasts is on its side.
"""
FIGURES = (
    *("mse", "baseline_mse", "r2_oos", "r2_zero", "clark_west_t", "clark_west_p", "bias", "bias_t"),
    "share_up",
    *(
        "hit_rate",
        "hit_rate_by_chance",
        "hit_rate_t",
        "hit_rate_p",
        "rank_ic",
        "rank_ic_t",
        "rank_ic_p",
    ),
)
PAIR_COLUMNS = ("model", "rival", "mse_difference", "dm_t", "dm_p")
CONFUSION = ("true_down", "false_down", "false_up", "true_up")
COLUMNS = ("n_forecasts", *FIGURES, "error_rate", *CONFUSION, "mcs_p", "in_mcs")
"""All that the table by model may have."""


@dataclass(frozen=True)
class _Scored:
    """One model's forecasts whose outcome is known.

    ``date`` numbers the run's decision times in order.
    """

    date: Ints
    forecast: Floats
    baseline: Floats
    actual: Floats
    rows_by_date: Ints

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


def compare_forecasts(
    predictions: pd.DataFrame,
    models: Sequence[str],
    *,
    horizon: int,
    probabilities: bool,
    seed: int,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table of figures by model, and one of Diebold-Mariano tests by pair of models.

    A model with no ``baseline`` gives scores that are not in the label's units. It is judged on
    direction and rank alone, and has no part in the tests of squared error.
    """
    dates, times = pd.factorize(predictions["time"], sort=True)
    codes, names = pd.factorize(predictions["model"])
    code_of = {name: code for code, name in enumerate(names)}
    columns = [predictions[column].to_numpy(float) for column in ("forecast", "baseline", "actual")]
    known = np.isfinite(columns[0]) & np.isfinite(columns[2])
    rows = []
    losses = {}
    for model in models:
        own = np.flatnonzero(known & (codes == code_of.get(model, len(names))))
        forecast, baseline, actual = (column[own] for column in columns)
        scored = _Scored(
            dates[own], forecast, baseline, actual, np.bincount(dates[own], minlength=len(times))
        )
        is_score = bool(len(own)) and np.isnan(baseline).all()
        rows.append(_figures(scored, horizon, probabilities and not is_score, is_score))
        if not is_score:
            losses[model] = scored.by_date((actual - forecast) ** 2)
    table = pd.DataFrame(rows, index=pd.Index(models, name="model"))
    mcs_p = (
        _confidence_set(np.array(list(losses.values())), horizon, seed) if losses else np.empty(0)
    )
    table["mcs_p"] = pd.Series(mcs_p, list(losses), dtype=float)
    table["in_mcs"] = ~(table.loc[list(losses), "mcs_p"] < MCS_SIZE)
    pairs = [
        (a, b, *_diebold_mariano(losses[a], losses[b], horizon)) for a, b in combinations(losses, 2)
    ]
    return table, pd.DataFrame(pairs, columns=PAIR_COLUMNS)


def biases(figures: pd.DataFrame) -> list[str]:
    """A note on each model whose forecasts are plainly too high or too low, from the table by
    model.
    """
    notes = []
    on_its_side = figures["share_up"].where(figures["bias"] > 0, 1 - figures["share_up"])
    needed = np.where(on_its_side >= ONE_SIDED, TELLING_BIAS, PLAIN_BIAS)
    for model, own in figures[figures["bias_t"].abs() >= needed].iterrows():
        side = (
            "" if pd.isna(own["share_up"]) else f", and {own['share_up']:.1%} of them call a rise"
        )
        notes.append(
            f"{model}: Its forecasts are biased: on average they are {abs(own['bias']):.2g} too "
            f"{'high' if own['bias'] > 0 else 'low'}{side}."
        )
    return notes


def _figures(
    scored: _Scored, horizon: int, probabilities: bool, is_score: bool
) -> dict[str, float]:
    zero = 0.5 if probabilities else 0.0
    figures = {"n_forecasts": len(scored.date), **dict.fromkeys(FIGURES, np.nan)}
    if len(scored.date):
        figures |= {} if is_score else _accuracy(scored, horizon, zero)
        figures |= _rank_ic(scored, horizon)
        if probabilities or scored.actual.min() < 0:  # A label such as volatility has no direction.
            figures |= _direction(scored, horizon, zero)
        else:
            figures["r2_zero"] = np.nan
    if probabilities:
        cells = np.bincount(
            2 * (scored.forecast > zero) + (scored.actual > zero), minlength=4
        ).tolist()
        figures["error_rate"] = 1 - figures["hit_rate"]
        figures |= dict(zip(CONFUSION, cells, strict=True))
    return figures


def _accuracy(scored: _Scored, horizon: int, zero: float) -> dict[str, float]:
    surprise = scored.actual - scored.baseline
    departure = scored.forecast - scored.baseline
    mse, baseline_mse, zero_mse = (
        rms(scored.actual - f) ** 2 for f in (scored.forecast, scored.baseline, zero)
    )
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


def _direction(scored: _Scored, horizon: int, zero: float) -> dict[str, float]:
    """Pesaran and Timmermann's test, of the covariance between rises called and rises seen.

    Its own variance holds for independent rows only, so with overlap or several tickers the
    long-run one replaces it.
    """
    called = scored.forecast > zero
    rose = scored.actual > zero
    calls = float(called.mean())
    rises = float(rose.mean())
    together = (called - calls) * (rose - rises)
    error = float(np.sqrt(calls * (1 - calls) * rises * (1 - rises) / len(called))) or np.nan
    if horizon == 1 and scored.rows_by_date.max() == 1:
        t = float(together.mean()) / error
        p = ndtr(-t)
    else:
        test = scored.test(together, horizon)
        t = test.mean / float(np.maximum(test.error, error))
        p = stdtr(test.freedom, -t)
    return {
        "share_up": calls,
        "hit_rate": float((called == rose).mean()),
        "hit_rate_by_chance": calls * rises + (1 - calls) * (1 - rises),
        "hit_rate_t": t,
        "hit_rate_p": float(p),
    }


def _rank_ic(scored: _Scored, horizon: int) -> dict[str, float]:
    """The mean over dates of Spearman's correlation across tickers, where three or more can be
    ranked.
    """
    if scored.rows_by_date.max() < MIN_TICKERS:
        return {}
    found = correlations(
        *(Sorted.of(scored.side_by_side(values)) for values in (scored.forecast, scored.actual))
    )
    test = mean_test(found[~np.isnan(found) & (scored.rows_by_date >= MIN_TICKERS)], horizon)
    return {"rank_ic": test.mean, "rank_ic_t": test.t, "rank_ic_p": test.p}


def _diebold_mariano(loss: Floats, rival: Floats, horizon: int) -> tuple[float, float, float]:
    shared = ~np.isnan(loss + rival)
    loss = loss[shared]
    rival = rival[shared]
    test = (
        MeanTest(0.0) if shared.any() and _alike(loss, rival) else mean_test(loss - rival, horizon)
    )
    return test.mean, test.t, test.p_two_sided


def _alike(loss: Floats, rival: Floats) -> bool:
    return rms(loss - rival) <= ROUNDING * rms(loss)


def _confidence_set(losses: Floats, horizon: int, seed: int) -> Floats:
    """Each model's p-value for being among the best, from model x date losses.

    Identical models share theirs.
    """
    losses = losses[:, ~np.isnan(losses).any(axis=0)]
    starts = block_starts(losses.shape[1], 5 * horizon)
    if len(starts) < MIN_BLOCKS:
        return np.full(len(losses), np.nan)
    sums = np.add.reduceat(losses, starts, axis=1)
    twin = [next(j for j in range(i + 1) if _alike(sums[i], sums[j])) for i in range(len(sums))]
    distinct, position = np.unique(twin, return_inverse=True)
    if len(distinct) == 1:
        return np.ones(len(losses))
    p: Floats = _eliminated_at(sums[distinct], seed)[position]
    return p


def _eliminated_at(losses: Floats, seed: int) -> Floats:
    """Hansen, Lunde and Nason's (2011) range test, on model x block losses, run again without each
    worst model.

    A model's p-value is the largest up to the test that removed it.
    """
    picks = np.random.default_rng(seed).integers(
        losses.shape[1], size=(MCS_RESAMPLES, losses.shape[1])
    )
    means = losses.mean(axis=1)
    errors = np.column_stack([own[picks].mean(axis=1) for own in losses]) - means
    noise = errors[:, :, None] - errors[:, None, :]
    scale = np.maximum(
        np.sqrt((noise**2).mean(axis=0)), ROUNDING * rms(means)
    )  # Losses may be a constant apart.
    gaps = (means[:, None] - means) / scale
    noise = noise / scale
    p = np.ones(len(losses))
    left = list(range(len(losses)))
    largest = 0.0
    while len(left) > 1:
        among = gaps[left][:, left]
        largest = max(
            largest, float((noise[:, left][:, :, left].max(axis=(1, 2)) > among.max()).mean())
        )
        p[left.pop(int(among.max(axis=1).argmax()))] = largest
    return p
