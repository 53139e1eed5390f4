"""Holidays, halts, reused names and calendars that change."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from quantbag import timing
from quantbag.forecast.features.resolution import Feature
from quantbag.market import Eligibility, Listing, Prices
from tests.features import feature_frames
from tests.synthetic import random_bars, random_prices

DAYS = pd.bdate_range("2020-01-01", periods=120)


def reused():
    bars = random_bars(400)
    return Prices.from_bars({"A": pd.concat([bars[:100], bars[300:] * 5]), "B": bars})


def test_no_label_spans_a_break():
    prices = reused()
    returns, known = timing.label_returns(
        prices.fill_prices("next_open"), "next_open", 2, Eligibility(prices).resumed
    )
    assert np.flatnonzero(known[:, 0] < timing.NEVER).tolist() == [*range(97), *range(300, 397)]
    assert np.nanmax(np.abs(returns)) < 0.1


def test_no_feature_spans_a_break_even_in_a_ticker_alone():
    for prices in (reused(), reused().select(["A"])):
        frames = dict(
            feature_frames([Feature(kind="lag", windows=2), Feature(kind="gap")], prices, prices)
        )
        assert all(frame.abs().max(axis=None) < 0.1 for frame in frames.values())
        assert frames["lag_2"]["A"].count() == 2 * 98


def test_long_bars_are_not_breaks():
    for freq in ("W", "ME", "QE", "YE"):
        assert not timing.spells(pd.date_range("2000", periods=20, freq=freq).delete(7)).any()
    assert (
        timing.spells(pd.date_range("2000", periods=20, freq="ME").delete(range(7, 15))).max() == 1
    )


def test_a_ticker_has_stopped_once_it_is_silent_for_longer_than_ever_before():
    has_bar = np.ones((120, 3), bool)
    has_bar[[5, 40, 60, 61, 80, 81], 1] = has_bar[100:, 1:] = False
    stopped = timing.stopped(DAYS, has_bar)
    assert not stopped[:, 0].any()
    assert np.flatnonzero(stopped[:, 1]).tolist() == [61, *range(102, 120)]
    assert np.flatnonzero(stopped[:, 2]).tolist() == list(range(100, 120))


def test_a_whole_market_on_holiday_has_not_stopped():
    bars = random_bars(60)
    zones = {"Tokyo": Listing(closes_utc=6), "York": Listing(closes_utc=21)}
    prices = Prices.from_bars({"Tokyo": bars.drop(bars.index[40:44]), "York": bars}, listings=zones)
    assert not Eligibility(prices).stopped.any()


@pytest.mark.slow
@given(st.integers(0, 100), st.integers(2, 199))
def test_gaps_are_judged_from_the_past(seed, rows):
    prices = random_prices(200, 4, seed, ragged=True)
    for name in ("stopped", "resumed"):
        assert_array_equal(
            getattr(Eligibility(prices.head(rows)), name), getattr(Eligibility(prices), name)[:rows]
        )


def test_bars_a_year_follow_a_calendar_that_changes():
    weekdays = pd.bdate_range("2012", "2017")
    both = weekdays.union(pd.date_range("2017", "2022"))
    assert (timing.calendar_changes(weekdays), timing.calendar_changes(both)) == (False, True)
    pace = pd.Series(timing.bars_per_year_so_far(both), both)
    assert_allclose(pace["2013":"2016"], 261, rtol=0.01)
    assert_allclose(pace["2017-05":], 365.25)
