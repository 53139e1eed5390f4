"""Made-up futures, contract by contract."""

import numpy as np
import pandas as pd

from quantbag.market.futures.names import MONTH_CODES

FREE = {"trade_bps": 0, "spread_bps": 0, "financing_bps": 0, "max_participation": None}


def days(n_days, start="2024-03-04"):
    return pd.bdate_range(start, periods=n_days)


def listed_contracts(root="CL", n_days=130, seed=0, slope=1.0, start="2023-01-02"):
    """Three monthly contracts a day, each ``slope`` dearer than the last and with its own noise.

    Volume moves to the second contract on the 15th, and open interest on the 10th. The first
    expires on the 20th.
    """
    rng = np.random.default_rng(seed)
    dates = days(n_days, start)
    spot = 60 * np.exp(np.cumsum(rng.normal(0, 0.01, n_days)))
    rows = []
    for date, level in zip(dates, spot, strict=True):
        front = date.to_period("M") + (1 if date.day <= 20 else 2)
        for place in range(3):
            month = front + place
            expiry = (month - 1).start_time + pd.Timedelta(days=19)
            close = level + slope * (expiry - date).days / 30 + rng.normal(0, 0.05)
            open_ = close + rng.normal(0, 0.3)
            rows.append(
                {
                    "date": date,
                    "contract": f"{root}{MONTH_CODES[month.month - 1]}{month.year % 100}",
                    "open": open_,
                    "high": max(open_, close) + 0.2,
                    "low": min(open_, close) - 0.2,
                    "close": close,
                    "volume": 9e5 if place == int(15 <= date.day <= 20) else 1e5,
                    "open_interest": 9e5 if place == int(10 <= date.day <= 20) else 1e5,
                    "expiry": expiry,
                }
            )
    return pd.DataFrame(rows)
