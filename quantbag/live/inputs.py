"""Whether a study's tables, members, rates and outside forecasts are still growing.

Each is judged by its own past: it has stopped once it has been silent for clearly longer than it
lately ever was.
"""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantbag.errors import TryAgainError
from quantbag.market import MarketData, Prices
from quantbag.market.point_in_time.join import Joined
from quantbag.market.point_in_time.rates import PLACE, Rates
from quantbag.market.point_in_time.rows import read_rows
from quantbag.study import blending
from quantbag.study.spec import Spec
from quantbag.timing import Bools
from quantbag.words import listed

STALE = "STALE DATA"
RECENT_GAPS = 250
FEW_GAPS = 10
"""With fewer, the longest says little, and the allowance is doubled."""
MANY_GAPS = 100
"""With so many, a gap that came only once was an outage, and does not count."""
SLOW_DELAY = 10
"""Rates and members are published up to this many bars late, and a few days change them little."""
log = logging.getLogger(__name__)


class _Input(NamedTuple):
    name: str
    grew: Bools
    """Whether each bar brought a new row."""
    least_wait: int = 0


def refuse_stopped_inputs(spec: Spec, market: MarketData) -> None:
    """A signal from a dead input would be published for good, and look like any other."""
    prices = market.traded
    _refuse_ended_members(market)
    inputs = [*_tables(market), *_members(market), *_rates(spec, prices), *_forecasts(spec, market)]
    stopped = [
        f"{name} has had no new row since {prices.stamp(prices.index[grew][-1])}"
        for name, grew, least_wait in inputs
        if _has_stopped(grew, least_wait)
    ]
    if stopped:
        raise TryAgainError(
            f"{STALE}. {'. '.join(stopped)}. The prices reach {prices.stamp(prices.index[-1])}. "
            "Nothing was published. Refresh the data and try again; if a table's last row still "
            "holds, say for how long with its max_age."
        )


def _has_stopped(grew: Bools, least_wait: int = 0) -> bool:
    rows = np.flatnonzero(grew)
    gaps = np.diff(rows)[-RECENT_GAPS:]
    if len(gaps) < 2:  # It is a constant, and was never meant to grow.
        return False
    longest = np.sort(gaps)[-2 if len(gaps) >= MANY_GAPS else -1]
    allowance = longest * (1.5 if len(gaps) >= FEW_GAPS else 3) + 1
    return bool(len(grew) - 1 - rows[-1] > max(allowance, least_wait))


def _arrivals(joined: Joined, column: str, prices: Prices) -> tuple[Bools, bool]:
    """Find the bars that brought a column a newer value, and whether the last bar still has one."""
    ages = joined.ages(column).min(axis=1)
    days = (ages.index - ages.index[0]) / pd.Timedelta(days=1)
    newest = (days - ages).round(4).cummax().ffill().reindex(prices.index)
    grew = newest > newest.shift().fillna(-np.inf)
    return grew.to_numpy(), bool(ages.notna().iloc[-1])


def _tables(market: MarketData) -> Iterator[_Input]:
    for joined in market.outside.joined:
        columns = {name: _arrivals(joined, name, market.traded) for name in joined.rows.cells}
        if joined.table.max_age is not None and any(holds for _, holds in columns.values()):
            continue  # The user has said that its values last this long.
        grew = np.any([grew for grew, _ in columns.values()], axis=0)
        ended = [name for name, (own_rows, _) in columns.items() if _has_stopped(own_rows)]
        if ended and not _has_stopped(grew):
            log.warning("%s still grows, but not its %s.", joined.rows.place, listed(ended))
        yield _Input(joined.rows.place, grew)


def _members(market: MarketData) -> Iterator[_Input]:
    """Only lists that come at even intervals can be overdue. Others come when members change."""
    membership = market.outside.membership
    if membership is None or membership.renewed_on is None:
        return
    bars = market.loaded.index
    rows = membership.renewed_on[membership.renewed_on > 0]
    gaps = np.diff(rows)[-2 * FEW_GAPS :]
    if len(gaps) < 2:
        return
    usual = np.median(gaps)
    if np.mean(np.abs(gaps - usual) <= 0.2 * usual + 1) >= 0.9:
        grew = np.isin(market.traded.index, bars[np.minimum(rows, len(bars) - 1)])
        yield _Input("The universe", grew, SLOW_DELAY)


def _refuse_ended_members(market: MarketData) -> None:
    """Some vendors end every present member's spell on the day of the export."""
    membership = market.outside.membership
    if membership is None or membership.n_listed is None or membership.n_listed[-1]:
        return
    rows = np.flatnonzero(membership.n_listed)
    was_never_empty = len(rows) == rows[-1] - rows[0] + 1
    if was_never_empty and membership.n_listed[rows[-1]] > 1:
        prices = market.loaded
        last = prices.stamp(prices.index[rows[-1]])
        raise TryAgainError(
            f"{STALE}. Every member leaves the universe after {last}, so all would be sold. "
            "Nothing was published. Refresh the list and try again, or leave the end of each "
            "present member empty."
        )


def _rates(spec: Spec, prices: Prices) -> Iterator[_Input]:
    rates = spec.costs.risk_free
    if not isinstance(rates, Rates):
        return
    joined = Joined(rates, read_rows(rates, [], PLACE), prices.select(prices.tickers[:1]))
    grew, holds = _arrivals(joined, next(iter(joined.rows.cells)), prices)
    if not (holds and rates.max_age not in (None, "100 years")):
        yield _Input(PLACE, grew, SLOW_DELAY)


def _forecasts(spec: Spec, market: MarketData) -> Iterator[_Input]:
    prices = market.traded
    for model in filter(None, [*spec.models, spec.volatility_model]):
        if model.traits.is_data:
            has_value = model.kind.values(market).notna().any(axis=1)
            yield _Input(f"The table of forecasts {model.name!r}", has_value.to_numpy())
        elif model.blends:
            for member in blending.other_studies(spec, model):
                has_value = member.panel("predictions", "forecast", prices).notna().any(axis=1)
                grew = has_value.reindex(prices.index, fill_value=False).to_numpy(bool)
                yield _Input(f"The result of {member.result.name}", grew)
