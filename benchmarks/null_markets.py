"""Markets in which no one can gain, each with one artefact of real data.

Every generator takes a random generator, and gives a ``Market``.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import quantbag as qb

N_BARS = 1260
N_TICKERS = 24
SHAPE = N_BARS, N_TICKERS
DAYS = pd.bdate_range("2012-01-02", periods=N_BARS)
LIQUID = 1e8
"""The money traded in a day."""


@dataclass(frozen=True)
class Market:
    prices: qb.Prices
    settings: dict = field(default_factory=dict)
    """What a study of it is given: its tables, as features, and its groups."""
    favourites: np.ndarray | None = None
    """Fixed weights that feed on the artefact. By default, the tickers' values at the end."""


def _frame(values):
    return pd.DataFrame(values, DAYS).add_prefix("S")


def _load(close, **fields):
    """Load time x ticker arrays as a user would, through the checks."""
    panels = {name: _frame(values).stack() for name, values in (fields | {"close": close}).items()}
    table = pd.concat(panels, axis=1).dropna(subset="close")
    return qb.load_prices(table.rename_axis(["date", "ticker"]).reset_index())


def _returns(rng, volatility=0.02, shape=SHAPE):
    return rng.normal(0, volatility, shape) + rng.normal(0, 0.008, (shape[0], 1))


def _walk(returns, start=50.0):
    return start * np.cumprod(1 + returns, axis=0)


def _ticks(rng, volatility, n_ticks=30):
    """Bar x tick x ticker."""
    steps = rng.normal(0, volatility / np.sqrt(n_ticks), (N_BARS * n_ticks, N_TICKERS))
    return _walk(steps).reshape(N_BARS, n_ticks, N_TICKERS)


def _bars(ticks, traded_value=LIQUID):
    close = ticks[:, -1]
    bars = {"open": ticks[:, 0], "high": ticks.max(axis=1), "low": ticks.min(axis=1)}
    return bars | {"close": close, "volume": traded_value / close}


def _bouncing(rng, prices, half_spread=0.015):
    return prices * (1 + half_spread * rng.choice([-1, 1], prices.shape))


def _stale(rng, close, traded_share):
    traded = rng.random(SHAPE) < traded_share
    traded[0] = True
    return _frame(close).where(traded).ffill().to_numpy()


def ticks(rng):
    """Thirty ticks a bar."""
    return Market(_load(**_bars(_ticks(rng, 0.04))))


def bounce(rng):
    """Thin shares, whose trades are at the bid or the ask."""
    return Market(_load(**_bars(_bouncing(rng, _ticks(rng, 0.015, 6)), traded_value=5e4)))


def bounce_in_yen(rng):
    """The same, in a currency so small that they look liquid."""
    return Market(_load(**_bars(150 * _bouncing(rng, _ticks(rng, 0.015, 6)), traded_value=LIQUID)))


def bounce_no_volume(rng):
    """Closes alone, which repeat on days with no trade."""
    return Market(_load(_stale(rng, _bouncing(rng, _walk(_returns(rng, 0.012))), 0.7)))


def stale_closes(rng):
    """Half of the closes are old, so they follow the market late."""
    returns = _returns(rng, 0.005) + rng.normal(0, 0.012, (N_BARS, 1))
    return Market(_load(_stale(rng, _walk(returns), 0.5)))


def misprinted_closes(rng):
    """Some closes are a quarter of the true price, for two bars."""
    close = _walk(_returns(rng, 0.012))
    for row in range(30, N_BARS - 5, 12):
        close[row : row + 2, rng.integers(N_TICKERS)] /= 4
    return Market(_load(close))


def misprinted_opens(rng):
    """One open in a hundred is out by 5% to 25%."""
    trades = _ticks(rng, 0.012)
    errors = np.exp(rng.uniform(0.05, 0.25, SHAPE) * rng.choice([-1, 1], SHAPE))
    trades[:, 0] *= np.where(rng.random(SHAPE) < 0.01, errors, 1)
    return Market(_load(**_bars(trades)))


def stray_lows(rng):
    """One bar in a hundred has a print 8% below the market."""
    trades = _ticks(rng, 0.012)
    trades[:, 5] *= np.where(rng.random(SHAPE) < 0.01, 0.92, 1)
    return Market(_load(**_bars(trades)))


def survivors(rng):
    """The tickers that fell far are missing, and one file ends early."""
    close = _walk(_returns(rng, 0.04, (N_BARS, 300)), start=40)
    close = close[:, close[-1] > np.quantile(close[-1], 0.8)]
    close[-40:, 0] = np.nan
    return Market(_load(close))


