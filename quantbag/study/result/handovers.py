"""One model's results in the shapes that quantstats, pyfolio and alphalens take."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from quantbag import forecast as fc
from quantbag import timing
from quantbag.portfolio.valuation import unit_values
from quantbag.study.run import Run


def daily_returns(equity: pd.Series) -> pd.Series:
    """The return of each day, dated by the market's own calendar and with no time zone."""
    if not timing.is_intraday(equity.index):
        return equity.pct_change(fill_method=None).iloc[1:].fillna(0.0)
    closes = equity.groupby(equity.index.tz_localize(None).normalize()).last()
    return (closes / closes.shift(fill_value=equity.iloc[0]) - 1).fillna(0.0)


def for_pyfolio(run: Run, model: str) -> dict[str, pd.Series | pd.DataFrame]:
    """The keywords of pyfolio's tear sheets, by day in UTC."""
    book = run.backtest.books[model]
    returns = daily_returns(run.backtest.curves[model]["equity"]).rename(model)
    benchmark = daily_returns(run.backtest.benchmark.equity).reindex(returns.index, fill_value=0.0)
    values = (book.positions * unit_values(book.prices)).reindex_like(book.positions).fillna(0)
    positions = values.assign(cash=book.equity - values.sum(axis=1))
    positions = positions.groupby(positions.index.tz_localize(None).normalize()).last()
    trades = book.trades
    transactions = pd.DataFrame(
        {
            "symbol": trades["ticker"].astype(str).to_numpy(),
            "amount": trades["shares"].to_numpy(),
            "price": trades["price"].to_numpy(),
        },
        index=pd.DatetimeIndex(trades["time"]).tz_localize(None),
    )
    tables = {
        "returns": returns,
        "positions": positions.reindex(returns.index),
        "transactions": transactions,
        "benchmark_rets": benchmark.rename("buy_and_hold"),
    }
    return {name: table.tz_localize("UTC") for name, table in tables.items()}


def for_alphalens(run: Run, model: str, horizons: Sequence[int], n_quantiles: int) -> pd.DataFrame:
    """alphalens's ``factor_data``: forecasts beside the returns from their fills."""
    prediction = run.backtest.predictions[model]
    prices = run.prices
    columns = {}
    for horizon in horizons:
        labels = fc.make_labels(prices, "return", horizon, run.spec.fill)
        columns[f"{horizon}D"] = labels.outcome[prediction.row, prediction.column]
    index = pd.MultiIndex.from_arrays(
        [prices.index[prediction.row], prices.close.columns[prediction.column]],
        names=["date", "asset"],
    )
    table = pd.DataFrame(columns | {"factor": prediction.forecast}, index).dropna()
    by_date = table["factor"].groupby(level="date")
    share_below = (by_date.rank() - 1) / (by_date.transform("size") - 1)
    quantile = np.ceil((share_below * n_quantiles).round(9))
    table["factor_quantile"] = quantile.clip(lower=1)
    table = table.dropna().astype({"factor_quantile": int})
    table.index = table.index.remove_unused_levels()
    return table
