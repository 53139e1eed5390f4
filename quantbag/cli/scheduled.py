"""The scheduled step, and the schedule that calls it."""

import datetime as dt
import logging
import platform
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from quantbag.cli import terminal
from quantbag.cli.audit import name_in
from quantbag.cli.options import DEFAULT_STUDY, Out, RunOptions, Workspace, takes_run_options
from quantbag.errors import QuantbagError
from quantbag.storage import safe_name, user_path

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
    Option(metavar="AMOUNT", help="Print orders for an account of this value, holdings included."),
]
Holdings = Annotated[
    list[str] | None,
    Option(
        metavar="FILE|TICKER=SHARES",
        help="Shares held now; a CSV file has ticker and shares. Repeatable.",
    ),
]


@takes_run_options
def update(
    options: RunOptions,
    capital: Capital = None,
    holdings: Holdings = None,
    log_file: Annotated[
        Path | None, Option("--log", metavar="FILE", help="Append all output to this file.")
    ] = None,
) -> None:
    """The scheduled step: refresh prices, publish the newest signal and rewrite the report."""
    if log_file:
        terminal.append_to(user_path(log_file))
    with terminal.progress_bar("Fitting") as progress:
        study, held = _study_and_holdings(options, capital, holdings)
        step = study.update(workspace=options.root, out=options.out, progress=progress)
    if not sys.stderr.isatty():
        log.setLevel(logging.INFO)
        log.info(
            "%s: %d new signals; last bar %s.",
            study.name,
            step.published,
            step.result.provenance["data"]["last"],
        )
    orders = None if capital is None else step.orders(capital, held)
    if options.json:
        terminal.show_json(step.to_dict() | (orders.to_dict() if orders else {}))
    else:
        _show_record(step)
        _show_targets(step, orders)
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
    out: Out = None,
    workspace: Workspace = None,
) -> None:
    """Print a daily update for cron, systemd, launchd or Task Scheduler. Nothing is installed."""
    from quantbag.live import schedule as texts
    from quantbag.live.orders import is_file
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
    _holdings(study, capital, holdings)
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
    if capital:
        command += ["--capital", f"{capital:.15g}"]
    for item in holdings or ():
        command += ["--holdings", _absolute(item) if is_file(item) else item]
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


def _holdings(study: "Study", capital: float | None, items: list[str] | None) -> dict[str, float]:
    from quantbag.live.orders import check_capital, read_holdings

    if capital is not None:
        check_capital(capital)
    elif items:
        raise QuantbagError(
            "--holdings needs --capital: the account's value, cash and holdings together."
        )
    return read_holdings(items or (), study.read.encoding)


def _study_and_holdings(
    options: RunOptions, capital: float | None, items: list[str] | None
) -> tuple["Study", dict[str, float]]:
    """Read a step's study and holdings. A failure shows in the index, if the study is there."""
    from quantbag.api import list_failure
    from quantbag.live.status import status_of

    study = None
    try:
        study = options.study()
        return study, _holdings(study, capital, items)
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
    weights = signals["weight"].map("{:+.4f}".format).where(signals["weight"].notna(), "hold")
    table = signals.assign(time=stamps + late, weight=weights)
    if orders:
        words = [_order_in_words(shares) for shares in orders.table["shares"]]
        table = table.assign(price=orders.table["price"], held=orders.table["held"], shares=words)
        table["unfilled"] = orders.table["unfilled"].where(orders.table["unfilled"] != 0)
    table["exit"] = table["exit"].where(table["exit"] != "")
    levels = {
        name: form for name, form in LEVELS.items() if name in table and table[name].notna().any()
    }
    terminal.show_table(
        table.set_index(["model", "ticker"]), TARGETS | (ORDERS if orders else {}) | levels
    )
    if "unfilled" in levels:
        terminal.show(
            "The cap on volume cuts some orders short. Trade the shares under 'later' on the "
            "following bars."
        )
    if orders and signals["model"].nunique() > 1:
        terminal.show("Follow one model: each starts from the same holdings.")
    if orders and orders.currency:
        terminal.show(f"Prices and capital are in {orders.currency}.")
    if orders and orders.withheld:
        terminal.show(f"No order, since their prices are stale: {', '.join(orders.withheld)}.")
    if orders and orders.outside:
        named = ", ".join(f"{ticker} ({shares:,.10g})" for ticker, shares in orders.outside.items())
        terminal.show(f"Held outside the study, and given no order: {named}.")
