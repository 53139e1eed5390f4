"""Every row of the table of the kinds of model runs, and keeps the invariant."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import quantbag as qb
from quantbag.forecast.models.model_kinds import MODEL_KINDS
from tests.studies import assert_no_look_ahead, small_study
from tests.synthetic import random_prices

ONE_OF_EACH = {
    "preset": "forest",
    "combination": {"kind": "average", "members": ["line", "trees"]},
    "baseline": {"kind": "reversal", "window": 5},
    "formula": qb.Formula(lambda prices: np.sign(prices.close.diff(3))),
    "forecasts": qb.Forecasts(random_prices(200, 2, seed=5).close.pct_change() / 10),
    "blend": qb.Blend(["line", "trees"]),
    "estimator": LinearRegression(),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_every_kind_of_model_keeps_the_invariant(kind):
    models = {"line": LinearRegression(), "trees": "bagging", "tested": ONE_OF_EACH[kind]}
    study = small_study(models=models, folds=0, refit_every=60)
    assert study.models[-1].traits is MODEL_KINDS[kind]
    assert_no_look_ahead(study, random_prices(200, 2), 180, exact=False)
