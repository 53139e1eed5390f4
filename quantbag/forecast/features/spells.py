"""``Spell``: one ticker's own bars between two breaks, as the built-in features read them."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from quantbag.forecast.features import rolling
from quantbag.forecast.features.hashing import Hashes, mix
from quantbag.market import Eligibility, Prices
from quantbag.market.derived import derived
from quantbag.market.futures.carry import known_carry
from quantbag.timing import Floats, Ints


class Spell:
    """Its series are read or worked out when first asked for, and once for all the features."""

    def __init__(self, fields: "_Fields", column: int, rows: Ints) -> None:
        self.column = column
        self.rows = rows
        self._fields = fields
        self._found: dict[tuple[Any, ...], Floats] = {}

    def over(self, statistic: Callable[..., Floats], *arguments: Any) -> Floats:
        """A statistic of ``rolling``, with each series given by its name."""
        key = (statistic, *arguments)
        if key not in self._found:
            self._found[key] = statistic(
                *(getattr(self, it) if isinstance(it, str) else it for it in arguments)
            )
        return self._found[key]

    def mean(self, series: str, n: int, least: int | None = None) -> Floats:
        """The mean of the last ``n`` values, where they all exist or ``least`` of them do."""
        return self.over(rolling.mean, series, n, least or n)

    def smoothed(self, series: str, n: int) -> Floats:
        """Wilder's average of a series of changes, started from their plain mean."""
        changes = getattr(self, series)
        start = rolling.mean(changes[: n + 1], n, n)[-1]
        return rolling.smoothed(changes, n, start, n)

    def since(self, first_row: int, look_back: int) -> "Spell":
        """The bars that a window of ``look_back`` needs for its values from ``first_row`` on."""
        first = int(self.rows.searchsorted(first_row)) - look_back if first_row else 0
        return Tail(self, first) if first > 0 else self

    def __getattr__(self, name: str) -> Floats:
        """A field of the prices, or a row of ``_DERIVED``."""
        derive = _DERIVED.get(name)
        values: Floats = derive(self) if derive else self._fields[name][:, self.column][self.rows]
        setattr(self, name, values)
        return values


class Tail(Spell):
    """The end of a spell, from its bar number ``first``.

    Once a feature's window is full, it has the very bits that it has on the whole spell. For that
    the running averages, whose rounding carries over from bar to bar, are taken on the whole.
    """

    def __init__(self, whole: Spell, first: int) -> None:
        super().__init__(whole._fields, whole.column, whole.rows[first:])
        self._whole = whole
        self._first = first

    def mean(self, series: str, n: int, least: int | None = None) -> Floats:
        return self._whole.mean(series, n, least)[self._first :]

    def smoothed(self, series: str, n: int) -> Floats:
        return self._whole.smoothed(series, n)[self._first :]

    def __getattr__(self, name: str) -> Floats:
        values: Floats = getattr(self._whole, name)[self._first :]
        setattr(self, name, values)
        return values


def change(x: Floats, n: int = 1) -> Floats:
    return x / rolling.shifted(x, n) - 1


_DERIVED: dict[str, Callable[[Spell], Floats]] = {
    "time": lambda bars: np.arange(len(bars.rows), dtype=float),
    "returns": lambda bars: change(bars.close),
    "squared_returns": lambda bars: bars.returns**2,
    "step": lambda bars: bars.close - rolling.shifted(bars.close, 1),
    "move": lambda bars: np.abs(bars.step),
    "rise": lambda bars: np.maximum(bars.step, 0),
    "rose": lambda bars: np.sign(bars.rise),
    "fell": lambda bars: np.sign(bars.move - bars.rise),
    "height": lambda bars: bars.high - bars.low,
    "range": lambda bars: bars.height / bars.close,
    "minus_low": lambda bars: -bars.low,
    "traded": lambda bars: np.where(
        bars.volume > 0, bars.volume, np.nan
    ),  # Vendors write 0 where they have none.
    "traded_before": lambda bars: rolling.shifted(bars.traded, 1),
    "volume_change": lambda bars: change(bars.traded),
    "log_volume": lambda bars: np.log(bars.traded),
    "log_volume_change": lambda bars: np.log(bars.volume_change + 2),
    "volume_move": lambda bars: np.abs(bars.traded - bars.traded_before),
    "volume_rise": lambda bars: np.maximum(bars.traded - bars.traded_before, 0),
    "weighted_move": lambda bars: np.abs(bars.returns) * bars.traded,
}


class _Fields(dict[str, Floats]):
    """The prices' fields as time x ticker arrays, each made when it is first read."""

    def __init__(self, prices: Prices) -> None:
        self._prices = prices

    def __missing__(self, name: str) -> Floats:
        frame = known_carry(self._prices) if name == "carry" else getattr(self._prices, name)
        self[name] = frame.to_numpy(float)
        return self[name]


class Spells:
    """All the spells of a panel."""

    def __init__(self, prices: Prices) -> None:
        self.prices = prices
        self._eligibility = Eligibility(prices)
        self._fields = _Fields(prices)

    def of(self, columns: Iterable[int]) -> Iterator[Spell]:
        """Those of some tickers, in order."""
        for column in columns:
            rows = np.flatnonzero(self._eligibility.has_bar[:, column])
            breaks = np.flatnonzero(self._eligibility.resumed[:, column][rows])
            for first, end in pairwise([0, *breaks, len(rows)] if len(rows) else []):
                yield Spell(self._fields, column, rows[first:end])

    def history_hashes(self, readers: Iterable[Callable[[Spell], Floats]]) -> Hashes:
        """Ticker x time: a hash of all that the ``readers`` can have read up to each bar."""
        fields = _Fields(self.prices)
        first_bar = Spell(fields, 0, np.zeros(1, np.int64))
        with np.errstate(all="ignore"):
            for read in readers:
                read(first_bar)  # Now ``fields`` has just those that are read.
        has_bar = self._eligibility.has_bar.T
        hashes = np.zeros(has_bar.shape, np.uint64)
        mix(hashes, has_bar.cumsum(axis=1), self._eligibility.resumed.T)
        mix(hashes, *(fields[name].T for name in sorted(fields)))
        hashes *= has_bar
        return hashes.cumsum(axis=1, out=hashes)


@derived
def _closes_by_spell(prices: Prices) -> list[tuple[int, Ints, Floats]]:
    """Each spell's column, rows and closes."""
    spells = Spells(prices).of(range(prices.close.shape[1]))
    return [(spell.column, spell.rows, spell.close) for spell in spells]


def of_closes(prices: Prices, compute: Callable[[Floats], Floats]) -> pd.DataFrame:
    """Time x ticker: ``compute`` on each ticker's own closes, started afresh after each break."""
    by_ticker = np.full(prices.close.shape[::-1], np.nan)
    for column, rows, closes in _closes_by_spell(prices):
        by_ticker[column][rows] = compute(closes)
    return pd.DataFrame(by_ticker.T, prices.index, prices.close.columns, copy=False)
