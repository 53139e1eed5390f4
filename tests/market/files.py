"""Small price files for the reader's tests."""

import pandas as pd

from quantbag.market import load_prices
from tests.synthetic import random_bars

YAHOO_QUOTE = ["Open", "High", "Low", "Close", "Volume"]


def quotes(n_bars=40, seed=0, scale=12, **walk):
    """Bars in cents and above 1,000, under Yahoo's headers."""
    bars = random_bars(n_bars, seed, **walk)
    bars[["open", "high", "low", "close"]] *= scale
    return bars.round(2).astype({"volume": int}).rename(columns=str.title).rename_axis("Date")


def load_text(folder, text, name="X.csv", **options):
    (folder / name).write_text(text, encoding="utf-8", newline="")
    return load_prices(folder / name, **options)


def daily(**columns):
    """A frame of weekday bars from Monday 2024-01-01."""
    frame = pd.DataFrame(columns, dtype=float)
    return frame.set_axis(pd.bdate_range("2024-01-01", periods=len(frame)))


def returns(prices):
    return prices.close.iloc[:, 0].pct_change().iloc[1:]


def dates(prices):
    return [prices.stamp(time) for time in prices.index]


def assert_same_bars(prices, frame, ticker=None):
    """The loaded bars are exactly those of ``frame``."""
    own = prices.select([ticker or prices.tickers[0]])
    assert list(own.index) == list(frame.index)
    for name in frame:
        assert getattr(own, name.lower()).iloc[:, 0].tolist() == frame[name].tolist(), name


def yahoo_reply(table, zone="America/New_York"):
    """A table in Yahoo's columns, by date, as its chart service sends it."""
    table = table.reindex(
        columns=[*YAHOO_QUOTE, "Adj Close", "Dividends", "Capital Gains", "Stock Splits"]
    )
    stamps = (table.index + pd.Timedelta(hours=9.5)).tz_localize(zone).as_unit("s").asi8.tolist()
    cells = table.astype(object).where(table.notna(), None).to_dict("list")

    def events(name, key="amount", **more):
        return {
            str(at): {"date": at, key: each, **more}
            for at, each in zip(stamps, cells[name], strict=True)
            if each
        }

    chart = {
        "meta": {"exchangeTimezoneName": zone, "instrumentType": "EQUITY", "currency": "USD"},
        "timestamp": stamps,
        "events": {
            "dividends": events("Dividends"),
            "capitalGains": events("Capital Gains"),
            "splits": events("Stock Splits", "numerator", denominator=1),
        },
        "indicators": {
            "quote": [{name.lower(): cells[name] for name in YAHOO_QUOTE}],
            "adjclose": [{"adjclose": cells["Adj Close"]}],
        },
    }
    return {"chart": {"result": [chart], "error": None}}
