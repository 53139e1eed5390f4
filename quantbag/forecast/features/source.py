"""``FeatureSource``: computes the rows of a study's features, or says what they are made from.

Built-in features go straight from each ticker's bars to its rows.
"""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from quantbag.errors import StudyError
from quantbag.forecast.features.compared import Compared, with_peers
from quantbag.forecast.features.hashing import Hashes, mix
from quantbag.forecast.features.matrix import Singles
from quantbag.forecast.features.panels import Panels
from quantbag.forecast.features.resolution import Column
from quantbag.forecast.features.spells import Spell, Spells
from quantbag.jit import kernel
from quantbag.market import Prices
from quantbag.timing import Bools, Ints

Named = tuple[str, Any, bool]
"""A feature's name; its ``Column``, ``Compared`` or time x ticker array; if it may be empty."""
log = logging.getLogger(__name__)


class FeatureSource:
    """A study's features in the ``usable`` cells. Any files go in ``folder``."""

    def __init__(
        self, columns: Iterable[Named], usable: Bools, prices: Prices, folder: Path
    ) -> None:
        self.usable = usable
        self._by_ticker = np.ascontiguousarray(usable.T)
        self._spells = Spells(prices)
        self._folder = folder
        self._own: dict[str, Column] = {}
        self._compared: dict[str, Compared] = {}
        self.given = Panels(self._by_ticker, folder)
        """The features that came as panels."""
        self._given_hashes = np.zeros(np.count_nonzero(usable), np.uint64)
        self._optional: dict[str, bool] = {}
        for name, column, optional in columns:
            while name in self._optional:
                name += "'"
            self._optional[name] = optional
            if isinstance(column, Column):
                self._own[name] = column
            elif isinstance(column, Compared):
                self._compared[name] = column
            else:
                mix(self._given_hashes, len(self._optional), self.given.add(name, column))
        self.names = tuple(self._optional)
        self._empty = set(self.names)
        """The features that have had no value so far."""

    def hashes(self) -> Hashes:
        """For each row, a hash of all that its features are made from."""
        columns = [*self._own.values(), *(compared.column for compared in self._compared.values())]
        hashes = self._spells.history_hashes(column.of for column in columns)
        if self._compared:
            hashes = with_peers(hashes, self._spells.prices)
        if len(columns) < len(self.names):
            hashes[self._by_ticker] += self._given_hashes
        return hashes.T[self.usable]

    def comparisons(self, first_row: int) -> Panels:
        """Compute the features that need all the tickers at once, from this row on."""
        kept = self._by_ticker.copy()
        kept[:, :first_row] = False
        panels = Panels(kept, self._folder)
        if self._compared:
            start = max(first_row - 1, 0)
            latest = self._spells.prices.map(lambda frame: frame.iloc[start:])
            panel = np.empty(kept.shape).T
            for name, compared in self._compared.items():
                panel[start:] = compared.panel(self._spells, latest)
                panels.add(name, panel)
        return panels

    def rows(self, tickers: slice, first_row: int, comparisons: Panels) -> Singles:
        """Compute some tickers' rows, from this row of the calendar on."""
        wanted = self.usable[first_row:, tickers]
        places = np.asfortranarray(wanted.cumsum(dtype=np.int64).reshape(wanted.shape)) - 1
        out = np.empty((np.count_nonzero(wanted), len(self.names)), np.float32)
        look_back = max((column.length for column in self._own.values()), default=0)
        for bars in self._spells.since(range(tickers.start, tickers.stop), first_row, look_back):
            is_wanted = self._by_ticker[bars.column, bars.rows] & (bars.rows >= first_row)
            if is_wanted.any():
                columns, rows = bars.cells(is_wanted)
                values = self._values(bars, is_wanted, comparisons)
                _place(values, places[rows - first_row, columns - tickers.start], out)
        return out

    def _values(self, bars: Spell, is_wanted: Bools, comparisons: Panels) -> Singles:
        """Feature x bar, for the wanted bars of a spell."""
        n_bars = int(is_wanted.sum())
        picks = slice(-n_bars, None) if is_wanted[-n_bars:].all() else is_wanted
        runs = {panels: panels.runs(*bars.cells(is_wanted)) for panels in (self.given, comparisons)}
        values = np.empty((len(self.names), n_bars), np.float32)
        with np.errstate(all="ignore"):
            for line, name in zip(values, self.names, strict=True):
                if name in self._own:
                    line[:] = self._own[name].of(bars)[picks]
                else:
                    panels = self.given if name in self.given else comparisons
                    line[:] = panels.read(name, runs[panels])
                if name in self._empty and np.isfinite(line).any():
                    self._empty.remove(name)
        return values

    def lacks_values(self) -> bool:
        """Whether a feature that must have values has had none so far."""
        return not all(self._optional[name] for name in self._empty)

    def check_for_values(self) -> None:
        """A standard set may have empty columns, as on prices with no volume.

        Any other is a mistake.
        """
        empty = [name for name in self.names if name in self._empty]
        for name in empty:
            if not self._optional[name]:
                raise StudyError(
                    f"The feature {name!r} has no value on any bar of {self._spells.prices!r}. "
                    "Check that the prices have the columns that it reads, such as volume, or "
                    "the dates and max_age of its table; or remove it."
                )
        if empty:
            log.warning(
                "%d of the standard features, such as %s, have no value: the prices lack opens, "
                "highs, lows or volume.",
                len(empty),
                empty[0],
            )


@kernel
def _place(values: Singles, rows: Ints, out: Singles) -> None:
    """Copy feature x bar into these rows of ``out``, with NaN for what is infinite."""
    for bar in range(len(rows)):
        row = out[rows[bar]]
        for feature in range(len(values)):
            value = values[feature, bar]
            row[feature] = value if np.isfinite(value) else np.float32(np.nan)
