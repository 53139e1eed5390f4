import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from quantbag import timing
from quantbag.errors import DataError, StudyError
from quantbag.market import Listing, load_prices
from quantbag.portfolio import Costs, excess_returns, performance, simulate
from tests.portfolio.panels import (
    DEAR,
    FREE,
    HOURS,
    NAN,
    after_close,
    noise,
    paper,
    rescaled,
    rewritten,
    table,
    world,
)
from tests.synthetic import random_prices

seeds = st.integers(0, 1000)
fills = st.sampled_from(["next_open", "next_close", "same_close"])


def trade(prices, weights, costs=FREE, cash=100, **options):
    return simulate(prices, table(prices, weights), costs=costs, cash=cash, **options)


def test_worked_example():
    book = trade(
        paper([80, 110, 125, 90], [100, 100, 120, 100]),
        [0.5, -0.5, 0],
        FREE.replace(trade_bps=100),
        10_000,
    )
    assert_allclose(book.equity, [10_000, 10_562.5, 10_814.830, 11_967.102], atol=5e-4)
    short = 0.5 * 10_562.5 / 110
    assert_allclose(book.trades["shares"], [62.5, -62.5 - short, short])
    assert_allclose(book.trades["price"], [100, 120, 100])
    assert_allclose(book.positions["A"], [0, 62.5, -short, 0])
    assert_allclose(book.turnover[:2], [0, 0.625])
    assert_allclose(
        book.exposure.iloc[2], np.array([0, 1, 1, -1]) * short * 125 / 10_814.830, rtol=1e-6
    )
    trips = book.round_trips
    assert list(trips["side"]) == ["long", "short"]
    assert list(trips["bars"]) == [1, 1]
    assert_allclose(trips["pnl"], [62.5 * (20 - 2.2), short * (20 - 2.2)])
    assert_allclose(trips["return"], [17.8 / 100, 17.8 / 120])
    assert book.total_cost == pytest.approx((62.5 + short) * 2.2)
    assert performance(book.equity).total_return == pytest.approx(0.1967102, abs=1e-7)


def test_reproduces_the_oracle(shared):
    weights, equity = (
        pd.read_csv(shared / f"oracle/{name}.csv", index_col=0) for name in ("weights", "equity")
    )
    prices = load_prices([shared / f"universe/etfs/{ticker}.csv" for ticker in weights]).between(
        end=equity.index[-1]
    )
    assert_allclose(
        simulate(prices, weights, costs=FREE.replace(trade_bps=5)).equity,
        equity["equity"],
        rtol=1e-9,
    )


@pytest.mark.parametrize(
    ("fill", "last"), [("next_open", 100), ("next_close", 100), ("same_close", 110)]
)
def test_a_signal_never_shares_a_close_with_its_fill_unless_asked(fill, last):
    book = trade(paper([100, 110, 121, 121]), [0, 1], fill=fill)
    assert book.equity.iloc[-1] == pytest.approx(last)
    assert ("1 of 1 fills" in str(book.notes)) == (fill == "next_open")
    assert ("not tradable" in str(book.notes)) == (fill == "same_close")


@pytest.mark.parametrize("fill", ["next_open", "next_close", "same_close"])
def test_a_share_earns_the_label_of_its_decision(fill):
    prices = random_prices(60)
    prices.open.iloc[11] = 0
    labels, _ = timing.label_returns(prices.fill_prices(fill), fill, 3)
    book = trade(prices, [NAN] * 10 + [1, NAN, NAN, 0], fill=fill)
    assert book.round_trips["return"].item() == pytest.approx(labels[10, 0])


def test_copied_opens_fill_at_the_close():
    close = list(range(100, 130))
    book = trade(paper(close, [99, *close[:-1]]), [NAN] * 25 + [1])
    assert book.trades["price"].item() == 126


def test_the_first_same_close_cost_is_in_the_headline():
    book = trade(paper([10, 10, 10]), [1], FREE.replace(trade_bps=100), fill="same_close")
    assert_allclose(book.equity, [100, 99, 99])


def test_opposite_moves_cancel():
    assert trade(paper({"A": [10, 10, 12], "B": [10, 10, 8]}), [[0.5, 0.5]]).equity.iloc[
        -1
    ] == pytest.approx(100)


