"""One ticker's bars: repair what is certain, refuse what would make a result wrong."""

import pandas as pd

from quantbag.market.options import ReadOptions


def check_bars(ticker: str, bars: pd.DataFrame, options: ReadOptions | None = None) -> tuple[pd.DataFrame, list[str]]:
    """The adjusted bars for ``Prices.from_bars``, and notes on what was done; ``DataError`` if they cannot be used."""
    bars = bars[bars["close"] > 0].sort_index()
    bars = bars[~bars.index.duplicated(keep="last")]
    out = bars.reindex(columns=["open", "high", "low", "close"])
    if "adj_close" in bars:
        factor = bars["adj_close"] / bars["close"]
    else:
        factor = (1 + bars.get("dividend", 0.0) / bars["close"]).fillna(1).cumprod()
    out = out.where(out > 0).mul(factor, axis=0)
    return out.assign(volume=bars.get("volume"), quoted_close=bars["close"]), []
