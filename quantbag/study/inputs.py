"""Showing how a study's tables, rates, universe and groups are read, without fitting anything."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from quantbag.errors import QuantbagError
from quantbag.market import Prices, Table
from quantbag.market.point_in_time.groups import find_groups
from quantbag.market.point_in_time.inspection import describe_table
from quantbag.market.point_in_time.join import Joined
from quantbag.market.point_in_time.known import with_outside
from quantbag.market.point_in_time.rates import Rates
from quantbag.market.point_in_time.rows import parse_table
from quantbag.market.point_in_time.universe import find_members
from quantbag.study.market_data import find_prices
from quantbag.study.spec import Spec

Facts = dict[str, Any]


def inspect_inputs(spec: Spec, source: Any, root: Path | None) -> dict[str, Any]:
    """Report what is taken for the dates, periods, tickers and units of each outside input.

    The answer has the ``prices`` in a line, the facts of each of the ``inputs``, and ``problems``:
    every refusal, since one input's does not keep the others from being shown.
    """
    prices, traded = find_prices(spec, source, root)
    readers: list[tuple[str, Callable[[], Facts]]] = []
    tables: list[Table] = []
    for table in spec.all_tables:
        if table.data not in tables:
            tables.append(table.data)
            readers.append(("table", partial(_table, table.data, len(tables), prices)))
    if isinstance(spec.costs.risk_free, Rates):
        readers.append(("risk-free rate", partial(spec.costs.risk_free.describe, prices.index)))
    if spec.groups:
        readers.append(("groups", partial(_groups, spec, prices)))
    if spec.universe:
        readers.append(("universe", partial(_universe, spec, prices, traded)))

    inputs = []
    problems = []
    for kind, read in readers:
        try:
            inputs.append({"input": kind} | read())
        except QuantbagError as error:
            inputs.append({"input": kind, "problem": str(error)})
            problems.append(str(error))
    return {"prices": repr(prices), "inputs": inputs, "problems": list(dict.fromkeys(problems))}


def _table(table: Table, number: int, prices: Prices) -> Facts:
    parsed = parse_table(table, prices.tickers, f"Table {number}")
    joined = Joined(table, parsed.rows, prices)
    joined.check()
    return describe_table(parsed, joined) | {"notes": joined.notes}


def _groups(spec: Spec, prices: Prices) -> Facts:
    assert spec.groups
    return dict(find_groups(spec.groups, prices).how)


def _universe(spec: Spec, prices: Prices, traded: list[str]) -> Facts:
    assert spec.universe
    is_function = spec.universe.source and callable(spec.universe.source.given)
    if is_function:  # It may read the tables and the groups.
        prices, _ = with_outside(prices, traded, spec.all_tables, None, spec.groups)
    membership = find_members(spec.universe, prices, traded)
    sizes = membership.members.sum(axis=1)
    facts = dict(membership.how) or {"layout": "a function" if is_function else "a screen"}
    return facts | {
        "members": f"{sizes.iloc[0]:,} on the first bar and {sizes.iloc[-1]:,} on the last; "
        f"from {sizes.min():,} to {sizes.max():,}",
        "notes": list(membership.notes),
    }
