"""The built-in features against plain pandas."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quantbag as qb
from quantbag import timing
from quantbag.forecast import Feature, build_dataset, make_labels
from quantbag.forecast.features import assembly, matrix, rolling
from quantbag.forecast.features.indicators import INDICATORS
from quantbag.market import MarketData, Prices
from quantbag.market.listings import listing_for
from tests.features import feature_frames
from tests.studies import small_study
from tests.synthetic import random_bars, random_prices


def awkward_prices(n_bars=700):
    """Prices in whole cents, with a late listing, a break, missed days, a flat stretch and holes in
    other fields.
    """
    bars = {
        name: random_bars(n_bars, seed, volatility=0.002).round(2)
        for seed, name in enumerate("ABCD")
    }
    bars["A"].iloc[100:170, :4] = 100.0
    bars["A"].iloc[[30, 300], 4] = 0
    bars["A"].iloc[400, 1:3] = np.nan
    bars["B"] = bars["B"].drop(bars["B"].index[[*range(200, 240), *range(243, 300), 320, 350]])
    bars["C"] = bars["C"].iloc[150:-40]
    return Prices.from_bars(bars)


def traded(bars):
    return bars.volume.where(bars.volume > 0)


def rsi(bars, n):
    def smooth(moves):
        started = moves.where(np.arange(len(moves)) > n, moves.rolling(n).mean())
        return started.ewm(alpha=1 / n, adjust=False).mean()

    return 100 * smooth(bars.close.diff().clip(lower=0)) / smooth(bars.close.diff().abs())


def change(series, n=1):
    return series / series.shift(n) - 1


IN_PANDAS = {
    "lag": lambda bars, n: change(bars.close).shift(n - 1),
    "volume_lag": lambda bars, n: change(traded(bars)).shift(n - 1),
    "return": lambda bars, n: change(bars.close, n),
    "volatility": lambda bars, n: (change(bars.close) ** 2).rolling(n).mean() ** 0.5,
    "range": lambda bars, n: ((bars.high - bars.low) / bars.close).rolling(n).mean(),
    "gap": lambda bars, n: (bars.open / bars.close.shift() - 1).shift(n - 1),
    "average_distance": lambda bars, n: bars.close / bars.close.rolling(n).mean() - 1,
    "rsi": rsi,
    "relative_volume": lambda bars, n: (
        traded(bars) / traded(bars).shift().rolling(n, min_periods=1).mean()
    ),
}


def by_spell(bars, compute):
    """``compute`` on one ticker's bars, started afresh after each break."""
    spells = timing.spells(bars.index)
    if not spells.any():
        return compute(bars)
    return pd.concat([compute(part) for _, part in bars.groupby(spells)])


def by_ticker(prices, compute):
    columns = {ticker: by_spell(prices.bars(ticker), compute) for ticker in prices.tickers}
    return pd.DataFrame(columns).reindex(prices.index)


@pytest.mark.parametrize("kind", IN_PANDAS)
def test_a_feature_has_the_float32_bits_that_pandas_gives(kind):
    prices, windows = awkward_prices(), [1, 2, 3, 14, 50, 900]
    found = dict(feature_frames([Feature(kind=kind, windows=windows)], prices, prices))
    for n in windows:
        wanted = by_ticker(prices, lambda bars, n=n: IN_PANDAS[kind](bars, n))
        np.testing.assert_array_equal(
            found[f"{kind}_{n}"].astype("float32"), wanted.astype("float32")
        )


