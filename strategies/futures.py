"""Does a forest add anything to trend and carry? python strategies/futures.py FOLDER

The folder is laid out as pysystemtrade's legacy data. Each future has NAME_price.csv, which is
back-adjusted, and NAME_carrydata.csv, with the traded contract and a second one. Beside them are
instrumentconfig.csv, costs_analysis.csv, and exchange rates such as EURUSDfx.csv.
"""

import sys
from pathlib import Path

import pandas as pd

import quantbag as qb

if len(sys.argv) < 2:
    sys.exit("Name the folder: python strategies/futures.py FOLDER")
folder = Path(sys.argv[1])
prices = qb.load_prices(folder, instruments=folder / "instrumentconfig.csv")

fees = pd.read_csv(folder / "costs_analysis.csv", index_col=0).loc[prices.tickers]
costs = qb.Costs(
    per_share=fees["PerBlock"] + fees["Slippage"] * prices.instruments["multiplier"],
    trade_bps=fees["Percentage"] * 10_000,
    spread_bps=0,  # The slippage is half of the spread.
)

study = qb.Study(
    name="futures",
    models={"trend": {"kind": "momentum", "skip": 0}, "carry": {}, "forest": {}},
    features=[
        {"kind": "return", "windows": [21, 63, 252]},
        {"kind": "carry", "windows": [1, 63]},
        {"kind": "volatility", "windows": [63]},
    ],
    lags=0,
    target="scaled_return",  # In units of risk, so that one model can serve notes and gas alike.
    pooled=True,
    horizon=21,
    positions={"rebalance_every": 1},
    start="1984-01-01",
    refit_every=504,
    folds=0,
    costs=costs,
    cash=10_000_000,
    currency="USD",
    fx=folder,
)
result = study.run(prices)
print(result)
print(result.save("reports/futures"))
