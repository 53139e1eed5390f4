"""Giving a study's prices their exchange rates and rates of interest."""

import tempfile
from pathlib import Path
from typing import Any

from quantbag.market import Prices
from quantbag.market.currencies import with_exchange_rates, with_interest
from quantbag.market.point_in_time.source import Source
from quantbag.study.spec import Spec


def converted(spec: Spec, prices: Prices, traded: list[str], root: Path | None) -> Prices:
    """Ready the prices for the study's account. Yahoo's prices get Yahoo's rates by default."""
    with tempfile.TemporaryDirectory() as scratch:
        prices = with_exchange_rates(
            prices,
            spec.currency,
            _table(spec.fx),
            traded=traded,
            benchmark=list(map(prices.find, spec.benchmark_weights)),
            workspace=root or scratch,
        )
    return with_interest(prices, _table(spec.interest_rates))


def _table(setting: Source | str | None) -> Any:
    if not isinstance(setting, Source):
        return setting
    return setting.given() if callable(setting.given) else setting.given
