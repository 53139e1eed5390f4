"""Exits and round trips of the whole book, and of groups."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from quantbag.errors import StudyError
from quantbag.portfolio import Exits, simulate
from tests.portfolio.panels import FREE, NAN, noise, paper, table, world
from tests.synthetic import random_prices

PAIR = [0.5, -0.5]


def traded(prices, rows, fill="next_close", **exits):
    exits = Exits(**{"scope": "book"} | exits)
    return simulate(prices, table(prices, rows), costs=FREE, cash=200, fill=fill, exits=exits)


def legs(book):
    return (book.positions != 0).sum(axis=1).tolist()


def test_a_stop_is_on_the_pairs_loss_and_closes_both_legs():
    prices = paper({"A": [100, 100, 80, 71, 69, 60, 60], "B": [100, 100, 80, 80, 80, 80, 80]})
    book = traded(prices, [PAIR], stop_loss=0.06)
    # Both legs fall by a fifth, which costs nothing. The pair then loses 5.6%, and then 6.9%.
    assert legs(book) == [0, 2, 2, 2, 2, 0, 0]
    assert book.trades["reason"].tolist() == ["target"] * 2 + ["stop_loss"] * 2
    trip = book.round_trips_by("book").squeeze()
    assert trip[["legs", "bars", "pnl", "exit_reason"]].tolist() == [2, 4, -20, "stop_loss"]
    assert trip["return"] == pytest.approx(-0.1)
    assert book.standing["weight"].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("exits", "expected"),
    [
        ({"take_profit": 0.08}, [0, 2, 2, 2, 0, 0, 0, 0]),
        ({"trailing_stop": 0.03}, [0, 2, 2, 2, 2, 2, 0, 0]),
        ({"max_bars": 2}, [0, 2, 2, 0, 0, 0, 0, 0]),
        ({"max_bars": 2, "reenter_after": 2}, [0, 2, 2, 0, 0, 0, 2, 2]),
    ],
)
def test_every_exit_has_a_scope(exits, expected):
    prices = paper({"A": [100, 100, 110, 120, 118, 110, 110, 110], "B": [100] * 8})
    assert legs(traded(prices, [PAIR], **exits)) == expected


def test_a_stopped_pair_waits_for_a_new_signal_and_then_starts_afresh():
    prices = paper({"A": [100, 100, 80, 80, 80, 80, 80, 79, 79], "B": [100] * 9})
    rows = [PAIR] * 4 + [[0, 0]] + [PAIR] * 4
    book = traded(prices, rows, stop_loss=0.05)
    assert legs(book) == [0, 2, 2, 0, 0, 0, 2, 2, 2]
    assert book.round_trips_by("book")["exit_reason"].tolist() == ["stop_loss", "open"]


def test_a_pair_that_turns_round_is_a_new_trade():
    prices = paper({"A": [100, 100, 92, 92, 99, 99, 99], "B": [100] * 7})
    book = traded(prices, [PAIR, [NAN, NAN], [-0.5, 0.5]], stop_loss=0.05)
    assert legs(book) == [0, 2, 2, 2, 2, 2, 2]
    assert len(book.round_trips_by("book")) == 2


def test_each_group_is_stopped_by_itself():
    prices = paper({"A": [9, 9, 7, 7], "B": [9] * 4, "C": [9] * 4, "D": [9] * 4, "E": [9, 9, 8, 8]})
    groups = table(prices, [[0, 0, 1, 1, NAN]] * 4)
    prices = replace(prices, groups=groups, group_names=("first", "second"))
    book = traded(prices, [[0.2, -0.2, 0.2, -0.2, 0.2]], stop_loss=0.1, scope="group")
    assert (book.positions.iloc[-1] != 0).tolist() == [False, False, True, True, False]
    trips = book.round_trips_by("group").set_index("basket")["exit_reason"]
    assert trips.to_dict() == {"first": "stop_loss", "second": "open", "E": "stop_loss"}


@settings(max_examples=10)
@given(
    st.integers(0, 999), st.sampled_from(["next_close", "same_close"]), st.sampled_from([None, 3])
)
def test_a_book_of_one_long_exits_as_its_position_does_on_closes(seed, fill, reenter_after):
    prices = paper(random_prices(150, 1, seed).close.iloc[:, 0].tolist())
    rows = (noise(prices, seed, 1).rolling(8, min_periods=1).mean() > -0.2) * 1.0
    exits = {"stop_loss": 0.015, "take_profit": 0.03, "trailing_stop": 0.02, "max_bars": 9}
    together, alone = (
        traded(prices, rows.values, fill, **exits, scope=scope, reenter_after=reenter_after)
        for scope in ("book", "position")
    )
    assert alone.execution["exits"] > 3
    assert_allclose(together.equity, alone.equity)


@settings(max_examples=5)
@given(st.integers(0, 999), st.integers(20, 118))
def test_no_exit_sees_ahead_and_the_trips_add_up(seed, row):
    prices = world(seed)
    weights = np.sign(noise(prices, seed, 1).rolling(9).mean()) / 5
    exits = Exits(stop_loss=0.01, reenter_after=2, scope="book")
    book = simulate(prices, weights, costs=FREE, exits=exits)
    cut = simulate(prices.head(row), weights.head(row), costs=FREE, exits=exits)
    pd.testing.assert_series_equal(cut.equity, book.equity.head(row), check_exact=True)
    assert book.round_trips_by("book")["pnl"].sum() == pytest.approx(book.equity.iloc[-1] - 1e5)


def test_a_scope_that_cannot_be_met_is_refused():
    prices = world(0)
    with pytest.raises(StudyError, match="needs each ticker's group"):
        traded(prices, [[0.1] * 5], stop_loss=0.05, scope="group")
    with pytest.raises(StudyError, match="close at different times"):
        traded(prices, [[0.1] * 5], "same_close", stop_loss=0.05)
    with pytest.raises(StudyError, match="Remove units"):
        Exits(stop_loss=2, units="volatility", scope="book")
    with pytest.raises(StudyError, match="Did you mean 'book'"):
        simulate(prices, table(prices, [[0.1] * 5])).round_trips_by("books")
