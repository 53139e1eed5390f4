import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from quantbag.errors import DataError, LookAheadError, StudyError
from quantbag.market import Listing
from quantbag.portfolio import (
    Costs,
    Positions,
    always_long_weights,
    buy_and_hold_weights,
    performance,
    simulate,
    target_weights,
)
from quantbag.portfolio.rules import RULES
from tests.portfolio.panels import (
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


def relative(signals):
    return signals.forecast.sub(signals.forecast.mean(axis=1), axis=0) * 300


seeds = st.integers(0, 1000)
overlays = st.fixed_dictionaries(
    {
        "volatility_target": st.sampled_from([0.08, None]),
        "max_position": st.sampled_from([None, 0.3]),
        "max_gross": st.sampled_from([0.8, None]),
        "rebalance_every": st.sampled_from([1, 4]),
    }
)


def sized(prices, forecast, **settings):
    extras = {
        "agreement": 0.5 + np.tanh(forecast.abs() * 500) / 2,
        "probability": 0.5 + np.tanh(forecast * 500) / 2,
    }
    return target_weights(prices, forecast, Positions(**settings), Costs(), **extras)


def from_bps(rows, **settings):
    """The weights for rows of forecasts in basis points; NaN is a holiday."""
    forecast = pd.DataFrame(rows, dtype=float).rename(columns=str) / 1e4
    prices = paper((forecast * 0 + 1).to_dict("list"))
    return sized(prices, forecast.set_axis(prices.index), **settings).to_numpy().squeeze()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0, 1, 1, -1, -1, -1, 1]),
        ({"rule": "long_only"}, [0, 1, 1, 0, 0, 0, 1]),
        ({"rule": "threshold"}, [0, 0, 0, 0, 0, 0, 1]),
        ({"rule": "threshold", "threshold_bps": 4.5}, [0, 1, 0, -1, -1, 1, 1]),
        ({"rule": "proportional", "scale_bps": 10}, [0.4, 0.6, -0.4, -0.6, -0.6, 0.5, 1]),
        ({"max_position": 0.25}, [0, 0.25, 0.25, -0.25, -0.25, -0.25, 0.25]),
    ],
)
def test_rules_on_one_ticker(settings, expected):
    assert_allclose(from_bps([4, 6, -4, -6, NAN, 5, 30], **settings), expected)


@given(
    st.lists(st.integers(-12, 12), min_size=2, max_size=30), st.sampled_from([(-1, 0, 1), (0, 1)])
)
def test_the_default_rule_maximises_forecast_less_cost(forecasts, choices):
    held = [0]
    for forecast in forecasts:
        held.append(max([held[-1], *choices], key=lambda p: p * forecast - 5 * abs(p - held[-1])))
    assert list(from_bps(forecasts, rule="default" if -1 in choices else "long_only")) == held[1:]


def test_tickers_count_from_their_first_forecast_until_written_off():
    weights = from_bps([[9, NAN], [9, -9]] + [[9, NAN]] * 30 + [[9, 1]])
    assert weights[[0, 1, 30, 31, 32]].tolist() == [
        [1, 0],
        [0.5, -0.5],
        [0.5, -0.5],
        [1, 0],
        [0.5, 0],
    ]


@pytest.mark.parametrize(
    ("forecasts", "sides", "expected"),
    [
        ([3, 1, 4, 2], {}, [0, -1 / 2, 1 / 2, 0]),
        ([3, 1, 4, 2], {"n_long": 2}, [1 / 2, 0, 1 / 2, 0]),
        ([3, 1, 4, 2], {"n_short": 1}, [0, -1, 0, 0]),
        ([3, 1, 4, 2], {"n_long": 2, "n_short": 1}, [1 / 4, -1 / 2, 1 / 4, 0]),
        ([4, 1, 4, 2], {}, [1 / 4, -1 / 2, 1 / 4, 0]),
        ([1, 0, 0, 0], {"k": 2}, [1 / 4, -1 / 12, -1 / 12, -1 / 12]),
        ([3, 1, NAN, 2], {"k": 2}, [1 / 4, -1 / 4, 0, 0]),
        ([2, 2, 2, 2], {}, [0, 0, 0, 0]),
        ([2, 2, 2, 2], {"n_long": 2}, [0, 0, 0, 0]),
    ],
)
def test_top_k(forecasts, sides, expected):
    assert_allclose(from_bps([forecasts], rule="top_k", **sides), expected)
    assert_allclose(from_bps([forecasts[::-1]], rule="top_k", **sides), expected[::-1])


