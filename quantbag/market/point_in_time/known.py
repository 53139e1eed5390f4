"""``Outside``: a study's tables, universe and groups, joined to its prices."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import DataError
from quantbag.market import symptoms
from quantbag.market.columns import Columns
from quantbag.market.eligibility import Eligibility
from quantbag.market.point_in_time.groups import Grouping, Groups, find_groups
from quantbag.market.point_in_time.join import Joined
from quantbag.market.point_in_time.rows import read_rows
from quantbag.market.point_in_time.table import Table
from quantbag.market.point_in_time.universe import Membership, Universe, find_members
from quantbag.market.prices import Prices
from quantbag.words import listed

COVERAGE_COLUMNS = ("table", "column", "coverage", "n_tickers", "median_age_days", "max_age_days")
UNMATCHED_COLUMNS = ("table", "ticker", "rows")
LARGE_PANEL = 20
LEAST_TICKER_YEARS = 100
"""A few per cent of listed companies go each year, so among this many, over this long, some should
have.
"""


@dataclass(frozen=True, eq=False)
class Outside:
    joined: Sequence[Joined] = ()
    columns: Mapping[str, tuple[Joined, str]] = field(default_factory=dict)
    """For each name in ``Prices.tables``, its table and its name there."""
    membership: Membership | None = None
    grouping: Grouping | None = None

    def features(self, table: Table, prices: Prices) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield a table's columns as numbers, without its identifiers and constant codes.

        They are read through ``prices``, which may have been cut or shuffled.
        """
        for name, (joined, column) in self.columns.items():
            is_left_out = column in joined.rows.codes and not table.keep_codes
            if joined.table != table.data or is_left_out:
                continue
            frame = prices.tables[name]
            if not joined.is_text(column):
                yield name, frame
                continue
            texts = pd.Index(joined.texts(column), dtype=object)
            cells = pd.Index(frame.to_numpy(object).ravel(), dtype=object)
            codes = texts.get_indexer(cells).reshape(frame.shape)
            frame = pd.DataFrame(np.where(codes < 0, np.nan, codes), frame.index, frame.columns)
            marked = (table.categories or {}).get(column, ())
            for text, code in zip(marked, texts.get_indexer(marked), strict=True):
                yield f"{name}_{text}", (frame == code).astype(float).where(frame.notna())
            if not marked:
                yield name, frame

    @property
    def notes(self) -> list[str]:
        notes = [note for joined in self.joined for note in joined.notes]
        for joined in self.joined:
            unmatched = list(joined.rows.unmatched)
            if unmatched:
                notes.append(
                    f"{joined.rows.place} has {len(unmatched):,} tickers with no prices: "
                    f"{listed(unmatched)}."
                )
        return [*notes, *(self.membership.notes if self.membership else ())]

    def coverage(self, traded: Prices) -> pd.DataFrame:
        """Tabulate for each column the share of members' bars with a value, and its age."""
        counted = Eligibility(traded).forecastable()
        rows = []
        for name, (joined, column) in self.columns.items():
            ages = (
                joined.ages(column).reindex(traded.index, columns=traded.close.columns).to_numpy()
            )
            covered = counted & ~np.isnan(ages)
            days = ages[covered] if covered.any() else np.array([np.nan])
            share = covered.sum() / counted.sum()
            n_tickers = covered.any(axis=0).sum()
            rows.append((joined.rows.place, name, share, n_tickers, np.median(days), days.max()))
        return pd.DataFrame(rows, columns=COVERAGE_COLUMNS)

    def unmatched(self) -> pd.DataFrame:
        """Tabulate the tickers with no prices, and their rows or their bars as a member."""
        sources: list[tuple[str, Mapping[str, int]]]
        sources = [(joined.rows.place, joined.rows.unmatched) for joined in self.joined]
        if self.membership:
            sources.append(("The universe", self.membership.unpriced))
        if self.grouping:
            sources.append(("The groups", self.grouping.unmatched))
        rows = [
            (place, ticker, n_rows)
            for place, tickers in sources
            for ticker, n_rows in sorted(tickers.items())
        ]
        return pd.DataFrame(rows, columns=UNMATCHED_COLUMNS)

    def survivorship(self, traded: Prices) -> list[str]:
        """Return a sentence for each sign that the tickers were picked with hindsight."""
        signs = []
        eligibility = Eligibility(traded)
        membership = self.membership
        if membership and membership.unpriced:
            signs.append(
                f"{len(membership.unpriced):,} of the universe's {membership.listed:,} members "
                f"have no prices while they are members ({listed(sorted(membership.unpriced))}), "
                f"and prices cover {membership.priced_share:.0%} of the members' bars. Those "
                "missing are often the ones that failed."
            )
        # Futures and currency pairs do not fail as companies do.
        counted = eligibility.forecastable().any(axis=0) & ~traded.margined
        endings = symptoms.endings(traded)
        n_years = (traded.index[-1] - traded.index[0]) / timing.YEAR
        large = endings.n_tickers >= LARGE_PANEL and endings.ticker_years >= LEAST_TICKER_YEARS
        if (
            large
            and endings.are_rare
            and not (endings.n_ended and membership and membership.listed)
        ):
            some = f"Only {endings.n_ended:,}" if endings.n_ended else "None"
            signs.append(
                f"{some} of the {endings.n_tickers:,} tickers ever "
                f"{'end' if endings.n_ended > 1 else 'ends'}, in {n_years:.0f} years. They seem to "
                "be today's survivors: those that failed or were bought are missing, which "
                "flatters buying what has fallen."
            )
        elif large and self.membership and not self.membership.has_leavers:
            signs.append(
                f"No ticker ever leaves the universe, in {n_years:.0f} years. It seems to "
                "list today's members, which were picked for having done well."
            )
        without = []
        if self.grouping and not self.grouping.dated and traded.groups is not None:
            has_no_group = traded.groups.iloc[-1].isna().to_numpy()
            without = list(traded.close.columns[counted & has_no_group])
        if without:
            signs.append(
                f"{len(without):,} of the {counted.sum():,} tickers have no group "
                f"({listed(without)}). If the groups list only today's members, having one gives "
                "away that a ticker lasted."
            )
        return signs


