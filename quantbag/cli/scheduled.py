"""The scheduled step, and the schedule that calls it."""

import datetime as dt
import logging
import platform
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from quantbag.cli import terminal
from quantbag.cli.audit import name_in
from quantbag.cli.options import DEFAULT_STUDY, Out, RunOptions, Workspace, takes_run_options
from quantbag.errors import QuantbagError
from quantbag.storage import safe_name, user_path
from quantbag.words import listed

if TYPE_CHECKING:
    from quantbag.api import Study
    from quantbag.live.orders import Orders
    from quantbag.live.update import Update

DEFAULT_TIME = dt.time(22, 30, tzinfo=dt.UTC)
"""After New York's close and before Tokyo's open, even once the clocks have changed."""
FUND_TIME = dt.time(4, 0, tzinfo=dt.UTC)
"""Late in New York's evening, when mutual funds' prices are in."""
FUND = re.compile(r"(?i)[A-Z]{4}X")
STANDING = {
    "forward": ("forward", "{:+.2%}"),
    "low": ("expected from", "{:+.2%}"),
    "high": ("to", "{:+.2%}"),
    "p": ("p", "{:.3f}"),
}
TARGETS = {
    "time": ("decided", "{}"),
    "forecast": ("forecast", "{:+.5f}"),
    "weight": ("weight", "{}"),
}
ORDERS = {"price": ("price", "{:,.8g}"), "held": ("held", "{:,.10g}"), "shares": ("order", "{}")}
LEVELS = {
    "unfilled": ("later", "{:+,.0f}"),
    "limit": ("limit", "{:,.6g}"),
    "stop": ("stop", "{:,.6g}"),
    "take_profit": ("take profit", "{:,.6g}"),
    "stop_distance": ("stop from fill", "{:.2%}"),
    "profit_distance": ("profit from fill", "{:.2%}"),
    "bars_left": ("bars left", "{:.0f}"),
    "exit": ("exit", "{}"),
}
"""Each is shown only where some ticker has one."""
log = logging.getLogger(__name__)

Capital = Annotated[
    float | None,
    Option(metavar="AMOUNT", help="Give orders for an account of this value, holdings included."),
]
Holdings = Annotated[
    list[str] | None,
    Option(
        metavar="FILE|TICKER=SHARES",
        help="Shares held now, as in a broker's file of positions. Repeatable.",
    ),
]
Fills = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="The broker's executions, to be kept in the log. Repeatable."),
]
Band = Annotated[
    str | None,
    Option(metavar="FRACTION", help="Leave a holding alone this near its target. Default: 5%."),
]
CashBuffer = Annotated[
    str | None, Option(metavar="FRACTION", help="Keep this share of the capital out of the book.")
]
MinTrade = Annotated[
    str | None, Option(metavar="AMOUNT", help="Skip smaller orders, unless they close a position.")
]
Lots = Annotated[
    list[str] | None,
    Option("--lot", metavar="SHARES|TICKER=SHARES", help="Trade in lots of this size. Repeatable."),
]
Follow = Annotated[str | None, Option(metavar="MODEL", help="The model that the account follows.")]


@dataclass(frozen=True)
class AccountOptions:
    """What the command line says of the account."""

    capital: float | None
    holdings: list[str] | None
    fills: list[str] | None
    band: str | None
    cash_buffer: str | None
    min_trade: str | None
    lots: list[str] | None
    follow: str | None

    def keywords(self) -> dict[str, Any]:
        """Give them as ``Study.update`` takes them."""
        if self.holdings and self.capital is None and not self.fills:
            raise QuantbagError(
                "--holdings needs --capital: the account's value, cash and holdings together."
            )
        lots = dict(item.rpartition("=")[::2] for item in self.lots or ())
        if "" in lots and len(self.lots or ()) > 1:
            raise QuantbagError("Give one --lot for all tickers, or each as TICKER=SHARES.")
        keywords = {
            "capital": self.capital,
            "holdings": self.holdings or None,
            "fills": [user_path(file) for file in self.fills or ()] or None,
            "band": self.band,
            "cash_buffer": self.cash_buffer,
            "min_trade": self.min_trade,
            "lot": lots.get("") or lots or None,
            "model": self.follow,
        }
        return {key: value for key, value in keywords.items() if value is not None}

    def arguments(self) -> list[str]:
        """Give them as a scheduled command needs them, with absolute paths."""
        from quantbag.live.broker_files import is_file

        holdings = [_absolute(item) if is_file(item) else item for item in self.holdings or ()]
        values: dict[str, Sequence[str | None]] = {
            "--capital": [f"{self.capital:.15g}"] if self.capital else [],
            "--holdings": holdings,
            "--fills": list(map(_absolute, self.fills or ())),
            "--band": [self.band],
            "--cash-buffer": [self.cash_buffer],
            "--min-trade": [self.min_trade],
            "--lot": self.lots or [],
            "--follow": [self.follow],
        }
        pairs = [(flag, item) for flag, items in values.items() for item in items if item]
        return [word for pair in pairs for word in pair]


