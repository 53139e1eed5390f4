"""Is one try better than another? A paired test of their Sharpe ratios on their common bars.

References
----------
Ledoit and Wolf (2008), "Robust performance hypothesis testing with the Sharpe ratio".
"""

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.evidence.means import ROUNDING, mean_test, rms
from quantbag.evidence.trial import STILL
from quantbag.timing import Floats

COLUMNS = ("sharpe_difference", "difference_t", "difference_p")


def sharpe_difference(excess: pd.Series, rival: pd.Series, horizon: int) -> dict[str, float]:
    """Test the yearly Sharpe ratio of ``excess`` returns less the ``rival``'s. p is two-sided.

    Two tries move together, so their difference is known far better than either ratio. No
    allowance is made for other trials.
    """
    both = pd.concat([excess, rival], axis=1, join="inner").dropna()
    if len(both) < 2:
        return dict.fromkeys(COLUMNS, np.nan)
    ours = _sharpe_by_bar(both.iloc[:, 0].to_numpy(float))
    theirs = _sharpe_by_bar(both.iloc[:, 1].to_numpy(float))
    if rms(ours - theirs) <= ROUNDING:
        return dict(zip(COLUMNS, (0.0, np.nan, np.nan), strict=True))
    test = mean_test(ours - theirs, horizon)
    difference = test.mean * timing.bars_per_year(both.index) ** 0.5
    return dict(zip(COLUMNS, (difference, test.t, test.p_two_sided), strict=True))


def _sharpe_by_bar(excess: Floats) -> Floats:
    """The Sharpe ratio plus each bar's influence on it, by the delta method; 0 for cash."""
    deviation = excess.std()
    if deviation < STILL:
        return np.zeros(len(excess))
    sharpe = excess.mean() / deviation
    scores = (excess - excess.mean()) / deviation
    by_bar: Floats = sharpe + scores - sharpe * (scores**2 - 1) / 2
    return by_bar
