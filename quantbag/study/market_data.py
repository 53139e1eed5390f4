"""Finding a study's prices, and telling the tickers that it trades from those it only reads."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from quantbag import market
from quantbag.errors import DataError, StudyError
from quantbag.market import MarketData, Prices
from quantbag.market.derived import derived
from quantbag.market.loading import NoBarsError
from quantbag.market.point_in_time.known import with_outside
from quantbag.market.sealed import before_seal, no_open_bars
from quantbag.market.tickers import NO_MATCH, match_tickers
from quantbag.market.vendor import prices_from
from quantbag.study.conversion import converted
from quantbag.study.spec import Spec
from quantbag.words import listed
from quantbag.workspace.seals import Seal, read_seal


@derived
def equal_weight_returns(prices: Prices) -> pd.Series:
    """Return each bar's mean return. The registry keeps it as the market of a run or a screen."""
    return prices.close.pct_change(fill_method=None).mean(axis=1).fillna(0)


def find_market_data(
    spec: Spec, source: Any, root: Path | None, *, sealed_too: bool = False, **download_options: Any
) -> MarketData:
    """Load a study's prices, and join its outside data to them.

    ``source`` is ``Prices``, what ``load_prices`` takes, or a function that gives either. If it is
    None, the study's own files or tickers are used. Bars under the workspace's seal are left out,
    unless ``sealed_too``.
    """
    loaded, traded = find_prices(spec, source, root, sealed_too=sealed_too, **download_options)
    seal = None if sealed_too else read_seal(root)
    sealed_from = seal.date if seal else None
    loaded, outside = with_outside(
        loaded, traded, spec.all_tables, spec.universe, spec.groups, sealed_from
    )
    return MarketData(loaded, loaded.select(traded), _benchmark(spec, loaded), outside)


def find_prices(
    spec: Spec, source: Any, root: Path | None, *, sealed_too: bool = False, **download_options: Any
) -> tuple[Prices, list[str]]:
    """Load a study's prices, and list the tickers that it trades."""
    seal = None if sealed_too else read_seal(root)
    if seal:
        loaded = _load_before(seal, spec, source, root, download_options)
        spec, loaded = _without_absent_tickers(spec, loaded)
    else:
        loaded = _load(spec, source, root, download_options)
    loaded = loaded.between(spec.start, spec.end).without_idle_bars()
    if not len(loaded):
        span = f"from {spec.start or 'the start'} to {spec.end or 'the end'}"
        raise DataError(f"The prices have no bars {span}. Widen the dates.")
    _benchmark(spec, loaded)
    traded = _traded_tickers(spec, loaded)
    return converted(spec, loaded, traded, root), traded


def _benchmark(spec: Spec, loaded: Prices) -> dict[str, float]:
    """Return the benchmark's weights by ticker, as the prices spell them."""
    weights: dict[str, float] = {}
    for name, weight in spec.benchmark_weights.items():
        ticker = loaded.find(name)
        if ticker in weights:
            raise StudyError(f"The benchmark names {ticker} twice. Give it one weight.")
        weights[ticker] = weight
    return weights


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


def _load_before(
    seal: Seal, spec: Spec, source: Any, root: Path | None, download_options: dict[str, Any]
) -> Prices:
    """Load the bars before a seal. Files are cut before they are checked."""
    if spec.start and spec.start >= seal.date:
        raise no_open_bars(seal.date)
    if spec.end is None or spec.end >= seal.date:
        spec = spec.replace(end=seal.last_open_date)
    try:
        loaded = _load(spec, source, root, download_options)
    except NoBarsError:
        raise no_open_bars(seal.date) from None
    loaded_whole = isinstance(source, Prices) or len(loaded.between(seal.date)) > 0
    return before_seal(loaded, seal.date, loaded_whole=loaded_whole)


def _without_absent_tickers(spec: Spec, loaded: Prices) -> tuple[Spec, Prices]:
    """Pass over the named tickers that have no bars, as they may begin after the seal."""
    names = [*spec.tickers, *spec.exclude]
    places = match_tickers(names, loaded.tickers)
    absent = [name for name, place in zip(names, places, strict=True) if place == NO_MATCH]
    tickers = [name for name in spec.tickers if name not in absent]
    if not absent or (spec.tickers and not tickers):
        return spec, loaded
    exclude = [name for name in spec.exclude if name not in absent]
    note = f"Passed over for having no bars before the seal: {listed(absent)}."
    noted = replace(loaded, notes=(*loaded.notes, note))
    return spec.replace(tickers=tickers, exclude=exclude), noted


def _load(spec: Spec, source: Any, root: Path | None, download_options: dict[str, Any]) -> Prices:
    if isinstance(source, Prices):
        return source
    options: dict[str, Any] = spec.read.model_dump(exclude_unset=True)
    options |= {"start": spec.start, "end": spec.end}
    needed = [*spec.tickers, *spec.exclude, *spec.other_series, *spec.benchmark_weights]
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
