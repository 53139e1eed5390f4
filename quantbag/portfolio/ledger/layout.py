"""What the ledger reads and writes.

Panels are ticker x time, as pandas holds a frame's values, so none is copied.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from quantbag.timing import Bools, Floats, Ints

COST_KINDS = ("commission", "spread", "impact", "borrow", "financing", "interest")
COMMISSION, SPREAD, IMPACT, BORROW, FINANCING, INTEREST = range(len(COST_KINDS))
TOTALS = ("equity", "long", "short", "traded", "unfilled")
EQUITY, LONG, SHORT, TRADED, UNFILLED = range(len(TOTALS))

REASONS = (
    "target",
    "stop_loss",
    "trailing_stop",
    "take_profit",
    "max_bars",
    "limit",
    "roll",
    "write_off",
    "resumed",
)
TARGET, STOP_LOSS, TRAILING_STOP, TAKE_PROFIT, MAX_BARS, LIMIT, ROLL, WRITE_OFF, RESUMED = range(
    len(REASONS)
)
NO_EXIT = TARGET
"""A fill that no exit caused is a move towards the target."""
COUNTS = (
    "rows",
    "fills",
    "at_close",
    "cut",
    "locked",
    "expired",
    "exits",
    "ambiguous",
    "write_offs",
    "ignored",
    "held_back",
    "under_lot",
)
(
    ROWS,
    FILLS,
    AT_CLOSE,
    CUT,
    LOCKED,
    EXPIRED,
    EXITS,
    AMBIGUOUS,
    WRITE_OFFS,
    IGNORED,
    HELD_BACK,
    UNDER_LOT,
) = range(len(COUNTS))

OPEN, WITHIN, CLOSE = range(3)
"""When in its bar a fill came."""
NEXT_OPEN, NEXT_CLOSE, SAME_CLOSE = range(3)

# A bar's flags, one bit each.
BAD_OPEN = 1
NO_RANGE = 2
"""It has no high and low, or its ticker's have never yet differed."""
LOCKED_UP = 4
LOCKED_DOWN = 8
GONE = 16
"""There is no bar, and the ticker is written off."""
FINAL = 32
"""Likewise, and its final return is known."""
RELISTED = 64
"""It follows so long a gap that what was held before is not this security."""
ROLLS = 128
"""At its close a future moves to another contract."""

POSITION = np.dtype(
    [
        ("shares", float),
        ("mark", float),  # the last close, or the price of the write-off
        ("pnl", float),  # this bar's, before costs
        ("cost", float),  # this bar's
        ("traded", float),  # the shares traded on this bar; infinite once it will take no more
        ("target", float),  # the newest weight
        ("order", float),  # the shares wanted; NaN if no order waits
        ("limit", float),  # the worst price at which the order may open a position; NaN for any
        ("illiquidity", float),  # as known when the order was decided
        ("frozen", float),  # the shares written off, which come back if the ticker does
        ("side", float),  # 1, -1 or 0
        ("entry", float),  # the price of the position's first fill
        ("peak", float),  # the best price since
        ("unit", float),  # the move that an exit's distance of 1 stands for
        # A bar that stays between these two sets off no exit, and moves no level.
        ("floor", float),
        ("ceiling", float),
        ("barred", float),  # the side that an exit has closed, until it may be taken again
        *((name, float) for name in ("commission", "spread", "borrow")),  # this bar's rates
        ("sure_room", float),  # shares that the cap on volume allows on any bar
        ("point_value", float),  # the account's money for a rise of 1 in one share's price
        ("earlier_point_value", float),  # the same, at the exchange rate of the close before
        ("least_price", float),  # a contract's notional price is never below this
        ("accrued", float),  # what one contract has gained since the first bar
        ("lot", float),  # in quoted shares; 0 if any fraction may be traded
        ("most_shares", float),  # the largest position that there is money for on this bar
        ("last_side", float),  # the side at the close before, as its basket saw it
        ("basket", np.int32),
        ("paused", np.bool_),  # an exit keeps its basket flat
        ("age", np.int32),  # the ticker's bars since the position was opened or closed
        ("leaving", np.int8),  # the reason for an exit that is not yet complete
        ("flags", np.uint8),  # this bar's
        ("gone", np.bool_),  # not yet listed, or written off
        ("converted", np.bool_),  # as in Valuation
        ("margined", np.bool_),
    ],
    align=True,
)
BASKET = np.dtype(
    [
        ("level", float),  # what 1 at the trade's entry has become
        ("peak", float),  # the highest level since
        ("pnl", float),  # this bar's, before costs
        ("pnl_since_entry", float),  # the same, less that of positions that the bar closed
        ("gross", float),  # the value of its longs and shorts at this close
        ("gross_before", float),  # at the close before
        ("gross_at_start", float),  # that of this close's shares, before the bar's gains
        ("age", np.int32),  # the bars since the trade's entry
        ("oldest", np.int32),  # the age of its oldest position
        ("bars_flat", np.int32),  # since an exit closed its last leg
        ("exit", np.int8),  # the one that this close sets off
        ("carried", np.bool_),  # a holding of the close before is still held
        ("stopped", np.bool_),  # an exit keeps it flat
        ("barred", np.bool_),  # a stopped leg's target is still on its side
    ],
    align=True,
)
TICKS = np.dtype(
    [
        ("next_row", np.int64),  # the first that these figures do not yet count
        ("n_bars", float),  # this and the sums below fade with age
        ("mean_range", float),  # as a fraction of the open
        ("at_extremes", float),  # a quarter for each open or close that is the high or the low
        ("crossed", float),  # the bars' ranges, in mean ranges
        ("overrun", float),  # of the closes beyond the levels in those ranges
        ("overrun_squares", float),
        ("chance_owed", float),  # the chances of a profit so far, less the profits taken
    ],
    align=True,
)
FILL = np.dtype(
    [
        *((name, float) for name in ("shares", "price", "cost", "position", "unfilled")),
        ("unit_value", float),  # of one share or contract, in the account's money
        ("worth", float),  # its change between two fills is what one share or contract gained
        *((name, np.int32) for name in ("row", "ticker")),
        *((name, np.int8) for name in ("reason", "moment")),
    ],
    align=True,
)
QUOTE = np.dtype(
    [*((name, float) for name in ("open", "high", "low", "close", "weight")), ("flags", np.uint8)],
    align=True,
)
STANDING = np.dtype([(name, float) for name in ("usual_volume", "unit", "stop", "take_profit")])
"""What the bar after the last would see of a ticker."""
Quote = Any
"""One record of ``QUOTE``: a ticker's bar, and the weight decided at its close."""
Ticks = Any
"""One record of ``TICKS``: what a ticker's bars have shown of the trades within them."""
Basket = Any
"""One record of ``BASKET``."""
Position = Any
"""One record of ``POSITION``. Compiled code changes it in place."""


