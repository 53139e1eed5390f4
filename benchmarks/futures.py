"""Trend and carry on real futures, beside a plain pandas book.

python benchmarks/futures.py [--data FOLDER] [--quick]    The folder is as in strategies/futures.py.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import quantbag as qb

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "known" / "futures"
QUICK = ["BUND", "SOYBEAN", "US2"]
MODELS = {"trend": {"kind": "momentum", "skip": 0}, "carry": {}}


def read_plainly(folder: Path, name: str) -> pd.DataFrame:
    """One future's daily ``price``, ``contract``, ``returns`` and ``carry``, with pandas alone."""
    adjusted, traded = (
        pd.read_csv(next(folder.glob(f"{name}_{kind}.csv*")), index_col=0, parse_dates=True)
        for kind in ("price", "carrydata")
    )
    held, other = (
        traded[column] // 100 * 12 + traded[column] % 100
        for column in ("PRICE_CONTRACT", "CARRY_CONTRACT")
    )
    carry = (1 - traded["CARRY"] / traded["PRICE"]) * 12 / (other - held)
    rows = pd.DataFrame({"price": traded["PRICE"], "contract": held, "carry": carry})
    days = rows.resample("D").last().dropna(subset="price")
    change = adjusted["PRICE"].resample("D").last().dropna().diff()
    return days.assign(returns=change / days["price"].shift())


def plain_returns(days: pd.DataFrame, model: str, cost_in_points: float, fee: float) -> pd.Series:
    """Hold the signal's side at 20% volatility, filled at the next close, and pay for rolls."""
    returns = days["returns"]
    signal = days["carry"].ffill() if model == "carry" else np.log1p(returns).rolling(252).sum()
    volatility = returns.rolling(63, min_periods=20).std() * np.sqrt(252)
    position = (np.sign(signal) * 0.2 / volatility).shift()
    rolled = 2 * position.abs() * (days["contract"].diff() != 0)
    cost = (position.diff().abs() + rolled) * (cost_in_points / days["price"] + fee)
    return position.shift() * returns - cost


def plain_book(futures: dict[str, pd.DataFrame], model: str, fees: pd.DataFrame) -> pd.Series:
    """The mean over the futures that have begun."""
    table = pd.DataFrame(
        {
            name: plain_returns(days, model, *fees.loc[name, ["points", "Percentage"]])
            for name, days in futures.items()
        }
    )
    return table.sum(axis=1) / table.notna().cummax().sum(axis=1)


def sharpe(returns: pd.Series) -> float:
    years = (returns.index[-1] - returns.index[0]).days / 365.25
    return returns.mean() / returns.std() * np.sqrt(len(returns) / years)


def compare(folder: Path, names: list[str] | None = None, start: str = "1986") -> pd.DataFrame:
    """Net Sharpe ratios by model, as a study reports them and in the plain book."""
    files = [path for name in names or [] for path in folder.glob(f"{name}_*")]
    prices = qb.load_prices(files or folder, instruments=folder / "instrumentconfig.csv")
    multiplier = prices.instruments["multiplier"]
    fees = pd.read_csv(folder / "costs_analysis.csv", index_col=0).loc[prices.tickers]
    fees["points"] = fees["Slippage"] + fees["PerBlock"] / multiplier
    costs = qb.Costs(
        per_share=fees["points"] * multiplier, trade_bps=fees["Percentage"] * 1e4, spread_bps=0
    )
    study = qb.Study(models=MODELS, start=f"{start}-01-01", costs=costs, currency="USD", fx=folder)
    result = study.run(prices, workspace=None)

    futures = {name: read_plainly(folder, name) for name in prices.tickers}
    errors = [
        (prices.close[name].dropna().pct_change() - days["returns"]).abs().max()
        for name, days in futures.items()
    ]
    rows = {}
    for model in MODELS:
        ours = result.books[model].equity.pct_change().dropna()
        plain = plain_book(futures, model, fees).reindex(ours.index).fillna(0.0)
        rows[model] = {
            "reported": result.summary.at[model, "sharpe"],
            "plain": sharpe(plain),
            "correlation": ours.corr(plain),
            "largest error of a return": max(errors),
        }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--quick", action="store_true", help="three futures")
    arguments = parser.parse_args()
    if arguments.data.is_dir():
        table = compare(arguments.data, QUICK if arguments.quick else None)
        print(table.to_string(float_format="{:.3g}".format))
    else:
        print(f"Skipped: there are no futures in {arguments.data}.")
