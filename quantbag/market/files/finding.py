"""The files and frames that a source of prices stands for."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import pandas as pd

from quantbag.errors import DataError
from quantbag.market.checks.decisions import is_decisions
from quantbag.market.files.reading import Reading, read_bars
from quantbag.market.options import ReadOptions, option
from quantbag.market.tabular import grid as tables
from quantbag.market.tabular.text import OPENERS
from quantbag.storage import MANIFEST, user_path


class ArrowTable(Protocol):
    """A table of Polars, Arrow or any library that speaks Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Item: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pd.Series | ArrowTable
PriceSource: TypeAlias = Item | Sequence[Item]
_DOCUMENT = re.compile(
    r"(?i)(readme|licen[cs]e|changelog|requirements|notes|sources|signals-before)\b"
)


def items_of(source: PriceSource) -> list[Item]:
    return (
        list(source)
        if isinstance(source, Sequence) and not isinstance(source, str | bytes)
        else [source]
    )


def describe(item: Item) -> str:
    return os.fspath(item) if isinstance(item, str | os.PathLike) else f"a {type(item).__name__}"


def expand(source: PriceSource) -> Iterator[tuple[Item, bool]]:
    """Each file or frame once, and whether it was found in a folder."""
    seen = set()
    for item in items_of(source):
        if isinstance(item, pd.Series) or tables.is_frame(item):
            yield item, False
            continue
        if not isinstance(item, str | os.PathLike) or not item or "\0" in os.fspath(item):
            hint = " Collect a lazy frame first." * hasattr(item, "collect")
            raise DataError(
                f"Cannot load prices from {item!r:.60}. Give a path, a DataFrame, or a list of "
                f"them.{hint}"
            )
        place = user_path(item)
        folder = os.path.isdir(place)
        for path in (
            sorted(path for path in place.rglob("*") if _is_price_file(path, place))
            if folder
            else [place]
        ):
            real = os.path.realpath(path)
            if real not in seen:
                seen.add(real)
                yield path, folder


def read_item(item: Item, options: ReadOptions) -> Reading:
    if isinstance(item, Path):
        table = tables.read_table(item, options)
        if is_decisions(table.header):
            raise tables.OwnFileError(
                f"{item} holds decisions, not prices. Name it with {option('decisions', item)}."
            )
        return read_bars(table, _unpacked(item).stem, options)
    frame = (
        item.to_frame("close" if item.name is None else item.name)
        if isinstance(item, pd.Series)
        else item
    )
    return read_bars(tables.frame_table(frame, f"The {type(item).__name__}"), "PRICES", options)


def _is_price_file(path: Path, folder: Path) -> bool:
    hidden = any(part.startswith((".", "~$", "__")) for part in path.parts[len(folder.parts) :])
    known = _unpacked(path).suffix.lower() in (*tables.TEXT, *tables.PARQUET, *tables.WORKBOOKS)
    return (
        known
        and not hidden
        and not _DOCUMENT.match(path.name)
        and path.is_file()
        and not _is_our_output(path)
    )


def _is_our_output(path: Path) -> bool:
    return any(
        (file := folder / MANIFEST).is_file()
        and f'"{path.relative_to(folder).as_posix()}"' in file.read_text(errors="replace")
        for folder in path.parents[:2]
    )


def _unpacked(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in OPENERS else path
