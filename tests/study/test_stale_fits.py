"""A cached fit is never stale, and a worker with other code is refused."""

import importlib
import sys
from dataclasses import replace
from functools import partial, update_wrapper

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import quantbag as qb
from quantbag.forecast import Model, label_kind, make_learner
from quantbag.forecast.models.presets import PRESETS
from quantbag.study import find_market_data, run_study
from quantbag.study.execution.same_code import Code
from quantbag.workspace.fingerprint import digest
from quantbag.workspace.fingerprint.contents import contents_of
from tests.studies import small_study
from tests.study.test_cluster import cluster  # noqa: F401
from tests.synthetic import random_prices

PRICES = random_prices(130)
PACKAGE = """
import functools, os
import numpy as np
K, SETTINGS, PATH = 1, {"k": 1}, None
def first(X, k): return np.asarray(X)[:, :k]
def closure(k): return lambda X: first(X, k)
def default(k): return lambda X, k=k: first(X, k)
def decorated(k):
    @functools.wraps(first)
    def inner(X): return first(X, k)
    return inner
class Keep:
    def __init__(self, k): functools.update_wrapper(self, first); self.k = k
    def __call__(self, X): return first(X, self.k)
def by_global(X): return first(X, K)
def by_dict(X): return first(X, SETTINGS["k"])
def by_attribute(X): return first(X, by_attribute.k)
def by_file(X): return first(X, int(open(PATH).read()))
def by_numpy(X): return first(X, int(np.loadtxt(PATH)))
def by_environment(X): return first(X, int(os.environ["KEEP"]))
"""
WAYS = {
    **{
        name: lambda own, k, name=name: getattr(own, name)(k)
        for name in ("closure", "default", "decorated", "Keep")
    },
    "partial": lambda own, k: update_wrapper(partial(own.first, k=k), own.first),
    **{
        name: lambda own, k, name=name: getattr(own, name)
        for name in (
            "by_global",
            "by_dict",
            "by_attribute",
            "by_file",
            "by_numpy",
            "by_environment",
        )
    },
}
OPAQUE = {"by_file", "by_numpy", "by_environment"}


@pytest.fixture(params=["own", "installed"])
def own(request, tmp_path, monkeypatch):
    (tmp_path / "own_steps.py").write_text(PACKAGE)
    monkeypatch.syspath_prepend(tmp_path)
    if request.param == "installed":
        monkeypatch.setattr(digest, "_INSTALLED", (*digest._INSTALLED, str(tmp_path)))
    digest.is_installed.cache_clear()
    yield importlib.import_module("own_steps")
    del sys.modules["own_steps"]
    digest.is_installed.cache_clear()


def forecasting(model, root):
    study = small_study(models=[model], folds=0)
    return run_study(study, find_market_data(study, PRICES, root), root).forecasting


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
@settings(max_examples=2)
@given(st.lists(st.integers(1, 5), min_size=2, max_size=2, unique=True))
def test_cached_and_uncached_runs_agree(own, tmp_path, monkeypatch, way, counts):
    own.PATH = str(tmp_path / "k.txt")
    for k in (*counts, counts[0]):
        own.K = own.SETTINGS["k"] = own.by_attribute.k = k
        (tmp_path / "k.txt").write_text(str(k))
        monkeypatch.setenv("KEEP", str(k))
        model = make_pipeline(FunctionTransformer(WAYS[way](own, k)), LinearRegression())
        cached, fresh = forecasting(model, tmp_path), forecasting(model, None)
        np.testing.assert_array_equal(
            cached.predictions["Pipeline"].forecast, fresh.predictions["Pipeline"].forecast
        )
    assert cached.count.reused == (way not in OPAQUE)


def learner_of(kind, probabilities=False):
    sizes = {"n_estimators": 5, "curve_estimators": 5, "horizon": 1, "seed": 0}
    return make_learner(
        Model.model_validate(kind),
        label=label_kind("direction" if probabilities else "return"),
        **sizes,
    )


def test_every_built_in_model_and_the_usual_libraries_are_cached():
    kinds = [(name, preset.regressor is None) for name, preset in PRESETS.items()]
    pipeline = make_pipeline(
        StandardScaler(), FunctionTransformer(np.tanh), SelectKBest(f_regression), Ridge()
    )
    for kind, probabilities in [
        *kinds,
        (pipeline, False),
        (HistGradientBoostingRegressor(), False),
    ]:
        ours, again = (contents_of(learner_of(kind, probabilities)) for _ in range(2))
        assert (ours.opaque, ours.digest) == ("", again.digest), kind


def test_a_process_with_other_code_refuses_to_fit(own):
    learner = learner_of(make_pipeline(FunctionTransformer(own.by_global), Ridge()))

    def elsewhere(**changes):
        return replace(Code.of([learner]), process="another", **changes)

    elsewhere().check()
    with pytest.raises(qb.QuantbagError, match=r"sklearn \S+ for 0\.1"):
        elsewhere(releases={"sklearn": "0.1"}).check()
    for name, value in {"K": 2, "first": eval("lambda X, k: X", vars(own))}.items():
        sent = elsewhere()
        setattr(own, name, value)
        with pytest.raises(qb.QuantbagError, match=rf"own_steps\.{name}\. .*restart"):
            sent.check()


@pytest.mark.slow
def test_a_dask_worker_that_holds_an_old_module_is_refused(cluster, tmp_path, monkeypatch):  # noqa: F811
    client, _ = cluster
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(shift):
        text = (
            "from sklearn.linear_model import Ridge\nclass Mine(Ridge):\n    def predict(self, "
            "X):\n"
        )
        (tmp_path / "own_remote.py").write_text(
            f"{text}        return super().predict(X) + {shift}\n"
        )
        monkeypatch.delitem(sys.modules, "own_remote", raising=False)
        return small_study(models=["own_remote:Mine"], scheduler=client.scheduler.address).run(
            random_prices(300, 2)
        )

    assert run(0).fits.computed
    with pytest.raises(qb.QuantbagError, match=r"other code.*own_remote\.Mine"):
        run(1)
