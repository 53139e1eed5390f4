"""A workspace scheduled under release 0.2.0 goes on in the same record, with the same trades.

That release wrote the fixture, by running this file. It took the steps of ``PAST`` and then, in a
copy, those of ``NEXT``, whose outcome is ``expected.json``.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from quantbag import clock, report
from quantbag.workspace.registry import Registry

FIXTURE = Path(__file__).parents[1] / "fixtures" / "scheduled-0.2.0"
STUDIES = ("own", "defaults", "ranked")
PAST = ("2015-10-26", "2015-10-27", "2015-10-28", "2015-10-29", "2015-10-30")
NEXT = ("2015-11-02", "2015-11-03", "2015-11-04")


def step(root, name, day, patch):
    patch.setattr(clock, "now", lambda: pd.Timestamp(f"{day} 22:30", tz="UTC"))
    patch.setattr(report, "save", lambda *args, **options: None)
    prices = qb.load_prices(FIXTURE / "prices.csv", timezone="America/New_York", end=day)
    return qb.Study.from_file(FIXTURE / f"{name}.toml").update(prices, workspace=root)


def outcome(done, root):
    signals = done.signals.sort_values(["model", "ticker"])
    return {
        "record": done.forward.record,
        "trials": Registry(root).count_trials(),
        "revisions": len(done.forward.revisions),
        "forecasts": signals["forecast"].tolist(),
        "weights": signals["weight"].tolist(),
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_the_record_goes_on_with_the_same_trials_and_weights(name, workspace, monkeypatch):
    shutil.copytree(FIXTURE / "data", workspace / "data")
    expected = json.loads((FIXTURE / "expected.json").read_text())[name]
    for day in NEXT:
        actual = outcome(step(workspace, name, day, monkeypatch), workspace)
        for key, value in expected[day].items():
            np.testing.assert_allclose(actual[key], value, rtol=1e-6, err_msg=f"{key} on {day}")


def write_prices():
    """Four tickers whose returns persist, so that the models take positions."""
    from scipy.signal import lfilter

    rng = np.random.default_rng(0)
    days = pd.bdate_range(end=NEXT[-1], periods=220, name="date")
    tables = []
    for ticker in ("AAA", "BBB", "CCC", "DDD"):
        half_days = lfilter([1], [1, -0.8], rng.normal(0, 0.004, 2 * len(days)))
        opens, closes = (100 * np.exp(half_days.cumsum())).reshape(-1, 2).T
        reach = 1 + rng.uniform(0, 0.01, len(days))
        bars = {
            "ticker": ticker,
            "open": opens,
            "high": np.maximum(opens, closes) * reach,
            "low": np.minimum(opens, closes) / reach,
            "close": closes,
            "volume": rng.integers(50_000, 200_000, len(days)),
        }
        tables.append(pd.DataFrame(bars, days).round(2))
    pd.concat(tables).to_csv(FIXTURE / "prices.csv")


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    write_prices()
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        root = Path(scratch)
        for day in PAST:
            for name in STUDIES:
                step(root, name, day, patch)
        spare = shutil.ignore_patterns("fits.sqlite*", "*lock*")
        shutil.copytree(root / "data", FIXTURE / "data", ignore=spare)
        outcomes = {
            name: {day: outcome(step(root, name, day, patch), root) for day in NEXT}
            for name in STUDIES
        }
    (FIXTURE / "expected.json").write_text(json.dumps(outcomes) + "\n")
    (FIXTURE / ".gitattributes").write_text("data/** -text -diff\nprices.csv -diff\n")