def test_fees_accrue_by_elapsed_time():
    prices = paper([10, 10, 10], times=["2020-01-02", "2020-01-03", "2020-01-06"])
    costs = Costs(trade_bps=0, spread_bps=20, borrow_bps=365.25, financing_bps=730.5)
    short, levered = trade(prices, [-1], costs), trade(prices, [3], costs)
    pd.testing.assert_series_equal(short.costs_by_kind, short.costs.sum())
    assert short.costs.sum().to_dict() == pytest.approx(
        {"commission": 0, "spread": 0.1, "impact": 0, "borrow": 0.03, "financing": 0, "interest": 0}
    )
    assert levered.costs["financing"].sum() == pytest.approx(200.3 * 3 * 2e-4)


def test_cash_earns_exactly_the_risk_free_rate():
    prices = random_prices(300)
    book = trade(prices, [0], Costs(risk_free=0.04))
    figures = performance(book.equity, risk_free=0.04)
    assert figures.cagr == pytest.approx(0.04)
    assert np.isnan([figures.sharpe, figures.sortino, figures.hit_rate, book.break_even_bps]).all()
    assert (excess_returns(book.equity, 0.04) == 0).all()
    assert book.trades.empty
    assert book.round_trips.empty


def test_impact_follows_the_square_root_of_what_was_known():
    prices = paper([100, 102, 51], [100, 100, 102], volume=[1000, 1000, 1])
    book = trade(prices, [NAN, 1], FREE.replace(impact=0.5), 10_000)
    assert book.costs["impact"].sum() == pytest.approx(
        0.5 * 0.02 * (10_000 / 101_000) ** 0.5 * 10_000
    )


def test_impact_without_volume_is_refused():
    with pytest.raises(StudyError, match=r"A on 2020-01-03.*volume"):
        trade(paper([100, 102, 103]), [0, 1], FREE.replace(impact=0.5))


@pytest.mark.parametrize("fill", ["next_open", "same_close"])
def test_an_order_waits_for_its_own_ticker(fill):
    book = trade(paper({"A": [1] * 4, "B": [10, NAN, NAN, 20]}), [[0, 0], [0, 1]], fill=fill)
    assert book.trades[["time", "shares", "price"]].values.tolist() == [
        [pd.Timestamp("2020-01-04"), 10, 20]
    ]


@pytest.mark.parametrize("fill", ["next_open", "same_close"])
def test_a_vanished_ticker_is_carried_then_closed(fill):
    prices = paper({"A": [1] * 40, "B": [10, 10, 12] + [NAN] * 37})
    book = trade(
        prices, [[0, 1]] + [[0, NAN]] * 9 + [[0, 0.5]] * 25, FREE.replace(trade_bps=100), fill=fill
    )
    last = book.trades.iloc[-1]
    assert (len(book.trades), last["time"], last["price"], last["write_off"]) == (
        2,
        prices.index[32],
        12,
        True,
    )
    assert_allclose(book.equity[2:], [119] * 30 + [117.8] * 8)
    assert "no bar: 1." in str(book.notes)
    assert "written off: 3." in str(book.notes)


def test_a_weight_before_listing_stays_in_cash():
    book = trade(paper({"A": [1, 1, 1], "B": [NAN, 10, 20]}), [[0, 1]])
    assert book.trades.empty
    assert "had not listed" in book.notes[0]


def test_ruin_is_final():
    prices = paper([10, 10, 25, 1, 1])
    book = trade(prices, [-1, NAN, 1, 1])
    assert list(book.equity) == [100, 100, 0, 0, 0]
    assert (book.ruined_at, book.shortfall, len(book.trades)) == (prices.index[2], 50, 1)
    assert book.round_trips[["exit_time", "pnl"]].values.tolist() == [[prices.index[2], -150]]
    assert np.isfinite(book.exposure).all(axis=None)
    assert np.isfinite(book.turnover).all()
    assert "Ruined on 2020-01-03" in book.notes[-1]


