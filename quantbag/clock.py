"""The one place that reads the time of day.

Call it as ``clock.now()``, so that a test can move it.
"""

import pandas as pd


def now() -> pd.Timestamp:
    """The current time, in UTC."""
    return pd.Timestamp.now("UTC")
