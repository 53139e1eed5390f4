"""Giving a study's prices their exchange rates and rates of interest."""

import tempfile
from datetime import timedelta
from pathlib import Path
from typing import Any

from quantbag import market, timing
from quantbag.market import Prices
from quantbag.market.currencies import with_exchange_rates, with_interest
from quantbag.market.point_in_time.source import Source
from quantbag.market.yahoo.fetch import SOURCE
from quantbag.study.spec import Spec


def converted(spec: Spec, prices: Prices, traded: list[str], root: Path | None) -> Prices:
    """Ready the prices for the study's account. Yahoo's prices get Yahoo's rates by default."""

    def download(pairs: list[str]) -> Prices:
        start = prices.index[0].date() - timedelta(days=timing.LONGEST_HOLIDAY.days)
        with tempfile.TemporaryDirectory() as scratch:
            return market.download(pairs, start, spec.end, workspace=root or scratch)

    from_yahoo = spec.fx == "yahoo" or (spec.fx is None and prices.source == SOURCE)
    prices = with_exchange_rates(
        prices,
        spec.currency,
        None if from_yahoo else _table(spec.fx),
        traded=traded,
        download=download if from_yahoo else None,
    )
    return with_interest(prices, _table(spec.interest_rates))


def _table(setting: Source | str | None) -> Any:
    if not isinstance(setting, Source):
        return setting
    return setting.given() if callable(setting.given) else setting.given
