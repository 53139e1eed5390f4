"""The scheduled step: the pipeline of a run, then its newest decisions published."""

import json
import logging
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from quantbag import clock
from quantbag.errors import StudyError, TryAgainError
from quantbag.live import freshness
from quantbag.live.account import Account
from quantbag.live.basis import with_basis_checked
from quantbag.live.broker_files import read_holdings
from quantbag.live.continuity import Continuation, continue_record, past_returns
from quantbag.live.deadlines import Hours, PanelHours
from quantbag.live.decisions import catch_up, newest_decisions
from quantbag.live.earnings import forward_books, forward_growth
from quantbag.live.fills import log_fills
from quantbag.live.forward import Forward, follow, stamps
from quantbag.live.inputs import refuse_stopped_inputs
from quantbag.live.levels import with_levels
from quantbag.live.log import SignalLog, open_log
from quantbag.live.orders import Orders
from quantbag.live.records import Record, Records
from quantbag.live.signals import FROZEN, SIGNAL, Earned, Opening, Publication
from quantbag.live.status import note_logged
from quantbag.live.strategy import strategy_of
from quantbag.live.trading import Desk, Stated, followed_model, present_book, trade
from quantbag.market import Prices, ReadOptions, yahoo
from quantbag.study.backtest import Backtest
from quantbag.study.execution.fitting import Progress
from quantbag.study.former_defaults import with_former_defaults
from quantbag.study.market_data import find_market_data
from quantbag.study.result.result import Result
from quantbag.study.run import run_study
from quantbag.study.sealing import conclude_step
from quantbag.study.spec import Spec
from quantbag.words import listed
from quantbag.workspace.fingerprint.digest import digest
from quantbag.workspace.tables import json_rows

MAX_NAMED_CHANGES = 6
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class Update:
    """What ``Study.update`` did.

    Attributes
    ----------
    result
        Today's backtest, with the verdict of the day on which the record began.
    forward
        The forward record.
    report
        The page's path.

    Examples
    --------
    >>> import quantbag as qb
    >>> step = qb.Study(models=["momentum"]).update(qb.sample_prices())
    >>> step.signals["weight"].tolist(), step.report.name
    ([1.0], 'report.html')
    """

    result: Result
    forward: Forward
    published: int
    """How many signals this step added to the log."""
    report: Path
    stale: pd.Series
    """The last bar of each ticker whose prices have fallen behind the others'. These get
    no order.
    """
    _desk: Desk

    def __repr__(self) -> str:
        signs = [f"Survivorship: {sign}" for sign in self.result.survivorship]
        return "\n".join(
            [self.result.evidence.sentence, *signs, self.signals.to_string(index=False)]
        )

    @property
    def signals(self) -> pd.DataFrame:
        """The published targets for the next fill; a weight of NaN is hold."""
        return self.forward.latest

    @property
    def targets(self) -> pd.DataFrame:
        """``signals`` as the forward record will act on them, with the levels of its positions, in
        quoted prices.

        ``weight`` is 0 where an ``exit`` is due or keeps the ticker flat. docs/account.md lists
        the other columns.
        """
        return with_levels(self.signals, self.forward.books, self.result.prices)

    @property
    def account(self) -> Account | None:
        """Your account beside the paper record; None until its fills are given."""
        return self.forward.account

    def orders(self, capital: float | None = None, holdings: Any = None, **rules: Any) -> Orders:
        """Give the orders that take an account to each model's present book.

        With no arguments they are those of ``orders.csv``. Nothing is logged or written.

        Parameters
        ----------
        capital
            The account's value: its cash and its holdings of the study's tickers, in the unit of
            the quotes.
        holdings
            The shares held, negative for a short: a mapping by ticker, or a broker's file.
        **rules
            ``band``, ``cash_buffer``, ``min_trade``, ``lot`` and ``model``, as in ``Study.update``.

        Returns
        -------
        ``Orders``, in whole lots.

        Examples
        --------
        15 shares at 6,635, less the 10 held:

        >>> import quantbag as qb
        >>> step = qb.Study(models=["momentum"]).update(qb.sample_prices())
        >>> step.orders(100_000, {"NASDAQ": 10}).table["shares"].tolist()
        [5]
        """
        tonight = self.forward.orders
        if tonight and capital is None and holdings is None and not rules:
            return tonight
        held = {}
        if holdings is not None:
            held = read_holdings(holdings, ReadOptions(encoding=self.result.study.read.encoding))
        elif tonight and (capital is None or self.account):
            held = tonight.holdings
        if capital is None:
            capital = tonight.capital if tonight else self.result.study.cash
        return self._desk.orders(capital, held, **rules)

    def to_dict(self) -> dict[str, Any]:
        """Give what ``quantbag update --json`` prints.

        Returns
        -------
        The content of ``summary.json``, with ``published``, ``signals``, ``targets``, ``stale`` and
        ``report``.
        """
        step = {
            "published": self.published,
            "signals": json_rows(self.signals),
            "report": str(self.report),
        }
        step["targets"] = json_rows(
            self.targets.drop(columns=["forecast", "published_at", "late", "record"])
        )
        step["stale"] = dict(zip(self.stale.index, stamps(self.stale), strict=True))
        return self.result.to_dict() | {"forward": self.forward.to_dict()} | step