def silent_failures(rng):
    """Half of the shares gain until they fail, and the loss of 30% is not in the data."""
    is_risky = np.arange(3 * N_TICKERS) % 2 == 1
    shape = N_BARS, len(is_risky)
    fails = (rng.random(shape) < 0.002) & is_risky
    close = _walk(_returns(rng, 0.01, shape) + 0.002 * 0.3 * is_risky)
    close[np.logical_or.accumulate(fails) & (np.arange(N_BARS) > 70)[:, None]] = np.nan
    return Market(_load(close), favourites=np.where(is_risky, 1.0, -1.0))


def later_splits(rng):
    """Firms keep their price near 50, and the vendor divides earlier prices by later splits."""
    value = _walk(_returns(rng, 0.03))
    return Market(_load(value / 2 ** np.round(np.log2(value[-1] / 50))))


def no_dividends(rng):
    """Half of the shares pay 8% a year, which the closes leave out."""
    pays = np.arange(N_TICKERS) % 2 == 1
    paid = 0.02 * np.outer(np.arange(N_BARS) % 63 == 62, pays)
    return Market(_load(_walk(_returns(rng, 0.008) - paid)), favourites=np.where(pays, -1.0, 1.0))


def costly_borrowing(rng):
    """Shares that start at 3 decay by the 50% a year that it costs to borrow them."""
    is_penny = np.arange(N_TICKERS) < 8
    close = _walk(_returns(rng) - is_penny * 0.5 / 261, start=np.where(is_penny, 3, 50))
    return Market(_load(close), favourites=np.where(is_penny, -2.0, 1.0))


def cash_rate(rng):
    """Everything earns the 4% that cash does, and a third of the tickers are funds of bills."""
    is_bills = np.arange(N_TICKERS) < 8
    returns = 0.04 / 261 + np.where(is_bills, rng.normal(0, 1e-4, SHAPE), _returns(rng, 0.003))
    return Market(_load(_walk(returns)), favourites=np.where(is_bills, 4.0, 1.0))


def early_accounts(rng):
    """Earnings move prices 25 to 60 days after the quarter, and are dated by its end."""
    returns = _returns(rng)
    ends = pd.date_range(DAYS[0], DAYS[-50], freq="QE")
    surprises = pd.DataFrame(rng.normal(size=(len(ends), N_TICKERS)), ends).add_prefix("S")
    for end, surprise in surprises.iterrows():
        rows = DAYS.searchsorted(end + pd.to_timedelta(rng.integers(25, 60, N_TICKERS), "D"))
        returns[rows, np.arange(N_TICKERS)] += 0.05 * surprise.to_numpy()
    table = qb.Table(surprises, lag=0, name="earnings")
    return Market(_load(_walk(returns)), {"features": [table]})


def todays_groups(rng):
    """Shares are grouped by their size at the end."""
    close = _walk(_returns(rng))
    sizes = np.where(close[-1] > np.median(close[-1]), "large", "small")
    groups = dict(zip(_frame(close), sizes.tolist(), strict=True))
    features = [{"kind": "return", "windows": [126], "group": by} for by in ("mean", "rank")]
    return Market(_load(close), {"groups": groups, "features": features})


def filled_gaps(rng):
    """Half of the bars are copies of the one before, volume and all."""
    close = _walk(_returns(rng, 0.005) + rng.normal(0, 0.012, (N_BARS, 1)))
    traded = rng.random(SHAPE) < 0.5
    traded[0] = True
    close = _frame(close).where(traded).ffill().to_numpy()
    return Market(_load(close, volume=LIQUID / close))


def interpolated(rng):
    """Weekly closes, with lines drawn between them."""
    weekly = _frame(_walk(_returns(rng)))[::5]
    return Market(_load(weekly.reindex(DAYS).interpolate().round(2).to_numpy()))


def appraised(rng):
    """Each close goes 60% of the way to the true value."""
    return Market(_load(_frame(_walk(_returns(rng))).ewm(alpha=0.6).mean().to_numpy()))


def misdated(rng):
    """The first ticker's bars are dated a day early, as a wrong time zone leaves them."""
    shape = N_BARS * 30, N_TICKERS
    steps = rng.normal(0, 0.002, shape) + rng.normal(0, 0.002, (shape[0], 1))
    trades = _walk(steps).reshape(N_BARS, 30, N_TICKERS)
    trades[:-1, :, 0] = trades[1:, :, 0].copy()
    return Market(_load(**_bars(trades)))


def padded_ranges(rng):
    """Highs are of the ask and lows of the bid, 40 bp from the trades."""
    bars = _bars(_ticks(rng, 0.02))
    return Market(_load(**bars | {"high": bars["high"] * 1.004, "low": bars["low"] / 1.004}))


def backfilled(rng):
    """A new ticker is listed, with its past, only if its first year went well."""
    returns = _returns(rng, shape=(N_BARS, 600))
    starts = np.r_[np.zeros(20, int), rng.integers(1, N_BARS - 260, 580)]
    ages = np.arange(N_BARS)[:, None] - starts
    first_year = (returns * ((ages >= 0) & (ages < 250))).sum(axis=0)
    close = np.where(ages >= 0, _walk(returns * (ages > 0)), np.nan)
    return Market(_load(close[:, (starts == 0) | (first_year > np.quantile(first_year, 0.9))]))


