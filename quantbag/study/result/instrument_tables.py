"""The tables of a result that futures and currencies add. Each is empty in a study with none."""

import pandas as pd

from quantbag.portfolio import Book
from quantbag.study.run import Run

INSTRUMENTS = ("ticker", "kind", "currency", "multiplier", "lot", "margin")
MARGIN = ("time", "model", "notional", "margin")
ROLLS = ("time", "model", "ticker", "from_contract", "to_contract", "contracts", "gap", "cost")
CURRENCY_PNL = ("model", "currency", "asset_pnl", "currency_pnl")


def instruments(run: Run) -> pd.DataFrame:
    """Say what each ticker is, unless all are shares in the account's own currency."""
    prices = run.market.traded
    if prices.point_values is None and not prices.margined.any():
        return pd.DataFrame(columns=list(INSTRUMENTS))
    return prices.instruments.rename_axis("ticker").reset_index()


def margin(run: Run) -> pd.DataFrame:
    """Tabulate the notional value and the margin of futures and pairs, as shares of equity."""
    books = run.backtest.books if run.market.traded.margined.any() else {}
    return _by_model({model: book.margin.reset_index() for model, book in books.items()}, MARGIN)


def rolls(run: Run) -> pd.DataFrame:
    """List each roll of a position."""
    books = {} if run.market.traded.contracts is None else run.backtest.books
    return _by_model({model: book.rolls for model, book in books.items()}, ROLLS)


def currency_pnl(run: Run) -> pd.DataFrame:
    """Split the gains before costs in each currency into the assets' part and the rate's."""
    books = {} if run.market.traded.rates is None else run.backtest.books
    return _by_model({model: _split(book) for model, book in books.items()}, CURRENCY_PNL)


def _split(book: Book) -> pd.DataFrame:
    from_rates = book.currency_pnl.sum()
    parts = pd.DataFrame({"asset_pnl": book.pnl.sum() - from_rates, "currency_pnl": from_rates})
    currencies = book.prices.instruments["currency"].fillna(book.prices.currency)
    return parts.groupby(currencies).sum().reset_index()


def _by_model(tables: dict[str, pd.DataFrame], columns: tuple[str, ...]) -> pd.DataFrame:
    if not tables:
        return pd.DataFrame(columns=list(columns))
    named = [table.assign(model=model) for model, table in tables.items()]
    return pd.concat(named, ignore_index=True)[list(columns)]
