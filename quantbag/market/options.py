"""``ReadOptions``: what a person can say about a price file that the file does not say itself."""

import codecs
import datetime as dt
import difflib
import os
import re
import zoneinfo
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal, Self

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError, field_validator

from quantbag.errors import DataError
from quantbag.market.tabular.vocabulary import is_id
from quantbag.market.tickers import one_form
from quantbag.settings import beside_study

EVENTS = ("splits", "spin_offs", "real_moves", "false_moves")
_LISTS = ("columns", "timezone", *EVENTS)
_EVENT = re.compile(r"(?:(?P<ticker>.+):)?(?P<date>\d{4}-\d\d-\d\d)(?::(?P<ratio>[\d./%]+))?")


def option(name: str, value: object) -> str:
    """Word an option as messages name it.

    The same text is valid as a keyword, in a ``[read]`` table and after --read.
    """
    return f'the read option {name}="{value}"'


class ReadOptions(BaseModel):
    """How to read price files.

    Every option also takes the short text form that ``--read KEY=VALUE`` takes.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    columns: dict[str, str] | tuple[str, ...] | None = Field(
        default=None,
        description=(
            'Which header holds which field ("close:Last,date:Day"), or a name for every column '
            'in order ("date,time,open,high,low,close,volume").'
        ),
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        default=None, description="The order of day, month and year."
    )
    date_format: str | None = Field(
        default=None, description='A strptime pattern for unusual dates, such as "%d%m%Y".'
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark.")
    timezone: str | dict[str, str] | None = Field(
        default=None,
        description=(
            'The exchange\'s time zone ("Asia/Tokyo"), or one for each ticker ("SONY:Asia/Tokyo").'
        ),
    )
    splits: tuple[str, ...] = Field(
        default=(),
        description=(
            "Splits that the file does not list, as [TICKER:]DATE:NEW_SHARES_PER_OLD "
            '("2022-06-06:20").'
        ),
    )
    real_moves: tuple[str, ...] = Field(
        default=(),
        description='Moves that look like faults but happened, as [TICKER:]DATE, or "all".',
    )
    false_moves: tuple[str, ...] = Field(
        default=(),
        description="Moves that are faults in the data and are to be taken out, as [TICKER:]DATE.",
    )
    spin_offs: tuple[str, ...] = Field(
        default=(),
        description=(
            "Spin-offs that the file does not allow for, as [TICKER:]DATE:SHARE_OF_VALUE "
            '("2023-02-14:0.45").'
        ),
    )
    decisions: str | None = Field(
        default=None,
        description=(
            "A file of decisions on doubtful moves, as `quantbag inspect --draft` writes it."
        ),
    )
    returns: Literal["fraction", "percent"] | bool = Field(
        default=False,
        description=(
            'That the source holds returns and not prices: "fraction" (0.01 for 1%) or "percent" '
            "(1 for 1%)."
        ),
    )
    adjusted: bool | None = Field(
        default=None,
        description=(
            "Whether the closes already include the file's dividends, where it has no adjusted "
            "close."
        ),
    )
    volume_unit: float | None = Field(
        default=None,
        gt=0,
        allow_inf_nan=False,
        description="How many shares a volume of 1 stands for, such as 100 for lots.",
    )
    instruments: str | dict[str, dict[str, Any]] | None = Field(
        default=None,
        description=(
            "Each ticker's kind, currency, multiplier, lot and margin: a file, a DataFrame, or a "
            "mapping by ticker."
        ),
    )
    roll: Literal["volume", "open_interest"] | NonNegativeInt | None = Field(
        default=None,
        description=(
            'When a future with several contracts a day moves on: by "volume", by "open_interest", '
            "or this many days before expiry."
        ),
    )
    encoding: str = Field(
        default="utf-8", description='The encoding of a text file, such as "cp1252" or "gbk".'
    )
    sheet: str | None = Field(default=None, description="The name of the worksheet to read.")
    ticker: str | None = Field(
        default=None, description="The name to give a source that holds one ticker."
    )

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Validate ``options``, raising ``DataError`` for an unknown one or a bad value."""
        try:
            return cls.model_validate(options)
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            if name not in cls.model_fields:
                known = difflib.get_close_matches(name, cls.model_fields) or cls.model_fields
                raise DataError(
                    f"There is no read option {name!r}. Use {', '.join(known)}."
                ) from None
            reason = problem["msg"].removeprefix("Value error, ")
            raise DataError(
                f"Cannot use the read option {name}={options[name]!r:.200}. {reason}."
            ) from None

    @classmethod
    def from_flags(cls, flags: Iterable[str]) -> Self:
        """Read options from ``KEY=VALUE`` texts.

        A repeated key adds to a list and replaces anything else.
        """
        texts: dict[str, str] = {}
        for flag in flags:
            key, equals, value = flag.partition("=")
            if not equals:
                raise DataError(
                    f"Cannot use the read option {flag!r}. Write it as KEY=VALUE, such as "
                    "date_order=dmy."
                )
            key = key.strip().replace("-", "_")
            value = value.strip().strip("\"'")
            texts[key] = f"{texts[key]},{value}" if key in texts and key in _LISTS else value
        return cls.of(texts)

    def zone_of(self, ticker: str) -> str | None:
        return self.timezone.get(ticker) if isinstance(self.timezone, dict) else self.timezone

    def named_tickers(self) -> set[str]:
        """Return every ticker that an option speaks of."""
        tickers = set(self.timezone) if isinstance(self.timezone, dict) else set()
        for name in EVENTS:
            events = [parse_event(text) for text in getattr(self, name) if text != "all"]
            tickers |= {ticker for ticker, _, _ in events if ticker}
        return tickers

    @field_validator("decisions", "instruments", mode="before")
    @classmethod
    def _beside_the_study(cls, value: Any) -> Any:
        if not isinstance(value, str | os.PathLike):
            return value
        return str(beside_study(value))

    @field_validator("instruments", mode="before")
    @classmethod
    def _frame_as_mapping(cls, value: Any) -> Any:
        """Keep a table as plain values, so that a study can be saved with it."""
        from quantbag.market.tabular.frames import as_pandas, is_frame  # It imports this module.

        if not is_frame(value):
            return value
        table = as_pandas(value, "The instruments")
        headed = [name for name in table.columns if is_id(str(name))]
        if pd.api.types.is_integer_dtype(table.index) and len(table.columns):
            table = table.set_index(headed[0] if headed else table.columns[0])
        if table.index.has_duplicates:
            raise ValueError(f"{table.index[table.index.duplicated()][0]} has two rows; keep one")
        return {
            str(ticker): {str(name): cell for name, cell in row.items() if not pd.isna(cell)}
            for ticker, row in table.to_dict("index").items()
        }

    @field_validator("columns", "timezone", mode="before")
    @classmethod
    def _pairs_from_text(cls, value: Any, info: Any) -> Any:
        if not isinstance(value, str):
            return value
        items = _items(value)
        if items and all(":" in item for item in items):
            split = str.split if info.field_name == "columns" else str.rsplit
            return {
                key.strip(): entry.strip() for key, entry in (split(item, ":", 1) for item in items)
            }
        return items if info.field_name == "columns" else value

    @field_validator(*EVENTS, mode="before")
    @classmethod
    def _events_as_text(cls, value: Any, info: Any) -> tuple[str, ...]:
        name = info.field_name
        events = tuple(event for event in _items(value) if event)
        for event in events:
            ratio = None if (name, event) == ("real_moves", "all") else parse_event(event)[2]
            if name == "splits" and not ratio:
                raise ValueError("Give the new shares per old after the date, as in 2022-06-06:20")
            if name == "spin_offs" and not (ratio and ratio < 1):
                raise ValueError(
                    "Give the share of the value that was spun off after the date, as in "
                    "2023-02-14:0.45"
                )
            if name.endswith("moves") and ratio:
                raise ValueError("Give only a date, as in 2000-09-29 or AAPL:2000-09-29")
        return events

    @field_validator("timezone")
    @classmethod
    def _known_zones(cls, value: str | dict[str, str] | None) -> str | dict[str, str] | None:
        for zone in [value] if isinstance(value, str) else (value or {}).values():
            try:
                zoneinfo.ZoneInfo(zone)
            except (KeyError, ValueError, OSError):
                raise ValueError(
                    f"{zone!r} is not a time zone; write it like America/New_York"
                ) from None
        return (
            {one_form(ticker): zone for ticker, zone in value.items()}
            if isinstance(value, dict)
            else value
        )

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str) -> str:
        try:
            "a".encode(value)
        except LookupError:
            raise ValueError("Name a text encoding, such as utf-8, cp1252 or utf-16") from None
        return codecs.lookup(value).name


