"""A study with a feature and a scikit-learn model of its own: python strategies/own_feature.py"""

from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import quantbag as qb


def below_yearly_high(prices):
    """Time x ticker, from bars up to each date. A version that saw ahead would stop the run."""
    return prices.close / prices.close.rolling(252, min_periods=1).max() - 1


study = qb.Study(
    name="own_feature",
    features=[below_yearly_high],
    models={
        "forest": "forest",
        "ridge": {
            "kind": make_pipeline(StandardScaler(), Ridge()),
            "ridge__alpha": [1e2, 1e4, 1e6],
        },
    },
)
result = study.run(qb.sample_prices())
print(result)
print(result.save("reports/own_feature"))
