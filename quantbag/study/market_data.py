"""Finding a study's prices, and telling the tickers that it trades from those that it
only reads.
"""

import tempfile
from pathlib import Path
from typing import Any

from quantbag import market
from quantbag.errors import DataError, StudyError
from quantbag.market import MarketData, Prices
from quantbag.market.point_in_time.known import with_outside
from quantbag.market.vendor import prices_from
from quantbag.study.spec import Spec


def find_market_data(
    spec: Spec, source: Any, root: Path | None, **download_options: Any
) -> MarketData:
    """Load a study's prices, and join its outside data to them.

    ``source`` is ``Prices``, what ``load_prices`` takes, or a function that gives either. If it is
    None, the study's own files or tickers are used.
    """
    loaded, traded = find_prices(spec, source, root, **download_options)
    loaded, outside = with_outside(loaded, traded, spec.all_tables, spec.universe, spec.groups)
    return MarketData(loaded, loaded.select(traded), spec.benchmark, outside)


def find_prices(
    spec: Spec, source: Any, root: Path | None, **download_options: Any
) -> tuple[Prices, list[str]]:
    """Load a study's prices, and list the tickers that it trades."""
    loaded = _load(spec, source, root, download_options)
    loaded = loaded.between(spec.start, spec.end).without_idle_bars()
    if not len(loaded):
        span = f"from {spec.start or 'the start'} to {spec.end or 'the end'}"
        raise DataError(f"The prices have no bars {span}. Widen the dates.")
    if spec.benchmark:
        loaded.find(spec.benchmark)
    return loaded, _traded_tickers(spec, loaded)


def _traded_tickers(spec: Spec, loaded: Prices) -> list[str]:
    """List what the study trades, sorted so that a pooled fit is alike in any order of columns."""
    only_read = set(map(loaded.find, spec.other_series))
    chosen = set(map(loaded.find, spec.tickers)) or set(loaded.tickers) - only_read
    excluded = set(map(loaded.find, spec.exclude))
    if not chosen - excluded:
        raise StudyError(
            f"Every ticker of {loaded!r} is excluded or only read by a feature. Name some in "
            "tickers."
        )
    return sorted(chosen - excluded)


def _load(spec: Spec, source: Any, root: Path | None, download_options: dict[str, Any]) -> Prices:
    if isinstance(source, Prices):
        return source
    options: dict[str, Any] = spec.read.model_dump(exclude_unset=True)
    options |= {"start": spec.start, "end": spec.end}
    needed = [*spec.tickers, *spec.exclude, *spec.other_series]
    if spec.benchmark:
        needed.append(spec.benchmark)
    tickers = list(dict.fromkeys(needed))
    if source is None and spec.prices:
        source = spec.prices[0] if callable(spec.prices[0]) else list(spec.prices)
    if callable(source):
        offered = {
            "tickers": tickers if spec.tickers else [],
            "start": spec.start,
            "end": spec.end,
            "interval": spec.interval,
        }
        return prices_from(source, offered, options)
    if source is not None:
        return market.load_prices(source, **options)
    if not spec.tickers:
        raise StudyError(
            "The study has no prices. Name files with --prices or Yahoo symbols with --ticker "
            "(prices or tickers in a study file), pass prices to run(), or try `quantbag demo`."
        )
    with tempfile.TemporaryDirectory() as scratch:
        return market.download(
            tickers,
            interval=spec.interval,
            workspace=root or scratch,
            **options,
            **download_options,
        )
