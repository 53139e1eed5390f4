import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantbag.errors import DataError
from quantbag.market import ReadOptions, load_prices
from quantbag.market.checks.intake import Intake
from tests.market.files import daily, load_text, quotes, returns

PRICES = ["Open", "High", "Low", "Close"]
NAN = np.nan


def checked(bars):
    intake = Intake(ReadOptions())
    found = intake.check("X", bars)
    intake.refuse_if_need_be()
    return found.bars


def with_jump(ratio, volume=None, row=30):
    """Bars whose prices are divided by ``ratio`` from ``row`` on, as an unlisted split
    leaves them.
    """
    bars = quotes(60).astype(float)
    bars.loc[bars.index[row] :, PRICES] = (bars[PRICES].iloc[row:] / ratio).round(2)
    bars.loc[bars.index[row] :, "Volume"] = 1e6 * (volume or ratio)
    return bars


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"close": [100, 99], "adj_close": [99, 99], "dividend": [0, 1]}, [0]),
        ({"close": [100, 99], "dividend": [0, 1]}, [0]),
        ({"close": [19.80, 17.66], "split": [0, 0.1]}, [17.66 / 19.80 - 1]),
        ({"close": [1.98, 17.66], "split": [1, 0.1]}, [17.66 / 19.80 - 1]),
        ({"close": [100, 49], "split": [1, 2], "dividend": [0, 2]}, [0.02]),
        ({"close": [100, 51], "adj_close": [50, 51], "split": [1, 2]}, [0.02]),
        ({"close": [100, 51, 51], "split": [1, 1, 2]}, [0.02, 0]),
        ({"close": [105, 100], "split": [1, 1.05]}, [0]),
        ({"close": [100, 101, NAN], "dividend": [0, 0, 1]}, [0.01]),
        ({"close": [100, NAN, 99], "dividend": [0, 1, 0]}, [0]),
        ({"close": [100, 0, 101]}, [0.01]),
        ({"close": [100, 110, 121], "adj_close": [50, NAN, 60.5]}, [0.1, 0.1]),
        ({"adj_close": [50, 55], "open": [100, 110]}, [0.1]),
        ({"close": [100, 1.01, 1.02, 103]}, [0.01, 102 / 101 - 1, 103 / 102 - 1]),
        ({"close": [0.02, 0.01, 0.02]}, [-0.5, 1]),
        ({"Close": [100, 99], "Dividends": [0, 1], "Stock Splits": [0, 0]}, [0]),
        ({"Close": [99.1234567, 99.1234567], "Dividends": [0, 1], "Stock Splits": [0, 0]}, [0]),
    ],
)
def test_returns_on_paper(columns, expected):
    prices = load_prices(daily(**columns))
    assert returns(prices).tolist() == pytest.approx(expected, abs=1e-12)
    assert set(prices.quoted_close.iloc[:, 0]) <= set(next(iter(columns.values())))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"close": [20, 19, 18, 19, 20, -37, 10]}, "close of -37 on 2024-01-08"),
        ({"close": [20, 19], "adj_close": [-1, 1]}, "adjusted close of -1"),
        ({"close": [20, 19, 0]}, "total loss"),
        ({"close": [NAN, NAN]}, "no prices"),
        ({"close": [20, 19], "dividend": [0, -1]}, "dividend of -1"),
        ({"close": [20, 20], "dividend": [0, 50]}, "dividend or adjusted close looks wrong"),
        ({"close": [20, 20], "adj_close": [10, 20]}, "dividend or adjusted close looks wrong"),
        ({"close": [100, 101, 1.02, 1.03]}, "2024-01-03:100"),
        ({"close": [100, 101, 160, 102]}, "straight back"),
        (
            {"close": [10, 14], "open": [10, 10], "high": [10, 10.2], "low": [10, 9.9]},
            "outside that bar's low",
        ),
        ({"close": np.random.default_rng(0).normal(0, 0.01, 99)}, "look like returns"),
        ({"close": np.random.default_rng(0).normal(1, 0.01, 99)}, "look like returns"),
    ],
)
def test_refusals(columns, cause):
    with pytest.raises(DataError, match=cause):
        load_prices(daily(**columns))


