"""Prices from a function of the user's, so that any vendor can feed a study."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from quantbag.errors import DataError, QuantbagError, TryAgainError
from quantbag.market.loading import load_prices
from quantbag.market.prices import Prices
from quantbag.settings import import_path


def prices_from(
    function: Callable[..., Any], offered: Mapping[str, Any], options: Mapping[str, Any]
) -> Prices:
    """Call a user's function for bars, and check them as a file's are.

    It gets those of the ``offered`` keywords that it names.
    """
    name = import_path(function)
    try:
        bars = function(**_keywords_for(function, offered))
    except QuantbagError:
        raise
    except (ConnectionError, TimeoutError) as error:
        raise TryAgainError(
            f"The prices function {name} could not reach its source: {error}. Try again later."
        ) from error
    except Exception as error:
        raise DataError(
            f"The prices function {name} failed: {type(error).__name__}: {error}. It may take any "
            f"of {', '.join(offered)}, and returns the bars."
        ) from error
    by_ticker = isinstance(bars, Mapping) and len(bars) > 0
    if by_ticker and all(isinstance(frame, pd.DataFrame) for frame in bars.values()):
        stacked = pd.concat(bars, names=["ticker"])
        only_row_numbers = pd.api.types.is_integer_dtype(stacked.index.levels[1])
        bars = stacked.reset_index(0).reset_index(drop=only_row_numbers)
    if bars is None:
        raise DataError(
            f"The prices function {name} returned nothing. Return a DataFrame of bars, or one a "
            "ticker."
        )
    prices = bars if isinstance(bars, Prices) else load_prices(bars, **options)
    return replace(prices, source=f"the function {name}")


def _keywords_for(function: Callable[..., Any], offered: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the keywords that the function requires, and those with a value that it accepts."""
    parameters = inspect.signature(function).parameters
    takes_any = any(item.kind == item.VAR_KEYWORD for item in parameters.values())
    required = [key for key, item in parameters.items() if item.default is item.empty]
    return {
        key: value
        for key, value in offered.items()
        if key in required or (value and (takes_any or key in parameters))
    }