def check_schedulable(spec: Spec) -> None:
    if isinstance(spec.holdout, float):
        raise StudyError(
            f"holdout = {spec.holdout} is a share of the bars, so each new bar would move it and "
            "change past forecasts. Give the date on which testing starts, or remove it."
        )


def take_step(
    spec: Spec, given: Any, stated: Stated, root: Path, report: Path, progress: Progress | None
) -> tuple[Update, TryAgainError | None]:
    """The step, and the error with which to end it once its report is saved.

    The caller holds the study's lock.
    """
    check_schedulable(spec)
    signal_log = open_log(root, spec.name)
    signal_log.check()
    note_logged(root, spec.name, signal_log.count)
    from_yahoo = given is None and not spec.prices
    yahoo_root = root if from_yahoo else None
    market = find_market_data(spec, given, root, sealed_too=True, require_current=True)
    freshness.refuse_future_bars(market.loaded)
    if not from_yahoo:  # Its unfinished bars are never stored.
        finished = freshness.finished_bars(market.loaded, spec.prices if given is None else given)
        if finished is not market.loaded:
            market = find_market_data(spec, finished, root, sealed_too=True)
    prices = market.traded
    log_fills(signal_log, stated.fills or [], prices)
    records = Records(signal_log.entries, prices)
    freshness.refuse_older_prices(spec.name, prices, records.counted["time"])
    stale = freshness.stale_tickers(prices)
    awaited = [
        ticker
        for ticker in stale.index
        if yahoo_root and yahoo.is_awaited(ticker, interval=spec.interval, workspace=yahoo_root)
    ]
    stale = stale.drop(awaited)
    freshness.refuse_half_refreshed(prices, stale)
    refuse_stopped_inputs(spec, market)

    # In an update, `end` stands for today's date. It is left out of the run so that it starts no
    # new trial or record.
    continued = continue_record(
        spec.replace(end=None),
        records,
        prices,
        root,
        lambda settings: run_study(settings, market, root, progress),
    )
    record = continued.record
    backtest = continued.run.backtest
    result = conclude_step(continued.run, root, opens_record=record is None)
    new = newest_decisions(backtest, records.of(record), awaited)
    overdue = None
    if len(new):
        new = new.assign(due=_deadlines(spec, prices, new, yahoo_root))
        _publish(signal_log, result, records, continued, new)
        note_logged(root, spec.name, signal_log.count)
        records = Records(signal_log.entries, prices)
        record = records.all[record.number - 1 if record else -1]
    else:
        signal_log.seal()
        overdue = None if yahoo_root else freshness.stopped_growing(prices, spec.end)
        signals = records.of(record)
        if not overdue and signals["due"].max() <= clock.now():
            last = prices.stamp(signals["time"].max())
            log.warning(
                "There is no decision after %s, and the fill time of its signal has passed.", last
            )
    assert record and record.opening
    forward = follow(backtest, records, record)
    _warn_of_old_prices(forward.latest, stale, prices)
    notes = (*forward.notes, *_kept_defaults(spec, continued), *freshness.ended_calendars(prices))

    model = followed_model(stated, signal_log, list(forward.books), record.opening.best)
    book = present_book(backtest, forward, records.of(record))
    desk = Desk(book, prices, stale.index, stated.rules.replace(model=model))
    orders, account = trade(desk, stated, signal_log, forward, spec.cash)
    note_logged(root, spec.name, signal_log.count)
    forward = replace(forward, notes=notes, orders=orders, account=account)
    judged = _as_judged(result, record.opening, forward.first_bar)
    return Update(judged, forward, len(new), report, stale, desk), overdue


def _kept_defaults(spec: Spec, continued: Continuation) -> list[str]:
    """Say which of an earlier release's defaults a record goes on with."""
    release = continued.strategy.release
    former = strategy_of(spec, with_former_defaults(spec, release), release).settings
    today = strategy_of(spec, spec, release).settings
    kept = [f"{name} = {json.dumps(old)}" for name, old in former.items() if old != today.get(name)]
    if not kept:
        return []
    return [
        f"This record keeps the defaults of release {release}: {listed(kept, 12)}. To begin one "
        "with today's, run `quantbag recover`."
    ]


