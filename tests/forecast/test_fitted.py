import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier, XGBRegressor, XGBRFRegressor

import quantbag as qb
from quantbag.ensembles import RandomForestRegressor
from quantbag.forecast.models.abilities import importances
from quantbag.forecast.models.adapter import FittedModel
from tests.studies import SMALL, small_study
from tests.synthetic import random_prices


@pytest.mark.parametrize("name", ["AdaBoost", "Bagging", "RandomForest", "GradientBoosting"])
def test_the_stages_of_scikit_learns_ensembles_equal_refits_at_each_size(name):
    X, y = make_friedman1(80, random_state=0)
    fits = [
        getattr(ensemble, f"{name}Regressor")(n_estimators=size, random_state=0).fit(X, y)
        for size in (1, 4, 9)
    ]
    staged = FittedModel(fits[-1], probabilities=False).staged(X, np.array([1, 4, 9]))
    np.testing.assert_allclose(staged, [fit.predict(X) for fit in fits])


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (LGBMRegressor, {"verbose": -1}),
        (LGBMClassifier, {"verbose": -1}),
        (LGBMRegressor, {"verbose": -1, "objective": "poisson"}),
        (XGBRegressor, {}),
        (XGBClassifier, {}),
    ],
)
def test_the_stages_of_lightgbm_and_xgboost_equal_refits_at_each_size(kind, settings):
    X, y = make_friedman1(200, random_state=0)
    classifies = "Classifier" in kind.__name__
    fits = [
        kind(n_estimators=size, n_jobs=1, **settings).fit(X, y > 12 if classifies else y)
        for size in (1, 4, 9)
    ]
    staged = FittedModel(fits[-1], classifies).staged(X, np.array([1, 4, 9]))
    np.testing.assert_allclose(
        staged, [FittedModel(fit, classifies).predict(X) for fit in fits], rtol=1e-5
    )


@pytest.mark.parametrize(
    "estimator",
    [
        XGBRFRegressor(n_estimators=9, n_jobs=1),
        XGBRegressor(n_estimators=9, booster="dart", rate_drop=0.5, n_jobs=1),
        LGBMRegressor(n_estimators=9, boosting_type="dart", verbose=-1, n_jobs=1),
        LGBMRegressor(n_estimators=9, boosting="dart", verbose=-1, n_jobs=1),
    ],
)
def test_xgboosts_forests_and_dart_have_no_stages(estimator):
    X, y = make_friedman1(100, random_state=0)
    assert FittedModel(estimator.fit(X, y), probabilities=False).n_stages is None


def test_the_size_of_a_model_without_stages_is_chosen_by_refits():
    forest = {"kind": XGBRFRegressor, "n_estimators": "auto", "max_depth": 3}
    study = small_study(models={"m": forest}, curve_estimators=12, refit_every=200, folds=0)
    result = study.run(random_prices(200), workspace=None)
    assert len(result.model("m").get_booster().get_dump()) > 1


@pytest.mark.parametrize(
    ("kind", "quiet"),
    [("lightgbm:LGBMRegressor", "verbose = -1"), ("xgboost:XGBRegressor", "verbosity = 0")],
)
def test_a_study_file_gives_them_free_keywords_and_their_curve_shows_overfitting(
    tmp_path, kind, quiet
):
    text = f'[models.m]\nkind = "{kind}"\n{quiet}\nmax_bin = 63\n'
    text += "monotone_constraints = [1, 0, 0, 0, 0]"
    (tmp_path / "s.toml").write_text(text)
    study = qb.Study.from_file(tmp_path / "s.toml").replace(
        **SMALL | {"min_train": 300, "refit_every": 100, "folds": 1}
    )
    result = study.run(random_prices(500), workspace=None)
    assert result.curves["train_mse"].is_monotonic_decreasing
    assert result.curves["test_mse"].iloc[-1] > 1.02 * result.curves["test_mse"].iloc[0]
    assert result.tuning.empty
    assert result.partial_dependence("m", "lag_1").is_monotonic_increasing
    assert list(result.model("m").feature_names_in_) == list(result.features)
    with pytest.raises(qb.QuantbagError, match="Did you mean 'learning_rate'"):
        small_study(models={"kind": kind, "learning_rat": 0.1}).run(random_prices(200))


def test_an_estimator_may_pick_features_by_name_and_one_without_stages_is_one_point():
    named = make_pipeline(make_column_transformer(("passthrough", ["lag_2"])), Ridge())
    models = {
        "named": named,
        "same": {"kind": Ridge, "features": {"kind": "lag", "windows": [2, 5]}},
    }
    result = small_study(models=models).run(random_prices(200), workspace=None)
    assert result.model("named")[-1].coef_.shape == (1,)
    assert result.curves.groupby(["model", "fold"]).size().max() == 1


def test_a_subclass_of_our_trees_may_not_read_the_later_rows_of_its_block():
    class Centred(RandomForestRegressor):
        def predict(self, X):
            return super().predict(X) - super().predict(X).mean()

    with pytest.raises(qb.QuantbagError, match="sees ahead"):
        small_study(models=[Centred(5)], folds=0).run(random_prices(200), workspace=None)


def test_an_instance_that_leaves_its_size_unset_takes_the_studys():
    result = small_study(models={"m": XGBRegressor()}, n_estimators=3).run(
        random_prices(200), workspace=None
    )
    assert result.model("m").get_booster().num_boosted_rounds() == 3


@pytest.mark.parametrize("estimator", [LGBMRegressor(verbose=-1), XGBRegressor()])
def test_the_impurity_importance_of_other_boosters_is_their_gain(estimator):
    X = np.random.default_rng(0).normal(size=(400, 3))
    y = 3.0 * (X[:, 0] > 0) + np.sin(3 * X[:, 1])  # One split removes most of the variance.
    impurity, splits = importances(estimator.set_params(n_estimators=40, n_jobs=1).fit(X, y))
    assert impurity[0] == pytest.approx(2.25 / y.var(), abs=0.06)
    assert splits[0] < splits[1]
