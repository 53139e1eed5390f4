"""The default trees' strength of shrinkage, and importance by cluster."""

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from benchmarks.planted import flag, flagged_prices
from quantbag.ensembles import AdaBoostRegressor, RandomForestRegressor
from tests.studies import assert_no_look_ahead, small_study
from tests.synthetic import random_bars, random_prices

QUICK = {
    "n_estimators": 20,
    "refit_every": 250,
    "min_train": 500,
    "folds": 0,
    "features": flag,
    "pooled": True,
}
QUICK |= {"positions": {"rule": "threshold"}}


@pytest.mark.slow
def test_a_rare_flag_is_found_by_weak_shrinkage_and_noise_is_shrunk_away():
    found, noise = (
        small_study(**QUICK).run(flagged_prices(0, 1000, 10, effect), workspace=None)
        for effect in (0.8, 0.0)
    )
    assert (found.verdict, noise.verdict) == ("edge", "no_edge")
    assert found.summary["r2_oos"].min() > 0.005
    assert noise.summary["r2_oos"].min() > -0.002
    strengths, leaves = (
        [each.tuning.set_index("parameter")["value"][name].median() for each in (found, noise)]
        for name in ("shrinkage", "min_weight_fraction_leaf")
    )
    assert strengths[0] < strengths[1]
    assert leaves[0] == 0.02 < leaves[1]
    assert found.evidence.trials == 3
    blunt = small_study(**QUICK, models={"forest": {"min_samples_leaf": 0.1}})
    assert (
        blunt.run(flagged_prices(0, 1000, 10, 0.8), workspace=None).summary.loc["forest", "r2_oos"]
        < 0.001
    )


@pytest.mark.parametrize(
    "settings", [{}, {"target": "direction"}, {"holdout": 0.3, "refit_every": 63}], ids=str
)
def test_the_recorded_strength_gives_the_forecasts_the_bands_and_the_curve(settings):
    study = small_study(
        models=["forest"], folds=1, curve_estimators=10, **{"refit_every": 150} | settings
    )
    result = study.run(random_prices(240), workspace=None)
    forest, made = result.model("forest"), result.predictions
    chosen = result.tuning.set_index("parameter")["value"].to_dict()
    assert set(chosen) == {"max_depth", "min_weight_fraction_leaf", "max_features", "shrinkage"}
    assert chosen.items() <= forest.get_params().items()
    members = forest.member_predictions(result.features.tail(len(made)))
    np.testing.assert_allclose(members.mean(axis=0), made["forecast"], atol=1e-15)
    np.testing.assert_array_equal(members.max(axis=0), made["members_high"])
    assert result.curves["test_mse"].iloc[-1] == pytest.approx(result.summary.loc["forest", "mse"])


def test_weak_shrinkage_takes_a_shape_that_has_proved_itself():
    bars = random_bars(600)
    steps = np.where(np.arange(600) // 20 % 2, 0.01, -0.01)  # Each return foretells the next.
    bars[["open", "high", "low", "close"]] *= np.exp(steps.cumsum())[:, None]
    study = small_study(models=["adaboost"], min_train=500, refit_every=200, folds=0)
    model = study.run(qb.load_prices(bars), workspace=None).model("adaboost")
    assert model.shrinkage < 0.3 * 500
    assert model.min_samples_leaf < 0.3  # The starting shape's leaves are 30%.


def test_a_leaf_size_turns_it_off_and_a_number_fixes_it():
    models = {
        "forest": {"min_samples_leaf": 0.1},
        "adaboost": {"min_samples_leaf": 1},
        "fixed": {"kind": "forest", "shrinkage": 50},
        "asked": {
            "kind": "forest",
            "min_samples_leaf": 3,
            "shrinkage": "Auto",
            "max_depth": [1, 9],
        },
    }
    result = small_study(models=models, folds=0).run(random_prices(150), workspace=None)
    plain = {
        "forest": RandomForestRegressor(10, min_samples_leaf=0.1, max_features=1 / 3),
        "adaboost": AdaBoostRegressor(10, learning_rate=0.01),
    }
    for name, estimator in plain.items():
        assert (
            result.run.forecasting.learners[name].estimator.get_params() == estimator.get_params()
        )
    assert (result.model("fixed").shrinkage, result.model("fixed").max_depth) == (50, 6)
    assert set(map(tuple, result.tuning[["model", "parameter"]].values)) == {
        ("asked", "shrinkage"),
        ("asked", "max_depth"),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{"window": 30, "refit_every": 7}, {"horizon": 25, "pooled": True}], ids=str
)
def test_later_bars_change_no_choice(settings):
    study = small_study(models=["bagging", "adaboost"], n_estimators=3, folds=0, **settings)
    assert_no_look_ahead(study, random_prices(260, 4, 1, ragged=True), 190)


def test_a_tickers_choice_owes_nothing_to_the_other_tickers():
    study, prices = small_study(models=["forest"], folds=0), random_prices(240, 2)
    both, alone = (study.run(each, workspace=None).tuning for each in (prices, prices.select("T1")))
    pd.testing.assert_frame_equal(both[both["ticker"] == "T1"].reset_index(drop=True), alone)


def test_twins_hide_each_others_importance_until_they_are_shuffled_together():
    def twins(prices):
        return {name: flag(prices) for name in "abcd"}

    study = small_study(**QUICK | {"features": twins, "folds": 1}, models=["forest"], lags=2)
    table = study.run(flagged_prices(0, 1000, 5, 1.0, share=0.3), workspace=None).importances
    by_method = table.pivot_table("importance", "feature", "method")
    assert by_method.loc["a", "cluster"] > 3 * by_method.loc[list("abcd"), "permutation"].mean() > 0
    assert by_method.loc["lag_1", "cluster"] == by_method.loc["lag_1", "permutation"]
    assert table.query("method == 'cluster'")["cluster"].tolist() == ["lag_1", "lag_2", *"aaaa"]


def test_auto_is_not_one_of_a_list():
    with pytest.raises(qb.QuantbagError, match="Give it alone"):
        small_study(models={"forest": {"shrinkage": [10, "auto"]}}).run(
            random_prices(150), workspace=None
        )
