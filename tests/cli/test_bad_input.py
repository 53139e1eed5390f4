"""Input that is absurd, or code of a user's that misbehaves, gets a message and status 2."""

import io
import sys

import pandas as pd
import pytest

import quantbag as qb
from quantbag.cli import main
from quantbag.errors import StudyError
from tests.scheduled import SMALL, daily_bars, write_study

BARS = daily_bars(90)
HUNDRED = list(range(1, 101))
OWN_CODE = """
import sys
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

class Sound(RegressorMixin, BaseEstimator):
    def fit(self, X, y): return self
    def predict(self, X): return np.zeros(len(X))

class Renames(Sound):
    def __init__(self, depth=1): self.levels = depth

class Raises(Sound):
    def get_params(self, deep=True): raise RuntimeError("no")

class GivesNothing(Sound):
    def get_params(self, deep=True): pass

class Vast(Sound):
    def predict(self, X): return np.full(len(X), 1e304)

class TwoColumns(Sound):
    def predict(self, X): return np.zeros((len(X), 2))

class OneNumber(Sound):
    def predict(self, X): return 0.0

class Quits(Sound):
    def fit(self, X, y): sys.exit()

def vast(prices): return prices.close * 1e302
def quits(anything): sys.exit(0)
"""


def study_with(workspace, lines):
    study = write_study(workspace, BARS, jobs=2)
    keys = {line.partition(" ")[0].lstrip("[") for line in lines.splitlines()}
    kept = [line for line in study.read_text().splitlines() if line.partition(" ")[0] not in keys]
    study.write_text("\n".join([*kept, lines]))
    (workspace / "misbehaves.py").write_text(OWN_CODE)
    (workspace / "quits_at_once.py").write_text("raise SystemExit")
    return study


CASES = {
    "grid": (
        f"models = {{forest = {{max_depth = {HUNDRED}, min_samples_leaf = {HUNDRED}, "
        f"n_estimators = {HUNDRED}, max_features = {HUNDRED}}}}}",
        "100,000,000 combinations",
    ),
    "renamed parameter": ('models = ["misbehaves:Renames"]', "Model 'Renames'"),
    "get_params raises": ('models = ["misbehaves:Raises"]', "Model 'Raises'"),
    "get_params is None": ('models = ["misbehaves:GivesNothing"]', "Model 'GivesNothing'"),
    "vast forecasts": ('models = ["misbehaves:Vast"]', "1e+304"),
    "vast formula": ('models = {mine = {formula = "misbehaves:vast", returns = true}}', "e+30"),
    "two columns": ('models = ["misbehaves:TwoColumns"]', "one number for each"),
    "one number": ('models = ["misbehaves:OneNumber"]', "one number for each"),
    "no such user": ('prices = "~nouser/x.csv"', "~nouser/x.csv"),
    "5,000 digits": ("seed = " + "9" * 5000, "100 digits"),
    "5,000 hex digits": ("lags = 0x" + "f" * 5000, "100 digits"),
    "3,000 brackets": ("lags = " + "[" * 3000 + "]" * 3000, "30 deep"),
    "300 brackets": ("features = " + "[" * 300 + "]" * 300, "30 deep"),
    "100,000 dots": ("a" + ".a" * 100_000 + " = 1", "30 deep"),
    "exit in a model": ('models = ["misbehaves:Quits"]', "SystemExit"),
    "exit in a feature": ('features = ["misbehaves:quits"]', "sys.exit"),
    "exit in a rule": ('positions = {rule = "misbehaves:quits"}', "sys.exit"),
    "exit on import": ('features = ["quits_at_once:f"]', "SystemExit"),
}


@pytest.mark.parametrize(("lines", "words"), CASES.values(), ids=CASES)
def test_a_bad_study_gets_a_message(quantbag, workspace, lines, words):
    status, out, err = quantbag("run", study_with(workspace, lines))
    assert (status, out) == (2, "")
    assert words in err


@pytest.mark.parametrize(
    "flags",
    [
        ["run", "~nouser/x.toml"],
        ["run", "--prices", "~nouser/x.csv"],
        ["run", "--out", "~nouser/x"],
        ["run", "--workspace", "~nouser/x"],
        ["update", "--capital", "1", "--holdings", "~nouser/x.csv"],
        ["update", "--out", "~nouser/x"],
        ["inspect", "~nouser/x.csv"],
    ],
    ids=" ".join,
)
def test_a_home_folder_that_does_not_exist(quantbag, workspace, monkeypatch, flags):
    write_study(workspace, BARS, name="study")
    monkeypatch.chdir(workspace)
    status, _, err = quantbag(*flags)
    assert status == 2
    assert "~nouser/x" in err
    assert not (workspace / "~nouser").exists()


@pytest.mark.parametrize(
    "settings", [{"lags": 10**5000}, {"models": {"forest": {"max_depth": range(1, 10**12)}}}]
)
def test_absurd_settings_in_python(settings):
    with pytest.raises(StudyError):
        qb.Study(**SMALL | settings).run(BARS, workspace=None)


@pytest.mark.parametrize(
    ("kind", "quoted", "plain"),
    [
        (
            "forest",
            {"max_features": "0.5", "max_depth": ["2", " 3"]},
            {"max_features": 0.5, "max_depth": [2, 3]},
        ),
        ("forest", {"bootstrap": "false"}, {"bootstrap": False}),
        ("adaboost", {"learning_rate": "0.05"}, {"learning_rate": 0.05}),
        ("sklearn.linear_model:Ridge", {"alpha": "5e-2"}, {"alpha": 0.05}),
        ("reversal", {"window": "3"}, {"window": 3}),
    ],
)
def test_a_quoted_number_is_that_number(kind, quoted, plain):
    one, other = (
        qb.Study(**SMALL | {"models": {"m": {"kind": kind, **params}}, "refit_every": 30}).run(
            BARS, workspace=None
        )
        for params in (quoted, plain)
    )
    pd.testing.assert_frame_equal(one.predictions, other.predictions)
    assert one.run.identities == other.run.identities


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_output_in_an_encoding_that_lacks_a_name(tmp_path, monkeypatch, encoding):
    BARS.to_csv(tmp_path / "茅台.csv")
    monkeypatch.setattr(
        sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), encoding, write_through=True)
    )
    with pytest.raises(SystemExit) as end:
        main(["inspect", str(tmp_path / "茅台.csv")])
    assert end.value.code == 0
    assert rb"\u8305\u53f0" in written.getvalue()
