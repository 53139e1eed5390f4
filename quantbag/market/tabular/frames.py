"""Frames of pandas, Polars or Arrow as a ``RawTable``."""

from typing import Any

import pandas as pd
import pyarrow as pa

from quantbag.errors import DataError
from quantbag.market import limits
from quantbag.market.tabular.cells import label_of
from quantbag.market.tabular.dates import looks_dated
from quantbag.market.tabular.raw_table import RawTable
from quantbag.market.tabular.vocabulary import field_of, is_id


def is_frame(source: object) -> bool:
    """Say whether ``source`` is a pandas frame, or a table that speaks Arrow, as Polars' do."""
    return isinstance(source, pd.DataFrame) or hasattr(source, "__arrow_c_stream__")


def as_pandas(frame: Any, place: str) -> pd.DataFrame:
    """Convert a frame of any library, or a mapping from each column's name to its cells."""
    if isinstance(frame, pd.DataFrame):
        return frame
    try:
        if isinstance(frame, dict):
            return pd.DataFrame(frame)
        return pa.table(frame).to_pandas(date_as_object=False)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise DataError(
            f"{place} is not a table with named columns ({error}). Give one, with its dates."
        ) from error


def frame_table(frame: Any, place: str) -> RawTable:
    """Lay a frame's index levels beside its columns.

    Two levels of columns are fields and tickers, in either order.
    """
    frame = as_pandas(frame, place)
    limits.check_bars(place, len(frame))
    levels = [
        [label_of(name) for name in frame.columns.get_level_values(level)]
        for level in range(frame.columns.nlevels)
    ]
    header, *other_levels = sorted(levels, key=_share_of_fields, reverse=True)

    index = frame.index.to_frame(index=False)
    if _only_counts_rows(frame.index):
        index = index.iloc[:, :0]
    index_names = [label_of(name) for name in frame.index.names[: index.shape[1]]]
    if len(index_names) == 2 and len(frame):
        roles = ["date" if looks_dated(cell) else "ticker" for cell in index.iloc[0]]
        index_names = [
            name if name.lower() == "contract" else role
            for name, role in zip(index_names, roles, strict=True)
        ]

    columns = frame.reset_index(drop=True).set_axis(range(frame.shape[1]), axis=1)
    body = pd.concat([index, columns], axis=1)
    body = body.set_axis(range(body.shape[1]), axis=1).set_axis(pd.RangeIndex(1, len(body) + 1))
    neighbours = [[""] * len(index_names) + level for level in other_levels[:1]]
    return RawTable(place, index_names + header, body, neighbours)


def named_index_table(source: Any, place: str) -> RawTable:
    """Lay out a frame whose index levels keep their own names.

    Columns by field and ticker become a long table.
    """
    if isinstance(source, pd.Series):
        source = source.to_frame("value" if source.name is None else source.name)
    if not (isinstance(source, dict) or is_frame(source)):
        raise DataError(
            f"{place} must be a DataFrame or the path of a file, not a {type(source).__name__}."
        )
    frame = as_pandas(source, place)
    if frame.columns.nlevels == 2:
        ticker_level = 0 if is_id(str(frame.columns.names[0])) else 1
        level_names = ["ticker", None] if ticker_level == 0 else [None, "ticker"]
        frame = frame.rename_axis(columns=level_names).stack(ticker_level, future_stack=True)
    levels = frame.index.names
    is_named = levels[0] is not None and not isinstance(frame.index, pd.RangeIndex)
    if len(levels) > 1 or is_named:
        also_columns = [name for name in levels if name is not None and name in frame.columns]
        names = ["" if name is None else name for name in levels]
        frame = frame.drop(columns=also_columns).reset_index(names=names, allow_duplicates=True)
    return frame_table(frame, place)


def _share_of_fields(names: list[str]) -> float:
    return sum(field_of(name) is not None for name in names) / max(len(names), 1)


def _only_counts_rows(index: pd.Index) -> bool:
    if isinstance(index, pd.RangeIndex):
        return True
    if index.name is not None or not pd.api.types.is_integer_dtype(index):
        return False
    return not (len(index) and looks_dated(index[-1]))
