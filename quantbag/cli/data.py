"""The commands that look after prices."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from quantbag.cli import terminal
from quantbag.cli.options import End, Interval, Json, Read, Start, Workspace

log = logging.getLogger(__name__)


def inspect(
    path: Annotated[Path, Argument(metavar="PATH", help="A price file or a folder of them.")],
    read: Read = None,
    as_json: Json = False,
) -> None:
    """Show what was read from a price file, and what is wrong with it."""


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
