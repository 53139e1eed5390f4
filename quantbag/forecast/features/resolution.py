"""From prices to named feature frames, each time x ticker and known at the close of its row."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, field_validator, model_validator

from quantbag import timing
from quantbag.forecast.features.indicators import (
    INDICATORS,
    OF_A_WINDOW,
    OF_ONE_BAR,
    STANDARD,
    STANDARD_WINDOWS,
    calendar,
)
from quantbag.forecast.features.spells import Spell, Spells
from quantbag.market import Prices, Table
from quantbag.market.own_function import checked_frames, for_all
from quantbag.market.point_in_time.groups import Statistic, across_tickers
from quantbag.market.point_in_time.known import Outside
from quantbag.market.point_in_time.source import SOURCE_KEYS
from quantbag.market.untraded import with_untraded_apart
from quantbag.settings import BarCount, Importable, Settings, as_list, plain, unknown

KINDS = (*INDICATORS, STANDARD, "calendar")


class Column(NamedTuple):
    """A built-in feature at one length."""

    kind: str
    length: int

    @property
    def name(self) -> str:
        return f"{self.kind}_{self.length}"

    def of(self, spell: Spell) -> timing.Floats:
        return INDICATORS[self.kind].compute(spell, self.length)

    def panel(self, spells: Spells, first_row: int = 0) -> pd.DataFrame:
        """Time x ticker, from this row of the calendar on."""
        close = spells.prices.close.iloc[first_row:]
        values = np.full(close.shape[::-1], np.nan)
        with np.errstate(all="ignore"):
            for bars in spells.since(range(len(values)), first_row, self.length):
                is_wanted = bars.rows >= first_row
                columns, rows = bars.cells(is_wanted)
                values[columns, rows - first_row] = self.of(bars)[is_wanted]
        return pd.DataFrame(values.T, close.index, close.columns, copy=False)


class Feature(Settings):
    """A built-in feature over several windows, a user's function or a table.

    Any of them alone is short for it.
    """

    kind: str | None = None
    """The name of a built-in feature."""
    function: Importable | None = None
    """Takes ``Prices``; returns a time x ticker frame, a series that all tickers share, or a dict
    of these.
    """
    windows: Annotated[tuple[BarCount, ...], BeforeValidator(as_list)] = ()
    """Lengths or lags in bars; one column each."""
    ticker: str | None = None
    """Compute it on this other series, such as an index, and give it to every ticker."""
    rank: bool = False
    """Replace each value by its rank among that date's members, from 0 to 1."""
    group: Statistic | None = None
    """Replace each value by this figure of the members of the ticker's group."""
    table: Annotated[Table | None, BeforeValidator(Table.of)] = None
    """Each of its columns is a feature."""

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, given: Any) -> Any:
        if isinstance(given, str):
            return {"function": given} if ":" in given else _named(given)
        if isinstance(given, pd.DataFrame | pd.Series):
            raise ValueError(
                "a frame must say when its rows were known: qb.Table(frame, known_at=...) or "
                "lag=..."
            )
        if isinstance(given, Mapping):
            keys = {plain(key): value for key, value in given.items()}
            if all(isinstance(keys.get(key), Mapping | Table | None) for key in SOURCE_KEYS):
                return given
            given = Table.of(given)
        if isinstance(given, Table):
            return {"table": given, "rank": given.rank, "group": given.group}
        return {"function": given} if callable(given) else given

    @field_validator("kind")
    @classmethod
    def _built_in(cls, kind: str | None) -> str | None:
        known = kind and plain(kind)
        if known == "standard":
            return STANDARD
        if kind is not None and known not in KINDS:
            raise ValueError(
                unknown("feature", kind, KINDS) + " Your own is written 'module:function'."
            )
        return known

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if [self.kind, self.function, self.table].count(None) != 2:
            raise ValueError("give either kind or function, or a table.")
        if self.rank and self.group:
            raise ValueError(
                'rank compares all members. For the rank within a group, give only group = "rank".'
            )
        if not self.columns and (self.windows or self.ticker):
            raise ValueError(
                "windows and ticker do not apply to the calendar or to your own function. Remove "
                "them."
            )
        if (self.rank or self.group) and (self.ticker or self.kind == "calendar"):
            raise ValueError(
                "a feature that is the same for every ticker has no rank. Remove rank."
            )
        return self

    @property
    def columns(self) -> list[Column]:
        """Empty unless it is computed from a ticker's own bars."""
        if self.kind == STANDARD:
            rolled = [
                Column(kind, n) for kind in OF_A_WINDOW for n in self.windows or STANDARD_WINDOWS
            ]
            return [*(Column(kind, 1) for kind in OF_ONE_BAR), *rolled]
        if self.kind is None or self.kind not in INDICATORS:
            return []
        return [Column(self.kind, n) for n in self.windows or INDICATORS[self.kind].windows]

    @property
    def prefix(self) -> str:
        """What the names of its columns begin with if it compares tickers, or else nothing."""
        if self.group:
            return f"group_{self.group}_"
        return "rank_" if self.rank else ""

    def compared(self, values: pd.DataFrame, prices: Prices) -> pd.DataFrame:
        """Take its ``rank`` or ``group`` of time x ticker values, if it has either."""
        if not self.prefix:
            return values
        return across_tickers(values, prices, self.group or "rank", by_group=bool(self.group))


