import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from quantbag.errors import LookAheadError
from quantbag.forecast import Feature, make_labels
from quantbag.market import Listing, Prices
from tests.features import feature_frames
from tests.studies import small_study
from tests.synthetic import random_prices

DAYS = pd.bdate_range("2024-01-01", periods=4)
BARS = {
    "open": [100, 102, 110, 100],
    "high": [101, 112, 111, 120],
    "low": [99, 101, 98, 98],
    "close": [100, 110, 99, 118.8],
    "volume": [10, 20, 40, 60],
}


def frames(prices, **feature):
    return dict(feature_frames([Feature(**feature)], prices, prices))


def closes(listings=None, **columns):
    bars = {
        name: pd.DataFrame({"close": values}, DAYS).dropna() for name, values in columns.items()
    }
    return Prices.from_bars(bars, listings=listings)


@pytest.mark.parametrize(
    ("kind", "window", "last"),
    [
        ("lag", 1, 0.2),
        ("lag", 2, -0.1),
        ("volume_lag", 1, 0.5),
        ("return", 2, 0.08),
        ("volatility", 2, 0.025**0.5),
        ("range", 1, 22 / 118.8),
        ("gap", 1, 1 / 99),
        ("average_distance", 2, 118.8 / 108.9 - 1),
        ("relative_volume", 2, 2.0),
        ("rsi", 2, 100 * (5 + 19.8) / (10.5 + 19.8)),
    ],
)
def test_built_in_features_equal_arithmetic_on_paper(kind, window, last):
    prices = Prices.from_bars({"A": pd.DataFrame(BARS, DAYS)})
    assert frames(prices, kind=kind, windows=[window])[f"{kind}_{window}"]["A"].iloc[
        -1
    ] == pytest.approx(last)


def test_a_lag_counts_the_tickers_own_bars_and_a_rank_those_with_a_value():
    prices = closes(A=[100, 110, np.nan, 121], B=[100, 100, 100, 90], C=[100, 101, 102, 150])
    assert frames(prices, kind="lag", windows=[1])["lag_1"]["A"].iloc[-1] == pytest.approx(0.1)
    ranks = frames(prices, kind="lag", windows=[1], rank=True)["rank_lag_1"]
    np.testing.assert_allclose(ranks.iloc[2:], [[np.nan, 1 / 4, 3 / 4], [3 / 6, 1 / 6, 5 / 6]])


def test_another_series_is_a_bar_old_for_a_market_that_closes_before_it():
    listings = {
        "tokyo": Listing(closes_utc=6),
        "index": Listing(closes_utc=21),
        "ny": Listing(closes_utc=21),
    }
    prices = closes(listings, tokyo=[1, 1, 1, 1], index=[100, 110, 132, 66], ny=[1, 1, 1, 1])
    seen = frames(prices, kind="lag", windows=[1], ticker="index")["index_lag_1"].iloc[-1]
    assert (seen["tokyo"], seen["ny"]) == pytest.approx((0.2, -0.5))


def test_targets_equal_arithmetic_on_paper():
    prices = closes(A=[100, 110, 110, 110], B=[100, 95, 95, 95], C=[100, 102, 102, 102])

    def first(target):
        return make_labels(prices, target, 1, "same_close").value[0]

    assert first("over_median") == pytest.approx([0.08, -0.07, 0])
    assert first("direction").tolist() == [1, 0, 1]
    assert first("beats_median").tolist() == [1, 0, 0]
    steady = Prices.from_bars(
        {"A": pd.DataFrame({"close": 1.01 ** np.arange(30)}, pd.bdate_range("2024", periods=30))}
    )
    assert make_labels(steady, "scaled_return", 4, "same_close").value[20, 0] == pytest.approx(
        (1.01**4 - 1) / 0.02
    )


def centred(prices):
    return prices.close.rolling(5, center=True, min_periods=1).mean()


def tomorrow(prices):
    return prices.close.shift(-1)


def z_score(prices):
    return (prices.close - prices.close.mean()) / prices.close.std()


def rare_jump(prices):
    return prices.close.shift(-1) > 1.025 * prices.close


def month_end(prices):
    return prices.close.groupby(prices.index.to_period("M")).transform("last")


@pytest.mark.parametrize("feature", [centred, tomorrow, z_score, rare_jump, month_end])
def test_a_feature_that_sees_ahead_stops_the_run_by_name_and_date(feature):
    with pytest.raises(
        LookAheadError, match=rf"'{feature.__name__}' sees ahead: its value on 2015-\d\d-\d\d "
    ):
        small_study(features=[feature]).run(random_prices(), workspace=None)


@pytest.mark.parametrize(
    ("feature", "cause"),
    [
        (lambda prices: prices.close.to_numpy(), "ndarray that is not indexed by time"),
        (lambda prices: prices.bars("T0"), "are not tickers"),
        (lambda prices: prices.closing, "AttributeError"),
        (lambda prices: prices.close * np.nan, "has no value"),
    ],
)
def test_a_broken_feature_is_named_with_the_cause(feature, cause):
    with pytest.raises(qb.QuantbagError, match=f"'<lambda>'.*{cause}"):
        small_study(features=[feature]).run(random_prices(), workspace=None)


@pytest.mark.slow
def test_a_feature_cannot_change_the_prices():
    def vandal(prices):
        prices.close.iloc[:] = 1.0
        return prices.open

    prices = random_prices()
    before = prices.fingerprint()
    small_study(features=[vandal], models=["forest"]).run(prices, workspace=None)
    assert prices.fingerprint() == before


def test_a_feature_computed_from_the_scripts_own_prices_is_refused():
    prices = random_prices()
    with pytest.raises(LookAheadError, match="reads other data"):
        small_study(features=[lambda _: centred(prices)]).run(prices, workspace=None)
