import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from quantbag.errors import StudyError
from quantbag.market import Prices
from quantbag.portfolio import Costs, Exits, simulate
from tests.portfolio.panels import (
    DEAR,
    FREE,
    NAN,
    after_close,
    noise,
    paper,
    rewritten,
    table,
    world,
)
from tests.portfolio.plain_ledger import PlainLedger
from tests.synthetic import random_bars

CALM = (100, 101, 99, 100)
TRAILING = Exits(trailing_stop=0.1, intrabar="simple")
BRACKET = Exits(stop_loss=0.05, take_profit=0.10, intrabar="simple")
sides = pytest.mark.parametrize("side", [1, -1])


def held(side, *bars, weights=(1,), exits=BRACKET, costs=FREE, volume=NAN, **options):
    """10,000 fully on one side from the open of the second bar, at 100. A short's bars are mirrored
    about 100.
    """
    values = np.array([CALM, *bars], float)
    values = values if side > 0 else 200 - values[:, [0, 2, 1, 3]]
    frame = pd.DataFrame(
        values, pd.date_range("2020-01-01", periods=len(values)), ["open", "high", "low", "close"]
    )
    prices = Prices.from_bars({"A": frame.assign(volume=volume)})
    return simulate(
        prices, table(prices, weights) * side, costs=costs, cash=10_000, exits=exits, **options
    )


@sides
@pytest.mark.parametrize(
    ("bar", "equity", "reason", "ambiguous"),
    [
        ((100, 104, 94, 100), 9_500, "stop_loss", 0),
        ((90, 92, 88, 91), 9_000, "stop_loss", 0),
        ((100, 112, 94, 100), 9_500, "stop_loss", 1),
        ((115, 118, 93, 100), 11_500, "take_profit", 0),
        ((100, 112, 96, 100), 11_000, "take_profit", 0),
        ((100, 104, 95, 100), 9_500, "stop_loss", 0),
        ((100, 110, 96, 100), 10_000, "open", 0),
    ],
)
def test_the_exit_table(side, bar, equity, reason, ambiguous):
    book = held(side, CALM, bar, CALM)
    assert book.equity.iloc[-1] == pytest.approx(equity)
    assert book.round_trips["exit_reason"].item() == reason
    assert (
        book.execution["ambiguous"] == ambiguous == ("the worse was assumed: 1," in str(book.notes))
    )


@sides
def test_levels_are_live_from_the_fill_on(side):
    assert held(side, (100, 101, 94, 100)).trades["reason"].tolist() == ["target", "stop_loss"]
    assert held(side, (100, 101, 94, 100), fill="next_close").trades["reason"].tolist() == [
        "target"
    ]


@sides
def test_a_trailing_stop_follows_the_best_price(side):
    book = held(
        side,
        (100, 110, 100, 109),
        (109, 120, 109, 119),
        (118, 119, 100, 101),
        exits=TRAILING,
    )
    assert book.trades["price"].iloc[-1] == pytest.approx(108 if side > 0 else 88)
    trip = book.round_trips.iloc[0]
    assert (trip["exit_reason"], trip["largest_gain"], trip["largest_loss"]) == (
        "trailing_stop",
        pytest.approx(0.2),
        0,
    )
    unsure = held(side, (100, 120, 99, 119), exits=TRAILING)
    assert (unsure.trades["price"].iloc[-1], unsure.execution["ambiguous"]) == (
        book.trades["price"].iloc[-1],
        1,
    )


@pytest.mark.parametrize("fill", ["next_open", "next_close", "same_close"])
def test_max_bars_count_from_fill_to_fill(fill):
    trip = held(1, *[CALM] * 6, weights=[1] * 7, exits=Exits(max_bars=3), fill=fill).round_trips
    assert trip[["bars", "exit_reason"]].values.tolist() == [[3, "max_bars"]]


@pytest.mark.parametrize(
    ("weights", "wait", "entries"),
    [
        ([1] * 7, None, [1]),
        ([1, 1, 1, 0, 1], None, [1, 5]),
        ([1, 1, -1], None, [1, 3]),
        ([1], 0, [1, 3]),
        ([1], 2, [1, 5]),
    ],
)
def test_after_an_exit_the_ticker_stays_flat(weights, wait, entries):
    book = held(
        1,
        CALM,
        (100, 101, 94, 100),
        *[CALM] * 4,
        weights=weights,
        exits=BRACKET.replace(reenter_after=wait),
    )
    assert (book.round_trips["entry_time"].dt.day - 1).tolist() == entries


