"""``qb.screen`` beside alphalens: CPU time, and the largest difference in their figures.

python benchmarks/screen.py [--quick] [PRICES]

Without a file of prices, it makes 777 tickers of 3,850 bars. alphalens is timed on a few features,
for the same figures, and scaled to all 158.
"""

import contextlib
import io
import sys
import tempfile
import time
import warnings

import numpy as np
import pandas as pd
from command_line import is_installed

import quantbag as qb

HORIZONS = [1, 5, 21]
WINDOWS = [5, 20, 60]


def made_up_prices(n_bars, n_tickers):
    rng = np.random.default_rng(0)
    index = pd.bdate_range("2008-01-01", periods=n_bars)
    bars = {}
    for number in range(n_tickers):
        opens, closes = 100 * np.exp(rng.normal(0, 0.01, 2 * n_bars).cumsum()).reshape(-1, 2).T
        reach = 1 + rng.uniform(0, 0.01, n_bars)
        columns = {
            "open": opens,
            "high": np.maximum(opens, closes) * reach,
            "low": np.minimum(opens, closes) / reach,
            "close": closes,
            "volume": rng.lognormal(13, 0.5, n_bars),
        }
        bars[f"T{number}"] = pd.DataFrame(columns, index)
    return qb.Prices.from_bars(bars)


def with_alphalens(factor, closes, horizons):
    """The IC by date, the returns by quantile, and the outer quantiles' turnover."""
    from alphalens import performance, utils

    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        data = utils.get_clean_factor_and_forward_returns(
            factor.stack().dropna(), closes, periods=horizons, filter_zscore=None, max_loss=1
        )
        ic = performance.factor_information_coefficient(data)
        quantiles = performance.mean_return_by_quantile(data)[0]
        for horizon in horizons:
            for quantile in (1, 5):
                performance.quantile_turnover(data["factor_quantile"], quantile, horizon)
    return ic, quantiles


def past_return(prices, window):
    return prices.close.pct_change(window, fill_method=None)


def differences(prices):
    """Compare on a block of closes with no gap, which alphalens would fill with the last price."""
    closes = prices.close.dropna(thresh=prices.close.count(axis=1).max() // 4).tail(1000)
    closes = closes.iloc[:-10].dropna(axis=1)
    prices = qb.Prices.from_bars({name: close.to_frame("close") for name, close in closes.items()})
    features = [{"kind": "return", "windows": 20}]
    screen = qb.screen(prices, features, [5], fill="same_close", workspace=None)
    ic, quantiles = with_alphalens(past_return(prices, 20), prices.close, [5])
    of_ic = (screen.ic["return_20", 5] - ic.iloc[:, 0]).abs()
    of_quantiles = (screen.quantiles.iloc[0] - quantiles.iloc[:, 0]).abs()
    print(
        f"On {len(prices.tickers)} tickers, the mean IC differs by "
        f"{abs(screen.summary['rank_ic'][0] - ic.iloc[:, 0].mean()):.1e}, a date's by at most "
        f"{of_ic.max():.1e}, and a quantile's return by {1e4 * of_quantiles.max():.4f} bp."
    )


def main(arguments):
    is_quick = "--quick" in arguments
    paths = [argument for argument in arguments if argument != "--quick"]
    size = (300, 20) if is_quick else (3850, 777)
    prices = qb.load_prices(paths[0]) if paths else made_up_prices(*size)
    qb.screen(made_up_prices(150, 5), workspace=None)  # Compiles.
    with tempfile.TemporaryDirectory() as workspace:
        started = time.process_time()
        screen = qb.screen(prices, horizons=HORIZONS, workspace=workspace)
        ours = time.process_time() - started
    print(f"{len(screen.sources)} features at {len(HORIZONS)} horizons on {prices!r}")
    print(f"quantbag, with the features' own computing: {ours:.1f} s")
    if not is_installed("alphalens"):
        return
    windows = WINDOWS[:1] if is_quick else WINDOWS
    factors = [past_return(prices, window) for window in windows]
    started = time.process_time()
    for factor in factors:
        with_alphalens(factor, prices.close, HORIZONS)
    theirs = (time.process_time() - started) / len(windows) * len(screen.sources)
    print(
        f"alphalens, scaled from {len(windows)}: {theirs:.0f} s, {theirs / ours:.0f} times as long"
    )
    differences(prices)


if __name__ == "__main__":
    main(sys.argv[1:])
