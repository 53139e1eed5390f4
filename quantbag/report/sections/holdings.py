"""What is held now, and what was on any date. See templates/holdings.js."""

from collections.abc import Iterator

from quantbag.portfolio.curves import ROUNDING
from quantbag.report import figures, pnl_plots
from quantbag.report.books import books_data
from quantbag.report.figures import GAIN, SHARE, shortened
from quantbag.report.page import Page
from quantbag.report.parts import Facts, Figure, Notice, Part, Section, Text, Widget, each_model
from quantbag.report.sections.signals import signal_parts
from quantbag.words import counted

LEAST_ORDER = 5e-5
"""As a share of equity. A smaller order rounds to nothing on the page."""


def answer(page: Page, model: str) -> str:
    result = page.result
    orders = result.rows_of("next_orders", model).set_index("ticker")
    held = orders["held"][orders["held"].abs() > ROUNDING]
    sides = [
        f"{len(weights):,} {side} ({SHARE(weights.abs().sum())} of equity)"
        for side, weights in (("long", held[held > 0]), ("short", held[held < 0]))
        if len(weights)
    ]
    sentences = [
        f"At the close of {figures.bar(result.times[-1])}, {shortened(model)} held "
        f"{' and '.join(sides) or 'nothing'}."
    ]
    if len(held) > 1:
        largest = held.abs().idxmax()
        sentences.append(f"The largest was {shortened(largest)}, at {GAIN(held[largest])}.")
    n_old = (orders.loc[held.index, "close_time"] < result.times[-1]).sum()
    if n_old:
        sentences.append(f"{counted(n_old, 'position')} had no bar then, only an older close.")
    if not page.record:
        sizes = orders["order"].abs()
        sizes = sizes[sizes >= LEAST_ORDER]
        if len(sizes):
            count = counted(len(sizes), "order")
            worth = figures.percent(2)(sizes.sum())
            sentences.append(f"It had {count} for the next fill, worth {worth} of equity.")
        else:
            sentences.append("It had no order for the next fill.")
    return " ".join(sentences)


def parts(page: Page) -> Iterator[Part]:
    result = page.result
    if len(page.models) < len(result.models):
        detailed = counted(len(page.models), "model")
        yield Text(f"To keep the page small, it has only the best {detailed} in detail.")
    if page.record:
        yield Text("This is the backtest's account. The published signals are under Forward.")
    else:
        text = f"They end on {figures.bar(result.times[-1])}, so these positions are not today's."
        yield Notice("Old prices.", text, shown_from=page.stale_from)
        yield from signal_parts(page, result.table("next_orders"))
    yield each_model(page, "The exposure of", _exposure)
    if result.store.has_rows("closes"):
        yield Widget("book.html", {"data": books_data(page)})


def _exposure(page: Page, model: str) -> Iterator[Part]:
    yield Facts([("At most", _extremes(page, model))])
    yield Figure(pnl_plots.exposure(page.result, model), saved="activity")
    yield Figure(pnl_plots.turnover(page.result, model))


def _extremes(page: Page, model: str) -> str:
    """Give the largest position that the model ever aimed for, and its greatest exposure."""
    targets = page.result.rows_of("weights", model)
    sizes = targets["weight"].abs().to_numpy()
    if not sizes.max(initial=0):
        return ""
    largest = targets.iloc[sizes.argmax()]
    activity = page.result.rows_of("activity", model).set_index("time")
    gross = activity["long"] + activity["short"]
    return (
        f"Its largest target was {GAIN(largest['weight'])} of equity, in "
        f"{shortened(largest['ticker'])} on {figures.bar(largest['time'])}. Its longs and shorts "
        f"together reached {SHARE(gross.max())}, on {figures.bar(gross.idxmax())}."
    )


def _has_orders(page: Page) -> bool:
    return page.result.store.has_rows("next_orders")


SECTION = Section("holdings", "Holdings", 70, answer, parts, _has_orders)
