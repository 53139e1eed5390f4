"""Futures and currencies in the ledger: examples worked on paper, and a plain loop."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quantbag as qb
from quantbag.errors import DataError
from tests.futures import FREE, days, listed_contracts

CENT = 0.005


def load(closes, instruments=None, **columns):
    """``closes`` by ticker or, with further columns, of the one ticker X."""
    if isinstance(closes, dict):
        table = pd.DataFrame(closes)
    else:
        table = pd.DataFrame({"ticker": "X", "close": closes, **columns})
    return qb.load_prices(table.set_axis(days(len(table))), instruments=instruments)


def hold(prices, weights, costs=None, **options):
    """Buy at the first close, and keep the shares or contracts."""
    once = pd.DataFrame([weights], prices.index[:1], prices.tickers)
    return qb.simulate(
        prices, once, costs=qb.Costs(**FREE | (costs or {})), fill="same_close", **options
    )


def test_a_roll():
    # 2 contracts of 500 x 100. The next contract is 8 dearer, and both legs pay 10 bp.
    prices = load(
        [100, 102, 111, 108],
        {"X": {"multiplier": 500, "margin": 6000}},
        contract=["H24", "H24", "M24", "M24"],
        adj_close=[108, 110, 111, 108],
    )
    book = hold(prices, [1], {"trade_bps": 10})
    assert book.equity.tolist() == pytest.approx([100_000, 101_900, 102_686, 99_686], abs=CENT)
    assert book.positions["X"].tolist() == pytest.approx([2] * 4)
    assert book.trades["price"].tolist() == pytest.approx([100, 103, 111])
    roll = book.rolls.iloc[0]
    assert roll[["from_contract", "to_contract"]].tolist() == ["H24", "M24"]
    assert roll[["contracts", "gap", "cost"]].tolist() == pytest.approx([2, 8, 103 + 111])
    assert book.margin.iloc[-1].tolist() == pytest.approx([108_000 / 99_686, 12_000 / 99_686])
    assert book.round_trips["pnl"].tolist() == pytest.approx([-314], abs=CENT)


def test_a_negative_price():
    prices = load([20, 10, 0, -37, 10], {"X": {"kind": "future", "multiplier": 1000}})
    assert (prices.close > 0).all(axis=None)
    one_contract = hold(prices, [0.2]).equity
    assert one_contract.tolist() == pytest.approx([1e5, 90_000, 80_000, 43_000, 90_000], abs=CENT)

    # A long that is bought below zero gains from a rise, and pays on the size of the price.
    late = pd.DataFrame({"X": 0.37}, prices.index[3:4])
    book = qb.simulate(prices, late, costs=qb.Costs(**FREE | {"trade_bps": 10}), fill="same_close")
    assert book.equity.iloc[-1] == pytest.approx(100_000 - 37 + 47_000, abs=CENT)


@pytest.mark.parametrize("weight", [-1, 1, 3])
def test_all_the_cash_earns_interest_beside_a_future(weight):
    prices = load({"GC=F": [2000, 1980, 1980]})
    book = hold(prices, [weight], {"risk_free": 0.05, "borrow_bps": 500, "financing_bps": 500})
    a_day = 1.05 ** (1 / 365.25)
    expected = (100_000 * a_day - weight * 1000) * a_day
    assert book.equity.iloc[-1] == pytest.approx(expected, abs=CENT)
    assert book.total_cost == 0


def test_a_yen_share_and_a_euro_future_in_a_dollar_account():
    prices = load(
        {"7203.T": [2500, 2600, 2400], "FDAX": [16_000, 16_100, 16_050]},
        {"FDAX": {"kind": "future", "currency": "EUR", "multiplier": 25}},
    )
    fx = pd.DataFrame({"USDJPY": [125, 130, 100], "EURUSD": [1.25, 1.2, 1.1]}, prices.index)
    # 25,000 shares at 20 dollars, and 2 contracts of 500,000 dollars: 1,500 of costs.
    book = hold(prices, [0.5, 1], {"trade_bps": 10}, cash=1e6, currency="USD", fx=fx)
    assert book.positions.iloc[-1].tolist() == pytest.approx([25_000, 2])
    np.testing.assert_allclose(book.pnl[1:], [[0, 6000], [100_000, -2750]], atol=CENT)
    assert book.equity.iloc[-1] == pytest.approx(1_101_750, abs=CENT)
    from_yen = [25_000 * 2500 * (1 / 130 - 1 / 125), 25_000 * 2600 * (1 / 100 - 1 / 130)]
    np.testing.assert_allclose(book.currency_pnl[1:].T, [from_yen, [0, 0]], atol=CENT)
    assert book.trades["value"].tolist() == pytest.approx([500_000, 1_000_000])


@pytest.mark.parametrize(
    ("unit", "n_shares"),
    [("USd", 50_000), ("usd", 500), ("EUr", 40_000), ("KWF", 125_000), ("AED", 2000)],
)
def test_other_currencies_and_minor_units(unit, n_shares):
    prices = load({"X": [200, 220]}, {"X": {"currency": unit}})
    fx = {"EURUSD": 1.25, "KWDUSD": 4, "USD/AED": 4}
    assert hold(prices, [1], currency="USD", fx=fx).positions.iat[0, 0] == pytest.approx(n_shares)


def test_rates_that_would_convert_nothing_are_refused():
    with pytest.raises(DataError, match="currency of AAPL is not known"):
        hold(load({"AAPL": [200, 220]}), [1], currency="EUR", fx={"EURUSD": 1.25})


def test_pence_and_crosses():
    prices = load({"VOD.L": [200, 220]})
    assert hold(prices, [1], currency="GBP").positions.iat[0, 0] == pytest.approx(50_000)
    book = hold(prices, [1], currency="EUR", fx={"GBPUSD": 1.25, "EURUSD=X": 1.0})
    assert book.positions.iat[0, 0] == pytest.approx(40_000)
    assert book.equity.iloc[-1] == pytest.approx(110_000, abs=CENT)


def test_a_pair_earns_the_difference_of_the_rates():
    prices = load({"USDJPY=X": [150, 150, 153]})
    rates = {"USD": 0.05, "JPY": 0.0}
    assert hold(prices, [2], currency="USD").pnl.sum().item() == pytest.approx(200_000 * 3 / 153)
    for side in (1, -1):
        book = hold(prices, [2 * side], currency="USD", interest_rates=rates)
        assert book.pnl.iat[1, 0] == pytest.approx(
            side * 200_000 * (1.05 ** (1 / 365.25) - 1), abs=CENT
        )


def test_a_stop_follows_its_position_through_a_roll():
    prices = load(
        [100, 99, 79, 78, 74, 74],
        {"X": {"multiplier": 1}},
        contract=["H24"] * 2 + ["M24"] * 4,
        adj_close=[80, 79, 79, 78, 74, 74],
    )
    trades = hold(prices, [1], exits={"stop_loss": 0.05}).trades
    assert trades["reason"].tolist() == ["target", "roll", "roll", "stop_loss"]
    assert trades["price"].iloc[-1] == pytest.approx(74)


MIXED = load({"7203.T": np.linspace(2500, 2600, 40), "SPY": np.linspace(400, 410, 40)})
YEN = pd.Series(150.0, MIXED.index, name="USDJPY")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "several currencies: 7203.T in JPY, SPY in USD|SPY in USD, 7203.T in JPY"),
        ({"currency": "USD"}, "JPYUSD or USDJPY"),
        ({"fx": YEN}, "currency of the account"),
        ({"currency": "USD", "fx": YEN[:10]}, "no recent rate for USDJPY"),
        ({"currency": "USD", "fx": YEN[10:]}, "no exchange rate"),
        ({"currency": "USD", "fx": YEN.rename("yen")}, "not a currency pair"),
        ({"currency": "USD", "fx": YEN.mask(YEN.index == YEN.index[5], 0)}, "0 for USDJPY on"),
        ({"currency": "USD", "fx": YEN.rename("JPYUSD")}, "name it USDJPY"),
        ({"currency": "USD", "fx": 1 / YEN}, "name it JPYUSD"),
        ({"currency": "dollar"}, "three letters"),
        ({"currency": "CHf"}, "minor unit"),
        ({"currency": "USD", "fx": YEN, "interest_rates": {"USD": 5}}, "0.04 for 4%"),
    ],
)
def test_currencies_that_cannot_be_converted_are_refused(options, words):
    with pytest.raises(DataError, match=words):
        hold(MIXED, [0.5, 0.5], **options)


def test_rates_are_read_as_users_keep_them(tmp_path):
    rate = YEN + np.arange(40)
    rate.rename("FX").rename_axis("DATETIME").to_csv(tmp_path / "USDJPYfx.csv")
    long = pd.DataFrame({"date": rate.index, "pair": "JPY/USD", "rate": 1 / rate.to_numpy()})
    forms = [rate.to_frame(), tmp_path, tmp_path / "USDJPYfx.csv", {"JPY=X": rate}, long]
    expected = 100_000 * (2600 / 189) / (2500 / 150)
    for fx in forms:
        assert hold(MIXED, [1, 0], currency="USD", fx=fx).equity.iloc[-1] == pytest.approx(expected)


def test_an_intraday_bar_sees_a_daily_rate_only_on_the_next_day():
    hours = pd.DatetimeIndex([day + pd.Timedelta(hours=n) for day in days(3)[1:] for n in (9, 10)])
    prices = qb.Prices.from_bars({"A.T": pd.DataFrame({"close": 100.0}, hours)})
    book = hold(prices, [1], currency="USD", fx=pd.DataFrame({"USDJPY": [100, 125, 50]}, days(3)))
    assert book.equity.tolist() == pytest.approx([100_000, 100_000, 80_000, 80_000])


def plain_equity(contracts, held, share, euro, yen, weights, fill, multiplier, fee, borrow, rate):
    """A euro future and a yen share, as a broker would keep them: cash, contracts and shares."""
    cash, n_contracts, n_shares = 100_000.0, 0.0, 0.0
    orders = [None, None]
    curve = []
    for t, date in enumerate(held.index):
        old = contracts.loc[date, held.iloc[max(t - 1, 0)]]
        new = contracts.loc[date, held.iloc[t]]
        if t:
            before = held.index[t - 1]
            years = (date - before).days / 365.25
            cash *= (1 + rate) ** years
            cash -= max(-n_shares, 0) * share.at[before, "close"] * yen[t - 1] * borrow * years
            change = old["close"] - contracts.at[(before, held.iloc[t - 1]), "close"]
            cash += n_contracts * multiplier * change * euro[t]
        field, known = ("open", t - 1) if fill == "next_open" else ("close", t)
        if orders[0] is not None:
            bought = orders[0] - n_contracts
            cash += bought * multiplier * (old["close"] - old[field]) * euro[t]
            cash -= abs(bought * multiplier * old[field]) * euro[known] * fee
            n_contracts = orders[0]
        if orders[1] is not None:
            paid = (orders[1] - n_shares) * share.at[date, field] * yen[known]
            cash -= paid + abs(paid) * fee
            n_shares = orders[1]
        if new.name != old.name:
            cash -= abs(n_contracts) * multiplier * (old["close"] + new["close"]) * euro[t] * fee
        values = [new["close"] * multiplier * euro[t], share.at[date, "close"] * yen[t]]
        curve.append(cash + n_shares * values[1])
        orders = [
            None if np.isnan(weight) else weight * curve[-1] / value
            for weight, value in zip(weights[t], values, strict=True)
        ]
    return curve


@pytest.mark.slow
@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    multiplier=st.sampled_from([0.5, 25, 1000]),
    fill=st.sampled_from(["next_open", "next_close"]),
)
def test_the_ledger_agrees_with_a_plain_loop(seed, multiplier, fill):
    rng = np.random.default_rng(seed)
    contracts = listed_contracts(n_days=45, seed=seed)
    share = listed_contracts(n_days=45, seed=seed + 1, slope=0).groupby("date").first()
    share = share[["open", "high", "low", "close"]] * 40
    prices = qb.load_prices(
        [contracts, share.assign(ticker="A")],
        instruments={"CL": {"currency": "EUR", "multiplier": multiplier}, "A": {"currency": "JPY"}},
    ).select(["CL", "A"])
    euro, yen = np.exp(rng.normal(0, 0.01, (2, 45)).cumsum(axis=1)) * [[1.1], [0.007]]
    weights = np.where(rng.random((45, 2)) < 0.4, rng.uniform(-1, 1, (45, 2)) * [3, 1], np.nan)
    book = qb.simulate(
        prices,
        pd.DataFrame(weights, prices.index, prices.tickers),
        costs=qb.Costs(**FREE | {"trade_bps": 7, "borrow_bps": 300, "risk_free": 0.04}),
        fill=fill,
        currency="USD",
        fx=pd.DataFrame({"EURUSD": euro, "USDJPY": 1 / yen}, prices.index),
    )
    market = contracts.set_index(["date", "contract"]), prices.contracts["CL"], share, euro, yen
    expected = plain_equity(*market, weights, fill, multiplier, 7e-4, 0.03, 0.04)
    np.testing.assert_allclose(book.equity, expected, rtol=1e-10)
    net = book.pnl.sum().sum() - book.trades["cost"].sum()
    assert book.round_trips["pnl"].sum() == pytest.approx(net)