def with_outside(
    prices: Prices,
    traded: list[str],
    tables: Sequence[Table],
    universe: Universe | None,
    groups: Groups | None,
    sealed_from: str | None = None,
) -> tuple[Prices, Outside]:
    """Return ``prices`` with their tables, members and groups.

    A universe's function can read the other two. Rows dated from ``sealed_from`` are not read.
    """
    joins: list[Joined] = []
    columns: dict[str, tuple[Joined, str]] = {}
    for table in (table.data for table in tables):
        if any(table == other.table for other in joins):
            continue
        place = f"The table {table.name!r}" if table.name else f"Table {len(joins) + 1}"
        joined = Joined(table, read_rows(table, prices.tickers, place, sealed_from), prices)
        joined.check()
        joins.append(joined)
        for column in joined.rows.cells:
            names = (column if n == 1 else f"{column}_{n}" for n in count(1))
            free_name = next(name for name in names if name not in columns)
            columns[free_name] = (joined, column)
    makers = {name: partial(prices.tables.__getitem__, name) for name in prices.tables}
    makers |= {name: partial(Joined.frame, *origin) for name, origin in columns.items()}
    prices = replace(prices, tables=Columns(makers))
    grouping = find_groups(groups, prices, sealed_from) if groups else None
    if grouping:
        if grouping.codes[traded].isna().all(axis=None):
            raise DataError(
                f"No traded ticker has a group on any bar of {prices!r}. Check the groups' "
                "tickers and dates."
            )
        prices = replace(prices, groups=grouping.codes, group_names=grouping.names)
    membership = find_members(universe, prices, traded) if universe else None
    if membership:
        prices = replace(prices, members=membership.members)
    return prices, Outside(joins, columns, membership, grouping)
