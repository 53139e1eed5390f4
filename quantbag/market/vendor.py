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
    """The function gets those of the ``offered`` keywords that it names, and its bars are checked
    as a file's are.
    """
    name = import_path(function)
    try:
        takes = inspect.signature(function).parameters
        takes_any = any(each.kind == each.VAR_KEYWORD for each in takes.values())
        required = [key for key, each in takes.items() if each.default is each.empty]
        given = {
            key: value
            for key, value in offered.items()
            if key in required or (value and (takes_any or key in takes))
        }
        bars = function(**given)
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
    if (
        isinstance(bars, Mapping)
        and bars
        and all(isinstance(each, pd.DataFrame) for each in bars.values())
    ):
        bars = pd.concat(bars, names=["ticker"])
        bars = bars.reset_index(0).reset_index(
            drop=pd.api.types.is_integer_dtype(bars.index.levels[1])
        )
    if bars is None:
        raise DataError(
            f"The prices function {name} returned nothing. Return a DataFrame of bars, or one a "
            "ticker."
        )
    return replace(
        bars if isinstance(bars, Prices) else load_prices(bars, **options),
        source=f"the function {name}",
    )
