"""How well each model's forecasts order the tickers.

Every table is long, and has no rows for a single ticker.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from quantbag.evidence.means import MeanTest, mean_test
from quantbag.evidence.ranks import Sorted, correlations, means_by_quantile
from quantbag.forecast.features.hashing import Hashes
from quantbag.market import Prices
from quantbag.market.delistings import forward_returns
from quantbag.market.derived import derived
from quantbag.study.readings import Reading
from quantbag.study.result.known_ics import KnownICs, date_hashes
from quantbag.study.result.shared import sorted_forecasts
from quantbag.study.run import Run
from quantbag.timing import Fill, Floats, Ints

HORIZONS = (1, 5, 10, 21, 63)
QUANTILES = 5
"""What a result works out unless it is asked for others, and so what is saved.

A model's own horizon is added.
"""
IC = ("time", "model", "horizon", "ic")
GROUP_IC = ("time", "model", "group", "ic")
BY_QUANTILE = ("time", "model", "quantile", "return")
AUTOCORRELATION = ("time", "model", "autocorrelation")


class _Forecasts(NamedTuple):
    rows: Ints
    panel: Sorted
    hashes: Hashes


def ic(
    run: Run, horizons: Sequence[int] | None = None, known: KnownICs | None = None
) -> pd.DataFrame:
    """Give each date's rank IC against the return from its fill to that ``horizon`` bars later."""
    known = known or KnownICs()
    by_reading: dict[Reading, dict[str, _Forecasts]] = defaultdict(dict)
    parts: dict[str, list[pd.DataFrame]] = {}
    for model, rows, forecast in _forecasts(run):
        hashes = date_hashes(forecast.values, salt=0)
        by_reading[run.backtest.reading_of[model]][model] = _Forecasts(rows, forecast, hashes)
        parts[model] = []
    own_horizons = {prediction.labels.horizon for prediction in run.backtest.predictions.values()}
    for horizon in horizons or sorted({*HORIZONS, *own_horizons}):
        for forecasts in by_reading.values():
            returns = _returns(run, next(iter(forecasts)), horizon)
            for model, found in _ics(forecasts, returns, known).items():
                times = run.prices.index[forecasts[model].rows]
                parts[model].append(_dated(times, model=model, horizon=horizon, ic=found))
    return _joined((part for each in parts.values() for part in each), IC)


def _ics(
    forecasts: Mapping[str, _Forecasts], returns: Floats, known: KnownICs
) -> dict[str, Floats]:
    """Correlate each model's forecasts with the returns. Only dates that are new are sorted."""
    of_returns = date_hashes(returns, salt=1)
    keys = {model: made.hashes + of_returns[made.rows] for model, made in forecasts.items()}
    looked_up = {model: known.look_up(keys[model]) for model in forecasts}
    new_rows = {model: forecasts[model].rows[new] for model, (_, new) in looked_up.items()}
    rows = np.unique(np.concatenate(list(new_rows.values())))
    new_returns = Sorted.of(returns[rows])
    for model, (ics, new) in looked_up.items():
        outcomes = _on_rows(new_returns, rows.searchsorted(new_rows[model]))
        ics[new] = correlations(_on_rows(forecasts[model].panel, new), outcomes)
        known.note(keys[model], ics)
    return {model: ics for model, (ics, _) in looked_up.items()}


def own_ic(run: Run, model: str) -> MeanTest:
    """Test a model's IC at its own horizon, as ``ic_decay`` would. The verdict reads this."""
    if len(run.prices.tickers) < 2:
        return MeanTest()
    prediction = run.backtest.predictions[model]
    horizon = prediction.labels.horizon
    rows, forecast = sorted_forecasts(prediction)
    returns = _sorted_returns(run.backtest.books[model].prices, run.spec.fill, horizon)
    by_date = correlations(forecast, _on_rows(returns, rows))
    known = ~np.isnan(by_date)
    return _test_of_ic(by_date[known], rows[known], horizon)


@derived
def _sorted_returns(prices: Prices, fill: Fill, horizon: int) -> Sorted:
    return Sorted.of(forward_returns(prices, fill, horizon)[0])


def _on_rows(panel: Sorted, rows: Ints) -> Sorted:
    are_adjacent = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
    picks = slice(rows[0], rows[-1] + 1) if are_adjacent else rows
    return Sorted(panel.values[picks], panel.order[picks])


def _test_of_ic(values: Floats, rows: Ints, horizon: int) -> MeanTest:
    """Test a mean IC. The fewer bars lie between its dates, the more their returns overlap."""
    gaps = np.diff(rows)
    overlap = int(np.ceil(horizon / np.median(gaps))) if len(gaps) else 1
    return mean_test(values, overlap)


