"""Spreads, the cap on volume, locked bars, costs by ticker, halts and write-offs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from quantbag.errors import QuantbagError
from quantbag.market import Listing, Prices, load_prices, sample_prices
from quantbag.portfolio import (
    Costs,
    Exits,
    Positions,
    one_way_cost,
    performance,
    simulate,
    target_weights,
)
from quantbag.portfolio.spreads import estimated_spreads
from tests.portfolio.panels import FREE, NAN, paper, table
from tests.synthetic import random_bars, random_prices

UNCAPPED = FREE.replace(spread_bps=0, max_participation=None)


def bouncing(spread, volume, n_bars=1000, seed=0, name="THIN"):
    """Bars of 30 trades, each at the bid or the ask about a random walk."""
    rng = np.random.default_rng(seed)
    middle = 10 * np.exp(rng.normal(0, 0.02 / 30**0.5, n_bars * 30).cumsum()).reshape(n_bars, 30)
    trades = middle * (1 + rng.choice([-spread, spread], middle.shape) / 2)
    bars = {
        "open": trades[:, 0],
        "high": trades.max(1),
        "low": trades.min(1),
        "close": trades[:, -1],
        "volume": volume,
    }
    return Prices.from_bars({name: pd.DataFrame(bars, pd.bdate_range("2015", periods=n_bars))})


def hold(prices, weights, **options):
    return simulate(
        prices, table(prices, weights), **{"costs": UNCAPPED, "fill": "same_close"} | options
    )


def bps_paid(prices, costs=Costs()):  # noqa: B008
    weights = np.sign(prices.close.pct_change(5)) / len(prices.tickers)
    return simulate(prices, weights, costs=costs).execution["cost_bps"]


def test_a_thin_share_pays_half_its_spread():
    from bidask import edge

    prices = bouncing(0.02, volume=100)
    estimate = estimated_spreads(prices)[0, 24]
    assert estimate == pytest.approx(0.02, rel=0.15)
    assert estimate == pytest.approx(
        edge(*(prices.bars("THIN")[:504].iloc[:, n] for n in range(4))), rel=0.05
    )
    book = simulate(prices, table(prices, [NAN] * 510 + [1e-4]))
    assert book.execution["cost_bps"] == pytest.approx(estimate / 2 * 1e4)
    assert "Spreads estimated" in str(book.notes)
    assert one_way_cost(prices, Costs(trade_bps=300)) == pytest.approx(0.03)
    assert one_way_cost(prices, Costs(spread_bps=10)) == pytest.approx(0.001)
    assert_allclose(one_way_cost(prices, Costs().scaled(2)), 2 * one_way_cost(prices, Costs()))


def test_closes_alone_show_a_wide_spread():
    prices = bouncing(0.05, volume=10)
    closes = replace(prices, open=prices.open * NAN, high=prices.high * NAN, low=prices.low * NAN)
    assert estimated_spreads(closes)[0, -1] == pytest.approx(0.05, rel=0.2)


def test_liquid_tickers_are_no_dearer_whatever_their_volume_counts():
    walks = random_prices(1500, 10, volatility=0.02)
    in_lots, in_yen = (
        replace(walks, volume=walks.volume / 1000),
        replace(walks.map(lambda x: x * 150), volume=walks.volume),
    )
    ticks = replace(bouncing(0.02, 100), listings={"THIN": Listing(tick_volume=True)})
    for prices in (
        walks,
        in_lots,
        in_yen,
        ticks,
        bouncing(0.02, 1e7),
        sample_prices(),
    ):
        assert one_way_cost(prices, Costs()) == 5e-4


@settings(max_examples=10)
@given(st.integers(0, 100), st.integers(1, 299))
def test_a_cost_rests_on_earlier_bars(seed, row):
    prices = bouncing(0.03, 100, 300, seed)
    later = prices.map(lambda frame: frame * np.where(np.arange(300) >= row, 3.0, 1.0)[:, None])
    whole = np.asarray(one_way_cost(prices, Costs()))[: row + 1]
    for other in (later, prices.head(row + 1)):
        assert_array_equal(
            np.broadcast_to(one_way_cost(other, Costs()), other.close.shape)[: row + 1], whole
        )


def test_rules_see_each_tickers_own_cost():
    prices = paper({"A": [1, 1], "B": [1, 1]})
    forecast, costs = table(prices, [[0.005, 0.005]] * 2), Costs(spread_bps={"B": 200})
    for rule in ("default", "threshold"):
        assert target_weights(prices, forecast, Positions(rule=rule), costs).iloc[-1].tolist() == [
            0.5,
            0,
        ]


def test_an_order_takes_a_tenth_of_the_usual_volume_and_the_rest_waits():
    prices = paper([10] * 8, volume=[4000, 4000, 4000, 1e9, 0, 4000, 4000, 4000])
    book = hold(prices, [NAN, NAN, 1], costs=FREE, cash=10_000, fill="next_open")
    assert book.trades[["shares", "unfilled"]].values.tolist() == [[400, 600], [400, 200], [200, 0]]
    assert (book.execution["cut"], book.execution["unfilled"]) == (2, pytest.approx(0.8 / 8))
    assert "Orders cut to 10% of a bar's usual volume: 2." in str(book.notes)
    assert hold(prices, [NAN, NAN, 1, 0], costs=FREE, fill="next_open").positions["A"].tolist()[
        3:5
    ] == [400, 0]


@pytest.mark.parametrize(
    ("name", "capped"), [("EURUSD", 0), ("usdjpy_h1", 0), ("^VIX", 0), ("NG=F", 0), ("EURN", 1)]
)
def test_volume_that_counts_no_shares_sets_no_cap(name, capped):
    assert hold(paper({name: [1, 1]}, volume=10), [NAN, 1], costs=FREE).execution["cut"] == capped


def test_net_return_falls_with_the_size_of_the_account():
    prices = paper([10, 10, 20], volume=1000)
    sizes = hold(prices, [1], costs=FREE, cash=1000, fill="next_open").capacity()
    assert_allclose(sizes["total_return"], [1, 1, 0.1, 0.01, 0.001])
    assert_allclose(sizes.index, [100, 1000, 1e4, 1e5, 1e6])


@pytest.mark.parametrize("move", [1.1, 0.9])
@pytest.mark.parametrize("fill", ["next_open", "next_close"])
def test_nothing_fills_against_a_locked_bar(move, fill):
    bars, against = random_bars(10), 1 if move > 1 else -1
    for row in (5, 6):
        bars.iloc[row, :4] = bars["close"].iloc[row - 1] * move
    prices = Prices.from_bars({"A": bars})
    blocked, free = (hold(prices, [NAN] * 4 + [side], fill=fill) for side in (against, -against))
    assert (blocked.trades["time"].item(), free.trades["time"].item()) == (
        prices.index[7],
        prices.index[5],
    )
    assert "locked at a price limit: 2." in str(blocked.notes)


def test_a_fund_or_a_share_with_single_trades_is_never_locked():
    thin = random_bars(10)
    for row, move in ((2, 1.01), (3, 0.99), (5, 1.1)):
        thin.iloc[row, :4] = thin["close"].iloc[row - 1] * move
    fund = thin.assign(**dict.fromkeys(["open", "high", "low"], thin["close"]))
    for bars in (thin, fund[4:]):
        prices = Prices.from_bars({"A": bars})
        assert not simulate(
            prices, prices.close * 0 + np.arange(len(prices))[:, None] / 10
        ).execution["locked"]


def test_costs_by_ticker_as_people_hold_them(tmp_path):
    prices = paper({"A": [1, 1, 1], "B": [1, 1, 1]})
    files = {
        "list.csv": "Ticker;bps\na;10,0\nB;30,0\nC;99,5\n",
        "wide.csv": "date,A,B\n2019-12-01,10,30\n",
        "long.csv": "date,ticker,bps\n2019-12-01,A,10\n2019-12-02,B,30\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    frames = (pd.Series({"A": 10, "B": 30}), table(prices, [[10, 30]]))
    for given_ in (
        {"a": 10, "B": "30"},
        {"default": 10, "B": 30},
        *frames,
        *(str(tmp_path / name) for name in files),
    ):
        costs = Costs(trade_bps=given_)
        assert_allclose(hold(prices, [[0.5, 0.5]], costs=costs).trades["cost"], [50, 150])
        assert costs == Costs(trade_bps=given_) != Costs()
    assert_allclose(
        hold(prices, [[0.5, 0.5]], costs=Costs(trade_bps={"B": 30}).scaled(2)).trades["cost"],
        [50, 300],
    )


def test_a_dated_cost_holds_from_its_own_bar():
    prices = paper([1] * 4)
    dated = pd.DataFrame({"A": [100.0]}, prices.index[[2]])
    book = hold(
        prices, [-1, -0.5, -1, -0.5], costs=Costs(trade_bps=dated, borrow_bps={"A": 3652.5})
    )
    assert_allclose(book.trades["cost"] / book.trades["shares"].abs(), [5e-4, 5e-4, 0.01, 0.01])
    assert book.costs["borrow"].iloc[1] == pytest.approx(100)


@pytest.mark.parametrize(
    ("settings_", "message"),
    [
        ({"trade_bps": {"A": -1}}, "-1 for A is not a cost"),
        ({"trade_bps": {"A": 1, "BB": 2}}, "no figure for B, and an unknown ticker 'BB'"),
        ({"spread_bps": {"A": 1e5}}, "whole value"),
        ({"trade_bps": "five"}, "not a cost"),
        ({"trade_bps": "absent.csv"}, "absent.csv"),
        ({"trade_bps": pd.DataFrame({"A": [1]})}, "not a time"),
        ({"max_participation": 10}, "Write 0.1"),
        ({"max_participation": 0}, '"none"'),
    ],
)
def test_bad_tables_of_costs_are_named(settings_, message):
    with pytest.raises(QuantbagError, match=message):
        hold(paper({"A": [1, 1], "B": [1, 1]}), [[0, 1]], costs=Costs(**settings_))


def halted(days, after=(15, 15, 18)):
    return paper({"A": [20, 20] + [NAN] * days + list(after), "B": [1] * (days + 2 + len(after))})


@pytest.mark.parametrize("side", [1, -1])
def test_a_halted_ticker_settles_its_gap_when_it_returns(side):
    prices = halted(45)
    book = hold(prices, [[side, 0]], write_off_loss=0.3)
    assert_allclose(
        book.equity.iloc[[30, 31, 46, 47, 49]] / 1e5 - 1,
        np.array([0, *[-0.3 * (side > 0)] * 2, -0.25, -0.1]) * side,
    )
    assert book.equity.iloc[-1] == pytest.approx(hold(prices.select(["A"]), [side]).equity.iloc[-1])
    assert book.trades["reason"].tolist() == ["target", "write_off", "resumed"]
    assert (book.round_trips["pnl"].item(), book.execution["write_offs"]) == (
        pytest.approx(-1e4 * side),
        0,
    )
    assert_allclose(book.equity.diff()[1:], book.pnl.sum(axis=1)[1:])


@pytest.mark.parametrize("row", [10, 40])
def test_a_holder_leaves_a_halt_only_when_it_ends(row):
    book = hold(halted(45), [[1, 0]] + [[NAN, NAN]] * row + [[0, 0]])
    assert (book.equity.iloc[-1], book.positions["A"].iloc[-1]) == (75_000, 0)
    assert hold(halted(45), [[1, 0]], exits=Exits(stop_loss=0.05)).equity.iloc[-1] == 75_000


def test_a_name_that_returns_after_a_year_is_another_security():
    for prices in (halted(400), halted(400).select(["A"])):
        book = hold(prices, [[1, 0][: len(prices.tickers)]])
        assert (book.equity.iloc[-1], book.trades["reason"].tolist()) == (
            100_000,
            ["target", "write_off"],
        )


@pytest.mark.parametrize(
    ("side", "final", "equity"), [(1, -0.6, 40_000), (-1, -1.0, 200_000), (1, 0.2, 120_000)]
)
def test_a_final_return_is_used_where_the_data_give_one(side, final, equity):
    prices = replace(halted(40, after=()), final_returns={"A": final})
    book = hold(prices, [[side, 0]], write_off_loss=0.3)
    assert_allclose(book.equity.iloc[[1, 2, -1]], [100_000, equity, equity])
    assert book.execution["write_offs"] == 0


def test_top_k_never_picks_a_ticker_that_has_stopped():
    prices = random_prices(80, 4)
    prices = prices.map(lambda frame: frame.assign(T3=frame["T3"][:50]))
    weights = target_weights(
        prices, table(prices, [[1, 2, 3, 4]] * 80), Positions(rule="top_k"), FREE
    )
    assert weights.iloc[[49, 50, 79]].values.tolist() == [
        [-0.5, 0, 0, 0.5],
        *[[-0.5, 0, 0.5, 0]] * 2,
    ]


def late_coin():
    days = pd.date_range("2012", "2021-12-31")
    share = pd.Series(
        100 * np.cumprod(np.resize([1.01, 0.99], len(days[days.day_of_week < 5]))),
        days[days.day_of_week < 5],
    )
    return Prices.from_bars(
        {"SHARE": share.to_frame("close"), "COIN": pd.DataFrame({"close": 5.0}, days[1827:])}
    )


def check_the_late_coin(prices):
    held = simulate(prices, prices.close[["SHARE"]][:1] * 0 + 1, costs=UNCAPPED, fill="same_close")
    assert_allclose(performance(held.equity).yearly["volatility"], 0.162, atol=0.002)
    weights = target_weights(
        prices, prices.close[["SHARE"]] * 0 + 1, Positions(volatility_target=0.1), UNCAPPED
    )
    sized = performance(simulate(prices, weights, costs=UNCAPPED, fill="same_close").equity)
    assert_allclose([sized.volatility, *sized.yearly["volatility"][1:]], 0.1, atol=0.003)


def test_a_late_coin_changes_no_volatility_of_a_share():
    check_the_late_coin(late_coin())


def test_the_real_cases(shared):
    check_the_late_coin(load_prices(shared / "cases/share_and_late_coin.csv"))
    suspension = load_prices(shared / "cases/suspension_45_bars.csv")
    assert hold(suspension, [[1, 0]]).equity.iloc[-1] == pytest.approx(75_050)
    locked = load_prices(shared / "cases/limit_locked.csv")
    chasing = simulate(locked, np.sign(locked.close.diff()), costs=UNCAPPED)
    trades = chasing.trades.set_index("time")["shares"]
    lock = np.sign(locked.close.diff()).where(locked.high == locked.low).iloc[:, 0]
    assert chasing.execution["locked"] > 40
    assert not (lock[trades.index] * trades > 0).any()


def test_real_liquid_files_are_no_dearer(shared):
    for source in ("prices/SPY.csv", "universe/etfs", "exports/metatrader5_EURUSD_daily.csv"):
        assert bps_paid(load_prices(shared / source, start="2010-01-01")) == pytest.approx(
            5, abs=0.01
        )
