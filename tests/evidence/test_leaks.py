import numpy as np
import pandas as pd
import pytest

from quantbag.evidence.leaks import Screen
from tests.evidence.made_up import dates, garch

pytestmark = pytest.mark.filterwarnings("error")
N = 2500


def closes(returns):
    return pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), dates(len(returns)))


def market(rng, n_tickers, shared=0.5):
    shocks = garch(rng, N, n_tickers + 1).T
    return shared**0.5 * shocks[:, :1] + (1 - shared) ** 0.5 * shocks[:, 1:]


def leak(close, values):
    return Screen(close, close.to_numpy(), 1, 1).leak(np.asarray(values, float))


def noisy(rng, frame):
    return frame + rng.normal(size=frame.shape) * np.nanstd(frame)


def ahead(close, bars=1):
    return close.shift(-bars) / close - 1


def held(table, close):
    return table.reindex(close.index, method="ffill")


LEAKS = {
    "next bar": lambda rng, close: noisy(rng, ahead(close)),
    "the bar after": lambda rng, close: noisy(rng, ahead(close).shift(-1)),
    "turned over": lambda rng, close: -np.exp(300 * noisy(rng, ahead(close))),
    "its sign": lambda rng, close: noisy(rng, np.sign(ahead(close))),
    "three bars": lambda rng, close: noisy(rng, ahead(close, 3)),
    "21 bars, daily": lambda rng, close: noisy(rng, ahead(close, 21)),
    "a monthly table": lambda rng, close: held(
        noisy(rng, ahead(close.resample("ME").last())), close
    ),
    "month ends alone": lambda rng, close: noisy(rng, ahead(close.resample("BME").last())).reindex(
        close.index
    ),
    "monthly, noise daily": lambda rng, close: noisy(
        rng, held(ahead(close.resample("ME").last()), close)
    ),
    "a weekly table": lambda rng, close: held(noisy(rng, ahead(close.resample("W").last())), close),
    "one ticker of them": lambda rng, close: noisy(rng, ahead(close)).mask(
        np.broadcast_to(close.columns > 0, close.shape), rng.normal(0, 0.014, close.shape)
    ),
}


@pytest.mark.parametrize("n_tickers", [1, 8])
@pytest.mark.parametrize("kind", LEAKS)
def test_a_leak_is_found_under_as_much_noise_again(kind, n_tickers):
    rng = np.random.default_rng(0)
    close = closes(market(rng, n_tickers))
    assert abs(leak(close, LEAKS[kind](rng, close)).correlation) > 0.5


def test_leaks_of_the_ranking_alone_and_of_the_market_alone_are_found():
    rng = np.random.default_rng(1)
    close = closes(market(rng, 20, shared=0.8))
    assert leak(close, noisy(rng, ahead(close).rank(axis=1)))
    close = closes(market(rng, 20, shared=0.3))
    assert leak(close, np.tile(noisy(rng, ahead(close).mean(axis=1)).to_numpy()[:, None], 20))


def test_a_leak_on_monthly_bars_is_found():
    rng = np.random.default_rng(2)
    close = closes(market(rng, 1)).resample("ME").last()
    assert leak(close, noisy(rng, ahead(close))).span == "next bar"


@pytest.mark.parametrize(("n_tickers", "shared"), [(1, 0), (16, 0), (16, 0.7)])
def test_strong_honest_signals_pass(n_tickers, shared):
    rng = np.random.default_rng(3)
    shape, noise = (N, n_tickers), market(rng, n_tickers, shared)
    signals = {
        "own": 0.2 * rng.normal(size=shape),
        "shared": np.tile(0.2 * np.sign(rng.normal(size=(N, 1))), n_tickers),
        "flag": 0.8 * (rng.random(shape) < 0.03),
    }
    for name, signal in signals.items():
        assert leak(closes(noise + 0.01 * np.roll(signal, 2, axis=0)), signal) is None, name


def test_volatility_levels_constants_and_one_crash_pass():
    rng = np.random.default_rng(4)
    returns = market(rng, 4)
    returns[1000] = -0.6
    close = closes(returns)
    before_the_crash = np.zeros(close.shape)
    before_the_crash[999] = 1
    volatility = close.pct_change().rolling(21).std()
    for values in (
        volatility,
        volatility.shift(-21),
        close,
        close * 0 + 0.1,
        close * np.nan,
        before_the_crash,
    ):
        assert leak(close, values) is None
