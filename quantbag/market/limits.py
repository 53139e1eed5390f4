"""How much one load may hold. Each check runs before the memory is taken."""

from quantbag.errors import DataError

MAX_BYTES = 2_000_000_000
MAX_BARS = 20_000_000
MAX_CELLS = 50_000_000


def check_bytes(place: object, n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise DataError(
            f"{place} is over the limit of {MAX_BYTES / 1e9:g} GB a file, unpacked. Split it by "
            "ticker."
        )


def check_bars(place: object, n_bars: int) -> None:
    if n_bars > MAX_BARS:
        raise DataError(
            f"{place} is over the limit of {MAX_BARS:,} bars. Use longer bars or fewer tickers."
        )


def check_sheet(place: object, last_cell: str, n_cells: int) -> None:
    if n_cells > MAX_CELLS:
        raise DataError(
            f"{place} has a sheet that runs to the cell {last_cell}, over the limit of "
            f"{MAX_CELLS:,} cells. Delete the rows and columns beyond the table."
        )


def check_cells(n_times: int, n_tickers: int) -> None:
    if n_times * n_tickers > MAX_CELLS:
        raise DataError(
            f"{n_tickers:,} tickers on {n_times:,} distinct times are over the limit of "
            f"{MAX_CELLS:,} cells in a panel. Load fewer tickers, or narrow start and end."
        )
