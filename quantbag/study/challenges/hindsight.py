"""The challenges to data that were put together after the fact.

Survivors, prices divided by later splits, missing dividends and today's groups all pay through a
few known tilts. Where the data show the symptom, an edge must hold without what those tilts earned.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.evidence import Doubt, alpha
from quantbag.evidence.means import mean_test
from quantbag.market import Eligibility, Prices, symptoms
from quantbag.market.point_in_time.groups import across_tickers
from quantbag.market.ranks import ranks
from quantbag.study.challenges.active_weights import ActiveWeights
from quantbag.study.challenges.suspects import LEAST_GAIN, Suspects
from quantbag.timing import Bools, Floats, Ints

MOST_PERIODS = 200
STEPS = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9])
"""The shares of the tickers, most flattered first, that may each earn a premium over the rest."""
SKIPPED_YEARS = 1 / 52
"""Hindsight pays slowly. Traits leave out the last week, whose reversal may be real."""
VOLATILITY_BARS = 63
FIXED_SHARE = 0.8
"""A book is a fixed tilt if its mean weights hold this share of its squared active weights."""
CLEAR_T = 2.0
MARKET_YIELD = 0.03
HIGHEST_YIELD = 0.1
"""The dividend yields that prices with none may hide: the market's, and a single share's."""
LEAST_TILT_SHARE = 1 / 3
"""Standing shorts are charged dividends if those could be this share of the alpha."""
LEAST_REBOUND = 0.15
"""The rise in their autocorrelation from which shorts follow the calendar."""

Trait = Callable[[Prices], pd.DataFrame]
"""Time x ticker: lowest, or else true, for the tickers whose later returns hindsight flatters."""


def _price(prices: Prices) -> pd.DataFrame:
    return prices.quoted_close


def _adjusted_price(prices: Prices) -> pd.DataFrame:
    return prices.close


def _growth(prices: Prices) -> pd.DataFrame:
    return prices.close / prices.close.bfill().iloc[0]


def _growth_in_group(prices: Prices) -> pd.DataFrame:
    return across_tickers(_growth(prices), prices, "rank", by_group=True)


def _share_of_peak(prices: Prices) -> pd.DataFrame:
    return prices.close / prices.close.cummax()


def _size(prices: Prices) -> pd.DataFrame:
    return prices.traded_value.rolling(VOLATILITY_BARS, min_periods=1).mean()


def _calm(prices: Prices) -> pd.DataFrame:
    moves = prices.close.pct_change(fill_method=None).abs()
    return -moves.rolling(VOLATILITY_BARS, min_periods=5).mean()


def _age(prices: Prices) -> pd.DataFrame:
    return prices.close.notna().cumsum()


def _is_newcomer(prices: Prices) -> pd.DataFrame:
    """Flag the first year of a ticker that joins late. A vendor adds the past of what did well."""
    is_young = _age(prices) <= timing.bars_per_year(prices.index)
    return is_young & prices.close.iloc[0].isna()


def _quiet(prices: Prices) -> pd.DataFrame:
    return -prices.volume.rolling(VOLATILITY_BARS, min_periods=1).mean()


def survivors(run: Suspects) -> dict[str, Doubt]:
    """Among survivors, what was cheap, fallen, small, wild or new must have done well."""
    if not symptoms.has_only_survivors(run.prices, run.market.outside.membership):
        return {}
    what = "that cheap, fallen, small, volatile and new tickers gave it, as few or none ever fail"
    remedy = "Add the tickers that failed, or if none are missing, set vouch = ['survivors']."
    traits = [_price, _adjusted_price, _growth, _share_of_peak, _size, _calm, _age, _is_newcomer]
    return _without_premiums(run, traits, what, remedy)


def price_levels(run: Suspects) -> dict[str, Doubt]:
    """A price that was divided by later splits is low because the share went on to rise.

    Its volume was multiplied by them.
    """
    is_divided = not symptoms.shows_splits(run.prices)
    traits = [_adjusted_price, _quiet]
    if is_divided:
        traits.append(_price)
    if not (is_divided or symptoms.is_adjusted_backwards(run.prices)):
        return {}
    what = "that low prices and high volumes gave it, as both may tell of later splits"
    remedy = (
        "Load the closes as they were quoted, with their splits; or if these are, set "
        "vouch = ['price levels']."
    )
    return _without_premiums(run, traits, what, remedy)


def undated_groups(run: Suspects) -> dict[str, Doubt]:
    """Take out what laggards earned: if a group is where they ended up, they had to catch up."""
    grouping = run.market.outside.grouping
    if not grouping or grouping.dated:
        return {}
    what = "that the laggards of each group gave it, as the groups may be those of today"
    remedy = "Date the groups, or if they never changed, set vouch = ['undated groups']."
    return _without_premiums(run, [_growth_in_group], what, remedy)


def _without_premiums(
    run: Suspects, traits: Sequence[Trait], what: str, remedy: str
) -> dict[str, Doubt]:
    """Take from each model what it earned by holding tickers with these traits."""
    if symptoms.are_shares(run.prices).sum() < 2:
        return {}
    starts = np.unique(np.linspace(0, len(run.backtest.index) - 2, MOST_PERIODS, dtype=int))
    by_reading: dict[Prices, Floats] = {}
    doubts = {}
    for model, active in run.active_weights.items():
        if active.prices not in by_reading:
            by_reading[active.prices] = _premiums(active, traits, starts)
        held = np.add.reduceat(active.weights, starts)
        gain = (held * by_reading[active.prices]).sum() / len(active.weights) * active.bars_per_year
        if gain > LEAST_GAIN:
            doubts[model] = Doubt(f"the {gain:.1%} a year {what}", active.less(gain), remedy=remedy)
    return doubts


def _premiums(active: ActiveWeights, traits: Sequence[Trait], starts: np.ndarray) -> Floats:
    """Period x ticker: the return a bar, over the mean share's, that the traits explain.

    It is a step function of each trait's rank, fitted to the whole sample by least squares. Steps
    may only go the way that hindsight pays, so that a trend, say, keeps all that it earned.
    """
    prices = active.prices
    rows = len(prices) - len(active.returns) - 1 + starts
    counts = Eligibility(prices).trading[rows] & symptoms.are_shares(prices)
    n_bars = np.diff(starts, append=len(active.returns))[:, None]
    returns = _less_the_mean(np.add.reduceat(active.returns, starts) / n_bars, counts)
    n_skipped = round(SKIPPED_YEARS * active.bars_per_year)
    steps = [
        _less_the_mean(step, counts)
        for trait in traits
        for step in _steps(trait(prices), rows, counts, n_skipped)
    ]
    design = np.array(steps).reshape(len(steps), -1)
    # The normal equations keep the problem small, however many tickers there are.
    variances, axes = np.linalg.eigh(design @ design.T)
    kept = variances > 1e-9 * variances.max()
    if not kept.any():
        return np.zeros(counts.shape)
    lengths = np.sqrt(variances[kept])
    moments = axes[:, kept].T @ (design @ returns.ravel())
    from scipy.optimize import nnls

    heights = nnls(lengths[:, None] * axes[:, kept].T, moments / lengths, maxiter=10_000)[0]
    return np.asarray(heights @ design).reshape(counts.shape)


def _steps(values: pd.DataFrame, rows: Ints, counts: Bools, n_skipped: int) -> list[Bools]:
    """Flag, on these rows, each set of tickers to which a trait may give a premium."""
    if values.dtypes.eq(bool).all():
        return [values.to_numpy()[rows]]
    values = values.ffill()
    settled = values.shift(n_skipped).fillna(values)
    places = ranks(settled.iloc[rows].where(counts).to_numpy())
    return [places <= share for share in STEPS]


def _less_the_mean(values: Floats | Bools, counts: Bools) -> Floats:
    """Centre each row on the cells that count, and zero the others."""
    means = (values * counts).sum(axis=1) / np.maximum(counts.sum(axis=1), 1)
    return np.asarray((values - means[:, None]) * counts)


def fixed_tilt(run: Suspects) -> dict[str, Doubt]:
    """A standing preference among tickers is one choice, which may have been made knowing the end.

    Today's weights or groups are such a choice, however many bars they are applied to.
    """
    if len(run.prices.tickers) < 2:
        return {}
    doubts = {}
    for model in run.models_not_vouched_for:
        active = run.active_weights[model.name]
        fixed = _fixed_part(active)
        is_fixed = fixed is not None
        gain = _gain_of_tilt(active, fixed)
        has_own_rule = callable(run.backtest.positions[model.name].rule)
        if gain > LEAST_GAIN and (
            (is_fixed and (has_own_rule or run.inputs.reads_outside(model)))
            or run.inputs.knows_tickers(model)
        ):
            what = f"the {gain:.1%} a year from favouring the same tickers throughout"
            remedy = (
                "Give the weights or groups as they stood on each date; or if the choice was made "
                f"before the first bar, set vouch = [{model.name!r}]."
            )
            doubts[model.name] = Doubt(what, active.less(gain), remedy=remedy)
    return doubts


def missing_dividends(run: Suspects) -> dict[str, Doubt]:
    """Charge shorts the dividends that prices may omit, which make a payer seem to lag."""
    are_shares = symptoms.are_shares(run.prices)
    if not are_shares.any() or symptoms.shows_dividends(run.prices):
        return {}
    doubts = {}
    for model in (model.name for model in run.models_not_vouched_for):
        active = run.active_weights[model]
        mean_weights = active.weights[:, are_shares].mean(axis=0)
        of_tilt = _gain_of_tilt(active, _fixed_part(active))
        of_payers = min(of_tilt, -HIGHEST_YIELD * mean_weights.clip(max=0).sum())
        # Any lasting signal has some tilt that paid, and these prices may well include dividends.
        if of_payers < LEAST_TILT_SHARE * alpha(run.backtest.trials[model]).alpha:
            of_payers = 0.0
        of_dates = _gain_of_regular_shorts(active, are_shares)
        owed = max(of_payers, of_dates, -MARKET_YIELD * mean_weights.sum())
        if owed > LEAST_GAIN:
            what = f"the {owed:.1%} a year that may be dividends which the prices leave out"
            remedy = (
                "Load the dividends, or both the quoted and the adjusted close; or if these "
                "prices include them, set vouch = ['missing dividends']."
            )
            doubts[model] = Doubt(what, active.less(owed), remedy=remedy)
    return doubts


def _gain_of_regular_shorts(active: ActiveWeights, are_shares: Bools) -> float:
    """Return the dividends that a model may gain in a year by being short, or out, on ex-dates.

    Those come round each month, quarter or year, and so must its shorts.
    """
    shorts = -active.weights[:, are_shares].clip(max=0)
    if not _comes_round(shorts, active.bars_per_year):
        return 0.0
    usual_sizes = np.square(shorts).sum(axis=0) / np.maximum(shorts.sum(axis=0), 1e-12)
    returns = active.returns[:, are_shares]
    earned = (shorts * (returns.mean(axis=0) - returns)).sum(axis=1).mean() * active.bars_per_year
    return float(min(earned, HIGHEST_YIELD * usual_sizes.sum()))


def _comes_round(values: Floats, bars_per_year: float) -> bool:
    """Whether the columns' autocorrelation fades, and first comes back after a month to a year."""
    spectrum = np.fft.rfft(values - values.mean(axis=0), 2 * len(values), axis=0)
    n_lags = min(round(1.05 * bars_per_year) + 1, len(values))
    covariance = np.fft.irfft(np.square(abs(spectrum)).sum(axis=1))[:n_lags]
    trough = np.minimum.accumulate(covariance).clip(min=0)
    lags = np.flatnonzero(covariance - trough > LEAST_REBOUND * covariance[0])
    return len(lags) > 0 and bool(lags[0] > bars_per_year / 20)