class Charge(NamedTuple):
    """A rate by ticker and bar, as a fraction. Bars with the same rates share a column."""

    values: Floats
    """Ticker x column."""
    column: Ints
    """For each bar."""


class Valuation(NamedTuple):
    """What turns prices into the account's money. Panels are empty where no ticker needs them."""

    converted: Bools
    """By ticker: whether it is anything but a share in the account's own currency."""
    margined: Bools
    """By ticker: whether a position takes no cash."""
    point_value: Floats
    """The multiplier times the exchange rate, at each close."""
    settlement: Floats
    """The close of the contract that is held after each bar's roll."""


class Tickets(NamedTuple):
    """What a broker does to each order."""

    lot: Floats
    """By ticker, in quoted shares or contracts; 0 if any fraction may be traded."""
    fee: Floats
    """By ticker: the commission on one share or contract, over its multiplier."""
    share_size: Floats
    """The ledger's shares in one quoted share. Empty where there are no lots and no such fees."""


class MarketArrays(NamedTuple):
    """Everything on the whole calendar of the prices."""

    open: Floats
    high: Floats
    low: Floats
    close: Floats
    """These four are adjusted prices for a share, and the held contract's own for a future."""
    adjusted_close: Floats
    """The closes whose changes are returns."""
    valuation: Valuation
    volume: Floats
    flags: NDArray[np.uint8]
    least_volume: Floats
    """By ticker, a floor under its usual volume that spares looking that up; infinite where volume
    sets no cap.
    """
    write_off_return: Floats
    """By ticker, its final return; NaN if unknown."""
    illiquidity: Floats
    """Empty when there is no market impact."""
    commission: Charge
    spread: Charge
    borrow: Charge
    years: Floats
    accrual: Floats
    group: Ints
    """Each ticker's closing group."""
    unseen: Bools
    """Group x ticker: the closes of the same date that come after the group's own."""
    tickets: Tickets = Tickets(np.empty(0), np.empty(0), np.empty((0, 0)))
    basket: NDArray[np.int32] = np.empty((0, 0), np.int32)
    """The number of the basket that a new position joins. Empty unless exits are on baskets."""


class Terms(NamedTuple):
    """How orders are filled and charged.

    Rates and distances are fractions; an exit that is not set is infinite.
    """

    fill: int
    participation: float
    write_off_loss: float
    impact: float
    financing: float
    limit: float
    """NaN where entries are market orders."""
    has_exits: bool
    stop_loss: float
    take_profit: float
    trailing_stop: float
    max_bars: float
    reenter_after: float
    volatility_window: int
    """0 where distances are plain fractions."""
    trading: float = 1.0
    """Multiplies the market's commission and spread."""
    borrowing: float = 1.0
    """Multiplies its borrow fee."""
    flat: float = 0.0
    """A further commission."""
    min_commission: float = 0.0
    """The least that a fill pays by the share, in the account's money."""
    max_gross: float = np.inf
    """The gross exposure beyond which purchases wait for the sales that pay for them."""
    n_baskets: int = 0
    """Above 0, the exits' distances are those of baskets, and ``has_exits`` is false."""
    simple_fills: bool = False
    """Exits fill at their levels, and the worse order of a bar's prices is assumed."""


class Entries(NamedTuple):
    """What a pass wrote down, from the first row of the weights."""

    totals: Floats
    """Time x (EQUITY, LONG, SHORT, TRADED, UNFILLED), in money."""
    costs: Floats
    """Time x COST_KINDS, in money; one row of their sums, unless they are asked for by bar."""
    counts: Ints
    """By ``COUNTS``.

    ROWS run to the end or to ruin, and weights are IGNORED for want of a price.
    """
    positions: NDArray[np.void]
    """A ``POSITION`` for each ticker."""
    baskets: NDArray[np.void]
    """A ``BASKET`` for each basket."""
    ticks: NDArray[np.void]
    """A ``TICKS`` record for each ticker; empty without exits."""
    fills: NDArray[np.void]
    """A ``FILL`` for each fill; empty unless asked for."""
    panels: Floats
    """(Shares, gain) x time x ticker; empty unless asked for."""
    shortfall: float = 0.0
    """The debt left at ruin.

    It is not finite if the pass ended on a trade that could not be valued.
    """


class Bar(NamedTuple):
    """Where a pass has got to."""

    t: Any
    """The row of the prices.

    It is unsigned, which spares each look-up a test for a negative index.
    """
    row: Any
    """The row of the weights, likewise."""
    known: Any
    """The last row of the prices that this bar's orders could see."""
