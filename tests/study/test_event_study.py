"""``qb.event_study``, against arithmetic on paper and simulated coverage."""

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from quantbag.errors import DataError, LookAheadError
from quantbag.market import Prices

DATES = pd.bdate_range("2015-01-01", periods=800)


def prices_of(returns, **more):
    closes = pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), DATES[: len(returns)])
    return Prices.from_bars(
        {f"T{n}": close.dropna().to_frame("close") for n, close in closes.items()}, **more
    )


def flags_of(cells):
    return pd.DataFrame(cells, DATES[: len(cells)]).add_prefix("T")


def noise(seed, n_tickers=10, n_bars=800):
    return np.random.default_rng(seed).normal(0, 0.01, (n_bars, n_tickers))


def window(study, name, kind="all"):
    return study.summary.set_index(["kind", "window"]).loc[kind, name]


def test_the_curve_on_paper():
    returns = np.full((40, 6), 0.01)
    returns[10:13, 0] += [0.04, 0.02, -0.01]
    returns[19:22, 1] += [0.01, 0.02, 0.04]
    events = [("T0", DATES[10]), ("T1", DATES[20])]
    study = qb.event_study(prices_of(returns), events, 1, 2, model="market_adjusted")
    np.testing.assert_allclose(study.curve["abnormal"], [0.005, 0.03, 0.03, -0.005])
    np.testing.assert_allclose(study.curve["car"], [0.005, 0.035, 0.065, 0.06])
    np.testing.assert_allclose(study.events["after"], [0.01, 0.04])
    assert "too few" in study.sentence


def test_the_market_model_takes_out_beta_and_finds_a_planted_drift():
    market = np.random.default_rng(0).normal(0, 0.01, 800)
    rows = np.arange(300, 760, 25)
    returns = noise(1, 2) / 5
    for row in rows:
        market[row + 1 : row + 6] += 0.004
        returns[row + 1 : row + 6, 0] += 0.002
    returns[:, 0] += 2 * market
    returns[:, 1] = market
    events = {"T0": DATES[rows]}
    study = qb.event_study(prices_of(returns), events, 2, 5, benchmark="T1")
    assert window(study, "after")["low"] < 0.01 < window(study, "after")["high"] < 0.02
    assert "is significant" in study.sentence


@pytest.mark.slow
@pytest.mark.parametrize("n_dates", [8, 60])
def test_the_band_allows_for_events_that_share_dates(n_dates):
    """Half of the tickers move together, and have all their events together."""
    n_covered = n_covered_if_independent = 0
    for seed in range(60):
        returns = noise(seed, 16, 600) / 3
        returns[:, :8] += noise(seed + 100, 1, 600)
        flags = np.zeros(returns.shape, bool)
        flags[np.random.default_rng(seed).integers(5, 580, n_dates), :8] = True
        study = qb.event_study(
            prices_of(returns), flags_of(flags), 0, 10, model="market_adjusted", workspace=None
        )
        after = window(study, "after")
        n_covered += after["low"] < 0 < after["high"]
        n_covered_if_independent += abs(after["car"]) < 2 * study.events["after"].sem()
    assert n_covered >= 54
    assert n_covered_if_independent < 40


def test_events_in_one_week_are_not_tested():
    flags = np.zeros((800, 10), bool)
    flags[400:405, :3] = True
    study = qb.event_study(prices_of(noise(0)), flags_of(flags))
    assert np.isnan(window(study, "after")["low"])


def test_every_form_of_the_same_events_agrees(tmp_path):
    prices = prices_of(noise(0))
    flags = prices.close.pct_change() > 0.025
    pairs = [(ticker, time) for time, ticker in flags.stack()[flags.stack()].index]
    long = pd.DataFrame(pairs, columns=["Symbol", "Announced"]).assign(eps=1.5)
    long.assign(Symbol=long["Symbol"].str.lower()).to_csv(tmp_path / "events.csv", index=False)
    forms = [
        flags,
        flags.where(flags).astype(float),
        flags.stack(),
        lambda prices: prices.close.pct_change() > 0.025,
        pairs + pairs[:3],
        long,
        tmp_path / "events.csv",
        {ticker: flags.index[column] for ticker, column in flags.items()},
        long.set_index("Symbol")["Announced"],
    ]
    first, *others = (qb.event_study(prices, form, workspace=None).events for form in forms)
    assert len(first) > 30
    for other in others:
        pd.testing.assert_frame_equal(other, first)


def test_bar_0_is_the_first_close_that_could_have_seen_the_event():
    prices = qb.load_prices(prices_of(noise(0, 1)).close, timezone="America/New_York")
    stamps = ["2016-03-01 09:00", "2016-04-05 16:30", "2016-05-07 00:00"]
    study = qb.event_study(prices, stamps)
    assert study.events["time"].astype(str).tolist() == ["2016-03-01", "2016-04-06", "2016-05-09"]


def test_kinds_are_told_apart_by_sign_or_by_a_column():
    signs = np.random.default_rng(1).choice([-1, 0, 1], (800, 10), p=[0.01, 0.98, 0.01])
    prices = prices_of(noise(0) + 0.01 * np.roll(signs, 2, axis=0))
    study = qb.event_study(prices, flags_of(signs), after=3)
    assert (
        window(study, "after", "negative")["high"] < 0 < window(study, "after", "positive")["low"]
    )
    long = flags_of(signs).stack().map({-1: "miss", 1: "beat"}).dropna().rename("news")
    by_column = qb.event_study(prices, long, after=3, by="news")
    assert window(by_column, "after", "beat").equals(window(study, "after", "positive"))


def test_a_ticker_that_fails_in_the_window_keeps_its_loss():
    returns = np.zeros((100, 6))
    returns[53:, 0] = np.nan
    prices = prices_of(returns, final_returns={"T0": -0.9})
    study = qb.event_study(prices, {"T0": DATES[50], "GONE": DATES[50], "T1": DATES[2]})
    assert study.events["after"].tolist() == [-0.9]
    assert sum("Left out" in note for note in study.notes) == 2


def test_mistakes_are_refused_by_their_cause():
    prices = prices_of(noise(0))
    two_dates = pd.DataFrame({"ticker": "T0", "period": DATES[100:102], "filed": DATES[130:132]})
    for events, words in [
        ([], "no events"),
        ({"AAPL": "2016-01-04"}, "matches no ticker"),
        ([("AAPL", "2016-01-04"), ("MSFT", "2016-02-04")], "matches no ticker"),
        (["2030-01-02"], "No event has 10 bars"),
        (pd.DataFrame({"ticker": ["T0"]}), "column of dates"),
        (two_dates, "several columns of dates"),
    ]:
        with pytest.raises(DataError, match=words):
            qb.event_study(prices, events)
    assert qb.event_study(prices, two_dates, time="filed").events["time"][0] == DATES[130]
    with pytest.raises(DataError, match="needs a market"):
        qb.event_study(prices, ["2016-01-04"], model="market_model")
    with pytest.raises(LookAheadError):
        qb.event_study(prices, lambda prices: prices.close.pct_change().shift(-1) > 0.02)


def test_it_is_drawn_saved_and_counted(tmp_path):
    prices = prices_of(noise(0))
    study = qb.event_study(prices, lambda prices: prices.close.pct_change() > 0.025)
    assert study.plot().collections
    assert "Cumulative abnormal return" in study.save(tmp_path).read_text()
    assert len(pd.read_csv(tmp_path / "events_curve.csv")) == 31
    assert "1 screened test" in qb.Study(models=["reversal"]).run(prices).evidence.sentence
