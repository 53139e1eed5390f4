"""Reading a formula's values as its author meant them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import StudyError
from quantbag.market import Eligibility, Prices
from quantbag.market.columns import own_copy
from quantbag.market.lazy_prices import mapped_when_read
from quantbag.market.own_function import called
from quantbag.market.prices import FIELDS
from quantbag.market.untraded import with_untraded_changed
from quantbag.settings import short_name
from quantbag.timing import Bools, Floats, carried_forward

PROBES = ((0.02, 0.02), (-0.02, 0.02), (0.001, 0.002), (0.0, 0.1), (0.0, 0.3))
"""The drift and the volatility a bar of the made-up markets that a warm-up is measured in."""
LARGEST_LOG_MOVE = 50.0
SHORTEST_DEFAULT = 10
"""A position that no market changes for fewer bars than this may be meant, and is kept."""
MOST = 0.9
"""A pattern of values is the formula's habit if this share of its rows have it."""
LEAST_SWITCHES = 3
ROUNDING = 0.021
"""Weights typed to two places, such as three of 0.33, sum to within this of 1."""


def warm_up(function: Callable[..., Any], prices: Prices, values: Floats) -> int:
    """Count the first rows, on which a formula's windows are not yet full.

    ``close > close.rolling(200).mean()`` is false on its first 199 rows whatever prices do, and may
    then be false by choice. To tell the two apart, the formula is handed a boom, a crash, a calm
    and wild markets in place of the rows up to its first change. Its warm-up ends on the first row
    on which any market changes its values, unless they all change alike, as a calendar's rule does.
    """
    first = int((~np.isnan(values)).any(axis=1).argmax())
    opening = np.nan_to_num(values[first])

    def first_change(standing: Floats) -> int:
        changed = (standing[first:] != opening).any(axis=1)
        return first + int(changed.argmax()) if changed.any() else len(values)

    answers = [_standing(values)]
    end = first_change(answers[0])
    shortest = first + (SHORTEST_DEFAULT if opening.any() else 1)
    for seed, (drift, volatility) in enumerate(PROBES):
        if end < shortest:
            return 0
        made_up = partial(_made_up, seed=seed, drift=drift, volatility=volatility)
        probe = with_untraded_changed(made_up(prices.head(end + 1)), made_up)
        frame = _answer(function, probe)
        if frame is not None:
            answers.append(_standing(frame.reindex(columns=prices.tickers).to_numpy()))
            end = min(end, first_change(answers[-1]))
    if not shortest <= end < len(values):
        return 0
    follows_prices = any((answer[end] != answers[0][end]).any() for answer in answers)
    return end if follows_prices else 0


def _standing(values: Floats) -> Floats:
    """The value that stands on each row: NaN is hold, and nothing is held at first."""
    held = carried_forward(values)
    return np.where(np.isnan(held), 0.0, held)


def _made_up(prices: Prices, seed: int, drift: float, volatility: float) -> Prices:
    """Put a random walk in the place of each ticker's prices, from its first close."""
    close = prices.close
    steps = np.random.default_rng(seed).normal(drift, volatility, close.shape)
    path = np.exp(np.clip(steps.cumsum(axis=0), -LARGEST_LOG_MOVE, LARGEST_LOG_MOVE))
    closes = close.to_numpy()
    first_closes = carried_forward(closes[::-1])[-1]
    with np.errstate(divide="ignore", invalid="ignore"):  # A future's price may be 0.
        scale = path * (first_closes / closes)
        frames: dict[str, Any] = {
            name: pd.DataFrame(getattr(prices, name).to_numpy() * scale, close.index, close.columns)
            for name in FIELDS
        }
    return replace(prices, **frames)


def _answer(function: Callable[..., Any], prices: Prices) -> pd.DataFrame | None:
    """Call a formula once more. It may fail on so few bars, which then tell nothing."""
    handed = mapped_when_read(prices.without_hindsight(), own_copy)
    try:
        frames = called("formula", function, short_name(function), handed)
    except StudyError:
        return None
    return next(iter(frames.values()), None)


