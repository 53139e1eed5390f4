"""A record of release 0.2.0 knows its strategy only by a digest, which must stay within reach.

It holds the names of classes, fields and built-in functions. That release wrote the expected ones.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline

import quantbag as qb
from quantbag.ensembles import RandomForestRegressor
from quantbag.live.migration import identity_in_0_2_0
from quantbag.study import find_market_data, run_study
from quantbag.study.former_defaults import with_former_defaults

GOLDEN = Path(__file__).parents[1] / "fixtures" / "identities-0.2.0.json"
DAYS = pd.bdate_range("2015-01-01", periods=110)
STEPS = np.random.default_rng(0).normal(0, 0.01, (len(DAYS), 4))
CLOSES = pd.DataFrame(100 * np.exp(STEPS.cumsum(axis=0)), DAYS, list("ABCD")).round(2)
SMALL = {"min_train": 90, "n_estimators": 2, "folds": 0, "jobs": 1, "pooled": True}
LINEAR = {"models": ["linear"]}
REVERSAL = {"models": ["reversal"]}


def below_high(prices, window=10):
    return prices.close / prices.close.rolling(window, min_periods=1).max() - 1


def next_move(prices):
    return prices.close.shift(-2) / prices.close.shift(-1) - 1


def liked(signals):
    return signals.share_out((signals.latest > 0).astype(float))


STUDIES = {
    "defaults": {},
    "classifiers": {"target": "direction", "models": ["forest", "adaboost", "linear"]},
    "tuned": {"models": {"forest": {"min_samples_leaf": [0.1, 0.2]}}, "seed": 3, "window": 80},
    "presets": {"models": ["gradient_boosting", "block_bagging", "tree", "bagged", "average"]},
    "features": LINEAR | {"features": ["rsi", {"kind": "return", "windows": [5], "rank": True}]},
    "ranks": LINEAR | {"target": "over_median", "horizon": 2, "positions": {"rule": "top_k"}},
    "formula": {"models": {"momentum": {"window": 20, "skip": 2}}, "fill": "next_close"},
    "costs": REVERSAL | {"costs": {"trade_bps": 2, "spread_bps": 0, "borrow_bps": 100}},
    "volatility": LINEAR | {"target": "volatility", "horizon": 5},
    "sized": REVERSAL | {"volatility_model": "linear"},
    "barrier": LINEAR
    | {
        "target": qb.TripleBarrier(profit=1, horizon=3, side="reversal", volatility_window=20),
        "sample_weight": "uniqueness",
    },
    "exits": REVERSAL | {"positions": {"exits": {"stop_loss": 0.05}, "limit_bps": 10}},
    "limits": REVERSAL
    | {"positions": {"rule": "rank", "neutral": "money", "rebalance_every": "week"}},
    "table": LINEAR | {"features": [qb.Table(CLOSES.pct_change(), lag=1, name="vendor")]},
    "universe": REVERSAL | {"universe": CLOSES > 0, "groups": dict(zip("ABCD", "xxyy"))},  # noqa: B905
    "blend": {
        "models": {
            "reversal": {},
            "vendor": qb.Forecasts(CLOSES.pct_change()),
            "both": qb.Blend({"reversal": 0.7, "vendor": 0.3}),
        }
    },
    "own functions": {
        "models": {"linear": {}, "high": {"formula": below_high, "window": 5}},
        "features": [below_high],
        "target": qb.Label(next_move, horizon=2, returns=True),
        "positions": {"rule": liked},
    },
    "own estimators": {"models": [Ridge(alpha=2), RandomForestRegressor(3, max_depth=2)]},
}


@cache
def prices():
    return qb.load_prices(CLOSES)


@pytest.mark.parametrize("name", STUDIES)
def test_identities_are_those_that_release_0_2_0_stored(name, monkeypatch):
    # That release counted default tuples, and scikit-learn 1.10 made this default one.
    monkeypatch.setitem(Pipeline.__init__.__kwdefaults__, "transform_input", None)
    study = qb.Study(**SMALL | STUDIES[name])
    former = with_former_defaults(study, "0.2.0")
    run = run_study(former, find_market_data(former, prices(), None), None)
    assert identity_in_0_2_0(study, run) == json.loads(GOLDEN.read_text())[name]["record"]