def test_without_highs_and_lows_an_exit_is_an_ordinary_order():
    prices = paper([100, 100, 94, 92], [100, 100, 90, 93])
    book = simulate(prices, table(prices, [1]), costs=FREE, exits=BRACKET)
    assert book.trades[["price", "reason"]].values.tolist() == [[100, "target"], [93, "stop_loss"]]


def test_an_unknown_open_may_have_gapped():
    assert held(1, CALM, (NAN, 97, 88, 90)).equity.iloc[-1] == pytest.approx(9_000)


def test_levels_in_units_of_the_volatility_known_at_the_entry():
    swings = [(100, 103, 99, close) for close in (102, 100) * 6]
    exits = Exits(stop_loss=2, units="volatility", volatility_window=10, intrabar="simple")
    book = held(
        1, *swings, (100, 130, 99, 130), (100, 101, 90, 91), weights=[NAN] * 12 + [1], exits=exits
    )
    assert book.trades["price"].iloc[-1] == pytest.approx(
        100 * (1 - 2 * np.sqrt((0.02**2 + (2 / 102) ** 2) / 2))
    )


def test_an_exit_pays_costs_and_obeys_the_cap():
    bars = [CALM, CALM, (100, 101, 94, 95), (93, 94, 92, 93), CALM]
    book = held(1, *bars, volume=600, costs=FREE.replace(trade_bps=100))
    exits = book.trades[book.trades["reason"] == "stop_loss"]
    assert_allclose(
        exits[["shares", "price", "cost", "unfilled"]], [[-60, 95, 57, -40], [-40, 93, 37.2, 0]]
    )
    assert book.execution["exits"] == 1


@sides
@pytest.mark.parametrize(
    ("bar", "away"),
    [((100, 101, 97, 100), 2), ((97, 101, 96, 100), 3), ((100, 101, 98, 100), None)],
)
def test_a_limit_entry_fills_only_through_its_price_and_only_on_one_bar(side, bar, away):
    book = held(side, bar, (100, 101, 96, 100), limit_bps=200)
    assert book.trades[["price", "reason"]].values.tolist() == (
        [[100 - side * away, "limit"]] if away else []
    )
    assert book.execution["expired"] == (away is None)


def test_a_high_that_may_have_come_before_a_limit_entry_takes_no_profit():
    book = held(1, (100, 115, 97, 100), limit_bps=200)
    assert (len(book.trades), book.execution["ambiguous"]) == (1, 1)
    assert book.round_trips["largest_gain"].item() == pytest.approx(100 / 98 - 1)


@sides
def test_where_the_orders_stand(side):
    exits = BRACKET.replace(max_bars=5)
    now = held(side, CALM, CALM, exits=exits, volume=1e4).standing.loc["A"]
    names = [
        "weight",
        "entry_price",
        "stop",
        "take_profit",
        "bars_left",
        "stop_distance",
        "most_shares",
    ]
    assert_allclose(
        now[names].astype(float), [side, 100, 100 - 5 * side, 100 + 10 * side, 4, 0.05, 1000]
    )
    stopped = held(side, (100, 101, 94, 100), weights=[1, 1]).standing.loc["A"]
    assert (stopped["weight"], stopped["shares"], np.isnan(stopped["stop"])) == (0, 0, True)
    assert held(side, CALM, exits=Exits(max_bars=1)).standing.loc[
        "A", ["exit", "weight"]
    ].tolist() == ["max_bars", 0]


