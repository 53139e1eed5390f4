"""``Table``: a user's dated data, with the rule for when each row was known."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from quantbag.market.point_in_time.periods import Period, length
from quantbag.market.point_in_time.source import Sourced
from quantbag.settings import as_list, plain

EVERY_COLUMN = "*"
Length = Annotated[int | str, BeforeValidator(length)]
Words = Annotated[tuple[str, ...], BeforeValidator(lambda words: list(map(str, as_list(words))))]
WHEN_KNOWN = (
    "say when the table's rows became known, with one of known_at and lag. A figure for the "
    "quarter to 31 March is published weeks later, and a study that used it on 31 March would "
    "seem to forecast well. Name the column that holds each row's publication, as "
    "known_at='reported'; or give the delay after a row's date, as lag='45D'; or give lag=0 if "
    "each row was known by the close of its own date."
)


class Table(Sourced):
    """Fundamentals, macro series or signals of your own, joined to each bar as they were known at
    its close.

    List it under ``features`` to make its columns features, or under ``tables`` for your own
    functions alone. Either way they are in ``prices.tables``.

    Parameters
    ----------
    source
        A file, a folder or a frame: long with a ticker column, wide with a column for each ticker,
        or series that all tickers share.
    known_at
        The column that says when each row was published. A time of day is seen by the first close
        at or after it, and a bare date by the first close after that date.
    lag
        In place of ``known_at``: the delay from a row's date, as ``"45D"``, ``"2 months"`` or a
        number of bars. In a monthly, quarterly or yearly table it counts from the period's end.
    max_age
        How long a value holds once known, unless a newer one comes. By default, three of the
        table's own periods.
    columns
        Those to take. By default, all but the tickers and the dates; identifiers and constant codes
        are then not features.
    keep_codes
        Make features of the identifiers and constant codes too.
    where
        Keep only the rows with these texts in these columns, as ``{"dimension": "ARQ"}``. A list
        keeps several.
    name
        What to call a wide table's values, or a table's only column.
    rank
        As features, replace the values by their ranks among that date's members.
    group
        As features, take the ``"rank"``, ``"mean"``, ``"median"`` or ``"over_median"`` within each
        ticker's group.
    percent
        True, or the columns, where 5 means 5%. They are divided by 100.
    categories
        For a text column, the texts that each get a column of 0 and 1. Otherwise it is one feature,
        which numbers the texts in the order in which they became known.
    time, ticker, layout, period
        Where the table does not make it plain: the columns of dates and of tickers; ``"wide"`` or
        ``"shared"``; and whether a row covers a ``"day"``, ``"month"``, ``"quarter"`` or
        ``"year"``.
    read
        Options for reading a file, as for prices: ``{"date_order": "dmy"}``.

    Examples
    --------
    >>> import pandas as pd
    >>> import quantbag as qb
    >>> cpi = pd.Series(range(240), pd.date_range("1999-01-01", periods=240, freq="MS"), name="cpi")
    >>> study = qb.Study(models=["linear"], features=[qb.Table(cpi, lag="15D")], folds=0)
    >>> features = study.run(qb.sample_prices(), workspace=None).features
    >>> features["cpi"].dropna().index[0]
    (Timestamp('1999-02-16 00:00:00'), 'NASDAQ')
    """

    known_at: str | None = None
    lag: Length | None = None
    max_age: Length | None = None
    columns: Words = ()
    keep_codes: bool = False
    name: str | None = None
    rank: bool = False
    group: Literal["rank", "mean", "median", "over_median"] | None = None
    percent: Words = ()
    categories: dict[str, Words] | None = None
    time: str | None = None
    ticker: str | None = None
    layout: Literal["wide", "shared"] | None = None
    period: Period | None = None
    where: dict[str, Words] | None = None

    @model_validator(mode="before")
    @classmethod
    def _percent_of_every_column(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        table = {plain(key): value for key, value in given.items()}
        if isinstance(table.get("percent"), bool):
            table["percent"] = [EVERY_COLUMN] if table["percent"] else []
        return table

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.source is None or callable(self.source.given):
            raise ValueError(
                "a table needs a file, a folder or a DataFrame. In a study file, write table = "
                "'PATH'."
            )
        if self.known_at is None and self.lag is None:
            raise ValueError(WHEN_KNOWN)
        if self.known_at is not None and self.lag is not None:
            raise ValueError(
                "known_at and lag each say when the rows became known. Give only one of them."
            )
        return self

    @property
    def data(self) -> Self:
        """The table without the settings that only shape its features.

        Two uses of one table are then joined once.

        :meta private:
        """
        return self.model_copy(update={"rank": False, "group": None, "keep_codes": False})
