"""What is worked out once from a study's prices, and what takes the place of skipped checks."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import quantbag as qb
from quantbag import timing
from quantbag.errors import StudyError
from quantbag.forecast.models.baselines import BASELINES
from quantbag.market.data import settled
from quantbag.market.lookahead import computed_from_the_past
from quantbag.market.row_hashes import row_hashes
from quantbag.portfolio.construction.rebalancing import newest
from quantbag.portfolio.roots import falling_root
from tests.synthetic import random_prices


def test_only_a_private_copy_remembers():
    prices = random_prices(60, 2)
    private = settled(prices)
    assert private.unusable_opens() is private.unusable_opens()
    assert not prices.unusable_opens().any()
    prices.open.iloc[5, 0] = 0.0
    assert prices.unusable_opens()[5, 0]
    assert not private.head(10).unusable_opens().any()


def test_an_edit_between_two_runs_is_seen():
    prices = random_prices(400)
    study = qb.Study(models=["reversal"])
    before = study.run(prices, workspace=None)
    for frame in (prices.open, prices.high, prices.low, prices.close):
        frame.iloc[300:] *= 1.1
    after = study.run(prices, workspace=None)
    unedited = study.run(random_prices(400), workspace=None)
    assert not after.equity.equals(before.equity)
    pd.testing.assert_frame_equal(before.trades, unedited.trades)


@pytest.mark.parametrize("name", BASELINES)
def test_a_built_in_formula_reads_only_its_own_tickers_past(name):
    prices = random_prices(600, 3, ragged=True)
    bars = {ticker: prices.bars(ticker) for ticker in prices.tickers}
    prices = qb.Prices.from_bars(
        {t: b.assign(carry=b["close"].pct_change()) for t, b in bars.items()}
    )
    formula = BASELINES[name]
    values = computed_from_the_past(name, lambda cut: {name: formula(cut)}, prices)[name]
    assert values.notna().any().all()
    alone = formula(prices.select("T1"))
    pd.testing.assert_frame_equal(values.loc[alone.index, ["T1"]], alone, check_freq=False)


@pytest.mark.parametrize("window", [-1, 0, 2.5, "five"])
def test_a_built_in_formula_refuses_a_window_that_is_no_count_of_bars(window):
    study = qb.Study(models={"reversal": {"kind": "reversal", "window": window}})
    with pytest.raises(StudyError, match="whole number of bars"):
        study.run(random_prices(300), workspace=None)


@given(st.integers(0, 10_000))
def test_gaps_are_found_as_a_plain_loop_finds_them(seed):
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.choice([1, 1, 3, 9], 90).cumsum(), "D")
    has_bar = np.repeat(rng.random((90, 3)) < 0.7, rng.integers(1, 9), axis=0)[:90]
    written_off = np.zeros_like(has_bar)
    stopped = np.zeros_like(has_bar)
    for column in range(3):
        last = None
        missed = longest = 0
        for row in range(90):
            if has_bar[row, column]:
                last, longest, missed = row, max(longest, missed), 0
            elif last is not None:
                missed += has_bar[row].any()
                silence = (days[row] - days[last]).days
                tolerated = max(longest, has_bar[:row, column].sum() < 20)
                written_off[row, column] = silence >= 30
                stopped[row, column] = missed > tolerated or silence >= 10
    np.testing.assert_array_equal(timing.written_off(days, has_bar), written_off)
    np.testing.assert_array_equal(timing.stopped(days, has_bar), stopped)


@given(st.integers(0, 10_000))
def test_the_newest_value_since_the_last_decision_is_pandas_last(seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((40, 3)) < 0.6, np.nan, rng.random((40, 3)))
    rows = np.sort(rng.choice(40, rng.integers(1, 12), replace=False))
    bars = np.arange(rows[0], rows[-1] + 1)
    expected = pd.DataFrame(values[bars]).groupby(rows.searchsorted(bars)).last()
    np.testing.assert_array_equal(newest(values, rows), expected)


@pytest.mark.parametrize(
    "function, root, tolerance",
    [
        (lambda x: 0.5 + 400 * np.log1p(-x), -np.expm1(-0.5 / 400), 1e-7),
        (lambda x: 1 - x**4, 1.0, 1e-6),
        (lambda x: 1 - x / 100 if x < 0.7 else -np.inf, 0.7, 3e-4),
    ],
)
def test_a_falling_functions_root_is_found(function, root, tolerance):
    assert falling_root(function, function(0), 0.001) == pytest.approx(root, rel=tolerance)


@pytest.mark.parametrize("n_tickers", [1, 2, 40])
@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_rows_are_hashed_as_pandas_hashes_them(n_tickers, zone):
    close = random_prices(300, n_tickers, ragged=n_tickers > 1).close.tz_localize(zone)
    assert row_hashes(close).tolist() == pd.util.hash_pandas_object(close).tolist()
