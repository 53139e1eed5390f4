"""A step's work for a real account: tonight's orders, and the account beside the paper record."""

import logging
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from quantbag import clock
from quantbag.errors import DataError, StudyError
from quantbag.live.account import Account, reconcile
from quantbag.live.broker_files import read_fills, read_holdings
from quantbag.live.contracts import by_ticker, identify, named_by_fills
from quantbag.live.decisions import SAME_WEIGHT, catch_up, present_weights
from quantbag.live.fills import bought_since_last_bar, logged_fills
from quantbag.live.forward import Forward
from quantbag.live.late_fills import sheets_at_their_closes
from quantbag.live.levels import with_levels
from quantbag.live.log import SignalLog
from quantbag.live.orders import OrderRules, Orders, check_capital, make_orders, match_holdings
from quantbag.live.signals import OrderSheet
from quantbag.live.statement import Statement
from quantbag.market import Prices, ReadOptions
from quantbag.market.tabular.dates import Times
from quantbag.portfolio import valuation
from quantbag.portfolio.valuation import last_values
from quantbag.settings import unknown
from quantbag.study.backtest import Backtest
from quantbag.study.spec import Spec
from quantbag.words import listed

OTHER_CAPITAL = 0.05
"""A stated capital this far from the value that the fills give is worth a warning."""
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Stated:
    """What the user tells a step about the account. None is not told."""

    capital: float | None = None
    holdings: dict[str, float] | None = None
    fills: list[tuple[pd.DataFrame, Times]] | None = None
    rules: OrderRules = field(default_factory=OrderRules)

    @classmethod
    def read(
        cls, spec: Spec, capital: Any = None, holdings: Any = None, fills: Any = None, **rules: Any
    ) -> Self:
        """Read and check it all, before anything is published."""
        if capital is not None:
            check_capital(capital)
        order_rules = OrderRules(**rules)
        names = [model.name for model in spec.models]
        if order_rules.model not in (None, *names):
            raise StudyError(unknown("model", order_rules.model, names))
        # The options for prices say nothing of a broker's columns or decimal mark.
        options = ReadOptions(encoding=spec.read.encoding, date_order=spec.read.date_order)
        return cls(
            capital=capital,
            holdings=None if holdings is None else read_holdings(holdings, options),
            fills=None if fills is None else read_fills(fills, options),
            rules=order_rules,
        )


@dataclass(frozen=True, eq=False)
class Desk:
    """All that orders are made from, but for the account."""

    book: pd.DataFrame
    """By model and ticker: the present ``weight``, its levels, and when its order fills."""
    prices: Prices
    stale: pd.Index
    rules: OrderRules

    def orders(self, capital: float, holdings: dict[str, float], **rules: Any) -> Orders:
        changed = self.rules.replace(**rules)
        models = self.book["model"].unique()
        if changed.model not in models:
            raise StudyError(unknown("model", changed.model, models))
        return make_orders(self.book, self.prices, capital, holdings, changed, stale=self.stale)


def present_book(backtest: Backtest, forward: Forward, signals: pd.DataFrame) -> pd.DataFrame:
    """Give the record's targets with a weight for every hold: what the model's book now has.

    ``signals`` are the record's own.
    """
    prices = backtest.market.traded
    book = with_levels(forward.latest, forward.books, prices)
    keys = pd.MultiIndex.from_frame(book[["model", "ticker"]])
    on_paper = pd.concat({model: present_weights(paper) for model, paper in forward.books.items()})
    # A record of an earlier release may be behind until its next publication.
    behind = catch_up(backtest, signals, book).reindex(book.index)
    held = behind.fillna(pd.Series(on_paper.reindex(keys).to_numpy(), book.index))

    newest = signals.drop_duplicates(["model", "ticker"], keep="last")
    earlier = signals.drop(newest.index).groupby(["model", "ticker"])["target"].last()
    is_repeated = np.isclose(book["weight"], earlier.reindex(keys), rtol=0, atol=SAME_WEIGHT)
    due = pd.DatetimeIndex(newest.set_index(["model", "ticker"])["due"].reindex(keys))
    dates = [
        moment.tz_convert(prices.index.tz or prices.listing(ticker).timezone or "UTC").date()
        for ticker, moment in zip(book["ticker"], due, strict=True)
    ]
    return book.assign(
        is_new=book["weight"].notna() & ~is_repeated,
        weight=book["weight"].fillna(held),
        date=list(map(str, dates)),
        at="open" if backtest.fill == "next_open" else "close",
        due=due,
    )


def followed_model(stated: Stated, signal_log: SignalLog, models: list[str], best: str) -> str:
    last = [sheet.model for sheet in signal_log.of_kind(OrderSheet)[-1:]]
    return next(name for name in (stated.rules.model, *last, best, *models) if name in models)


