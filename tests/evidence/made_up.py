"""Made-up returns and forecasts."""

import numpy as np
import pandas as pd

from quantbag.evidence import Trial


def dates(n, start="2000-01-03"):
    return pd.DatetimeIndex(
        np.busday_offset(start, np.arange(n), roll="forward").astype("datetime64[us]")
    )


def trial(net, comparator, *, start="2000-01-03", horizon=1, tradable=True, risk_free=0.0):
    columns = {"net": net, "excess": net - risk_free, "comparator": comparator - risk_free}
    return Trial("made up", pd.DataFrame(columns, index=dates(len(net), start)), horizon, tradable)


def garch(rng, n, n_series, drift=0.0004):
    """Series x bar: GARCH(1, 1) returns with Student shocks, 1% a bar in the long run."""
    shocks = rng.standard_t(6, (n, n_series)) / np.sqrt(1.5)
    variance = np.full(n_series, 1e-4)
    for row in shocks:
        row *= np.sqrt(variance)
        variance = 2e-6 + 0.08 * row**2 + 0.9 * variance
    return shocks.T + drift


def positions(rng, n, hold=1, long_share=0.6):
    """Long or short at random, for ``hold`` bars at a time."""
    return np.repeat(np.where(rng.random(n // hold + 1) < long_share, 1.0, -1.0), hold)[:n]


def with_t(t, n=1000, seed=0, **options):
    """A trial whose alpha has about the given t-statistic, and whose other returns depend on the
    seed alone.
    """
    market, noise = np.random.default_rng(seed).normal(0, 0.01, (2, n))
    market -= market.mean()
    return trial(0.5 * market + noise - noise.mean() + t * 0.01 / np.sqrt(n), market, **options)


def predictions(actual, baseline=0.0, **forecasts):
    """The long table, from arrays of time or of time x ticker."""
    actual = np.asarray(actual, dtype=float)
    n, n_tickers = len(actual), actual.shape[1] if actual.ndim == 2 else 1
    keys = {
        "time": dates(n).repeat(n_tickers),
        "ticker": np.tile(np.arange(n_tickers), n).astype(str),
    }
    shared = {"baseline": baseline, "actual": actual.ravel()}
    tables = [
        pd.DataFrame(keys | {"model": name, "forecast": np.ravel(f)} | shared)
        for name, f in forecasts.items()
    ]
    return pd.concat(tables, ignore_index=True).astype({"ticker": "category", "model": "category"})