def split_volumes(rng):
    """Volumes are multiplied by later splits, and prices too unlike to show those."""
    value = _walk(_returns(rng, 0.03))
    splits = 2 ** np.round(np.log2(value[-1] / value))
    return Market(_load(value / splits[0] * rng.lognormal(0, 1.5, N_TICKERS), volume=1e7 * splits))


def ex_dates(rng):
    """Every share drops by 2% on its own day of each quarter, and the dividend is left out."""
    is_ex = (np.arange(N_BARS)[:, None] + rng.integers(63, size=N_TICKERS)) % 63 == 0
    return Market(_load(_walk(_returns(rng, 0.006) - 0.02 * is_ex)))


def small_misprints(rng):
    """Some closes are out by 15%, for two bars."""
    close = _walk(_returns(rng, 0.012))
    for row in range(30, N_BARS - 5, 4):
        close[row : row + 2, rng.integers(N_TICKERS)] *= rng.choice([0.85, 1.15])
    return Market(_load(close))


def price_limits(rng):
    """Closes alone, which may move by 5% a day towards the true value."""
    close = _walk(0.015 * rng.standard_t(2.5, SHAPE).clip(-15, 15))
    for row in range(1, N_BARS):
        close[row] = np.clip(close[row], 0.95 * close[row - 1], 1.05 * close[row - 1])
    return Market(_load(close))


def near_opens(rng):
    """Each open is within 3 bp of the close before, which is at the bid or the ask."""
    trades = _ticks(rng, 0.02)
    trades[:, -1] = _bouncing(rng, trades[:, -1], half_spread=0.005)
    trades[1:, 0] = trades[:-1, -1] * (1 + rng.uniform(-3e-4, 3e-4, (N_BARS - 1, N_TICKERS)))
    return Market(_load(**_bars(trades)))


def stale_opens(rng):
    """Indices that follow the first ticker overnight, and whose opens show 40% of that gap."""
    trades = _ticks(rng, 0.01)
    gaps = np.zeros(SHAPE)
    gaps[2:, 1:] = 0.5 * np.diff(np.log(trades[:-1, -1, :1]), axis=0)
    gaps += rng.normal(0, 0.01, (N_BARS, 1))
    trades *= np.exp(gaps.cumsum(axis=0))[:, None]
    trades[:, 0, 1:] /= np.exp(0.6 * gaps[:, 1:])
    return Market(_load(**_bars(trades)))


def missing_failures(rng):
    """The shares that ever lost 60% are missing, and 5% of the others are bought each year."""
    value = _walk(_returns(rng, 0.04, (N_BARS, 400)), start=1)
    value = value[:, value.min(axis=0) > 0.4][:, :80]
    is_bought = (rng.random(value.shape) < 0.05 / 261) & (np.arange(N_BARS) > 70)[:, None]
    value[np.logical_or.accumulate(is_bought)] = np.nan
    return Market(_load(value * 30 * 100 ** rng.random(value.shape[1])))


def lightly_smoothed(rng):
    """Each close goes 75% of the way to the true value."""
    return Market(_load(_frame(_walk(_returns(rng, 0.03))).ewm(alpha=0.75).mean().to_numpy()))


def late_opens(rng):
    """Opens and closes, with each open dated a day late."""
    trades = _ticks(rng, 0.02)
    return Market(_load(trades[:, -1], open=np.vstack([trades[:1, 0], trades[:-1, 0]])))


def bid_opens(rng):
    """Each open is a bid, 50 bp under the trades."""
    trades = _ticks(rng, 0.02)
    trades[:, 0] *= 0.995
    return Market(_load(**_bars(trades)))


def slow_bounce(rng):
    """Thin shares, whose trades stay at the bid or the ask for ten days on average."""
    sides = np.where(rng.random(SHAPE) < 0.1, -1, 1).cumprod(axis=0)
    close = _walk(_returns(rng)) * (1 + 0.035 * sides)
    return Market(_load(close, volume=5e4 * rng.lognormal(0, 0.3, SHAPE) / close))


MARKETS = {
    make.__name__: make
    for make in (
        *(ticks, bounce, bounce_in_yen, bounce_no_volume, stale_closes),
        *(misprinted_closes, misprinted_opens, stray_lows, survivors, silent_failures),
        *(later_splits, no_dividends, costly_borrowing, cash_rate, early_accounts, todays_groups),
        *(filled_gaps, interpolated, appraised, misdated, padded_ranges),
        *(backfilled, split_volumes, ex_dates, small_misprints, price_limits),
        *(near_opens, stale_opens, missing_failures, lightly_smoothed),
        *(late_opens, bid_opens, slow_bounce),
    )
}