def trade(
    desk: Desk, stated: Stated, signal_log: SignalLog, forward: Forward, cash: float
) -> tuple[Orders | None, Account | None]:
    """Give tonight's orders and, once there are fills, the account. The orders are logged."""
    prices = desk.prices
    model = str(desk.rules.model)
    fills = logged_fills(signal_log)
    sheets = sheets_at_their_closes(signal_log, prices)
    bar = prices.stamp(prices.index[-1])
    earlier_tonight = sheets.pop() if sheets and sheets[-1].bar == bar else None
    has_fills = bool(fills) or stated.fills is not None
    if not (has_fills or earlier_tonight or stated.capital or stated.holdings is not None):
        return _paper_orders(desk, forward), None

    capital = stated.capital or (earlier_tonight.capital if earlier_tonight else None)
    # The log has the holdings at the bar's close. Those stated now include the fills since.
    since = bought_since_last_bar(fills, prices)
    at_close = earlier_tonight.holdings if earlier_tonight else None
    holdings = None if at_close is None else _added(at_close, since, 1)
    if stated.holdings is not None:
        holdings = match_holdings(stated.holdings, prices)
        at_close = _added(holdings, since, -1)
    named = [fill.ticker for fill in fills] + list(holdings or ())
    sheet = OrderSheet(
        ordered_at=clock.now().floor("s"),
        bar=bar,
        model=model,
        capital=capital,
        holdings=at_close,
        orders={},
        quotes=_quotes(prices, named),
    )
    if has_fills:
        statement = Statement(fills, [*sheets, sheet], prices, cash)
        _warn_of_mismatches(stated, holdings, Statement(fills, sheets, prices, cash), bool(sheets))
        if not statement.present_value > 0:
            raise DataError(
                f"The fills leave the account worth {statement.present_value:,.2f}, so there are "
                "no orders. Give its value as the capital."
            )
        capital = statement.present_value
        if holdings is None:
            holdings = named_by_fills(statement.holdings, fills, prices)
    orders = desk.orders(capital or cash, holdings or {})

    rows = orders.sheet[orders.sheet["quantity"] > 0]
    shares = rows["quantity"].where(rows["side"] == "buy", -rows["quantity"])
    placed = shares.astype(float).groupby(rows["ticker"], sort=False).sum().to_dict()
    quotes = _quotes(prices, [*named, *placed, *(holdings or ())])
    sheet = sheet.model_copy(update={"orders": placed, "quotes": quotes})
    unsaid = {"ordered_at", "previous", "digest"}
    if not earlier_tonight or sheet.model_dump(exclude=unsaid) != earlier_tonight.model_dump(
        exclude=unsaid
    ):
        signal_log.append(sheet)
    if not has_fills:
        return orders, None
    pnl = forward.pnl[forward.pnl["model"] == model].set_index("time")["forward"]
    statement = Statement(fills, [*sheets, sheet], prices, cash)
    account = reconcile(statement, model, forward.books[model], 1 + pnl)
    _warn_of_account(account, prices, holdings_are_stated=sheet.holdings is not None)
    return orders, account


def _added(holdings: dict[str, float], bought: dict[str, float], sign: int) -> dict[str, float]:
    changed = {name: holdings.get(name, 0.0) + sign * shares for name, shares in bought.items()}
    return holdings | changed


def _paper_orders(desk: Desk, forward: Forward) -> Orders | None:
    """Give the orders of an account that has followed the paper record."""
    prices = desk.prices
    paper = forward.books[str(desk.rules.model)]
    to_quoted = last_values(valuation.to_quoted(prices))
    shares = np.trunc((paper.standing["shares"] / to_quoted).round(9)).dropna()
    with suppress(DataError):  # Nobody asked for orders, and some studies can have none.
        return desk.orders(paper.equity.iloc[-1], shares[shares != 0].to_dict(), band=0)
    return None


def _quotes(prices: Prices, tickers: list[str]) -> dict[str, float]:
    known = prices.close.columns.intersection([held.ticker for held in identify(tickers, prices)])
    return dict(last_values(prices.quoted_close[known]).dropna().sort_index().items())


def _warn_of_mismatches(
    stated: Stated, holdings: dict[str, float] | None, expected: Statement, has_sheets: bool
) -> None:
    """Say where what was stated tonight differs from what the fills lead to."""
    if not has_sheets:
        return
    if holdings is not None and stated.holdings is not None:
        holdings = by_ticker(holdings, expected.prices)
        known = {*expected.holdings, *holdings} & set(expected.prices.tickers)
        differing = [
            ticker
            for ticker in sorted(known)
            if not np.isclose(expected.holdings.get(ticker, 0), holdings.get(ticker, 0))
        ]
        if differing:
            message = (
                "The holdings of %s are not what the fills add up to. Orders go by the holdings."
            )
            log.warning(message, listed(differing))
    if stated.capital and abs(expected.present_value / stated.capital - 1) > OTHER_CAPITAL:
        log.warning(
            "Orders are for the capital of %s, though the fills make the account worth %s. Leave "
            "the capital out to go by the fills.",
            f"{stated.capital:,.2f}",
            f"{expected.present_value:,.2f}",
        )


def _warn_of_account(account: Account, prices: Prices, *, holdings_are_stated: bool) -> None:
    unfilled = account.unfilled
    newest = unfilled[(unfilled["time"] == prices.index[-1]) & (unfilled["filled"] == 0)]
    if len(newest) and not holdings_are_stated:
        log.warning(
            "The last orders in %s have no fill, so tonight's take them as not carried out. If "
            "they were, give the fills and run the step again before you trade.",
            listed(list(newest["ticker"])),
        )