@takes_run_options
def update(
    options: RunOptions,
    capital: Capital = None,
    holdings: Holdings = None,
    fills: Fills = None,
    band: Band = None,
    cash_buffer: CashBuffer = None,
    min_trade: MinTrade = None,
    lots: Lots = None,
    follow: Follow = None,
    log_file: Annotated[
        Path | None, Option("--log", metavar="FILE", help="Append all output to this file.")
    ] = None,
) -> None:
    """The scheduled step: refresh prices, publish the newest signal and rewrite the report."""
    if log_file:
        terminal.append_to(user_path(log_file))
    account = AccountOptions(capital, holdings, fills, band, cash_buffer, min_trade, lots, follow)
    with terminal.progress_bar("Fitting") as progress:
        study, keywords = _study_and_keywords(options, account)
        step = study.update(workspace=options.root, out=options.out, progress=progress, **keywords)
    if not sys.stderr.isatty():
        log.setLevel(logging.INFO)
        log.info(
            "%s: %d new signals; last bar %s.",
            study.name,
            step.published,
            step.result.provenance["data"]["last"],
        )
    orders = step.forward.orders if capital or step.account else None
    if options.json:
        terminal.show_json(step.to_dict() | (orders.to_dict() if orders else {}))
    else:
        _show_record(step)
        _show_account(step)
        _show_targets(step, orders)
        if orders:
            terminal.show(f"Orders: {step.report.with_name('orders.csv')}")
        terminal.show(f"Report: {step.report}")


def schedule(
    study_file: Annotated[
        Path, Argument(metavar="STUDY.toml", help="The study to update every day.")
    ],
    at: Annotated[
        list[str] | None,
        Option(metavar="HH:MM", help="On this machine's clock. Repeatable. Default: 22:30 UTC."),
    ] = None,
    cron: Annotated[
        bool, Option("--cron", help="Print a crontab line. The default, but on Windows.")
    ] = False,
    systemd: Annotated[
        bool, Option("--systemd", help="Print a systemd service and timer.")
    ] = False,
    launchd: Annotated[bool, Option("--launchd", help="Print a macOS launch agent.")] = False,
    task_scheduler: Annotated[
        bool, Option("--task-scheduler", help="Print a Windows task, as XML.")
    ] = False,
    capital: Capital = None,
    holdings: Holdings = None,
    fills: Fills = None,
    band: Band = None,
    cash_buffer: CashBuffer = None,
    min_trade: MinTrade = None,
    lots: Lots = None,
    follow: Follow = None,
    out: Out = None,
    workspace: Workspace = None,
) -> None:
    """Print a daily update for cron, systemd, launchd or Task Scheduler. Nothing is installed."""
    from quantbag.live import schedule as texts
    from quantbag.live.trading import Stated
    from quantbag.live.update import check_schedulable

    if cron + systemd + launchd + task_scheduler > 1:
        raise QuantbagError("Choose one of --cron, --systemd, --launchd and --task-scheduler.")
    options = RunOptions(study_file=study_file, workspace=workspace)
    study = options.study()
    check_schedulable(study)
    has_funds = not study.prices and any(map(FUND.fullmatch, study.tickers))
    usual = FUND_TIME if has_funds else DEFAULT_TIME
    local = dt.datetime.combine(dt.date.today(), usual).astimezone().time()
    times = [_time_of_day(text) for text in at or ()] or [local]
    account = AccountOptions(capital, holdings, fills, band, cash_buffer, min_trade, lots, follow)
    # The file of fills may not exist until the first order has filled.
    Stated.read(study, **account.keywords() | {"fills": None})
    if not (study.prices or study.tickers):
        raise QuantbagError(f"{study_file} names no prices. Add tickers or prices to it.")
    if study.end and study.end[:10] < dt.date.today().isoformat():
        raise QuantbagError(
            f"{study_file} has end = {study.end}, so no step would ever see a new bar. Remove it."
        )
    command = [sys.executable, "-P", "-m", "quantbag", "update", _absolute(study_file)]
    command += ["--workspace", str(options.root)]
    if out:
        command += ["--out", _absolute(out)]
    command += account.arguments()
    log_file = options.root / "data" / "logs" / f"{safe_name(study.name)}.log"
    if systemd:
        text = texts.systemd(command, times, study.name)
    elif launchd:
        text = texts.launchd([*command, "--log", str(log_file)], times, study.name)
    elif task_scheduler or (platform.system() == "Windows" and not cron):
        text = texts.task_scheduler([*command, "--log", str(log_file)], times, study.name)
    else:
        text = texts.crontab(command, times, log_file)
    terminal.show_schedule(text)


