import numpy as np
import pandas as pd
import pytest

from quantbag import timing
from quantbag.market.opens import unusable_opens


def column(*values):
    return np.array(values, dtype=float)[:, None]


def test_a_label_runs_from_the_fill_to_the_fill_a_horizon_later_on_the_tickers_own_bars():
    returns, known = timing.label_returns(column(100, 110, np.nan, 121, 242), "next_open", 1)
    np.testing.assert_allclose(returns, column(0.1, 1.0, np.nan, np.nan, np.nan))
    assert known[:, 0].tolist() == [3, 4, timing.NEVER, timing.NEVER, timing.NEVER]


@pytest.mark.parametrize(("fill", "last"), [("same_close", 3), ("next_open", 2), ("next_close", 2)])
def test_at_horizon_3_a_fit_at_bar_6_trains_only_on_finished_labels(fill, last):
    _, known = timing.label_returns(np.ones((12, 1)), fill, 3)
    assert np.flatnonzero(timing.trainable(np.arange(12), known[:, 0], 6, None)).tolist() == list(
        range(last + 1)
    )


@pytest.mark.parametrize(
    ("copies", "exempt", "unusable"), [(15, False, False), (16, False, True), (20, True, False)]
)
def test_opens_count_as_copied_from_16_of_20(copies, exempt, unusable):
    close = column(*range(100, 140))
    open_ = close - 0.5
    open_[-copies:] = close[-copies - 1 : -1]
    assert unusable_opens(open_, close, close, np.array([exempt]))[-1, 0] == unusable


def test_bars_a_year_come_from_the_stamps():
    days = pd.bdate_range("2023-01-02", "2023-12-29").delete(range(10, 250, 27))
    quarter_hours = pd.DatetimeIndex(
        [day + pd.Timedelta(minutes=570 + 15 * i) for day in days for i in range(26)]
    )
    assert timing.bars_per_year(quarter_hours) == pytest.approx(6550, rel=0.005)
    assert timing.bars_per_year(
        pd.date_range("2023-01-06", periods=27, freq="7D")
    ) == pytest.approx(52.18, abs=0.01)
    assert timing.bars_per_year(
        pd.date_range("2023-01-06", periods=500, freq="h")
    ) == pytest.approx(8766)


def test_copied_opens_are_found_through_a_vendors_32_bit_rounding():
    close = column(*np.linspace(100, 140, 40) / 3)
    open_ = np.roll(close, 1).astype("float32").astype(float)
    assert unusable_opens(open_, close, close, np.array([False]))[20:].all()
