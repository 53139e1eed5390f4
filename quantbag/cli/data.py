"""The commands that look after prices."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from quantbag.cli import terminal
from quantbag.cli.options import End, Interval, Json, Read, Start, Workspace
from quantbag.errors import DataError

log = logging.getLogger(__name__)


def inspect(
    path: Annotated[Path, Argument(metavar="PATH", help="A price file or a folder of them.")],
    read: Read = None,
    as_json: Json = False,
) -> None:
    """Show what was read from a price file, and what is wrong with it. The status is 2 if it would not load."""
    from quantbag import market

    found = market.inspect_prices(path, **market.ReadOptions.from_flags(read or ()).model_dump(exclude_unset=True))
    if as_json:
        terminal.show_json(found)
    else:
        for file in found["files"]:
            terminal.show_facts(file)
        for ticker, facts in found["tickers"].items():
            terminal.show_facts({"ticker": ticker} | facts)
        terminal.show_facts({"notes": found["notes"], "problems": found["problems"] or "none"})
    for problem in found["problems"][:1]:
        raise DataError(problem)


def pull(
    tickers: Annotated[list[str], Argument(metavar="TICKER...", help="Yahoo symbols.")],
    start: Start = None,
    end: End = None,
    interval: Interval = None,
    workspace: Workspace = None,
) -> None:
    """Fill or refresh the price cache from Yahoo."""
    from quantbag import market

    outcomes = market.pull(tickers, start, end, interval=interval or "1d", workspace=workspace)
    for pulled in outcomes:
        if pulled.error:
            log.error("%s", pulled.error)
            continue
        span = f"{pulled.first} to {pulled.last}".replace(" 00:00:00", "")
        terminal.show(f"{pulled.ticker}: {pulled.bars:,} bars, {pulled.new_bars:,} new, {span}")
        for note in pulled.notes:
            terminal.show(f"  Note: {note}")
    raise Exit(min((pulled.error.exit_status for pulled in outcomes if pulled.error), default=0))
