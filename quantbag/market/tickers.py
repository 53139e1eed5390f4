"""Matching a ticker as someone typed it to a ticker of the prices."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from quantbag.errors import DataError
from quantbag.timing import Ints

NO_MATCH = -1
_SEPARATOR = re.compile(r"[-./ ]")


def match_tickers(names: Iterable[object], tickers: Sequence[str]) -> Ints:
    """Return each name's position in ``tickers``, or ``NO_MATCH``.

    The exact spelling wins, then the same spelling in another case, then one that differs only in
    its separators: BRK.B, BRK-B and BRK/B are one share. A name that fits two tickers equally well
    matches neither.
    """
    texts = [str(name) for name in names]
    positions = np.full(len(texts), NO_MATCH, dtype=np.int64)
    for spelling in (str, _ignoring_case, _ignoring_separators):
        unmatched = np.flatnonzero(positions == NO_MATCH)
        if not len(unmatched):
            break
        lookup = _positions_by(spelling, tickers)
        positions[unmatched] = [lookup.get(spelling(texts[n]), NO_MATCH) for n in unmatched]
    return positions


def as_in_prices(names: Iterable[object], tickers: Sequence[str]) -> list[str]:
    """Respell each name as its ticker. A name that matches none stays as it is."""
    texts = [str(name) for name in names]
    positions = match_tickers(texts, tickers)
    return [
        text if position == NO_MATCH else tickers[position]
        for text, position in zip(texts, positions, strict=True)
    ]


def one_form(ticker: str) -> str:
    """Join each accent to its letter. The file names of macOS keep the two apart."""
    return unicodedata.normalize("NFC", ticker)


def no_match(place: str, names: Sequence[str], tickers: Sequence[str]) -> DataError:
    """Build the error for a table none of whose ``names`` is a ticker."""
    return DataError(
        f"{place} matches no ticker: it has {', '.join(names[:5]) or 'none'}, and the prices have "
        f"{', '.join(tickers[:5])}. Spell each ticker as the prices do."
    )


def _positions_by(spelling: Callable[[str], str], tickers: Sequence[str]) -> dict[str, int]:
    lookup: dict[str, int] = {}
    for position, ticker in enumerate(tickers):
        key = spelling(ticker)
        lookup[key] = NO_MATCH if key in lookup else position
    return lookup


def _ignoring_case(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().upper()


def _ignoring_separators(name: str) -> str:
    return _SEPARATOR.sub(".", _ignoring_case(name)).rstrip(".")
