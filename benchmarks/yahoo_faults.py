"""How often a Yahoo history with a planted fault loads with a wrong total return.

    python benchmarks/yahoo_faults.py HISTORIES [--faults 200] [--seed 0]
    python benchmarks/yahoo_faults.py --quick

HISTORIES is a long Parquet file, or a folder of CSV files, of Yahoo's daily bars with Close and Adj
Close. Each trial cuts two to ten years from a liquid dividend payer, lists the dividends that its
adjusted close implies, and loads it twice: as it is, and with one fault planted at random. A
refusal is no wrong result, but a sound history should seldom get one. --quick uses invented bars.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import quantbag as qb

PRICES = ["Open", "High", "Low", "Close"]
TOLERANCE = 0.01
LEAST_MONEY_TRADED = 1e6


class History:
    """Bars with what Yahoo lists, and what its adjusted close allows for, as shares of
    the close.
    """

    def __init__(self, bars: pd.DataFrame, rng: np.random.Generator) -> None:
        self.rng = rng
        self.bars = bars[[*PRICES, "Volume"]].astype(float)
        factor = (bars["Adj Close"] / bars["Close"]).astype(float)
        share = (1 - factor.shift() / factor).fillna(0).to_numpy()
        self.allowed = np.where(share > 2e-5, share, 0)
        self.listed = self.allowed.copy()
        self.gains = np.zeros(len(bars))
        self.splits = np.zeros(len(bars))
        self.ex_dates = np.flatnonzero(self.allowed)
        self.truth = self.total_return()

    def total_return(self) -> float:
        close = self.bars["Close"]
        return close.iloc[-1] / close.iloc[0] / np.prod(1 - self.allowed)

    def some_ex_dates(self) -> np.ndarray:
        """Pick one ex-date, all of them, or all from some date on."""
        first = self.rng.integers(len(self.ex_dates))
        choices = [self.ex_dates[[first]], self.ex_dates, self.ex_dates[first:]]
        return choices[self.rng.choice(3, p=[0.45, 0.45, 0.1])]

    def any_row(self) -> int:
        return int(self.rng.integers(30, len(self.bars) - 30))

    def rescale(self, rows: slice, ratio: float, *, volume: bool) -> None:
        self.bars.iloc[rows, :4] *= ratio
        if volume:
            self.bars.iloc[rows, 4] /= ratio

    def table(self) -> pd.DataFrame:
        before = self.bars["Close"].shift().fillna(0)
        held = 1 / np.cumprod(1 - self.allowed)
        columns = {
            "Adj Close": self.bars["Close"] * held / held[-1],
            "Dividends": (before * self.listed).round(6),
            "Capital Gains": (before * self.gains).round(6),
            "Stock Splits": self.splits,
        }
        return self.bars.assign(**columns).rename_axis("Date")


def scaled(*, listed: float, allowed: float) -> Callable[[History], None]:
    def plant(history: History) -> None:
        rows = history.some_ex_dates()
        history.listed[rows] *= listed
        history.allowed[rows] *= allowed

    return plant


def hundredths_and_pence(history: History) -> None:
    odd = history.rng.choice(history.ex_dates)
    history.allowed[history.ex_dates[history.ex_dates != odd]] /= 100
    history.listed[odd] *= 100


def listed_again(history: History) -> None:
    row = history.rng.choice(history.ex_dates)
    again = row + history.rng.choice([-1, 1]) * history.rng.choice([1, 1, 1, 2, 3, 5, 9])
    again = np.clip(again, 1, len(history.bars) - 1)
    close = history.bars["Close"].to_numpy()
    change = history.rng.choice([1, history.rng.uniform(0.88, 1.12)])
    share = history.listed[row] * close[row - 1] / close[again - 1] * change
    history.listed[again] = history.allowed[again] = share


def gain_counted_twice(history: History) -> None:
    """Pay a capital gain, which Yahoo's dividend includes and its adjusted close adds again."""
    row = history.rng.choice(history.ex_dates)
    gain = history.rng.uniform(0.02, 0.1)
    paid = history.listed[row] + gain
    history.rescale(slice(row, None), (1 - paid) / (1 - history.listed[row]), volume=False)
    history.listed[row] = paid
    history.gains[row] = gain
    history.allowed[row] = paid + gain


def dividend_not_split(history: History) -> None:
    """List a split that the prices allow for, and the dividend before it does not."""
    row = history.rng.choice(history.ex_dates)
    ratio = history.rng.choice([2, 3, 4, 5, 10])
    history.splits[min(row + history.rng.integers(0, 20), len(history.bars) - 1)] = ratio
    history.listed[row] *= ratio
    history.allowed[row] *= ratio


def missed_split(history: History) -> None:
    row = history.any_row()
    ratio = history.rng.choice([2, 3, 4, 5, 10, 1 / 2, 1 / 3, 1 / 5, 1 / 10, 1 / 20])
    history.rescale(slice(row), ratio, volume=True)
    history.splits[row] = ratio * history.rng.integers(2)


