import numpy as np
import pytest

from quantbag.ensembles import AdaBoostClassifier


@pytest.mark.parametrize(
    "chances", [[[0.4, 0.6], [0.7, 0.3]], [[0.5, 0.25, 0.25], [0.25, 0.25, 0.5]]]
)
def test_adaboosts_log_odds_give_back_the_true_chances(chances):
    rng = np.random.default_rng(0)
    y = np.concatenate([rng.choice(len(row), 5000, p=row) for row in chances])
    model = AdaBoostClassifier(200, learning_rate=0.5, log_odds=True).fit(
        np.repeat([[0], [1]], 5000, axis=0), y
    )
    np.testing.assert_allclose(model.predict_proba([[0], [1]]), chances, atol=0.03)
