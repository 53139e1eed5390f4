"""Move one scheduled workspace between Python environments, and count its records and trials.

python benchmarks/moving.py .venv-oldest/bin/python .venv/bin/python

Each night is a step in the next environment, with a new comment in the user's code and one revised
price, so that the past returns cannot vouch for the code. The last night is an edit. With --quick
there are two nights, in this environment.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from quantbag.workspace.registry import Registry

CODE = """
from dataclasses import dataclass
import exchange_calendars, numpy as np, pandas as pd
from scipy.stats import norm
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, RobustScaler

CALENDAR = exchange_calendars.get_calendar("XNYS")
SINCE = pd.Timestamp("2021-03-01")

@dataclass(frozen=True)
class Trend:
    window: int = 20

    def __call__(self, prices) -> pd.DataFrame:
        change: pd.DataFrame = prices.close.pct_change(self.window, fill_method=None)
        values = prices.close * 0 + 2 * norm.cdf(10 * change) - 1
        return values[values.index.isin(CALENDAR.sessions)].loc[SINCE:].reindex(prices.index)

def trend(prices):
    return Trend()(prices)

def clipped(X):
    return np.clip(X, -3, 3)

STEPS = RobustScaler(), FunctionTransformer(clipped), FunctionTransformer(np.tanh)
PIPELINE = make_pipeline(*STEPS, Ridge(2))

class Mean(RegressorMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        self.mean_ = np.average(y, weights=sample_weight)
        return self

    def predict(self, X):
        return self.mean_ + np.asarray(X)[:, 0] / 10
"""
STUDY = """
prices = "prices.csv"
min_train = 200
refit_every = 100
folds = 0
jobs = 1
[models]
trend = { formula = "mine:trend" }
pipeline = { kind = "mine:PIPELINE" }
mean = { kind = "mine:Mean" }
"""


def main():
    pythons = [word for word in sys.argv[1:] if word != "--quick"] or [sys.executable]
    n_nights = 2 if "--quick" in sys.argv else 2 * len(pythons) + 1
    days = pd.bdate_range("2021-01-04", "2022-06-17")
    steps = np.random.default_rng(0).normal(0, 0.01, (len(days), 2))
    closes = pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), days, ["AAA", "BBB"])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "study.toml").write_text(STUDY)
        for night in range(n_nights):
            is_edit = night == n_nights - 1
            code = "# A comment.\n" * night + CODE
            (folder / "mine.py").write_text(code.replace("= 20", "= 21") if is_edit else code)
            closes.iloc[250 + night, 0] *= 1.01
            closes[: len(days) - n_nights + night + 1].to_csv(folder / "prices.csv")
            python = str(Path(pythons[night % len(pythons)]).absolute())
            command = [python, "-B", "-m", "quantbag", "update", "--json", "--workspace", "."]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                sys.exit(done.stderr)
            step = json.loads(done.stdout)
            versions = step["provenance"]["versions"]
            record = step["forward"]["record"]
            trials = Registry(folder).count_trials()
            print(
                f"Python {versions['python']}, pandas {versions['pandas']}, scikit-learn "
                f"{versions['scikit-learn']}{', edited' if is_edit else ''}: record {record}, "
                f"{trials} trials"
            )
            assert record == 1 + is_edit, done.stderr


if __name__ == "__main__":
    main()
