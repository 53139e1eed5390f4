"""The check that a user's function does not see ahead: its past values must survive any change to later prices."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd

from quantbag.errors import LookAheadError
from quantbag.market import Prices

CUTS = 8
Compute = Callable[[Prices], Mapping[str, pd.DataFrame]]


def check_causal(what: str, compute: Compute, prices: Prices, whole: Mapping[str, pd.DataFrame]) -> None:
    """Recompute on prices cut at several dates, and refuse if any value up to a cut is not as in ``whole``."""
    for last, altered in _altered_futures(prices):
        part = compute(altered)
        differing = [_first_difference(frame.loc[:last], part.get(name)) for name, frame in whole.items()]
        if times := [time for time in differing if time is not None]:
            raise LookAheadError(
                f"{what} sees ahead: its value on {prices.stamp(min(times))} changes when the prices after "
                f"{prices.stamp(last)} are cut or changed. Use only bars up to each date: no shift(-1), centred "
                "window, back-fill, statistic of the whole sample or unseeded randomness."
            )


def _altered_futures(prices: Prices) -> Iterator[tuple[pd.Timestamp, Prices]]:
    """Cuts, then a boom and a crash: a rare flag such as "tomorrow rises 5%" is false at most cuts either way."""
    shares = np.sqrt(np.linspace(0.05, 0.95, CUTS))
    cuts = np.unique((shares * (len(prices) - 1)).astype(int))
    for cut in cuts:
        yield prices.index[cut], prices.head(cut + 1)
    later = np.arange(len(prices)) > cuts[0]
    for factor in (3.0, 1 / 3):
        scale = np.where(later, factor, 1.0)
        yield prices.index[cuts[0]], prices.map(lambda frame: frame.mul(scale, axis=0))  # noqa: B023


def _first_difference(whole: pd.DataFrame, part: pd.DataFrame | None) -> pd.Timestamp | None:
    ours = whole.to_numpy()
    theirs = np.nan if part is None else part.reindex_like(whole).to_numpy()
    differs = ~np.isclose(ours, theirs, rtol=1e-9, atol=1e-14, equal_nan=True).all(axis=1)
    return whole.index[differs.argmax()] if differs.any() else None
