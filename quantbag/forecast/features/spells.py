"""``Spell``: one ticker's own bars between two breaks, as the built-in features read them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from quantbag.forecast.features import rolling
from quantbag.forecast.features.hashing import Hashes, mix
from quantbag.market import Eligibility, Prices
from quantbag.market.derived import derived
from quantbag.market.futures.carry import known_carry
from quantbag.timing import Bools, Floats, Ints

MOST_WHOLE_BARS = 160_000
MOST_TAIL_BARS = 8000
"""Spells join one ``Tails`` until they have this many bars in all, or in their tails."""


class Spell:
    """Its series are read or worked out when first asked for, and once for all the features."""

    def __init__(self, fields: "_Fields", column: int | Ints, rows: Ints) -> None:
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

    def cells(self, bars: Bools) -> tuple[Ints, Ints]:
        """The column and the row of each of the flagged bars."""
        return np.broadcast_to(self.column, len(bars))[bars], self.rows[bars]

    def __getattr__(self, name: str) -> Floats:
        """A field of the prices, or a row of ``_DERIVED``."""
        derive = _DERIVED.get(name)
        values: Floats = derive(self) if derive else self._fields[name][:, self.column][self.rows]
        setattr(self, name, values)
        return values


class Tails(Spell):
    """The bars of several spells from ``first_row`` on, laid end to end to be computed at once.

    Each is led by its ``look_back`` bars before, so that no window reaches another ticker's. From
    ``first_row`` on, a feature has the very bits that it has on the whole spell. For that the
    running averages, whose rounding carries over from bar to bar, start from the whole's.
    """

    def __init__(self, wholes: Sequence[Spell], first_row: int, look_back: int) -> None:
        self._wholes = wholes
        self._n_earlier = [int(whole.rows.searchsorted(first_row)) for whole in wholes]
        self._starts = [n_earlier - look_back for n_earlier in self._n_earlier]
        lengths = np.array([len(whole.rows) for whole in wholes]) - self._starts
        self._first_bars = lengths.cumsum() - lengths + look_back
        self._earlier: dict[str, Floats] = {}
        columns = np.repeat([whole.column for whole in wholes], lengths)
        super().__init__(wholes[0]._fields, columns, self._joined(lambda whole: whole.rows))

    def mean(self, series: str, n: int, least: int | None = None) -> Floats:
        key = (rolling.mean, series, n, least or n)
        if key not in self._found:
            sums = rolling.running_sums(self._side_by_side(series), n)
            values = getattr(self, series)
            self._found[key] = rolling.resumed_mean(values, n, least or n, self._first_bars, sums)
        return self._found[key]

    def smoothed(self, series: str, n: int) -> Floats:
        return self._joined(lambda whole: whole.smoothed(series, n))

    def __getattr__(self, name: str) -> Floats:
        values: Floats = self._joined(lambda whole: getattr(whole, name))
        setattr(self, name, values)
        return values

    def _joined(self, read: Callable[[Spell], NDArray[Any]]) -> NDArray[Any]:
        pairs = zip(self._wholes, self._starts, strict=True)
        return np.concatenate([read(whole)[start:] for whole, start in pairs])

    def _side_by_side(self, series: str) -> Floats:
        """Bar x spell: a series before ``first_row``. NaN leads the shorter ones."""
        if series not in self._earlier:
            columns = np.full((max(self._n_earlier), len(self._wholes)), np.nan)
            for column, whole, n_bars in zip(columns.T, self._wholes, self._n_earlier, strict=True):
                column[-n_bars:] = getattr(whole, series)[:n_bars]
            self._earlier[series] = columns
        return self._earlier[series]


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

    def since(self, columns: Iterable[int], first_row: int, look_back: int) -> Iterator[Spell]:
        """The bars that windows of ``look_back`` need for their values from ``first_row`` on."""
        waiting: list[Spell] = []
        n_whole = n_tail = 0
        for spell in self.of(columns):
            n_earlier = int(spell.rows.searchsorted(first_row))
            if n_earlier == len(spell.rows):
                continue
            if n_earlier <= look_back:
                yield spell
                continue
            waiting.append(spell)
            n_whole += len(spell.rows)
            n_tail += len(spell.rows) - n_earlier + look_back
            if n_whole >= MOST_WHOLE_BARS or n_tail >= MOST_TAIL_BARS:
                yield Tails(waiting, first_row, look_back)
                waiting = []
                n_whole = n_tail = 0
        if waiting:
            yield Tails(waiting, first_row, look_back)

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
def _closes_by_spell(prices: Prices) -> list[tuple[int | Ints, Ints, Floats]]:
    """Each spell's column, rows and closes."""
    spells = Spells(prices).of(range(prices.close.shape[1]))
    return [(spell.column, spell.rows, spell.close) for spell in spells]


def of_closes(prices: Prices, compute: Callable[[Floats], Floats]) -> pd.DataFrame:
    """Time x ticker: ``compute`` on each ticker's own closes, started afresh after each break."""
    by_ticker = np.full(prices.close.shape[::-1], np.nan)
    for column, rows, closes in _closes_by_spell(prices):
        by_ticker[column][rows] = compute(closes)
    return pd.DataFrame(by_ticker.T, prices.index, prices.close.columns, copy=False)
