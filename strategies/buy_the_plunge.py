"""An event strategy: buy a stock after a day's fall of three deviations, and hold it a week.

    python strategies/buy_the_plunge.py [PRICES...]

Without PRICES the bars come from Yahoo. These ten are survivors, which flatters buying a fall.
"""

import sys

import quantbag as qb


def after_a_plunge(prices):
    """A tenth of the account for each event, until five bars have passed without another."""
    returns = prices.close / prices.close.shift() - 1
    plunge = returns < -3 * returns.rolling(63).std().shift()
    is_open = plunge.rolling(5, min_periods=1).max() > 0
    was_open = is_open.shift(fill_value=False)
    return (is_open / 10).mask(is_open & was_open)  # NaN holds the shares that were bought.


study = qb.Study(
    name="buy_the_plunge",
    tickers=["AAL", "AAPL", "ADBE", "AIG", "AMD", "AMGN", "AMT", "BA", "BAC", "DAL"],
    start="2010-01-01",
    models={"plunge": qb.Formula(after_a_plunge)},
    positions={"rule": "weights"},
)

if __name__ == "__main__":
    result = study.run(sys.argv[1:] or None)
    print(result)
    print(result.trip_summary)
    print(result.save("reports/buy_the_plunge"))
