"""Estimators that learn the order of each date's tickers, such as ``LGBMRanker``.

They are fitted to whole grades and give scores in no units, so a study converts both ways.

References
----------
Burges (2010), "From RankNet to LambdaRank to LambdaMART: an overview".
"""

import numpy as np
import pandas as pd

from quantbag.forecast.models.starts import Start
from quantbag.timing import Floats, Ints

GRADES = 5
LEAST_CORRELATION = 0.001
"""Scores that have shown no skill still keep their order."""


def grades(y: Floats, dates: Ints) -> Ints:
    """Grade each label from 0 up, by its quantile within its date."""
    if dates[-1] + 1 == len(dates):
        raise ValueError(
            "it ranks the tickers of a date, and has one at a time. Give several tickers, and set "
            "pooled = true."
        )
    by_date = pd.Series(y).groupby(dates)
    quantile = (by_date.rank() - 0.5) / by_date.transform("size")
    return np.asarray(quantile * GRADES, np.int64)


def skill(scores: Floats, y: Floats, dates: Ints) -> float:
    """The covariance of labels with standardised scores within dates, on rows that were unseen."""
    pairs = pd.DataFrame({"score": scores, "y": y})
    centred = pairs - pairs.groupby(dates).transform("mean")
    covariance = (centred["score"] * centred["y"]).mean() / (centred["score"].std() or 1.0)
    return float(np.fmax(covariance, LEAST_CORRELATION * y.std()))


def calibration(scores: Floats, gain: float, mean: float, n_features: int) -> Start:
    """Map scores to the label's units: their mean to ``mean``, and a deviation to ``gain``."""
    scale = gain / (scores.std() or 1.0)
    return Start.constant(mean - scale * scores.mean(), n_features, scale)
