"""Ex-dates: the adjusted close against the listed payouts and the price, in files and in
downloads.
"""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantbag.errors import DataError
from quantbag.market import download, load_prices
from tests.market.files import daily, quotes, returns, yahoo_reply

SMOOTH = quotes(240, volatility=0.004)["Close"]
EX_DATES = [40, 100, 160, 220]


def stock(paid=0.03, listed=None, allowed=None, gains=0.0, smooth=SMOOTH):
    """Closes that fall by ``paid`` on each ex-date, in Yahoo's columns.

    All are shares of the close before.
    """

    def on_ex_dates(shares):
        values = np.zeros(len(smooth))
        values[EX_DATES] = paid if shares is None else shares
        return values

    close = (smooth * np.cumprod(1 - on_ex_dates(paid))).round(2)
    before, held = close.shift().fillna(0), 1 / np.cumprod(1 - on_ex_dates(allowed))
    columns = {
        "Dividends": before * on_ex_dates(listed),
        "Capital Gains": before * on_ex_dates(gains),
    }
    return pd.DataFrame({"Close": close, "Adj Close": close * held / held[-1], **columns})


def assert_true_returns(prices, smooth=SMOOTH, within=2e-5):
    assert returns(prices).tolist() == pytest.approx(smooth.pct_change()[1:].tolist(), abs=within)


@pytest.fixture(params=["file", "download"])
def load(request, yahoo):
    def through_yahoo(table, **options):
        yahoo.replay("X", yahoo_reply(table))
        yahoo.evening(table.index[-1] + pd.Timedelta(days=1))
        return download("X", **options)

    return (
        through_yahoo
        if request.param == "download"
        else lambda table, **o: load_prices(table, ticker="X", **o)
    )


REPAIRED = {
    "counts a capital gain twice": stock(0.08, allowed=0.145, gains=0.065),
    "leaves out the listed dividend": stock(allowed=[0.03, 0.03, 0.03, 0]),
    "a hundredth": stock(allowed=0.0003),
    "a hundred times": stock(0.004, allowed=0.4),
}


@pytest.mark.parametrize("fault", REPAIRED)
def test_a_known_fault_is_repaired(load, fault):
    prices = load(REPAIRED[fault])
    assert_true_returns(prices)
    assert any(fault in note and "repaired" in note for note in prices.notes)