def test_break_even_cost_leaves_what_cash_earns():
    prices = random_prices(200, 2)
    foresight = np.sign(prices.open.shift(-2) - prices.open.shift(-1)) / 2
    cost = simulate(prices, foresight, costs=DEAR).break_even_bps
    even = simulate(prices, foresight, costs=DEAR.replace(trade_bps=cost, spread_bps=0))
    assert performance(even.equity).cagr == pytest.approx(0.04, abs=1e-6)
    assert simulate(prices, -foresight).break_even_bps == 0


@settings(max_examples=12)
@given(seeds, fills, st.sampled_from([0.3, 30]))
def test_the_accounts_reconcile(seed, fill, size):
    prices = world(seed)
    weights = noise(prices, seed, size, missing=0.4).iloc[5:]
    book = simulate(prices, weights, costs=DEAR, fill=fill)
    change = (
        book.pnl.sum(axis=1)
        - book.costs.sum(axis=1)
        + book.shortfall * (book.equity.index == book.ruined_at)
    )
    close = {"atol": 1e-5, "rtol": 1e-9}
    assert_allclose(book.equity.diff().fillna(0), change, **close)
    assert (book.equity >= 0).all()
    assert_array_equal(
        book.gross_equity, simulate(prices, weights, costs=DEAR.scaled(0), fill=fill).equity
    )

    trades, trips, marks = (
        book.trades,
        book.round_trips,
        prices.close.ffill().loc[: book.ruined_at].iloc[-1],
    )
    assert trades["cost"].sum() == pytest.approx(
        book.costs[["commission", "spread", "impact"]].to_numpy().sum()
    )
    held = (trades.groupby("ticker")["shares"].sum() * marks).sum()
    cash = book.cash - trades["shares"] @ trades["price"] - book.costs.to_numpy().sum()
    assert_allclose(cash + held, book.equity.iloc[-1] - book.shortfall, **close)
    by_trip = (
        (trips["pnl"] + trips["cost"])
        .groupby(trips["ticker"])
        .sum()
        .reindex(prices.tickers, fill_value=0)
    )
    assert_allclose(by_trip, book.pnl.sum(), **close)
    paid = trades[trades["reason"] == "target"].set_index(["time", "ticker"])["price"]
    assert_array_equal(paid, table(prices, prices.fill_prices(fill)).stack()[paid.index])


@settings(max_examples=8)
@given(seeds, fills, st.lists(st.floats(1e-4, 1e4), min_size=5, max_size=5))
def test_scaling_prices_changes_no_return(seed, fill, factors):
    prices = world(seed)
    weights = noise(prices, seed, 0.3, missing=0.4)
    books = (
        simulate(panel, weights, costs=DEAR, fill=fill)
        for panel in (prices, rescaled(prices, np.array(factors)))
    )
    assert_allclose(*(book.equity for book in books), rtol=1e-10)


@settings(max_examples=8)
@given(seeds, fills, st.integers(1, 118))
def test_later_bars_change_nothing_earlier(seed, fill, row):
    prices = world(seed)
    weights = noise(prices, seed, 0.3, missing=0.4)
    whole = simulate(prices, weights, costs=DEAR, fill=fill)
    for other in (prices.head(row + 1), rewritten(prices, after_close(prices, row, 24))):
        book = simulate(other, weights.iloc[: row + 1], costs=DEAR, fill=fill)
        assert_array_equal(book.equity[: row + 1], whole.equity[: row + 1])


@settings(max_examples=8)
@given(seeds, st.integers(1, 118), st.sampled_from([6, 16.5]))
def test_a_later_close_of_the_same_date_sizes_no_order(seed, row, hour):
    prices = world(seed)
    weights = noise(prices, seed, 0.3)
    books = (
        simulate(panel, weights, costs=DEAR, fill="same_close")
        for panel in (prices, rewritten(prices, after_close(prices, row, hour)))
    )
    closed = [ticker for ticker in HOURS if HOURS[ticker] <= hour]
    assert_array_equal(*(book.positions[closed][: row + 1] for book in books))