def standard_in_pandas(bars, n):
    o, h, low, c, v = bars.open, bars.high, bars.low, bars.close, traded(bars)
    upper, lower, lean = h - np.maximum(o, c), np.minimum(o, c) - low, 2 * c - h - low
    found = {"body_1": (c - o) / o, "body_share_1": (c - o) / (h - low), "height_1": (h - low) / o}
    for name, part in {"upper_shadow": upper, "lower_shadow": lower, "lean": lean}.items():
        found |= {f"{name}_1": part / o, f"{name}_share_1": part / (h - low)}
    for name, price in {"open": o, "high": h, "low": low, "typical": (h + low + c) / 3}.items():
        found[f"to_{name}_1"] = price / c - 1

    def each(series, function):
        return series.rolling(n).apply(function, raw=True)

    def correlation(x, y):
        return x.rolling(n).corr(y).where((each(x, np.ptp) > 0) & (each(y, np.ptp) > 0))

    def deviation(x):
        return each(x, lambda window: window.std(ddof=1))

    time = pd.Series(np.arange(len(c)), c.index, float)
    slope = c.rolling(n).cov(time) / time.rolling(n).var()
    top, bottom, step = h.rolling(n).max(), low.rolling(n).min(), c.diff()
    since_high, since_low = (
        each(h, lambda x: x[::-1].argmax()) / n,
        each(low, lambda x: x[::-1].argmin()) / n,
    )
    up, down = (
        flag.where(step.notna()).astype(float).rolling(n).mean() for flag in (step > 0, step < 0)
    )
    rolled = {
        "return": change(c, n),
        "average_distance": c / c.rolling(n).mean() - 1,
        "deviation": deviation(c) / c,
        "slope": slope / c,
        "trend_r2": correlation(c, time) ** 2,
        "trend_distance": (c - c.rolling(n).mean() - slope * (time - time.rolling(n).mean())) / c,
        "to_highest": top / c - 1,
        "to_lowest": bottom / c - 1,
        "to_upper_quintile": c.rolling(n).quantile(0.8) / c - 1,
        "to_lower_quintile": c.rolling(n).quantile(0.2) / c - 1,
        "percentile": c.rolling(n).rank(pct=True),
        "stochastic": (c - bottom) / (top - bottom),
        "since_high": since_high,
        "since_low": since_low,
        "high_after_low": since_low - since_high,
        "volume_correlation": correlation(c, np.log(v)),
        "change_correlation": correlation(c / c.shift(), np.log(v / v.shift() + 1)),
        "up_bars": up,
        "down_bars": down,
        "net_up_bars": up - down,
        "volume_average": v.rolling(n).mean() / v,
        "volume_deviation": deviation(v) / v,
        "move_variation": deviation(change(c).abs() * v) / each(change(c).abs() * v, np.mean),
    }
    for name, moves in {"": step, "volume_": v.diff()}.items():
        rises, falls = (each(side.clip(lower=0), np.sum) for side in (moves, -moves))
        for kind, part in {"rise": rises, "fall": falls, "net_rise": rises - falls}.items():
            rolled[f"{name}{kind}_share"] = part / (rises + falls)
    return pd.DataFrame(found | {f"{kind}_{n}": values for kind, values in rolled.items()})


@pytest.mark.parametrize("n", [5, 60])
def test_the_standard_set_equals_its_definitions_in_pandas(n):
    prices = awkward_prices().select(["A", "B"])
    found = dict(feature_frames([Feature(kind="alpha158", windows=n)], prices, prices))
    for ticker in prices.tickers:
        wanted = by_spell(prices.bars(ticker), lambda bars: standard_in_pandas(bars, n))
        assert set(wanted) == set(found)
        for name, values in wanted.items():
            np.testing.assert_allclose(
                found[name][ticker][wanted.index], values, 1e-5, 1e-7, err_msg=name
            )


def dataset(prices, features=("Alpha158",), folder=None):
    features = [Feature.model_validate(each) for each in features]
    return build_dataset(
        features, make_labels(prices, "return", 1, "next_open"), MarketData(prices, prices), folder
    )


def test_the_standard_set_has_158_columns_that_no_scale_of_price_or_volume_changes():
    prices = random_prices(200, 2)
    plain, scaled = dataset(prices), dataset(prices.map(lambda frame: frame * 1024), ["Alpha158"])
    assert len(set(plain.names)) == 158
    np.testing.assert_allclose(plain.X, scaled.X, atol=1e-6)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(70, 699))
def test_later_bars_change_no_bit_of_a_feature(cut):
    prices, features = awkward_prices(), ["alpha158", *IN_PANDAS.keys() - {"return"}]
    early = dataset(prices.head(cut), features)
    np.testing.assert_array_equal(early.X, dataset(prices, features).X[: len(early)])


