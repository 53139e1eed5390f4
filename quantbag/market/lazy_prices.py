"""Changed prices whose fields are made only if they are read.

The look-ahead check hands a user's function many altered panels, and most read the closes alone.
"""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from typing import Any

import pandas as pd

from quantbag.market.prices import FIELDS, Prices

_MAKERS = "_makers"


class _LazyPrices(Prices):
    def __getattr__(self, name: str) -> pd.DataFrame:
        make = vars(self).get(_MAKERS, {}).get(name)
        if make is None:
            raise AttributeError(f"'Prices' object has no attribute {name!r}")
        vars(self)[name] = make()
        return vars(self)[name]


def mapped_when_read(prices: Prices, change: Callable[[pd.DataFrame], pd.DataFrame]) -> Prices:
    """``prices.map(change)``, with the bars other than the closes changed on first use."""
    close = change(prices.close)
    stand_ins: dict[str, Any] = dict.fromkeys(FIELDS, prices.close)
    mapped = replace(prices, **stand_ins).map(
        lambda frame: close if frame is prices.close else change(frame)
    )
    lazy = _LazyPrices(**{field.name: getattr(mapped, field.name) for field in fields(mapped)})
    makers = {name: partial(change, getattr(prices, name)) for name in FIELDS if name != "close"}
    for name in makers:
        del vars(lazy)[name]
    vars(lazy)[_MAKERS] = makers
    return lazy
