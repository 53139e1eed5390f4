"""Long tables as Parquet, and read back."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa

from quantbag.errors import StorageError
from quantbag.workspace.outputs import Content


def parquet_content(parts: Iterable[pd.DataFrame]) -> Content:
    """One file of all ``parts``, which have the same columns."""

    def pieces() -> Iterator[bytes]:
        from pyarrow import parquet

        tables = (
            pa.table({name: pa.array(cells) for name, cells in part.items()}) for part in parts
        )
        for first in tables:
            if len(first):  # Before pandas 3, an empty column of text has no type.
                break
        sink = pa.BufferOutputStream()
        repeating = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
        with parquet.ParquetWriter(
            sink, first.schema, use_dictionary=repeating, write_page_checksum=True
        ) as writer:
            for table in chain([first], tables):
                writer.write_table(table.cast(first.schema))
        yield sink.getvalue()

    return pieces


def read_parquet(path: Path, columns: Sequence[str]) -> pd.DataFrame:
    """A table with at least these ``columns``. Times are in microseconds, as they are from CSV."""
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path, page_checksum_verification=True) as file:
            table = file.read().to_pandas()
        absent = [name for name in columns if name not in table]
        if absent:
            raise ValueError(f"it has no column {absent[0]!r}")
    except (OSError, ValueError, pa.ArrowException) as error:
        raise StorageError(
            f"Cannot read {path}: {error}. Restore the file, or run the study again."
        ) from None
    times = table.select_dtypes(["datetime", "datetimetz"])
    return table.assign(**{name: cells.dt.as_unit("us") for name, cells in times.items()})
