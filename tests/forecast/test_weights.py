"""Sample weights, the size of bagged samples, and early stopping."""

from typing import ClassVar

import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

import quantbag as qb
from quantbag.forecast.labels.sample_weights import uniqueness
from quantbag.forecast.models import abilities, stages
from tests.studies import small_study
from tests.synthetic import random_prices

PRICES = random_prices(200)


def once(prices=PRICES, **settings):
    return small_study(**{"refit_every": 1000, "folds": 0} | settings).run(prices, workspace=None)


def test_uniqueness_on_paper():
    """Labels on bars 0-2, 2-3 and 4-5: only bar 2 is shared.

    Another ticker's label on the same bars shares nothing.
    """
    found = uniqueness(np.array([3, 4, 3, 3]), np.array([0, 0, 2, 4]), np.array([3, 6, 2, 2]))
    np.testing.assert_allclose(found, [5 / 6, 1, 3 / 4, 1])


def test_a_tickers_uniqueness_has_the_same_bits_whatever_the_others_are():
    rng = np.random.default_rng(0)
    column, bar, held = np.tile([0, 5], 300), np.repeat(np.arange(300), 2), rng.integers(1, 20, 600)
    alone = uniqueness(column[1::2], bar[1::2], held[1::2])
    np.testing.assert_array_equal(uniqueness(column, bar, held)[1::2], alone)


class Spy(RegressorMixin, BaseEstimator):
    seen: ClassVar[dict] = {}

    def __init__(self, early_stopping_rounds=None):
        self.early_stopping_rounds = early_stopping_rounds

    def fit(self, X, y, sample_weight=None, eval_set=None):
        self.seen.update(X=X, y=y, weight=sample_weight, eval_set=eval_set)
        return self

    def predict(self, X):
        return np.zeros(len(X))


def seen(model=None, **settings):
    once(models=[model or Spy()], **settings)
    return dict(Spy.seen)


def test_each_weight_is_worked_out_from_the_fits_own_rows():
    unique = seen(sample_weight="uniqueness", horizon=3)["weight"]
    # The newest label has no later one to overlap it yet: its bars are shared by 3, 2 and 1.
    np.testing.assert_allclose(
        unique[[0, 1, 40, -1]] / unique[40] / 3, [11 / 18, 7 / 18, 1 / 3, 11 / 18]
    )
    np.testing.assert_allclose(seen(sample_weight="uniqueness")["weight"], 1)
    decay = seen(sample_weight={"half_life": 10})["weight"]
    assert (decay[-11] / decay[-1], decay.mean()) == pytest.approx((0.5, 1))
    both = seen(sample_weight=["size", {"half_life": 10}])
    np.testing.assert_allclose(
        both["weight"], np.abs(both["y"]) * decay / np.mean(np.abs(both["y"]) * decay)
    )
    own = seen(sample_weight=lambda prices: prices.volume)["weight"]
    volume = PRICES.volume["T0"].iloc[5:99]
    np.testing.assert_allclose(own, volume / volume.mean())


def test_weights_reach_a_pipeline_and_a_search_and_are_drawn_for_a_model_that_takes_none():
    rows = seen(sample_weight={"half_life": 10})
    models = {
        "pipeline": make_pipeline(StandardScaler(), DummyRegressor()),
        "search": GridSearchCV(
            make_pipeline(DummyRegressor()), {"dummyregressor__strategy": ["mean"]}
        ),
        "drawn": KNeighborsRegressor(len(rows["y"])),
    }
    forecasts = (
        once(models=models, sample_weight={"half_life": 10})
        .predictions.groupby("model")["forecast"]
        .last()
    )
    mean = np.average(rows["y"], weights=rows["weight"])
    assert forecasts[["pipeline", "search"]].tolist() == pytest.approx([mean, mean])
    assert abs(forecasts["drawn"] - mean) < abs(rows["y"].mean() - mean) / 2


def test_a_weight_is_part_of_the_fit_and_of_the_trial():
    study = small_study(models=["forest"], horizon=3, folds=0)
    study.run(PRICES)
    weighted = study.replace(sample_weight="decay").run(PRICES)
    assert (weighted.fits.reused, weighted.evidence.trials) == (0, 2)


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        ("unique", "Did you mean 'uniqueness'"),
        (np.ones(200), "function of Prices"),
        (lambda p: -p.close, "0 or more"),
    ],
)
def test_a_wrong_weight_gets_a_message(weight, message):
    with pytest.raises(qb.QuantbagError, match=message):
        once(sample_weight=weight)


def test_bagging_draws_as_few_rows_as_the_labels_are_unique():
    """90 labels of 5 bars each cover 94 bars in all."""
    forest = once(models={"forest": {"max_samples": "uniqueness"}}, horizon=5).model("forest")
    assert forest.max_samples == pytest.approx(94 / 5 / 90)


def test_the_validation_slice_is_the_last_dates_and_no_training_label_reaches_it():
    number = {"features": lambda prices: prices.close.notna().cumsum() - 1, "lags": 0}
    rows = seen(Spy(early_stopping_rounds=5), horizon=4, **number)
    ((later, _),) = rows["eval_set"]
    assert np.ravel(later).tolist() == list(range(76, 96))
    assert np.ravel(rows["X"]).max() + 1 + 4 == 76
    assert seen(Spy(), **number)["eval_set"] is None


SLOW = {
    "lags": 0,
    "features": {"kind": "return", "windows": [40, 80, 120]},
    "horizon": 30,
    "min_train": 700,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        LGBMRegressor(n_estimators=60, early_stopping_round=5, min_child_samples=5, verbose=-1),
        XGBRegressor(n_estimators=60, early_stopping_rounds=5),
        make_pipeline(StandardScaler(), XGBRegressor(n_estimators=60, early_stopping_rounds=5)),
        GradientBoostingRegressor(n_estimators=60, n_iter_no_change=5),
        HistGradientBoostingRegressor(max_iter=60, early_stopping=True, n_iter_no_change=5),
    ],
    ids=lambda model: type(model).__name__,
)
def test_boosting_stops_at_once_on_overlapping_labels_of_noise(model):
    fitted = once(
        random_prices(740, seed=1), models={"m": model}, sample_weight="decay", **SLOW
    ).model("m")
    assert stages.count(fitted[-1] if hasattr(fitted, "steps") else fitted) < 15


def test_scikit_learns_own_random_slice_would_have_gone_on(monkeypatch):
    monkeypatch.setattr(abilities, "stops_early", lambda *_: False)
    model = GradientBoostingRegressor(n_estimators=60, n_iter_no_change=5)
    assert (
        once(random_prices(740, seed=1), models={"m": model}, **SLOW).model("m").n_estimators_ > 20
    )


def test_a_classifier_and_a_network_stop_too_and_a_large_histogram_model_does_unasked():
    classifier = LGBMClassifier(early_stopping_round=3, verbose=-1)
    assert once(models={"m": classifier}, target="direction").model("m").best_iteration_ < 50
    network = once(
        models={
            "m": MLPRegressor(
                hidden_layer_sizes=(4,), early_stopping=True, n_iter_no_change=2, max_iter=30
            )
        }
    ).model("m")
    assert not network.early_stopping
    assert 1 <= len(network.loss_curve_) <= 30
    assert [
        abilities.stops_early(HistGradientBoostingRegressor(), n) for n in (10_000, 10_001)
    ] == [
        False,
        True,
    ]
