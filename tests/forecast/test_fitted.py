import numpy as np
import pytest
from sklearn import ensemble
from sklearn.datasets import make_friedman1

from quantbag.forecast.fitted import Fitted


@pytest.mark.parametrize("name", ["AdaBoost", "Bagging", "RandomForest", "GradientBoosting"])
def test_the_stages_of_scikit_learns_ensembles_equal_refits_at_each_size(name):
    X, y = make_friedman1(80, random_state=0)
    fits = [getattr(ensemble, f"{name}Regressor")(n_estimators=size, random_state=0).fit(X, y) for size in (1, 4, 9)]
    staged = Fitted(fits[-1], probabilities=False).staged(X, np.array([1, 4, 9]))
    np.testing.assert_allclose(staged, [fit.predict(X) for fit in fits])