def test_the_matrix_holds_each_frames_cells_in_memory_and_in_a_file_that_leaves_no_trace(
    tmp_path, monkeypatch
):
    prices = awkward_prices()
    features = [
        "gap",
        {"kind": "rsi", "rank": True},
        "calendar",
        {"kind": "lag", "ticker": "B"},
        "volume_lag",
    ]
    frames = dict(
        feature_frames([Feature.model_validate(each) for each in features], prices, prices)
    )
    held = dataset(prices, features)
    wanted = np.column_stack(
        [frame.to_numpy()[held.row, held.column] for frame in frames.values()]
    ).astype("float32")
    held.matrix.prepare(0)
    for module, name in (
        (assembly, "SPILL_BYTES"),
        (assembly, "BATCH_BYTES"),
        (matrix, "BLOCK_BYTES"),
    ):
        monkeypatch.setattr(module, name, 9000 if module is matrix else 80_000)
    (folder := tmp_path / "spill").mkdir()
    spilled = dataset(prices, features, folder)
    np.testing.assert_array_equal(spilled.feature("day"), wanted[:, spilled.names.index("day")])
    spilled.matrix.prepare(200)
    latest = spilled.row >= 200
    np.testing.assert_array_equal(spilled[latest].X, wanted[latest])
    assert len(spilled.matrix._built.blocks) > 5
    assert not list(folder.iterdir())
    for data in (held, spilled):
        for rows in (
            slice(None),
            slice(500, 520),
            data.column == 2,
            np.array([3, 3, 5, 900]),
            slice(0),
        ):
            np.testing.assert_array_equal(data[rows].X, wanted[rows])
        np.testing.assert_array_equal(data.feature("day"), wanted[:, data.names.index("day")])


def test_on_closes_alone_the_standard_set_warns_and_one_of_its_features_is_refused(caplog):
    prices = Prices.from_bars({"A": random_bars()[["close"]]})
    study = small_study(models=["forest"], fill="next_close", folds=0)
    assert (
        study.replace(features=["alpha158"])
        .run(prices, workspace=None)
        .features["slope_60"]
        .notna()
        .all()
    )
    assert "of the standard features, such as body_1, have no value" in caplog.text
    with pytest.raises(qb.QuantbagError, match="'body_1' has no value"):
        study.replace(features=["body"]).run(prices, workspace=None)


@pytest.mark.parametrize("option", [{"rank": True}, {"ticker": "B"}])
def test_the_standard_set_needs_no_volume_when_it_is_ranked_or_is_another_series(option, caplog):
    prices = Prices.from_bars(
        {name: random_bars(100, seed).assign(volume=0.0) for seed, name in enumerate("AB")}
    )
    assert dataset(prices, [{"kind": "alpha158", "windows": 5, **option}]).X.shape[1] == 42
    assert "8 of the standard features" in caplog.text
    with pytest.raises(qb.QuantbagError, match="volume_average_20' has no value"):
        dataset(prices, [{"kind": "volume_average", **option}]).matrix.prepare(0)


@pytest.mark.parametrize("first_row", [70, 241, 305, 420, 699])
@pytest.mark.parametrize("window", [2, 30])
def test_the_latest_rows_alone_have_the_bits_that_they_have_among_all(first_row, window):
    zones = {"A": "Asia/Tokyo"} | dict.fromkeys("BCD", "America/New_York")
    listings = {ticker: listing_for(ticker, zone) for ticker, zone in zones.items()}
    prices = replace(awkward_prices(), listings=listings)
    features = [{"kind": kind, "windows": window} for kind in INDICATORS if kind != "carry"]
    features += [{"kind": kind, "windows": window, "rank": True} for kind in ("rsi", "return")]
    whole = dataset(prices, features)
    latest = dataset(prices, features)
    latest.matrix.prepare(first_row)
    rows = whole.row >= first_row
    np.testing.assert_array_equal(latest[rows].X, whole.X[rows])
    assert latest.matrix._built.first == (~rows).sum()


@pytest.mark.parametrize("n", [1, 2, 30])
def test_running_means_that_are_taken_up_keep_every_bit(n):
    rng = np.random.default_rng(n)
    series = rng.lognormal(0, 4, (400, 9)) * rng.choice([1, 1, -1, 0, np.nan, np.inf], (400, 9))
    series[300:360, 0] = 0.1
    sums = rolling.running_sums(series[:350], n)
    tails = series[350 - n :].T
    first_bars = n + np.arange(9) * tails.shape[1]
    means = rolling.resumed_mean(tails.ravel(), n, 1, first_bars, sums).reshape(tails.shape)
    wanted = [rolling.mean(column.copy(), n, 1)[350:] for column in series.T]
    np.testing.assert_array_equal(means[:, n:], wanted)


def test_a_feature_is_refused_only_if_no_row_at_all_has_a_value():
    bars = random_bars(100)
    bars.iloc[60:, 4] = 0
    data = dataset(Prices.from_bars({"A": bars}), ["volume_lag"])
    data.matrix.prepare(80)
    assert np.isnan(data.between(80, 100).X).all()
    with pytest.raises(qb.QuantbagError, match="has no value"):
        dataset(Prices.from_bars({"A": bars.assign(volume=0.0)}), ["volume_lag"]).matrix.prepare(80)