def test_each_zone_is_sized_on_what_it_has_seen():
    zones = {"Tokyo": Listing(closes_utc=6), "York": Listing(closes_utc=21)}
    prices = paper({"Tokyo": [1, 1, 1.2, 1.2], "York": [1, 1, 2, 2]}, listings=zones)
    book = trade(prices, [[0.5, 0.5], [NAN, NAN], [0.6, 0.5]])
    assert_allclose(book.positions.iloc[-1], [0.6 * 110 / 1.2, 0.5 * 160 / 2])


def test_editing_the_inputs_afterwards_changes_nothing():
    prices = random_prices(30)
    weights = noise(prices, 0, 0.5)
    expected, book = simulate(prices, weights).trades, simulate(prices, weights)
    weights.iloc[3], prices.close.iloc[5], prices.open.iloc[7] = 9.0, 1.0, 1.0
    pd.testing.assert_frame_equal(book.trades, expected)


@pytest.mark.parametrize(
    "restyle",
    [
        lambda w: w["T0"].rename(None),
        lambda w: w[::-1],
        lambda w: w.astype(int),
        lambda w: w.astype(bool),
        lambda w: w.astype("Float64"),
        lambda w: w.set_axis(w.index.strftime("%Y-%m-%d")),
        lambda w: w.set_axis(w.index.date),
        lambda w: w.set_axis(w.index.as_unit("ns")),
    ],
)
def test_weights_as_people_hold_them(restyle):
    prices = random_prices(20)
    weights = (noise(prices, 0, 1) > 0).astype(float)[3::2]
    pd.testing.assert_series_equal(
        simulate(prices, restyle(weights)).equity, simulate(prices, weights).equity
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda w: w.rename(columns={"T1": "T11"}), "unknown ticker 'T11'. Did you mean 'T1'"),
        (lambda w: w.set_axis(["T0", "T0"], axis=1), "T0 has two columns"),
        (lambda w: w.shift(1, "D"), "2015-01-03.* is not a bar"),
        (lambda w: w.iloc[[0, 1, 1]], "2015-01-02.* twice"),
        (lambda w: w / 0, "T0 is inf on 2015-01-01"),
        (lambda w: w.tz_localize("UTC"), "time zone"),
        (lambda w: w.reset_index(drop=True), "not a time"),
        (lambda w: w.set_axis(list("abcdefghij")), "not all times"),
        (lambda w: w.set_axis([pd.NaT, *w.index[1:]]), "Row 1 .* no time"),
        (lambda w: w.astype(str) + "%", "must be numbers"),
        (lambda w: w.iloc[:0], "empty"),
        (lambda w: w.to_numpy(), "must be a DataFrame"),
        (lambda w: w["T0"].rename(None), "named after its ticker"),
    ],
)
def test_bad_weights_are_named(spoil, message):
    prices = random_prices(10, 2)
    with pytest.raises(DataError, match=message):
        simulate(prices, spoil(prices.close * 0 + 0.5))


@pytest.mark.parametrize(
    ("weight", "options", "message"),
    [
        (1, {"fill": "next_opn"}, "next_open"),
        (1, {"cash": 0}, "cash = 0"),
        (1, {"costs": 5}, "Costs"),
        (1e308, {}, "overflows"),
    ],
)
def test_bad_options_are_named(weight, options, message):
    with pytest.raises(StudyError, match=message):
        trade(paper([1, 2, 3]), [weight], **options)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"risk_free": 4}, "write 0.04"),
        ({"trade_bps": -1}, "trade_bps"),
        ({"trade_bp": 1}, "mean 'trade_bps'"),
    ],
)
def test_bad_costs_are_named(settings, message):
    with pytest.raises(StudyError, match=message):
        Costs(**settings)


def test_scaled_costs_keep_the_risk_free_rate():
    assert DEAR.scaled(2) == Costs(
        trade_bps=10, spread_bps=8, impact=0.6, borrow_bps=400, financing_bps=300, risk_free=0.04
    )


def test_an_edit_to_a_books_equity_changes_none_of_its_figures():
    prices = paper({"A": [10.0, 11.0, 12.0, 9.0]})
    edited, untouched = (simulate(prices, prices.close * 0 + 1) for _ in range(2))
    equity = edited.equity
    equity.iloc[-1] *= 2
    assert edited.performance.total_return == untouched.performance.total_return
