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
    spec: Spec, given: Any, root: Path | None, **download_options: Any
) -> MarketData:
    """``given`` is ``Prices``, what ``load_prices`` takes or a function that gives either; by
    default the study's.
    """
    loaded = (
        _load(spec, given, root, download_options).between(spec.start, spec.end).without_idle_bars()
    )
    if not len(loaded):
        span = f"from {spec.start or 'the start'} to {spec.end or 'the end'}"
        raise DataError(f"The prices have no bars {span}. Widen the dates.")
    if spec.benchmark:
        loaded.find(spec.benchmark)
    only_read = set(map(loaded.find, spec.other_series))
    names = list(map(loaded.find, spec.tickers)) or [
        ticker for ticker in loaded.tickers if ticker not in only_read
    ]
    excluded = set(map(loaded.find, spec.exclude))
    traded = sorted(
        set(names) - excluded
    )  # a pool's samples must not depend on the order of the columns
    if not traded:
        raise StudyError(
            f"Every ticker of {loaded!r} is excluded or only read by a feature. Name some in "
            "tickers."
        )
    loaded, outside = with_outside(loaded, traded, spec.all_tables, spec.universe, spec.groups)
    return MarketData(loaded, loaded.select(traded), spec.benchmark, outside)


def _load(spec: Spec, given: Any, root: Path | None, download_options: dict[str, Any]) -> Prices:
    if isinstance(given, Prices):
        return given
    options: dict[str, Any] = spec.read.model_dump(exclude_unset=True) | {
        "start": spec.start,
        "end": spec.end,
    }
    tickers = list(
        dict.fromkeys(
            [*spec.tickers, *spec.exclude, *spec.other_series, *filter(None, [spec.benchmark])]
        )
    )
    sources = list(spec.prices) if given is None else given
    function = spec.prices[0] if given is None and spec.prices else given
    if callable(function):
        offered = {
            "tickers": tickers if spec.tickers else [],
            "start": spec.start,
            "end": spec.end,
            "interval": spec.interval,
        }
        return prices_from(function, offered, options)
    if given is not None or spec.prices:
        return market.load_prices(sources, **options)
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