def split_between_stale_closes(history: History) -> None:
    """Halt trading, and miss a reverse split during the halt."""
    row = history.any_row()
    first = row - history.rng.integers(3, 20)
    end = row + history.rng.integers(3, 20)
    ratio = 1 / history.rng.choice([2, 3, 4, 5, 10, 20, 50])
    history.bars.iloc[first:end, :4] = history.bars["Close"].iloc[first - 1]
    if history.rng.integers(2):
        history.bars.iloc[first:end, 4] = 0
    history.rescale(slice(row), ratio, volume=bool(history.rng.integers(2)))
    if history.rng.integers(2):  # The day of the jump looks like one of trading.
        history.bars.iloc[row, [0, 2]] = history.bars["Close"].iloc[row - 1]
        history.bars.iloc[row, 4] = 10 * history.bars["Volume"].median()
    history.splits[history.rng.integers(first, end)] = ratio * history.rng.integers(2)


def other_unit(history: History) -> None:
    row = history.any_row()
    end = history.rng.choice([row + 1, row + 10, len(history.bars)])
    history.rescale(slice(row, end), history.rng.choice([100, 0.01]), volume=False)


FAULTS: dict[str, Callable[[History], None]] = {
    "adjustment left out": scaled(listed=1, allowed=0),
    "adjustment a hundredth": scaled(listed=1, allowed=0.01),
    "adjustment a hundredfold": scaled(listed=1, allowed=100),
    "adjustment made twice": scaled(listed=1, allowed=2),
    "dividend a hundredth": scaled(listed=0.01, allowed=0.01),
    "dividend a hundredfold": scaled(listed=100, allowed=100),
    "hundredths, and one in pence": hundredths_and_pence,
    "dividend listed again": listed_again,
    "capital gain counted twice": gain_counted_twice,
    "dividend not split": dividend_not_split,
    "split missed": missed_split,
    "split between stale closes": split_between_stale_closes,
    "prices in another unit": other_unit,
}


def outcome(history: History) -> str:
    try:
        close = qb.load_prices(history.table()).close.iloc[:, 0]
    except qb.QuantbagError:
        return "refused"
    error = close.iloc[-1] / close.iloc[0] / history.truth - 1
    return "wrong" if abs(error) > TOLERANCE else "right"


def draw_bars(histories: list[pd.DataFrame], rng: np.random.Generator) -> pd.DataFrame:
    """Cut a span of a liquid share that pays dividends.

    It must have none of Yahoo's own plainest faults: an empty price, two ex-dates within three
    bars, or a move by a factor over seven.
    """
    while True:
        bars = histories[rng.integers(len(histories))]
        n_bars = rng.integers(500, 2500)
        first = rng.integers(max(len(bars) - n_bars, 1))
        bars = bars.iloc[first : first + n_bars]
        is_whole = len(bars) >= 500 and (bars[[*PRICES, "Adj Close"]] > 0).all(axis=None)
        is_liquid = (bars["Close"] * bars["Volume"]).median() > LEAST_MONEY_TRADED
        if not (is_whole and is_liquid):
            continue
        ex_dates = History(bars, rng).ex_dates
        is_faulty = (np.diff(ex_dates) <= 2).any() or np.log(bars["Close"]).diff().abs().max() > 2
        if len(ex_dates) >= 2 and not is_faulty:
            return bars


def trials(histories: list[pd.DataFrame], n_faults: int, seed: int) -> dict[str, Counter[str]]:
    """Count the outcomes by kind. Only faults that move the total return by over 1% are kept."""
    rng = np.random.default_rng(seed)
    counts: dict[str, Counter[str]] = {name: Counter() for name in ("sound", *FAULTS)}
    for number in range(n_faults):
        name = list(FAULTS)[number % len(FAULTS)]
        while True:
            bars = draw_bars(histories, rng)
            faulty = History(bars, rng)
            FAULTS[name](faulty)
            if (
                faulty.allowed.max() < 0.9
                and abs(faulty.total_return() / faulty.truth - 1) > TOLERANCE
            ):
                break
        counts["sound"][outcome(History(bars, rng))] += 1
        counts[name][outcome(faulty)] += 1
    return counts


def read_histories(path: Path) -> list[pd.DataFrame]:
    if path.is_dir():
        files = sorted(path.rglob("*.csv"))
        return [pd.read_csv(file, index_col="Date", parse_dates=True) for file in files]
    return [bars for _, bars in pd.read_parquet(path).set_index("Date").groupby("Ticker")]


def invented_histories() -> list[pd.DataFrame]:
    rng = np.random.default_rng(0)
    days = pd.bdate_range("2010-01-04", periods=1000)
    histories = []
    for quarterly_yield in (0.004, 0.008, 0.015):
        paid = np.where(np.arange(len(days)) % 63 == 40, quarterly_yield, 0)
        day_moves = rng.normal(0, 0.01, len(days))
        close = 50 * np.exp(np.cumsum(day_moves + rng.normal(0, 0.005, len(days)) - paid))
        opens = close / np.exp(day_moves)
        prices = np.array([opens, np.maximum(opens, close), np.minimum(opens, close), close])
        bars = pd.DataFrame(prices.T.round(2), days, PRICES).assign(Volume=1e6)
        histories.append(bars.assign(**{"Adj Close": bars["Close"] / np.cumprod(1 - paid)}))
    return histories


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("histories", type=Path, nargs="?")
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    if arguments.quick:
        counts = trials(invented_histories(), 2 * len(FAULTS), arguments.seed)
    elif arguments.histories:
        counts = trials(read_histories(arguments.histories), arguments.faults, arguments.seed)
    else:
        parser.error("name the histories, or give --quick")
    table = pd.DataFrame(counts, ["right", "refused", "wrong"]).T.fillna(0).astype(int)
    table.loc["all faults"] = table.drop("sound").sum()
    print(table)


if __name__ == "__main__":
    main()