def ic_decay(ic_by_date: pd.DataFrame, bars: pd.Index) -> pd.DataFrame:
    """Test the mean IC of each model and horizon, allowing for the overlap of long returns."""
    rows = []
    for (model, horizon), dated in ic_by_date.groupby(["model", "horizon"], sort=False):
        values = dated["ic"]
        test = _test_of_ic(values.to_numpy(), bars.get_indexer(dated["time"]), horizon)
        rows.append((model, horizon, test.mean, values.std(), (values > 0).mean(), test.t))
    return pd.DataFrame(rows, columns=["model", "horizon", "ic", "std", "positive", "t"])


def group_ic(run: Run) -> pd.DataFrame:
    """Give each date's rank IC among the tickers of each group, at the model's own horizon."""
    prices = run.prices
    if prices.groups is None:
        return _joined([], GROUP_IC)
    parts = []
    for model, rows, forecast in _forecasts(run):
        returns = _returns(run, model, run.backtest.predictions[model].labels.horizon)[rows]
        codes = np.asarray(prices.groups)[rows]
        for code, name in enumerate(prices.group_names):
            inside = codes == code
            ever = inside.any(axis=0)
            found = correlations(
                Sorted.of(np.where(inside[:, ever], forecast.values[:, ever], np.nan)),
                Sorted.of(returns[:, ever]),
            )
            parts.append(_dated(prices.index[rows], model=model, group=name, ic=found))
    return _joined(parts, GROUP_IC)


def quantiles(run: Run, n_bins: int = QUANTILES) -> pd.DataFrame:
    """The mean return of each bin over the model's horizon, whatever its labels are."""
    predictions = run.backtest.predictions
    times = run.prices.index
    parts = []
    for model, rows, forecast in _forecasts(run):
        returns = _returns(run, model, predictions[model].labels.horizon)
        parts.append(_by_quantile(times[rows], model, forecast, returns[rows], n_bins))
    return _joined(parts, BY_QUANTILE)


def spreads(by_quantile: pd.DataFrame, n_bins: int) -> pd.DataFrame:
    highest, lowest = (by_quantile[by_quantile["quantile"] == number] for number in (n_bins, 1))
    both = highest.merge(lowest, on=["time", "model"])
    return both[["time", "model"]].assign(spread=both["return_x"] - both["return_y"])


def quantiles_of_saved(predictions: pd.DataFrame, n_bins: int) -> pd.DataFrame:
    parts = []
    for model, own in predictions.groupby("model", sort=False):
        wide = own.pivot(index="time", columns="ticker", values=["forecast", "actual"])
        forecast = Sorted.of(wide["forecast"].to_numpy())
        parts.append(_by_quantile(wide.index, model, forecast, wide["actual"].to_numpy(), n_bins))
    return _joined(parts, BY_QUANTILE)


def autocorrelation(run: Run) -> pd.DataFrame:
    """The rank correlation of each date's forecasts with those of the date before that had any."""
    parts = []
    for model, rows, (values, order) in _forecasts(run):
        found = correlations(Sorted(values[1:], order[1:]), Sorted(values[:-1], order[:-1]))
        parts.append(_dated(run.prices.index[rows[1:]], model=model, autocorrelation=found))
    return _joined(parts, AUTOCORRELATION)


def _forecasts(run: Run) -> Iterator[tuple[str, Ints, Sorted]]:
    """Each model, the rows on which it forecasts, and its forecasts on those."""
    if len(run.prices.tickers) < 2:
        return
    for model, prediction in run.backtest.predictions.items():
        yield model, *sorted_forecasts(prediction)


def _returns(run: Run, model: str, horizon: int) -> Floats:
    """The returns from fill to fill, on the model's reading of any doubtful moves."""
    return forward_returns(run.backtest.books[model].prices, run.spec.fill, horizon)[0]


def _by_quantile(
    times: pd.Index, model: str, forecast: Sorted, outcome: Floats, n_bins: int
) -> pd.DataFrame:
    if n_bins > outcome.shape[1]:
        return pd.DataFrame()
    means = means_by_quantile(forecast, np.array(outcome, float, order="C"), n_bins)
    bins = np.tile(np.arange(1, n_bins + 1), len(times))
    return _dated(times.repeat(n_bins), model=model, quantile=bins, **{"return": means.ravel()})


def _dated(times: pd.Index, **columns: Any) -> pd.DataFrame:
    return pd.DataFrame({"time": times, **columns}).dropna()


def _joined(parts: Iterable[pd.DataFrame], columns: Sequence[str]) -> pd.DataFrame:
    filled = [part for part in parts if len(part)]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame(columns=columns)