def _absolute(path: Path | str) -> str:
    return str(user_path(path).absolute())


def _time_of_day(text: str) -> dt.time:
    try:
        return dt.datetime.strptime(text.strip(), "%H:%M").time()
    except ValueError:
        raise QuantbagError(
            f"--at {text} is not a time of day. Write it on a 24-hour clock, as 18:30."
        ) from None


def _study_and_keywords(
    options: RunOptions, account: AccountOptions
) -> tuple["Study", dict[str, Any]]:
    """Read a step's study and account. A failure shows in the index, if the study is there."""
    from quantbag.api import list_failure
    from quantbag.live.status import status_of
    from quantbag.live.trading import Stated

    study = None
    try:
        study = options.study()
        keywords = account.keywords()
        # A mistyped flag leaves the workspace alone. The step itself reads the broker's files.
        Stated.read(study, **keywords | {"holdings": None, "fills": None})
        return study, keywords
    except QuantbagError as error:
        name = study.name if study else name_in(options.study_file or options.root / DEFAULT_STUDY)
        if status_of(options.root, name):
            list_failure(options.root, name, error)
        raise


def _show_record(step: "Update") -> None:
    forward = step.forward
    prices = step.result.prices
    terminal.show_verdict(step.result)
    terminal.show(
        f"That is the verdict of {prices.stamp(forward.first_bar)}, when record {forward.record} "
        f"began. Since then, bars missed: {len(forward.missed)}; late: {len(forward.late)}; "
        f"signals that revised prices would change: {len(forward.revisions)}.\n"
    )
    terminal.show_table(forward.standing, STANDING)
    terminal.show(forward.test.sentence)
    for note in forward.notes:
        terminal.show(f"Note: {note}")
    terminal.show()


def _show_account(step: "Update") -> None:
    account = step.account
    if account is None:
        return
    terminal.show(account.sentence)
    terminal.show_table(account.gap.to_frame(), {"amount": ("account less paper", "{:+,.2f}")})
    if len(account.unfilled):
        terminal.show(f"Orders not carried out in full so far: {len(account.unfilled):,}.")
    for note in account.notes:
        terminal.show(f"Note: {note}")
    terminal.show()


def _order_in_words(shares: float) -> str:
    if not shares:
        return "-"
    side = "buy" if shares > 0 else "sell"
    return f"{side} {abs(shares):,}"


def _show_targets(step: "Update", orders: "Orders | None") -> None:
    signals = step.targets
    fill = "open" if step.result.study.fill == "next_open" else "close"
    ending = ":" if step.published else ", as already published:"
    terminal.show(f"Targets for the next {fill}{ending}")
    stamps = signals["time"].map(step.result.prices.stamp)
    late = signals["late"].map({True: " LATE", False: ""})
    targets = orders.table["weight"] if orders else signals["weight"]
    weights = targets.map("{:+.4f}".format).where(targets.notna(), "hold")
    table = signals.assign(time=stamps + late, weight=weights)
    if orders:
        words = orders.table["shares"].map(_order_in_words)
        table = table.assign(price=orders.table["price"], held=orders.table["held"], shares=words)
        table["unfilled"] = orders.table["unfilled"].where(orders.table["unfilled"] != 0)
        if "contract" in orders.table:
            table["ticker"] = (table["ticker"] + " " + orders.table["contract"]).fillna(
                table["ticker"]
            )
    table["exit"] = table["exit"].where(table["exit"] != "")
    levels = {
        name: form for name, form in LEVELS.items() if name in table and table[name].notna().any()
    }
    terminal.show_table(
        table.set_index(["model", "ticker"]), TARGETS | (ORDERS if orders else {}) | levels
    )
    if orders:
        for roll in orders.table.iloc[len(signals) :].itertuples():
            order = _order_in_words(roll.shares)
            terminal.show(f"{roll.model}: {order} {roll.ticker} {roll.contract} too, to roll it.")
    if "unfilled" in levels:
        terminal.show(
            "The cap on volume cuts some orders short. The next steps will order the shares under "
            "'later'."
        )
    if orders and signals["model"].nunique() > 1:
        terminal.show(
            f"Follow one model: each starts from the same holdings. orders.csv has those of "
            f"{orders.model}; --follow names another."
        )
    if orders and orders.currency:
        subject = "The capital is" if "currency" in orders.table else "Prices and capital are"
        terminal.show(f"{subject} in {orders.currency}.")
    if orders and orders.too_small:
        terminal.show(
            f"No order, since the capital buys under one lot: {listed(orders.too_small)}."
        )
    if orders and orders.withheld:
        terminal.show(f"No order, since their prices are stale: {', '.join(orders.withheld)}.")
    if orders and orders.outside:
        named = ", ".join(f"{ticker} ({shares:,.10g})" for ticker, shares in orders.outside.items())
        terminal.show(f"Held outside the study, and given no order: {named}.")
