"""The files and frames that a source of prices stands for."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import pandas as pd

from quantbag.errors import DataError
from quantbag.market.checks.decisions import is_decisions
from quantbag.market.files.reading import Reading, read_bars
from quantbag.market.options import ReadOptions, option
from quantbag.market.tabular.formats import bare_name, read_table, table_files
from quantbag.market.tabular.frames import frame_table, is_frame
from quantbag.market.tabular.header_row import Expected
from quantbag.market.tabular.raw_table import OwnFileError
from quantbag.storage import MANIFEST, user_path


class ArrowTable(Protocol):
    """A table of Polars, Arrow or any library that speaks Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Item: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pd.Series | ArrowTable
PriceSource: TypeAlias = Item | Sequence[Item]


def items_of(source: PriceSource) -> list[Item]:
    """Return a source as a list of paths and frames."""
    if isinstance(source, Sequence) and not isinstance(source, str | bytes):
        return list(source)
    return [source]


def describe(item: Item) -> str:
    """Name a path or a frame, for a message."""
    return os.fspath(item) if isinstance(item, str | os.PathLike) else f"a {type(item).__name__}"


def expand(source: PriceSource) -> Iterator[tuple[Item, bool]]:
    """Yield each file or frame once, and whether it was found in a folder."""
    seen = set()
    for item in items_of(source):
        if isinstance(item, pd.Series) or is_frame(item):
            yield item, False
            continue
        if not isinstance(item, str | os.PathLike) or not item or "\0" in os.fspath(item):
            hint = " Collect a lazy frame first." if hasattr(item, "collect") else ""
            raise DataError(
                f"Cannot load prices from {item!r:.60}. Give a path, a DataFrame, or a list of "
                f"them.{hint}"
            )
        place = user_path(item)
        is_folder = os.path.isdir(place)
        paths = [place]
        if is_folder:
            paths = [path for path in table_files(place, "**/*") if not _is_our_output(path)]
        for path in paths:
            real_path = os.path.realpath(path)
            if real_path not in seen:
                seen.add(real_path)
                yield path, is_folder


def read_item(item: Item, options: ReadOptions) -> Reading:
    """Read the bars of one file or frame."""
    if isinstance(item, Path):
        mapping = options.columns if isinstance(options.columns, dict) else {}
        table = read_table(item, options, Expected(tuple(mapping.values()), prices=True))
        if is_decisions(table.header):
            raise OwnFileError(
                f"{item} holds decisions, not prices. Name it with {option('decisions', item)}."
            )
        return read_bars(table, bare_name(item), options)
    place = f"The {type(item).__name__}"
    if isinstance(item, pd.Series):
        item = item.to_frame("close" if item.name is None else item.name)
    return read_bars(frame_table(item, place), "PRICES", options)


def _is_our_output(path: Path) -> bool:
    """Say whether a file is listed in the manifest of a saved result."""
    for folder in path.parents[:2]:
        manifest = folder / MANIFEST
        entry = f'"{path.relative_to(folder).as_posix()}"'
        if manifest.is_file() and entry in manifest.read_text(errors="replace"):
            return True
    return False