def _named(name: str) -> dict[str, Any]:
    """Read a kind, or one of its columns as a screen names it: ``return_20``."""
    kind, _, window = plain(name).rpartition("_")
    if kind in INDICATORS and window.isdecimal():
        return {"kind": kind, "windows": int(window)}
    return {"kind": name}


def warm_up(features: Sequence[Feature]) -> int:
    """How many of its own bars a ticker needs before its built-in features all have a value."""
    return max(
        (column.length for feature in features if not feature.ticker for column in feature.columns),
        default=0,
    )


def feature_columns(
    features: Sequence[Feature], traded: Prices, loaded: Prices, outside: Outside | None = None
) -> Iterator[tuple[str, Column | pd.DataFrame]]:
    """Every column of ``features`` for the ``traded`` tickers; ``loaded`` also has the series that
    are only read.

    One that needs only a ticker's own bars is left as a ``Column``, to be computed when that
    ticker's turn comes.
    """
    for feature in features:
        reads_other_tickers = feature.ticker or feature.rank or feature.group
        if feature.columns and not reads_other_tickers:
            yield from ((column.name, column) for column in feature.columns)
            continue
        if feature.table and outside:
            frames = outside.features(feature.table, loaded)
        else:
            frames = _frames(feature, traded, loaded)
        for name, frame in frames:
            frame = frame.reindex_like(traded.close).where(traded.close.notna())
            yield feature.prefix + name, feature.compared(frame, traded)


def _frames(feature: Feature, traded: Prices, loaded: Prices) -> Iterator[tuple[str, pd.DataFrame]]:
    if feature.function:
        handed = with_untraded_apart(loaded, traded.tickers)
        yield from checked_frames("feature", feature.function, handed, hold=True).items()
    elif feature.ticker:
        other = loaded.find(feature.ticker)
        spells = Spells(loaded.select([other]))
        for column in feature.columns:
            yield (
                f"{other}_{column.name}",
                _as_last_seen(column.panel(spells)[other], other, traded.index, loaded),
            )
    elif feature.columns:
        spells = Spells(traded)
        yield from ((column.name, column.panel(spells)) for column in feature.columns)
    else:
        for name, values in calendar(traded.index).items():
            yield name, for_all(pd.Series(values, index=traded.index), traded.tickers)


def _as_last_seen(
    series: pd.Series, ticker: str, index: pd.DatetimeIndex, loaded: Prices
) -> pd.DataFrame:
    """The latest value of another series that each ticker could have seen at its own close."""
    frame = pd.DataFrame(np.nan, index=index, columns=loaded.tickers)
    for together, hidden in loaded.closing_groups():
        asked = index - pd.Timedelta(microseconds=int(hidden[loaded.tickers.index(ticker)]))
        seen = series.reindex(
            asked, method="ffill", tolerance=timing.WRITE_OFF + pd.Timedelta(days=1)
        )
        frame.loc[:, together] = seen.to_numpy()[:, None].repeat(together.sum(), axis=1)
    return frame