def test_top_k_keeps_a_ticker_through_its_holiday():
    assert from_bps([[3, 2, 1], [NAN, 2, 1]], rule="top_k").tolist() == [[0.5, 0, -0.5]] * 2


def test_agreement_and_probability():
    prices = paper([1] * 4)
    forecast, shares = table(prices, [1, -1, 1, -1]), table(prices, [0.9, 0.75, 0.55, 0.2])
    by_members = target_weights(
        prices, forecast, Positions(rule="agreement", min_agreement=0.6), FREE, agreement=shares
    )
    assert_allclose(by_members["A"], [0.8, -0.5, 0, 0])
    likely = Positions(rule="probability", min_probability=0.6)
    assert_allclose(
        target_weights(prices, forecast, likely, FREE, probability=shares)["A"], [0.8, 0.5, 0, -0.6]
    )


def test_rebalancing_counts_from_the_first_bar_and_hides_the_rows_between():
    assert_array_equal(
        from_bps([NAN, 9, -9, 1, -9, 9, -9], rebalance_every=3), [1, NAN, 1, NAN, NAN, -1]
    )


def test_a_holiday_does_not_cost_a_ticker_its_rebalancing():
    assert from_bps([[9, 9], [9, 9], [9, -9], [9, NAN]], rebalance_every=3)[-1].tolist() == [
        0.5,
        -0.5,
    ]


@pytest.mark.parametrize("freq", ["B", "D", "h"])
def test_volatility_targeting_hits_its_target_on_any_calendar(freq):
    prices = random_prices(1500, 3, freq=freq)
    weights = sized(prices, noise(prices, 0, 0.01).iloc[100:], volatility_target=0.05)
    assert performance(
        simulate(prices, weights, costs=FREE, fill="same_close").equity
    ).volatility == pytest.approx(0.05, rel=0.07)


def test_volatility_targeting_on_paper():
    prices = paper(list(100 * np.cumprod([1] + [1.01, 0.99] * 20)))
    weights = sized(prices, prices.close, volatility_target=0.1)["A"]
    assert_allclose(weights, [0] * 20 + [0.1 / (0.01 * 365.25**0.5)] * 21)
    assert sized(prices, prices.close, volatility_target=0.9, max_leverage=1.5)["A"].iloc[-1] == 1.5
    still = paper([1] * 30)
    assert sized(still, still.close, volatility_target=0.1)["A"].iloc[-1] == 2


VECTORISED = [name for name, kind in RULES.items() if not kind.optimises]


@pytest.mark.slow
@pytest.mark.parametrize("rule", [*VECTORISED, relative])
@settings(max_examples=4)
@given(seeds, overlays, st.integers(25, 118), st.sampled_from([6, 16.5, 21]))
def test_no_weight_sees_past_its_own_close(rule, seed, overlay, row, hour):
    prices = world(seed)
    forecast = noise(prices, seed, 0.001).where(np.arange(120)[:, None] >= [25, 25, 25, 40, 25])
    if rule is not relative:
        whole = sized(prices, forecast, rule=rule, **overlay)
        cut = sized(prices.head(row + 1), forecast[: row + 1], rule=rule, **overlay)
        pd.testing.assert_frame_equal(cut, whole.loc[: prices.index[row]], check_exact=True)
    unknown = after_close(prices, row, hour)
    worlds = (prices, forecast), (rewritten(prices, unknown), forecast.mask(unknown, -3 * forecast))
    one, other = (
        sized(*pair, rule=rule, **overlay).reindex(prices.index).mask(unknown) for pair in worlds
    )
    assert_array_equal(one, other)


def test_an_earlier_market_ranks_on_yesterdays_later_close():
    zones = {"Tokyo": Listing(closes_utc=6), "York": Listing(closes_utc=21)}
    prices = paper({"Tokyo": [1] * 3, "York": [1] * 3}, listings=zones)
    forecast = table(prices, [[NAN, NAN], [2, 1], [2, 3]])
    assert sized(prices, forecast, rule="top_k").to_numpy().tolist() == [[0, -0.5], [0.5, 0.5]]
    assert sized(prices, forecast).to_numpy().tolist() == [[0.5, 0.5]] * 2


