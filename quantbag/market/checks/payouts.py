"""One ticker's listed dividends and capital gains, and what its prices say of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quantbag.errors import DataError
from quantbag.market.checks.bars import Bars, log_odds, moves, on_ticks, some, stamp, usual_moves
from quantbag.market.options import option
from quantbag.timing import YEAR, Floats, Ints

SURE = 3.0
"""Log odds that settle a question: 20 to 1."""
VERY_SURE = 7.0
"""Those that call a source into doubt when nothing else does: 1,000 to 1."""
MATERIAL = 0.008
"""A smaller disagreement, as a share of the price, is left as the source has it."""


@dataclass
class Payouts:
    """One ticker's payouts. Sizes are log falls of the price, so that they add to moves."""

    bars: Bars
    daily: bool

    @cached_property
    def move(self) -> Floats:
        return moves(self.bars["close"])

    @cached_property
    def cash(self) -> Floats:
        """What each bar paid a share.

        Yahoo's dividend includes the day's capital gain, and others' does not.
        """
        dividend = self.bars.get("dividend", 0)
        gain = self.bars.get("capital_gain", 0)
        cash = dividend + gain
        rows = self.covered_gains
        if len(rows):
            counted_once = self.gains_odds > -SURE and "adj_close" not in self.bars
            once = (self.gains_odds > SURE) | (
                counted_once & (gain[rows] < MATERIAL * self.bars["close"][rows])
            )
            cash[rows[once]] = dividend[rows[once]]
        cash[0] = 0
        return cash

    @cached_property
    def covered_gains(self) -> Ints:
        """The rows whose dividend is large enough to include their capital gain."""
        gain = self.bars.get("capital_gain", 0)[1:]
        return np.flatnonzero((gain > 0) & (self.bars.get("dividend", 0)[1:] >= 0.995 * gain)) + 1

    @cached_property
    def gains_odds(self) -> float:
        """The log odds that those dividends do include them."""
        rows = self.covered_gains
        dividend = self.bars["dividend"]
        gain = self.bars["capital_gain"]
        # A dividend just above the gain is no coincidence. One below it shows that the source keeps
        # them apart.
        if len(rows) < np.sum(gain[1:] > 0):
            prior = -SURE
        elif np.median(gain[rows] / dividend[rows]) > 0.75:
            prior = SURE
        else:
            prior = 0.0
        return prior + self.odds(rows, self.size(dividend, rows), self.size(dividend + gain, rows))

    def size(self, cash: Floats, rows: Ints) -> Floats:
        """Return the log fall that paying ``cash`` would cause on each of ``rows``."""
        sizes: Floats = -np.log1p(-np.minimum(cash[rows] / self.bars["close"][rows - 1], 0.999))
        return sizes

    def odds(self, rows: Ints, one: Floats | float, other: Floats | float) -> float:
        """Return the log odds that the price fell by ``one`` on those rows, and not by
        ``other``.
        """
        return log_odds(-self.move[rows], one, other, usual_moves(self.move, rows))

    @cached_property
    def overnight(self) -> Floats:
        """The log move from each close to the next open, or to the close where opens are copies."""
        gaps = np.log(self.bars["open"] / np.roll(self.bars["close"], 1))
        gaps[0] = 0
        if np.mean(abs(gaps) > 1e-9) <= 0.5:
            return self.move
        return np.where(np.isnan(gaps), self.move, gaps)

    def opening_odds(self, rows: Ints, one: Floats | float, other: Floats | float) -> float:
        """Return the ``odds`` by the open, which has most of the fall and less of the noise."""
        return log_odds(-self.overnight[rows], one, other, usual_moves(self.overnight, rows))

    def doubt_each(self, rows: Ints, sizes: Floats, reason: str) -> None:
        """Doubt part of the return on each of ``rows``, if the parts add up to enough to matter."""
        if abs(sizes).sum() > MATERIAL:
            for row, size in zip(rows.tolist(), sizes, strict=True):
                self.doubt(row, size, reason)

    def doubt(self, row: int, size: float, reason: str) -> None:
        """Doubt the part ``size`` of the log return into ``row``."""
        ticker = self.bars.ticker
        date = self.bars.index[row].date()
        message = (
            f"{ticker} has a return on {date} of which {np.expm1(size):+.1%} is in doubt. "
            f"{reason} Correct the source, or set {option('false_moves', f'{ticker}:{date}')} to "
            "take that part out, or real_moves to keep it."
        )
        self.bars.doubt(row, size, reason, message)

    def doubt_unsettled_gains(self, steps: Floats) -> None:
        """Doubt capital gains that may have been paid twice.

        ``steps`` are the payouts as applied.
        """
        rows = self.covered_gains
        if len(rows) and abs(self.gains_odds) <= SURE:
            extras = steps[rows] - self.size(self.bars["dividend"], rows)
            for row, extra in zip(rows, extras, strict=True):
                if extra > MATERIAL:
                    self.doubt(row, extra, "The dividend may already include the capital gain.")

    def doubt_gains_in_closes(self) -> None:
        """Doubt gains counted twice in closes that include their payouts: each is a rise of its
        size.
        """
        rows = self.covered_gains
        sizes = np.log1p(self.bars.get("capital_gain")[rows] / self.bars["close"][rows])
        if len(rows) and self.odds(rows, -sizes, 0) > SURE:
            for row, size in zip(rows, np.minimum(sizes, self.move[rows]), strict=True):
                if size > MATERIAL:
                    self.doubt(row, size, "The closes seem to count a capital gain twice.")

    def drop_repeats(self) -> Ints:
        """Of one dividend listed on two days running, keep the day on which the price fell.

        Returns the other days.
        """
        rows = np.flatnonzero(self.cash)
        apart = np.diff(rows, prepend=-99, append=len(self.bars) + 99)
        pairs = np.flatnonzero((apart[1:-1] <= 2) & (apart[:-2] > 10) & (apart[2:] > 10))
        dropped = []
        for first, second in zip(rows[pairs], rows[pairs + 1], strict=True):
            if (
                self.daily
                and len(self.bars) >= 20
                and abs(self.cash[first] / self.cash[second] - 1) < 1e-3
            ):
                row = first if self.move[first] > self.move[second] else second
                if not self.bars.is_real(row):
                    dropped.append(row)
        self.cash[dropped] = 0
        if dropped:
            text = (
                f"left out {some(self.bars.index[dropped], 'dividend')} listed twice within three "
                "bars."
            )
            self.bars.note("Dividends listed twice were paid once", text)
        return np.array(dropped, int)

    def not_payments(self) -> str | None:
        """Say why dividends on bar after bar seem to be a yield or a yearly rate, if they do."""
        cash = self.cash
        close = self.bars["close"]
        index = self.bars.index
        rows = np.flatnonzero((cash[1:] > 0) & (cash[:-1] > 0)) + 1
        if len(rows) < 3:
            return None
        rate = np.median(cash[rows] / close[rows] / ((index[rows] - index[rows - 1]) / YEAR))
        # Only funds of bonds and bills pay every day: a little, on a steady price.
        swing = np.mean(abs(self.move[rows]))
        unlike_a_fund = self.daily and (
            swing > 0.005 or (np.median(cash[rows]) >= 0.05 and swing > 1e-4)
        )
        change = np.log(cash[rows] / cash[rows - 1])
        against_price = np.sum((change + self.move[rows]) ** 2) < 0.3 * np.sum(self.move[rows] ** 2)
        if rate <= 0.15 and not (len(rows) >= 10 and (unlike_a_fund or against_price)):
            return None
        return (
            f"{self.bars.ticker} lists a dividend on bar after bar from "
            f"{index[rows[0] - 1].date()}, such as {cash[rows[0]]:g}, which looks like a yield or "
            "a yearly rate. Give each payment once, on its ex-date, or remove the column. If all "
            f"were paid and the closes leave them out, set {option('adjusted', 'false')}."
        )

    def included(self) -> bool:
        """Tell whether closes in yfinance's layout include their payouts.

        Closes that do have left the grid of cents.

        Raises ``DataError`` if there is no telling.
        """
        close = self.bars["close"]
        move = self.move
        paid = np.flatnonzero(self.cash)
        if not on_ticks(close[: paid[-1]]):
            return True
        if "split" not in self.bars:
            return False
        # Rounded to cents, they can still be told apart if the dividends are large beside the daily
        # noise.
        drop = np.log1p(self.cash[paid] / close[paid])
        others = np.delete(move, [0, *paid])
        variance = np.mean(others**2) if len(others) else 0.0
        fit = np.sum(move[paid] ** 2 - (move[paid] + drop) ** 2) / 2
        if abs(fit) > 5 * variance:
            return bool(fit < 0)
        raise DataError(
            f"{self.bars.ticker}: cannot tell whether the closes already include the listed "
            "dividends. Set the read option adjusted=true if they do, as yfinance's do by "
            f"default, or {option('adjusted', 'false')} if not."
        )

    def check_not_included(self) -> None:
        """Raise ``DataError`` for closes that seem to include their payouts.

        Closes adjusted backwards are off the grid of cents until the last ex-date, and on it from
        then. If they were rounded afterwards, they still fail to fall on their ex-dates.
        """
        close = self.bars["close"]
        paid = np.flatnonzero(self.cash)
        last = paid[-1]
        split = self.bars.get("split", 1) != 1
        without_split = paid[~split[paid]]
        # The eve of the ex-date tells nothing: it becomes the close less the dividend.
        off_before = last >= 4 and not any(
            on_ticks(close[row : row + 1]) for row in range(last - 4, last - 1)
        )
        if (
            not split[last:].any()
            and off_before
            and not on_ticks(close[:last])
            and on_ticks(close[last:])
        ):
            sign = (
                f"are in whole cents only from the last dividend, on {stamp(self.bars.index[last])}"
            )
        elif (
            self.daily
            and len(without_split) >= 4
            and self.odds(without_split, 0, self.size(self.cash, without_split)) > VERY_SURE
        ):
            sign = f"do not fall on their {len(without_split)} ex-dates"
        else:
            return
        raise DataError(
            f"{self.bars.ticker}: the closes {sign}, so they seem to include the listed dividends "
            f"already. Set {option('adjusted', 'true')} if they do, or adjusted=false if not."
        )