def on_own_bars(values: Floats, has_bar: Bools) -> Floats:
    """Move each value that is dated on a ticker's holiday to its next bar, unless that has one."""
    if has_bar.all():
        return values
    table = pd.DataFrame(values)
    n_values = table.notna().cumsum()
    n_by_last_bar = n_values.where(has_bar).ffill().shift().fillna(0)
    return np.asarray(table.ffill().where((n_values > n_by_last_bar) & has_bar))


def flat_until_told(function: Callable[..., Any], prices: Prices, values: Floats) -> Floats:
    """Give a position of 0 to each ticker that the formula could have spoken of, and has not.

    So the first ticker to get a signal takes its share of the account, and not all of it. A ticker
    counts once it has as many bars as any had at its first value, if the formula gives it a column.
    """
    eligibility = Eligibility(prices)
    may_hold = eligibility.forecastable()
    has_value = ~np.isnan(values) & may_hold
    ages = eligibility.has_bar.cumsum(axis=0)
    youngest = np.minimum.accumulate(np.where(has_value, ages, len(ages) + 1).min(axis=1))
    is_ready = may_hold & (ages >= youngest[:, None])
    is_untold = is_ready & (is_ready.cumsum(axis=0) == 1) & ~has_value
    if not is_untold.any():
        return values
    # Columns that only later bars bring into being must not count now.
    early = _answer(function, prices.head(int(has_value.any(axis=1).argmax()) + 1))
    if early is not None:
        is_untold &= prices.close.columns.isin(early.columns)
    return np.where(is_untold, 0.0, values)


def _rotates(held: Floats) -> bool:
    """Whether one ticker mostly gives way straight to another. Rare events leave cash between."""
    holding = np.where(held.any(axis=1), np.abs(held).argmax(axis=1), -1)
    is_left = (holding[:-1] >= 0) & (holding[1:] != holding[:-1])
    n_switches = np.count_nonzero(is_left & (holding[1:] >= 0))
    return bool(n_switches >= max(is_left.sum() / 2, LEAST_SWITCHES))


def look_like_weights(values: Floats) -> bool:
    """Whether a formula's values are plainly shares of the account, not positions from -1 to 1.

    They are if their rows have the size of one account, and either sum to 1 or are made of
    fractions that only a whole book explains.
    """
    has_begun = np.logical_or.accumulate((~np.isnan(values)).any(axis=1))
    held = _standing(values[has_begun])
    books = held[held.any(axis=1)]
    n_tickers = np.count_nonzero((~np.isnan(values)).any(axis=0))
    if n_tickers < 2 or not len(books):
        return False
    sizes = np.abs(books)
    gross = sizes.sum(axis=1)

    def mostly(flags: Bools) -> bool:
        return bool(flags.mean() >= MOST)

    def near(sums: Floats, total: float) -> Bools:
        return np.asarray(np.abs(sums - total) <= ROUNDING)

    if not mostly(gross <= 2 + ROUNDING) or sizes.max() * n_tickers < 0.5:
        return False
    if np.isin(sizes, (0, 1)).all():
        return bool(gross.max() == 1) and _rotates(held)
    net = books.sum(axis=1)
    sums_to_one = near(gross, 1) | near(net, 1) | (near(gross, 2) & near(net, 0))
    if mostly(sums_to_one):
        return True
    told = pd.DataFrame(values[has_begun]).ffill()
    if told.min(axis=1).equals(told.max(axis=1)):
        return False  # One size for every ticker is how a position is written.
    slots = np.unique(sizes[sizes > 0].round(9))
    has_equal_slots = len(slots) <= 2 and slots.max() <= 0.5
    largest = gross.max()
    fills_the_account = near(largest, 1) or (largest < 1 and mostly(near(gross, largest)))
    return bool(has_equal_slots or (books.min() >= 0 and fills_the_account))