SOUND = {
    "plain": stock(),
    "a gain that the dividend includes": stock(0.08, gains=0.065),
    "a gain beside a small dividend": stock(0.08, listed=0.015, gains=0.065),
    "a gain beside a large dividend": stock(0.08, listed=0.05, gains=0.03),
    "dividends in pence": stock(0.004, listed=0.4),
    "dividends in another currency": stock(listed=0.039),
    "payment dates": stock().assign(
        Dividends=lambda table: table["Dividends"].shift(12, fill_value=0)
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_adjusted_close_is_untouched(load, name):
    prices = load(SOUND[name])
    assert returns(prices).tolist() == pytest.approx(
        SOUND[name]["Adj Close"].pct_change()[1:].tolist(), abs=1e-12
    )


@given(st.integers(0, 999), st.floats(0.0005, 0.2), st.floats(0.002, 0.03))
def test_honest_dividends_are_never_repaired_or_doubted(seed, paid, volatility):
    table = stock(paid, smooth=quotes(240, seed, volatility=volatility)["Close"])
    assert load_prices(table).close["PRICES"].tolist() == table["Adj Close"].tolist()


def test_a_dividend_that_the_price_never_paid_is_doubtful(load):
    table, date = (
        stock([0.03, 0, 0.03, 0.03], *[[0.03, 0.2, 0.03, 0.03]] * 2),
        f"{SMOOTH.index[100]:%Y-%m-%d}",
    )
    with pytest.raises(DataError, match=f'false_moves="X:{date}"'):
        load(table)
    assert_true_returns(load(table, false_moves=date), within=0.01)
    assert returns(load(table, real_moves=date))[date] == pytest.approx(0.25, abs=0.02)


def test_a_dividend_listed_on_two_days_is_paid_once(load):
    table = stock()
    table.iloc[99, 2] = table.iloc[100, 2]
    table.iloc[:99, 1] *= 0.97
    assert_true_returns(load(table), within=5e-4)


@pytest.mark.parametrize("name", [name for name in SOUND if "gain" in name])
def test_gains_with_no_adjusted_close(name):
    assert_true_returns(load_prices(SOUND[name].drop(columns="Adj Close")), within=1e-3)


def test_closes_that_count_a_gain_twice_are_doubtful():
    table = REPAIRED["counts a capital gain twice"]
    with pytest.raises(DataError, match="count a capital gain twice"):
        load_prices(table.drop(columns="Close").rename(columns={"Adj Close": "Close"}))


def test_rounded_closes_that_include_their_dividends_are_not_paid_them_again():
    table = pd.DataFrame({"Close": stock()["Adj Close"].round(2), "Dividend": stock()["Dividends"]})
    with pytest.raises(DataError, match="do not fall on their 4 ex-dates"):
        load_prices(table, real_moves="all")
    assert_true_returns(load_prices(table, adjusted=True))
    assert_true_returns(load_prices(table.assign(Adjusted=table["Close"])))

    prices = load_prices(pd.concat({f"T{n}": table for n in range(21)}, names=["Ticker"])).select(
        "T0"
    )
    assert prices.doubts["time"].tolist() == list(SMOOTH.index[EX_DATES])
    assert_true_returns(prices.without_doubts())


@pytest.mark.parametrize(
    "column", [3.0, 0.03, (3600 / SMOOTH).round(2)], ids=["percent", "fraction", "moving"]
)
def test_a_yield_under_a_dividends_header(column):
    close = quotes(240, scale=500)["Close"] if np.isscalar(column) else SMOOTH * 40
    with pytest.raises(DataError, match="looks like a yield"):
        load_prices(pd.DataFrame({"Close": close, "DIV": column}))


def test_a_fund_that_pays_every_day():
    assert np.allclose(returns(load_prices(daily(NAV=[1.0] * 30, Dividend=[0.0002] * 30))), 0.0002)


@pytest.mark.parametrize(
    ("paid", "listed", "cause"), [(0.02, 0.0002, "hundred times"), (0.0005, 0.05, "not fall")]
)
def test_dividends_in_the_wrong_unit_in_both_columns_are_doubtful(load, paid, listed, cause):
    table = stock(paid, listed, listed)
    with pytest.raises(DataError, match=cause):
        load(table)
    assert_true_returns(load(table, false_moves=list(SMOOTH.index[EX_DATES])), within=1e-3)


NOISY = quotes(240, volatility=0.015)["Close"]


def listed_again(table, days_later, change):
    row = EX_DATES[1] + days_later
    table.iloc[row, 2] = table.iloc[EX_DATES[1], 2] * change
    table.iloc[:row, 1] *= 1 - table.iloc[row, 2] / table.iloc[row - 1, 0]
    return table


def hidden(listed=None, allowed=None):
    """Dividends of 1.5% in a share that moves by as much each day."""
    return stock(0.015, listed, allowed, smooth=NOISY)


ONE_SMALL = [0.015, 0.015, 0.00015, 0.015]
HIDDEN = {
    "one a hundredth of the others": hidden(ONE_SMALL, ONE_SMALL),
    "all a hundredth": hidden(0.00015, 0.00015),
    "one adjusted for twice": hidden(allowed=[0.015, 0.03, 0.015, 0.015]),
    "listed again the next day, a little larger": listed_again(hidden(), 1, 1.08),
    "listed again a week later": listed_again(hidden(), 5, 1),
}


@pytest.mark.parametrize("table", HIDDEN.values(), ids=HIDDEN)
def test_a_fault_that_the_days_move_hides_is_doubted_and_its_remedy_is_right(load, table):
    with pytest.raises(DataError) as refusal:
        load(table)
    dates = re.findall(r'false_moves="(.*?)"', str(refusal.value))
    total = (1 + returns(load(table, false_moves=dates))).prod()
    assert total == pytest.approx(NOISY.iloc[-1] / NOISY.iloc[0], rel=0.003)


def test_closes_that_include_such_a_dividend_are_doubted_too():
    table = HIDDEN["one a hundredth of the others"]
    with pytest.raises(DataError, match="a hundred times the listed one"):
        load_prices(table.drop(columns="Close").rename(columns={"Adj Close": "Close"}))


@pytest.mark.parametrize("paid", [0.03, 0.0015])
def test_one_dividend_in_pence_does_not_vouch_for_adjustments_of_a_hundredth(paid):
    table = stock(paid, listed=[100 * paid, *[paid] * 3], allowed=[paid, *[paid / 100] * 3])
    assert_true_returns(load_prices(table))


@pytest.mark.parametrize(
    "paid", [[0.015, 0.015, 0.15, 0.015], [0.015, 0.015, 0.003, 0.003]], ids=["special", "cut"]
)
def test_a_real_change_of_dividend_is_not_doubted(paid):
    assert_true_returns(load_prices(stock(paid, smooth=NOISY)), NOISY, within=1e-3)


def test_a_reverse_split_between_stale_closes_is_doubted_whatever_the_volume():
    table = quotes(120)
    table.iloc[50:70, :4] = table["Close"].iloc[49]
    true_total = table["Close"].iloc[-1] / table["Close"].iloc[0]
    table.iloc[:60, :4] /= 10
    table.loc[table.index[60], "Volume"] *= 50
    with pytest.raises(DataError, match="stands still") as refusal:
        load_prices(table)
    split = re.search(r'splits="(.*?)"', str(refusal.value))[1]
    assert (1 + returns(load_prices(table, splits=split))).prod() == pytest.approx(true_total)