def _items(value: Any) -> list[str]:
    """Flatten comma-separated text, a list or a nested mapping to texts with colons
    between parts.
    """
    if isinstance(value, Mapping):
        return [
            f"{_items(key)[0]}:{item}" for key, entry in value.items() for item in _items(entry)
        ]
    if isinstance(value, list | tuple | set):
        return [item for entry in value for item in _items(entry)]
    if isinstance(value, dt.date):
        return [f"{value:%Y-%m-%d}"]
    return [item.strip() for item in str(value).split(",")]


def parse_ratio(text: str) -> float:
    """Read a positive number written as 2, 1/10, 3:2, 3-for-2 or 45%, or raise ``ValueError``."""
    cleaned = text.replace(",", ".").replace("%", "/100")
    parts = re.split(r"/|:|-?\s*for\s*-?", cleaned, maxsplit=1)
    denominator = float(parts[1]) if len(parts) > 1 else 1.0
    ratio = float(parts[0]) / denominator if denominator else 0.0
    if not 1e-12 < ratio < 1e12:
        raise ValueError(text)
    return ratio


def parse_event(text: str) -> tuple[str | None, dt.date, float | None]:
    """Read the ticker, date and ratio of ``[TICKER:]DATE[:RATIO]``."""
    with suppress(ValueError):
        match = _EVENT.fullmatch(one_form(text))
        if match:
            ratio = parse_ratio(match["ratio"]) if match["ratio"] else None
            return match["ticker"], dt.date.fromisoformat(match["date"]), ratio
    raise ValueError(
        f"Cannot read {text!r}; write a move as AMZN:2022-06-06 and a split as AMZN:2022-06-06:20"
    )
