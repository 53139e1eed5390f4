"""How long a table of 50 columns and 2 million rows takes to join, against ``pandas.merge_asof``.

Both start from the same frame and end with every column on every ticker's bars. ``merge_asof`` is
handed its keys ready and sorted; ours also checks the table, follows revisions and passes over
empty cells. Both run in this process, in turn, and the best of two CPU times counts.
"""

import time

import numpy as np
import pandas as pd
from command_line import parser_of

import quantbag as qb
from quantbag.market.point_in_time.known import with_outside
from quantbag.market.prices import FIELDS

N_ROWS = 2_000_000
N_COLUMNS = 50


def made_up(
    n_tickers: int, n_bars: int, n_rows: int, empty: float
) -> tuple[qb.Prices, pd.DataFrame]:
    rng = np.random.default_rng(0)
    days = pd.bdate_range("2005-01-03", periods=n_bars, name="time", unit="us")
    close = pd.DataFrame(1.0, days, pd.Index([f"T{n}" for n in range(n_tickers)], name="ticker"))
    cells = np.sort(rng.choice(close.size, n_rows, replace=False))
    values = rng.random((N_COLUMNS, n_rows))
    values[values < empty] = np.nan
    table = pd.DataFrame(values.T, copy=False).add_prefix("x")
    table["ticker"], table["reported"] = close.columns[cells % n_tickers], days[cells // n_tickers]
    table["period"] = table["reported"] - pd.Timedelta(days=30)
    return qb.Prices(**dict.fromkeys(FIELDS, close)), table


def ours(prices: qb.Prices, table: pd.DataFrame) -> np.ndarray:
    tables = with_outside(
        prices, prices.tickers, [qb.Table(table, known_at="reported")], None, None
    )[0].tables
    for name in tables:
        last = tables[name]
    return last.to_numpy().ravel()


def theirs(bars: pd.DataFrame, table: pd.DataFrame) -> np.ndarray:
    joined = pd.merge_asof(
        bars, table, left_on="time", right_on="reported", by="ticker", allow_exact_matches=False
    )
    return joined[f"x{N_COLUMNS - 1}"].to_numpy().copy()


def main() -> None:
    shrink = 200 if parser_of(__doc__).parse_args().quick else 1
    print("tickers   bars  empty cells  quantbag  merge_asof  ratio")
    for n_tickers, n_bars, empty in ((2000, 1000, 0), (2000, 1000, 0.05), (1000, 4000, 0.05)):
        n_tickers //= shrink
        prices, table = made_up(n_tickers, n_bars, N_ROWS // shrink, empty)
        bars = prices.close.stack().index.to_frame(index=False)
        seconds, values = {ours: [], theirs: []}, {}
        for join, given in [(ours, prices), (theirs, bars)] * 2:
            start = time.process_time()
            values[join] = join(given, table)
            seconds[join].append(time.process_time() - start)
        both = ~np.isnan(values[ours] + values[theirs])
        assert both.mean() > 0.8
        assert np.array_equal(values[ours][both], values[theirs][both])
        our_time, their_time = min(seconds[ours]), min(seconds[theirs])
        print(
            f"{n_tickers:7} {n_bars:6} {empty:12.0%} {our_time:7.2f} s {their_time:9.2f} s "
            f"{our_time / their_time:6.2f}"
        )


if __name__ == "__main__":
    main()
