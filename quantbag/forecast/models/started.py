"""A fitted model and its start as one scikit-learn estimator, for users to take away."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin

from quantbag.forecast.models.starts import Start
from quantbag.timing import Floats


class Started(RegressorMixin, BaseEstimator):
    """A fitted ``estimator`` on top of the ``start`` whose remainder it learned."""

    def __init__(self, start: Start, estimator: Any) -> None:
        self.start = start
        self.estimator = estimator

    def __sklearn_is_fitted__(self) -> bool:
        return True

    @property
    def feature_importances_(self) -> Any:
        """The estimator's, for the remainder."""
        return self.estimator.feature_importances_

    def predict(self, X: Any) -> Floats:
        values = np.asarray(X, np.float32)
        features: Any = self.start.features(values)
        if isinstance(X, pd.DataFrame):
            features = pd.DataFrame(features, X.index, X.columns)
        return self.start.plus(values, self.estimator.predict(features))
