"""The kinds of value that a study's settings take, each from every way in which a user may write
it.
"""

import datetime as dt
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
)

from quantbag.forecast import MAX_MEMBERS, Feature
from quantbag.market import Table
from quantbag.market.point_in_time.source import names_function
from quantbag.settings import Importable, as_list, import_path, plain, resolve


def _date(value: Any) -> str:
    """Year first only: 01/02/2020 could be either of two days."""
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
        return _date(value)
    if not (isinstance(value, float) and 0 < value < 1):
        raise ValueError(f"{value!r} is neither a share between 0 and 1, such as 0.3, nor a date.")
    return value


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip() for name in names))


def _price_sources(given: Any) -> list[Any]:
    sources = [
        resolve(each) if isinstance(each, str) and names_function(each) else each
        for each in as_list(given)
    ]
    if len(sources) > 1 and any(map(callable, sources)):
        raise ValueError("give files, or one function that returns all the bars.")
    return sources


def _written(source: Any) -> str:
    return import_path(source) if callable(source) else str(source)


def _tables(given: Any) -> list[Any]:
    """A frame is one item, and not a list of its columns."""
    return [given] if isinstance(given, pd.DataFrame | pd.Series) else as_list(given)


def _factors(given: Any) -> Table | None:
    """They explain returns and inform no decision, so it does not matter when they were
    published.
    """
    if given is None or isinstance(given, Table):
        return given
    table = dict(given) if isinstance(given, Mapping) else {"source": given}
    return Table.of(
        table if any(plain(key) in ("lag", "known_at") for key in table) else table | {"lag": 0}
    )


Date = Annotated[str, BeforeValidator(_date)]
Names = Annotated[tuple[str, ...], BeforeValidator(as_list), AfterValidator(_distinct)]
Lags = Annotated[int, Field(ge=0, le=1000)]
Members = Annotated[int, Field(ge=1, le=MAX_MEMBERS)]
PriceSources = Annotated[
    tuple[
        Annotated[
            Path | Importable,
            Field(union_mode="left_to_right"),
            PlainSerializer(_written, when_used="json"),
        ],
        ...,
    ],
    BeforeValidator(_price_sources),
]
Tables = Annotated[
    tuple[Annotated[Table, BeforeValidator(Table.of)], ...], BeforeValidator(_tables)
]
Features = Annotated[tuple[Feature, ...], BeforeValidator(_tables)]
ShareOrDate = Annotated[float | str, BeforeValidator(_share_or_date)]
Factors = Annotated[Table | None, BeforeValidator(_factors)]