def test_the_figures_of_round_trips():
    bars = [
        (100, 104, 98, 103),
        (106, 107, 105, 106),
        CALM,
        (98, 130, 70, 100),
        CALM,
        (102, 103, 101, 102),
    ]
    book = held(1, *bars, weights=[1, 0, 1, 0, 1, 0], exits=None)
    assert_allclose(
        book.round_trips[["largest_gain", "largest_loss"]],
        [[0.06, -0.02], [0.01, -0.02], [0.02, -0.01]],
    )
    assert_allclose(
        book.trip_summary[["round_trips", "win_rate", "payoff"]], [3, 2 / 3, 0.04 / 0.02]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exits": {"stop_loss": 5}}, "write 0.05"),
        ({"exits": {"stop_loss": -0.05}}, "greater than 0"),
        ({"exits": {"volatility_window": 5}}, "read only"),
        ({"exits": 0.05}, "Exits"),
        ({"limit_bps": -1}, "limit_bps"),
        ({"limit_bps": 1, "fill": "same_close"}, "later bar"),
        ({"write_off_loss": 30}, "such as 0.3"),
    ],
)
def test_bad_orders_are_named(options, message):
    with pytest.raises(StudyError, match=message):
        held(1, CALM, **options)


distances = st.none() | st.floats(0.01, 0.1)
fills = st.sampled_from(["next_open", "next_close", "same_close"])


@st.composite
def any_exits(draw):
    scale, units = draw(
        st.sampled_from([(1, {}), (50, {"units": "volatility", "volatility_window": 10})])
    )
    levels = {
        name: (away := draw(distances)) and away * scale
        for name in ("stop_loss", "take_profit", "trailing_stop")
    }
    counts = {
        "max_bars": draw(st.none() | st.integers(1, 8)),
        "reenter_after": draw(st.none() | st.integers(0, 3)),
    }
    return Exits(**levels, **counts, **units)


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    fills,
    any_exits(),
    st.sampled_from([None, 0.1]),
    st.sampled_from([None, 0, 80]),
)
def test_the_ledger_agrees_with_a_plain_loop(seed, fill, exits, cap, limit_bps):
    rng, bars, locks = np.random.default_rng(seed), {}, {}
    for number in range(3):
        own = random_bars(70, seed + number, volatility=0.03)[rng.random(70) > 0.05]
        for row in rng.choice(np.arange(5, len(own), 2), 3):
            own.iloc[row, :4] = own["close"].iloc[row - 1] * rng.choice([0.9, 1.1])
        bars[f"T{number}"] = own.assign(volume=own["volume"] / 700)
        locks[f"T{number}"] = np.sign(own["close"].diff()).where(own["high"] == own["low"], 0)
    prices = Prices.from_bars(bars)
    weights = (
        noise(prices, seed, 0.2)
        .round(1)
        .where(rng.random(prices.close.shape) < 0.25)
        .ffill(limit=2)[20:]
    )
    bps, limit_bps = noise(prices, seed + 1, 20).abs(), None if fill == "same_close" else limit_bps
    costs = Costs(
        trade_bps=bps, spread_bps=6, borrow_bps=300, financing_bps=0, max_participation=cap
    )
    exits = exits.replace(intrabar="simple")
    book = simulate(prices, weights, costs=costs, fill=fill, exits=exits, limit_bps=limit_bps)
    plain = PlainLedger(
        prices,
        weights,
        rates=(bps.to_numpy() + 3) / 1e4,
        locks=pd.DataFrame(locks).reindex(prices.index).to_numpy(),
        cap=cap,
        borrow=0.03,
        fill=fill,
        exits=exits,
        limit=None if limit_bps is None else limit_bps / 1e4,
        cash=100_000,
    )
    assert_allclose(book.equity[1:], plain.equity[21:], rtol=1e-9)
    assert len(book.trades) == plain.fills
    change = book.pnl.sum(axis=1) - book.costs.sum(axis=1)
    assert_allclose(book.equity.diff().fillna(0), change, atol=1e-6)
    assert book.round_trips["pnl"].sum() == pytest.approx(
        change.sum() + book.costs["borrow"].sum(), abs=1e-6
    )


@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers(0, 1000), fills, any_exits(), st.integers(31, 118))
def test_later_bars_change_no_earlier_exit(seed, fill, exits, row):
    prices = world(seed)
    weights = noise(prices, seed, 0.3, missing=0.6)[30:]
    options = {"costs": DEAR.replace(spread_bps=None), "cash": 1e8, "fill": fill, "exits": exits}
    whole = simulate(prices, weights, **options)
    assert whole.execution["cut"]
    for other in (prices.head(row + 1), rewritten(prices, after_close(prices, row, 24))):
        assert_array_equal(
            simulate(other, weights[: row - 29], **options).equity[: row - 29],
            whole.equity[: row - 29],
        )
