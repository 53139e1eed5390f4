"""The types of a study's settings, each of which accepts every way in which a user may write it."""

import datetime as dt
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
)

from quantbag.forecast import MAX_MEMBERS, Feature
from quantbag.market import Table
from quantbag.market.instruments import as_currency
from quantbag.market.point_in_time.source import AnySource, Source, names_function
from quantbag.portfolio.exits import from_percent
from quantbag.settings import Importable, as_list, import_path, plain, resolve


def read_date(value: Any) -> str:
    """Read a date, year first only: 01/02/2020 could be either of two days."""
    text = str(value).strip().replace("/", "-").replace(".", "-", 2)
    try:
        stamp = pd.to_datetime(text, format="ISO8601")
    except ValueError:
        stamp = pd.NaT
    if pd.isna(stamp) or len(text) < len("20200131"):
        raise ValueError(f"{value!r} is not a date. Write it year first, as 2020-01-31.")
    return str(stamp if ":" in text else stamp.date())


def _share_or_date(value: Any) -> float | str:
    if isinstance(value, str | dt.date):
        return read_date(value)
    if not (isinstance(value, float) and 0 < value < 1):
        raise ValueError(f"{value!r} is neither a share between 0 and 1, such as 0.3, nor a date.")
    return value


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip() for name in names))


def _price_sources(setting: Any) -> list[Any]:
    """List the files, or import the one function, that the prices come from."""
    sources = []
    for source in as_list(setting):
        is_function = isinstance(source, str) and names_function(source)
        sources.append(resolve(source) if is_function else source)
    if len(sources) > 1 and any(map(callable, sources)):
        raise ValueError("give files, or one function that returns all the bars.")
    return sources


def _written(source: Any) -> str:
    return import_path(source) if callable(source) else str(source)


def _items(setting: Any) -> list[Any]:
    """List a setting's items. A frame is one item, and not a list of its columns."""
    return [setting] if isinstance(setting, pd.DataFrame | pd.Series) else as_list(setting)


def _factors(setting: Any) -> Table | None:
    """Make a table of factors. They inform no decision, so they need no date of publication."""
    if setting is None or isinstance(setting, Table):
        return setting
    table = dict(setting) if isinstance(setting, Mapping) else {"source": setting}
    if not any(plain(key) in ("lag", "known_at") for key in table):
        table["lag"] = 0
    return Table.of(table)


def _benchmark(setting: Any) -> str | dict[str, float] | None:
    """Read one ticker, or a mix of them whose weights are fractions of the account."""
    if setting is None or isinstance(setting, str):
        return setting
    if not isinstance(setting, Mapping | pd.Series) or not len(setting):
        raise ValueError('give a ticker, or weights by ticker such as {"SPY": 0.6, "AGG": 0.4}.')
    weights = {}
    for ticker, typed in setting.items():
        try:
            weight = float(from_percent(typed))
        except (TypeError, ValueError):
            weight = float("nan")
        if not weight > 0:
            raise ValueError(f"{ticker} has {typed!r}. Give a weight above 0, such as 0.6.")
        weights[str(ticker).strip()] = weight
    total = sum(weights.values())
    if total > 1.001:
        raise ValueError(
            f"its weights sum to {total:g}. Give fractions that sum to 1 at most, such as 0.6 for "
            "60%; the rest is cash."
        )
    return weights


def _word_or_source(setting: Any) -> Any:
    """Wrap a table first, since a frame cannot be compared with a word."""
    if setting is None or (isinstance(setting, str) and plain(setting) in ("yahoo", "none")):
        return setting and plain(setting)
    return Source.of(setting)


Date = Annotated[str, BeforeValidator(read_date)]
Names = Annotated[tuple[str, ...], BeforeValidator(as_list), AfterValidator(_distinct)]
Lags = Annotated[int, Field(ge=0, le=1000)]
Members = Annotated[int, Field(ge=1, le=MAX_MEMBERS)]
_PriceSource = Annotated[
    Path | Importable,
    Field(union_mode="left_to_right"),
    PlainSerializer(_written, when_used="json"),
]
PriceSources = Annotated[tuple[_PriceSource, ...], BeforeValidator(_price_sources)]
Tables = Annotated[tuple[Annotated[Table, BeforeValidator(Table.of)], ...], BeforeValidator(_items)]
Features = Annotated[tuple[Feature, ...], BeforeValidator(_items)]
ShareOrDate = Annotated[float | str, BeforeValidator(_share_or_date)]
Currency = Annotated[str, AfterValidator(as_currency)]
ExchangeRates = Annotated[
    Literal["yahoo", "none"] | AnySource | None,
    Field(union_mode="left_to_right"),
    BeforeValidator(_word_or_source),
]
Benchmark = Annotated[str | dict[str, float] | None, BeforeValidator(_benchmark)]
Factors = Annotated[Table | None, BeforeValidator(_factors)]
