"""Trade the spread of two airlines, with one stop that closes both legs.

    python strategies/pair_with_stop.py [PRICES...]

Without PRICES the bars come from Yahoo.
"""

import sys

import numpy as np
import pandas as pd

import quantbag as qb


def pair(prices):
    """Enter two deviations from the spread's mean, and leave within half of one."""
    spread = np.log(prices.close["AAL"] / prices.close["DAL"])
    z = (spread - spread.rolling(60).mean()) / spread.rolling(60).std()
    signal = np.select([z > 2, z < -2, z.abs() < 0.5], [-1, 1, 0], np.nan)
    side = pd.Series(signal, z.index).ffill()
    change = side.where(side != side.shift())  # NaN holds the shares until the side changes.
    return pd.DataFrame({"AAL": change / 2, "DAL": -change / 2})


study = qb.Study(
    name="pair_with_stop",
    tickers=["AAL", "DAL"],
    start="2010-01-01",
    models={"pair": qb.Formula(pair)},
    positions={"rule": "weights", "exits": {"stop_loss": 0.05, "scope": "book"}},
)

if __name__ == "__main__":
    result = study.run(sys.argv[1:] or None)
    print(result)
    print(result.books["pair"].round_trips_by("book").tail())
    print(result.save("reports/pair_with_stop"))