def _publish(
    signal_log: SignalLog,
    result: Result,
    records: Records,
    continued: Continuation,
    new: pd.DataFrame,
) -> None:
    """Add the ``new`` signals to their record, or begin one. ``records`` are the log's so far."""
    run = continued.run
    record = continued.record
    prices = run.prices
    identity = digest(continued.strategy.model_dump())
    last_identity = record.publications[-1].identity if record else None
    is_new_identity = identity != last_identity
    weights = catch_up(run.backtest, records.of(record), new)
    caught_up = new.loc[weights.index, ["ticker", "model"]].assign(weight=weights)
    now = clock.now().floor("s")
    is_late = (now >= new["due"]) | (run.spec.fill == "same_close")
    new = new.assign(time=stamps(new["time"]), late=is_late)
    publication = Publication(
        identity=identity,
        continues=last_identity if is_new_identity else None,
        published_at=now,
        opening=None if record else _opening(result, prices.stamp(prices.index[-1])),
        strategy=continued.strategy if is_new_identity else None,
        past=past_returns(run.backtest, prices.index[-1]),
        earned=_earned(run.backtest, records, record) if record else None,
        signals=[tuple(row.values()) for row in json_rows(new[list(SIGNAL)])],
        catch_up=list(caught_up.itertuples(index=False, name=None)),
    )
    signal_log.append(publication)
    _say_what_changed(continued, len(records.all) + 1)
    _warn_of_late_signals(new[is_late], prices)


def _say_what_changed(continued: Continuation, next_number: int) -> None:
    if not continued.changes:
        return
    name = continued.run.spec.name
    changes = "; ".join(continued.changes[:MAX_NAMED_CHANGES])
    if len(continued.changes) > MAX_NAMED_CHANGES:
        changes += f"; and {len(continued.changes) - MAX_NAMED_CHANGES} more"
    if continued.record:
        message = (
            "Record %d of %s goes on, as its signals and past returns are the same, though %s."
        )
        log.warning(message, continued.record.number, name, changes)
    else:
        message = "Record %d of %s begins, with this release's defaults, because %s."
        log.warning(message, next_number, name, changes)


def _warn_of_late_signals(late: pd.DataFrame, prices: Prices) -> None:
    if late.empty:
        return
    message = f"The signal of {late['time'].max()} is late: its fill time has passed."
    if any(prices.listing(ticker).closes_utc is None for ticker in late["ticker"]):
        message += (
            ' If the exchange had yet to open, set timezone = "America/New_York", say, under the '
            "study's [read]."
        )
    log.warning(message)


def _earned(backtest: Backtest, records: Records, record: Record) -> Earned:
    books = forward_books(backtest, records.of(record), records.first_bar(record))
    last = forward_growth(backtest, books, records, record).iloc[-1]
    return Earned(
        bar=backtest.market.traded.stamp(last.name), returns=(last.dropna() - 1).to_dict()
    )


def _deadlines(
    spec: Spec, prices: Prices, signals: pd.DataFrame, yahoo_root: Path | None
) -> pd.Series:
    """Find when each signal is due, from the hours in Yahoo's cache or else estimated ones."""
    panel_hours = PanelHours(prices)
    now = clock.now()

    @cache
    def deadline(hours: Hours, bar: pd.Timestamp, opens: pd.Timestamp | None) -> pd.Timestamp:
        return hours.due(opens or hours.next_open(bar, now), spec.fill)

    due = {}
    for ticker, bar in signals.groupby("ticker")["time"].first().items():
        opens = None
        if yahoo_root:
            opens = yahoo.next_open(ticker, bar, interval=spec.interval, workspace=yahoo_root)
        due[ticker] = deadline(panel_hours[ticker], bar, opens)
    return signals["ticker"].map(due)


def _warn_of_old_prices(targets: pd.DataFrame, stale: pd.Series, prices: Prices) -> None:
    """Warn of held tickers whose prices end early.

    A file that was not refreshed looks like a halt: the position is carried at its last price.
    """
    carried = stale[stale.index.isin(targets.loc[targets["weight"].abs() > 0, "ticker"])]
    if len(carried):
        log.warning(
            "The prices of %s end early, so they get no order.",
            freshness.with_bars(carried, prices),
        )


def _opening(result: Result, first_bar: str) -> Opening:
    evidence = result.evidence
    return Opening(
        first_bar=first_bar,
        run_id=result.run_id,
        verdict=evidence.verdict,
        sentence=evidence.sentence,
        trials=evidence.trials,
        best=evidence.best,
        tests=evidence.returns[FROZEN].to_dict(),
    )


def _as_judged(result: Result, opening: Opening, first_bar: pd.Timestamp) -> Result:
    returns = result.evidence.returns
    tests = pd.DataFrame(opening.tests).astype(returns.dtypes[FROZEN])
    judgement = opening.model_dump(include={"verdict", "sentence", "trials", "best"})
    return replace(
        result,
        evidence=with_basis_checked(result, tests["edge"], first_bar).frozen(
            **judgement, tests=tests
        ),
    )