def test_adjusted_closes_beside_quoted_opens_are_refused():
    bars = quotes()
    with pytest.raises(DataError, match="adjusted alike"):
        load_prices(bars.assign(Close=bars["Close"] * 0.95))


def test_rounded_closes_in_yfinance_layout_need_the_option():
    bars = quotes().assign(Dividends=0.0, **{"Stock Splits": 0.0})
    bars.loc[bars.index[20], "Dividends"] = 2.0
    with pytest.raises(DataError, match="adjusted=true"):
        load_prices(bars)
    gain = returns(load_prices(bars, adjusted=False)) - returns(load_prices(bars, adjusted=True))
    assert gain.sum() == pytest.approx(2 / bars["Close"].iloc[19])


def test_an_adjusted_close_picked_as_the_close_gets_no_dividends():
    frame = daily(Close=[100, 99], Adjusted=[99, 99], Dividend=[0, 1])
    assert returns(load_prices(frame, columns="close:Adjusted")).tolist() == [0]


@pytest.mark.parametrize(
    "adjusted", [1.0, (quotes(200)["Close"] / 5000).round(2)], ids=["a flag", "rounded"]
)
def test_an_adjusted_close_must_move_with_the_close(adjusted):
    with pytest.raises(DataError, match="does not move with the close"):
        load_prices(quotes(200).assign(Adjusted=adjusted))


def test_a_yearly_dividend_on_every_bar_is_not_paid_on_each():
    months = pd.DataFrame(
        {"Close": 100.0, "Dividend": 3.0}, pd.date_range("2020-01-01", periods=12, freq="MS")
    )
    with pytest.raises(DataError, match=r'bar after bar.*adjusted="false"'):
        load_prices(months)
    assert np.allclose(returns(load_prices(months, adjusted=False)), 0.03)
    assert np.allclose(returns(load_prices(months.assign(Dividend=0.5))), 0.005)


def test_a_split_written_as_a_ratio(tmp_path):
    prices = load_text(
        tmp_path, "Date,Close,Split\n2024-01-02,90,\n2024-01-03,60,3:2\n2024-01-04,600,1/10\n"
    )
    assert prices.close["X"].tolist() == pytest.approx([90, 90, 90])


@pytest.mark.parametrize("ratio", [1.5, 2, 3, 20, 0.5, 0.1])
@pytest.mark.parametrize(
    "columns", [[*PRICES, "Volume"], PRICES, ["Close"]], ids=["ohlcv", "ohlc", "close"]
)
def test_an_unlisted_split_is_refused_until_declared(ratio, columns):
    bars = with_jump(ratio)[columns]
    with pytest.raises(DataError, match="2015-02-12") as refusal:
        load_prices(bars)
    declared = str(refusal.value).split('splits="')[1].split('"')[0]
    prices = load_prices(bars, splits=declared)
    assert returns(prices).tolist() == pytest.approx(
        returns(load_prices(quotes(60))).tolist(), abs=2e-4
    )
    assert (
        len(load_prices(bars, end="2015-02-11")) == len(load_prices(bars, start="2015-02-12")) == 30
    )
    assert returns(load_prices(bars, real_moves="2015-02-12")).iloc[29] == pytest.approx(
        1 / ratio - 1, rel=0.1
    )


def test_a_crash_on_heavy_trading_is_kept():
    prices = load_prices(with_jump(2, volume=20))
    assert returns(prices).min() == pytest.approx(-0.5, abs=0.02)
    assert "kept as real" in prices.notes[-1]


def test_a_halving_within_an_adjusted_week_is_kept():
    week = {"open": [100, 100], "high": [101, 101], "low": [99, 49], "close": [100, 50]}
    bars = daily(**week).set_axis(pd.to_datetime(["2024-01-05", "2024-01-12"]))
    assert returns(load_prices(bars.assign(adj_close=bars["close"]))).tolist() == [-0.5]
    with pytest.raises(DataError, match="unlisted split"):
        load_prices(bars)


def test_a_declared_split_that_is_not_in_the_prices_changes_nothing():
    prices = load_prices(quotes(), splits="2015-02-02:2")
    assert prices.close.equals(load_prices(quotes()).close)
    assert "not in the prices" in prices.notes[-1]


