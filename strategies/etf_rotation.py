"""A monthly rotation of sector ETFs, against 60/40, with cash earning the rate on bills.

    python strategies/etf_rotation.py DTB3.csv [PRICES...]

DTB3.csv is FRED's three-month bill rate, in percent. Without PRICES the bars come from Yahoo.
"""

import sys

import quantbag as qb


def top_three(prices):
    """A third in each of the three best of the last year. One that has fallen leaves cash."""
    gain = prices.close / prices.close.shift(252) - 1
    return ((gain.rank(axis=1, ascending=False) <= 3) & (gain > 0)) / 3


study = qb.Study(
    name="etf_rotation",
    tickers=["XLB", "XLE", "XLF", "XLI", "XLK", "XLP", "XLU", "XLV", "XLY"],
    start="2004-01-01",
    benchmark={"SPY": 0.6, "AGG": 0.4},
    models={"rotation": qb.Formula(top_three)},
    positions={"rule": "weights", "rebalance_every": "month_end"},
)

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    bills = {"table": sys.argv[1], "percent": True}
    result = study.replace(costs={"risk_free": bills}).run(sys.argv[2:] or None)
    print(result)
    print(result.summary[["active_return", "tracking_error", "information_ratio"]])
    print(result.save("reports/etf_rotation"))
