"""Built-in features that are ranked across tickers, or set beside a ticker's group."""

import zlib
from typing import NamedTuple

import numpy as np

from quantbag.forecast.features.hashing import Hashes, mix
from quantbag.forecast.features.resolution import Column, Feature
from quantbag.forecast.features.spells import Spells
from quantbag.market import Eligibility, Prices
from quantbag.timing import Floats


class Compared(NamedTuple):
    """One column of a feature that has ``rank`` or ``group``."""

    feature: Feature
    column: Column

    @property
    def name(self) -> str:
        return self.feature.prefix + self.column.name

    def panel(self, spells: Spells, latest: Prices) -> Floats:
        """Time x ticker, on the ``latest`` bars of the spells' prices.

        A market that closes early sees the others' previous row, so the first row is right only if
        it is the first of all.
        """
        values = self.column.panel(spells, len(spells.prices) - len(latest))
        return np.asarray(self.feature.compared(values, latest))


def with_peers(histories: Hashes, prices: Prices) -> Hashes:
    """Mix into ticker x time hashes all that a comparison on that date reads of other tickers."""
    closing_hours = [prices.listing(ticker).closes_utc for ticker in prices.tickers]
    hashes = mix(histories.copy(), np.array(closing_hours, float)[:, None], _groups(prices))
    eligibility = Eligibility(prices)
    counts = (eligibility.has_bar & eligibility.member).T
    of_date = (hashes * counts).sum(axis=0)
    of_date_before = np.r_[np.uint64(0), of_date[:-1]]
    return hashes + mix(of_date, 0) + mix(of_date_before, 1)


def _groups(prices: Prices) -> Floats | None:
    """Ticker x time: a number for each group's name, which a new group does not move."""
    if prices.groups is None:
        return None
    numbers = np.array([*(zlib.crc32(repr(name).encode()) for name in prices.group_names), np.nan])
    return np.asarray(numbers[np.nan_to_num(prices.groups.to_numpy().T, nan=-1).astype(int)])