@pytest.mark.parametrize(
    "columns",
    [{"split": [1, 2]}, {"adj_close": [50, 50]}, {"split": [1, 2], "adj_close": [50, 50]}],
)
def test_volume_is_comparable_across_a_split(columns):
    bars = checked(daily(close=[100, 50], volume=[10, 20], **columns))
    assert (bars["volume"] * bars["close"]).tolist() == pytest.approx([1000, 1000])


@given(st.integers(1, 39), st.floats(0.01, 20), st.sampled_from([1, 2, 7, 0.1]))
def test_a_later_event_changes_no_earlier_value(row, dividend, ratio):
    raw = quotes().rename(columns=str.lower).assign(dividend=0.0, split=1.0).astype(float)
    raw.loc[raw.index[0::7], "dividend"] = 1.0
    before = checked(raw.iloc[:row])
    raw.iloc[row:, :4] /= ratio
    raw.loc[raw.index[row], ["dividend", "split"]] = dividend / ratio, ratio
    assert checked(raw).iloc[:row].equals(before)


def test_a_day_that_arrives_twice(tmp_path):
    def load(*rows):
        return load_text(tmp_path, "\n".join(["Date,Open,Close,Volume", *rows]))

    first, last = "2024-01-02,100,100,5", "2024-01-03,100,101,5"
    assert load(first, last, last).close["X"].tolist() == [100, 101]
    assert "came twice" in load(first, last, last).notes[-1]
    assert load(first, last, "2024-01-03,100,101.2,5").close["X"].tolist() == [100, 101.2]
    assert load("2024-01-03,100,101.2,5", last, first).close["X"].tolist() == [100, 101.2]
    assert load(first, last, "2024-01-03,100,106,50").close["X"].tolist() == [100, 106]
    with pytest.raises(DataError, match=r"two rows for 2024-01-03.*101 and 90"):
        load(first, last, "2024-01-03,91,90,5")


def test_hourly_bars_that_lost_their_times_are_refused():
    bars = quotes(48, freq="h", volatility=0.001)
    with pytest.raises(DataError, match="time:HEADER"):
        load_prices(bars.set_axis(bars.index.normalize()))


@pytest.mark.parametrize("columns", [[*PRICES, "Volume"], ["Close"]])
def test_rows_filled_forward_over_weekends_are_dropped(columns):
    prices = load_prices(quotes()[columns].asfreq("D").ffill())
    assert list(prices.index) == list(quotes().index)
    assert not prices.listing("PRICES").round_the_clock


def test_a_holiday_filled_forward_offers_no_past_open():
    bars = quotes()
    bars.iloc[12] = bars.iloc[11]
    assert np.flatnonzero(load_prices(bars).open.isna()).tolist() == [12]


def test_bad_opens_and_ranges_become_unknown():
    bars = quotes()
    bars.iloc[3, 0], bars.iloc[5, 0], bars.iloc[7, 1] = 0, 12, 120_000
    prices = load_prices(bars)
    assert np.flatnonzero(prices.open.isna()).tolist() == [3, 5]
    assert np.flatnonzero(prices.high.isna()).tolist() == [7]
    assert prices.close.iloc[:, 0].tolist() == bars["Close"].tolist()
    assert len([note for note in prices.notes if "1 bar (" in note]) == 3


def test_copied_opens_are_noted_unless_the_market_never_closes():
    bars = quotes()[["Close"]].assign(Open=lambda frame: frame["Close"].shift().bfill())
    assert any("copy the previous close on 24 bars" in note for note in load_prices(bars).notes)
    assert load_prices(bars, ticker="EURUSD=X").notes == ()


def test_gaps_are_noted_and_a_change_of_interval_is_refused():
    bars = quotes(400, volatility=0.002)
    prices = load_prices(pd.concat([bars[:100], bars[130:]]))
    assert len(prices) == 370
    assert "from 2015-05-20 to 2015-07-02" in prices.notes[-1]
    with pytest.raises(DataError, match="another spacing"):
        load_prices(pd.concat([bars[:200:5], bars[200:]]))