@settings(max_examples=8)
@given(seeds, st.sampled_from(VECTORISED))
def test_caps_hold_across_zones_and_prices_scale_freely(seed, rule):
    prices = world(seed)
    forecast = noise(prices, seed, 0.001)
    caps = {"rule": rule, "volatility_target": 0.3, "max_position": 0.3, "max_gross": 0.5}
    weights = sized(prices, forecast, **caps)
    assert weights.abs().max(axis=None) <= 0.3
    assert weights.abs().sum(axis=1).max() == pytest.approx(0.5)
    assert_allclose(
        sized(rescaled(prices, np.array(list(HOURS.values()))), forecast, **caps),
        weights,
        atol=1e-10,
    )


@settings(max_examples=8)
@given(seeds, overlays)
def test_always_long_is_what_a_constant_optimist_holds(seed, overlay):
    prices = world(seed)
    forecast = noise(prices, seed, 0.001, missing=0.1).iloc[10:]
    comparator = always_long_weights(prices, forecast, Positions(rule="top_k", **overlay), Costs())
    pd.testing.assert_frame_equal(
        comparator, sized(prices, forecast.abs() + 0.01, **overlay), check_exact=True
    )
    assert comparator.min(axis=None) >= 0


def test_buy_and_hold_buys_once_what_is_trading():
    prices = paper({"A": [5, 10, 10, 20], "holiday": [10, NAN, 10, 5], "late": [NAN, NAN, 1, 100]})
    book = simulate(prices, buy_and_hold_weights(prices, "2020-01-02"), costs=FREE, cash=100)
    assert list(book.equity) == [100, 100, 125]
    assert list(book.trades["ticker"]) == ["A", "holiday"]
    with pytest.raises(DataError, match="is trading on 2020-01-01"):
        buy_and_hold_weights(paper([NAN, 1]), "2020-01-01")


@pytest.mark.parametrize(
    "rule",
    [
        lambda s: np.sign(s.forecast.shift(-1)).fillna(0),
        lambda s: s.forecast / s.forecast.std(),
        lambda s: s.forecast.rolling(3, center=True).mean(),
        lambda s: (s.forecast.shift(-1) > 2.1) * 1.0,
    ],
)
def test_a_rule_that_sees_ahead_is_refused(rule):
    prices = random_prices(300)
    with pytest.raises(LookAheadError, match=r"<lambda> sees ahead.* on 201.* T0"):
        sized(prices, noise(prices, 0, 1), rule=rule)


def test_your_own_rule_may_hold_and_may_edit_its_signals():
    def dabbler(signals):
        signals.forecast.iloc[:] *= 100
        return signals.forecast.where(signals.latest > 0)

    assert_allclose(from_bps([10, -10, 20], rule=dabbler), [0.1, NAN, 0.2])
    assert_allclose(from_bps([10, -10, 20], rule=dabbler, max_gross=0.15), [0.1, 0.1, 0.15])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("agreement", "each member"),
        ("probability", "direction"),
        ("top_k", "from 1 in all"),
        (lambda s: s.forcast, "failed .*AttributeError"),
        (lambda s: None, "rule .* must be a DataFrame"),
        (lambda s: s.forecast / 0, "rule .* inf"),
    ],
)
def test_a_rule_that_cannot_work_says_why(rule, message):
    prices = paper([1, 2, 3])
    with pytest.raises((StudyError, DataError), match=message):
        target_weights(prices, prices.close, Positions(rule=rule), FREE)


def test_no_forecast_is_an_error():
    with pytest.raises(DataError, match="no forecast"):
        from_bps([NAN, NAN])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rule": "topk"}, "Did you mean 'top_k'"),
        ({"rule": "nowhere:rule"}, "cannot import"),
        ({"k": 3}, 'only by rule = "top_k"'),
        ({"rule": relative, "threshold_bps": 0}, "only by"),
        ({"max_leverage": 3}, "only with a volatility_target"),
        ({"volatility_target": 10}, "write 0.1"),
        ({"rule": "top_k", "k": 1, "n_long": 1}, "not both"),
        ({"rule": "top_k", "n_long": 0}, "nothing would be held"),
        ({"rebalance_every": 0}, "rebalance_every"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(StudyError, match=message):
        Positions(**settings)


@pytest.mark.parametrize("rule", ["Long-Only", relative])
def test_settings_survive_a_round_trip(rule):
    positions = Positions(rule=rule, max_gross=1)
    assert Positions(**positions.model_dump(mode="json")) == positions
