"""Matching the tickers of outside data to those of the prices."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from quantbag.errors import DataError
from quantbag.timing import Ints


def match_tickers(names: Sequence[str], tickers: Sequence[str]) -> Ints:
    """Each name's place in ``tickers``, or -1. Case does not count, and BRK.B, BRK-B and BRK/B are
    one.
    """

    def loosely(name: str) -> str:
        return re.sub(r"[-./ ]", ".", unicodedata.normalize("NFKC", name).upper()).rstrip(".")

    places = {loosely(ticker): n for n, ticker in enumerate(tickers)} | {
        ticker: n for n, ticker in enumerate(tickers)
    }
    return np.array(
        [places.get(name, places.get(loosely(name), -1)) for name in names], dtype=np.int64
    )


def no_match(place: str, names: Sequence[str], tickers: Sequence[str]) -> DataError:
    return DataError(
        f"{place} matches no ticker: it has {', '.join(names[:5]) or 'none'}, and the prices have "
        f"{', '.join(tickers[:5])}. Spell each ticker as the prices do."
    )