def _fixed_part(active: ActiveWeights) -> Floats | None:
    """Return the active weights less the model's changes of mind, if those are small.

    The comparator's weights move as tickers come and go, so a book may be steady by itself or only
    beside the comparator.
    """
    for weights in (active.weights, active.held):
        changes = weights - _mean_so_far(weights, active.trading)[-1] * active.trading
        if np.square(changes).sum() <= (1 - FIXED_SHARE) * np.square(active.weights).sum():
            return np.asarray(active.weights - changes)
    return None


def _gain_of_tilt(active: ActiveWeights, fixed: Floats | None) -> float:
    """Return what a model's mean weights earned in a year, if that is more than chance.

    The mean of the whole sample would credit any trend with a tilt towards what rose. So unless
    the book has a ``fixed`` part, each bar is held at the mean of the weights before it.
    """
    if fixed is not None:
        return float((fixed * active.returns).sum(axis=1).mean() * active.bars_per_year)
    tilts = _mean_so_far(active.weights, active.trading) * active.trading
    test = mean_test((tilts * active.returns).sum(axis=1), 1)
    return test.mean * active.bars_per_year if test.t >= CLEAR_T else 0.0


def _mean_so_far(weights: Floats, trading: Bools) -> Floats:
    """Average each ticker's weights over the bars on which it could be held."""
    n_bars = np.maximum(trading.cumsum(axis=0), 1)
    return np.asarray((weights * trading).cumsum(axis=0) / n_bars)
