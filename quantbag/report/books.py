"""The books through time and the round trips, for templates/holdings.js and trades.js."""

from typing import Any

import numpy as np
import pandas as pd

from quantbag.report import figures
from quantbag.report.embedding import Place, decimals_for
from quantbag.report.page import Page
from quantbag.report.palette import MARKS
from quantbag.report.shapes import along
from quantbag.study import views

MOST_NUMBERS = 420_000
NUMBERS_A_FILL = 4
"""A fill has about as many digits as this many closes."""
MOST_FILLS = 60_000
MOST_TRIPS = 12_000
LEAST_TRIPS = 200
PRICE_DIGITS = 6
SHARE_DIGITS = 7
SCALE_DECIMALS = 9


def books_data(page: Page) -> dict[str, Any]:
    """Gather the closes, and each model's fills and round trips."""
    return page.shared(_gather)


def _gather(page: Page) -> dict[str, Any]:
    return _Books(page).data()


class _Books:
    """Prices differ by powers of ten among tickers, so each has its own decimals, as do its shares.

    The arrays of those hold whole numbers: the value times ten to its ticker's decimals. A ``row``
    counts ``times``, and a ``column`` counts ``tickers``.
    """

    def __init__(self, page: Page) -> None:
        result = page.result
        self.page = page
        self.numbers = page.numbers
        self.closes = result.table("closes")
        most_fills = min((MOST_NUMBERS - len(self.closes)) // NUMBERS_A_FILL, MOST_FILLS)
        self.history = views.history(result, page.models, most_fills)
        self.trips = {model: self._notable_trips(model) for model in page.models}
        self.tickers = pd.Index(self.closes["ticker"].unique())

        self.book_times = result.times[result.times >= self.history.start]
        times = [self.book_times.to_series(), self.closes["time"]]
        for trips in self.trips.values():
            times += [trips[name].dropna() for name in ("entry_time", "exit_time")]
        self.times = pd.DatetimeIndex(pd.concat(filter(len, times)).unique()).sort_values()

        reasons = [fills["reason"] for fills in self.history.fills.values()]
        reasons += [trips["exit_reason"] for trips in self.trips.values()]
        self.reasons = pd.Index(pd.concat(reasons).unique())

        sizes = self.closes["close"].abs().groupby(self.closes["ticker"], sort=False)
        self.price_decimals = np.maximum(decimals_for(sizes.min(), PRICE_DIGITS), 2)
        # Enough to value a position to a hundredth of a basis point of the starting cash.
        unit_values = self.closes.get("unit_value", self.closes["close"]).abs()
        dearest = unit_values.groupby(self.closes["ticker"], sort=False).max()
        least_shares = result.provenance["study"]["cash"] / dearest
        self.share_decimals = np.maximum(decimals_for(least_shares, SHARE_DIGITS), 2)

    def _notable_trips(self, model: str) -> pd.DataFrame:
        """The best model has half of the room, and the others share the rest."""
        n_others = len(self.page.models) - 1
        most = MOST_TRIPS // 2 if n_others else MOST_TRIPS
        if model != self.page.best:
            most = max(most // n_others, LEAST_TRIPS)
        result = self.page.result
        trips = views.notable_trips(result.rows_of("round_trips", model), most)
        return views.with_prices(trips, result.rows_of("trades", model))

    def data(self) -> dict[str, Any]:
        result = self.page.result
        is_cut = self.history.start > result.times[0]
        return {
            "times": self.numbers.add_times(along(self.times)),
            "firstRow": len(self.times) - len(self.book_times),
            "since": figures.bar(self.history.start) if is_cut else None,
            "tickers": [figures.shortened(ticker) for ticker in self.tickers],
            "priceDecimals": self.numbers.add(self.price_decimals),
            "shareDecimals": self.numbers.add(self.share_decimals),
            "closes": self._by_ticker(self.closes, prices=["close"], shares=[]),
            "scaleAsLoaded": self._scale_as_loaded(),
            "reasons": [(reason, figures.reason(reason)) for reason in self.reasons],
            "marks": {name: (mark.colour, mark.corners) for name, mark in MARKS.items()},
            "accounts": [self._account(model) for model in self.page.models],
        }

    def _scale_as_loaded(self) -> dict[str, Place]:
        """What puts the doubtful moves back in each close. Nearly all are 1, and take no room."""
        names = {"close": "close", "unit_value": "unitValue"}
        order = np.argsort(self.tickers.get_indexer(self.closes["ticker"]), kind="stable")
        closes = self.closes.iloc[order]
        scales = {}
        for column, name in names.items():
            if f"{column}_as_loaded" in closes:
                scale = (closes[f"{column}_as_loaded"] / closes[column]).fillna(1)
                scales[name] = self.numbers.add(scale, SCALE_DECIMALS)
        return scales

    def _account(self, model: str) -> dict[str, Any]:
        result = self.page.result
        opening = self.history.opening[model].reindex(self.tickers, fill_value=0).to_numpy(float)
        return {
            "equity": self.numbers.add(result.by_time("equity").loc[self.book_times, model], 2),
            "opening": self.numbers.add(opening * 10.0**self.share_decimals),
            "fills": self._by_ticker(self.history.fills[model], ["price"], ["shares", "position"]),
            "asLoaded": model in result.provenance.get("as_loaded", ()),
            "trips": self._trips(self.trips[model]),
            "allTrips": len(result.rows_of("round_trips", model)),
        }

    def _by_ticker(
        self, table: pd.DataFrame, prices: list[str], shares: list[str]
    ) -> dict[str, Place]:
        """Keep a table ticker after ticker, with the ``ends`` of each ticker's entries."""
        columns = self.tickers.get_indexer(table["ticker"])
        order = np.argsort(columns, kind="stable")
        table = table.iloc[order]
        columns = columns[order]
        places = {
            "ends": self.numbers.add(np.bincount(columns, minlength=len(self.tickers)).cumsum()),
            "row": self.numbers.add(self.times.get_indexer(table["time"])),
        }
        for names, decimals in ((prices, self.price_decimals), (shares, self.share_decimals)):
            for name in names:
                places[name] = self.numbers.add(table[name].to_numpy() * 10.0 ** decimals[columns])
        if "unit_value" in table:
            decimals = decimals_for(table["unit_value"].min(), SHARE_DIGITS)
            places["unitValue"] = self.numbers.add(table["unit_value"], int(decimals))
        if "reason" in table:
            places["reason"] = self.numbers.add(self.reasons.get_indexer(table["reason"]))
        return places

    def _trips(self, trips: pd.DataFrame) -> dict[str, Place]:
        add = self.numbers.add
        columns = self.tickers.get_indexer(trips["ticker"])
        scale = 10.0 ** self.price_decimals[columns]
        return {
            "column": add(columns),
            "long": add(trips["side"] == "long"),
            "entry": add(self.times.get_indexer(trips["entry_time"])),
            "exit": add(self.times.get_indexer(trips["exit_time"])),
            "entryPrice": add(trips["entry_price"].to_numpy() * scale),
            "exitPrice": add(trips["exit_price"].to_numpy() * scale),
            "bars": add(trips["bars"]),
            "pnl": add(trips["pnl"], 2),
            "gain": add(trips["return"], 4),
            "runUp": add(trips["largest_gain"], 3),
            "drawdown": add(trips["largest_loss"], 3),
            "reason": add(self.reasons.get_indexer(trips["exit_reason"])),
        }
