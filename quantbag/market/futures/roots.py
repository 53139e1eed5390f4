"""Finding the futures among what was read: which rows and files belong to each root."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from quantbag.market.files.reading import RawBars
from quantbag.market.futures.names import HAS_DIGIT, is_spread, month_of, parse_contract
from quantbag.market.instrument_table import DEFAULT
from quantbag.market.tickers import NO_MATCH, match_tickers
from quantbag.settings import plain

UNNAMED = "PRICES"
"""The ticker of a source that names none."""
Parts = dict[str, list[RawBars]]
Months = dict[str, int]
_ROLE = re.compile(
    r"(?i)[ _-](carry(data)?|contracts?|multiple|(back|un)?adj(usted)?|continuous|front|raw)?"
    r"(?:[ _-]?(prices?|close))?$"
)
"""What a file's name adds to its ticker to say which of a future's two series it holds."""
_LONGEST_UNDATED = pd.Timedelta(days=150)
"""Labels with no month that all last longer than this, and to the end, are no contracts."""
_SIGNS_OF_CONTRACTS = ["contract", "expiry", "open_interest"]


def regrouped(parts: Parts, declared: Collection[str]) -> Parts:
    """File each part under its future: contracts under their root, and two files under one name.

    ``declared`` are the tickers of the user's table of instruments.
    """
    roots, pieces = _roots(parts, list(declared))
    has_columns = any(part.contracts is not None for group in parts.values() for part in group)
    if not (roots or pieces or has_columns):
        return parts
    groups: Parts = defaultdict(list)
    for name, named_parts in parts.items():
        if roots and is_spread(name) and not _declared_as(name, list(declared)):
            continue
        for part in named_parts:
            if name in roots:
                groups[roots[name]].append(_as_contract(name, part))
            elif name in pieces:
                groups[pieces[name]].append(replace(part, named=True))
            else:
                for ticker, piece in _by_future(name, part, list(declared)):
                    groups[ticker].append(piece)
    with_contracts = {_ROLE.sub("", name) for name in groups if has_contracts(groups[name])}
    joined: Parts = defaultdict(list)
    for name, group in groups.items():
        is_of_future = not group[0].named and _ROLE.sub("", name) in with_contracts
        joined[_ROLE.sub("", name) if is_of_future else name] += group
    return joined


def has_contracts(parts: list[RawBars]) -> bool:
    """Tell whether any of a ticker's parts names its contracts."""
    return any(part.contracts is not None and "contract" in part.contracts for part in parts)


def _named_by_month(parts: Parts, declared: list[str]) -> dict[str, Months]:
    """Gather, by their root, the tickers and files whose names end in a month."""
    by_root: dict[str, Months] = defaultdict(dict)
    for name, (part, *_) in parts.items():
        if not HAS_DIGIT.search(name) or is_spread(name):
            continue
        contract = parse_contract(name, part.bars.index.min().year)
        if contract and not contract.root.isdigit() and not _declared_as(name, declared):
            by_root[contract.root][name] = contract.month
    return by_root


def _roots(parts: Parts, declared: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the future of each single contract, and the ticker of each file of one month's bars.

    A share may have a contract's name too. So the root must be in the table of instruments, or be
    that of several names whose rows show that they are contracts.
    """
    contracts: dict[str, str] = {}
    pieces: dict[str, str] = {}
    listed = [name for name in declared if plain(name) != DEFAULT]
    unnamed = listed[0] if len(listed) == 1 else UNNAMED
    for root, months in _named_by_month(parts, declared).items():
        known = root and _declared_as(root, declared)
        if _hold_their_own_months(parts, months):
            pieces |= dict.fromkeys(months, known or root or unnamed)
        elif known or (root and _is_a_chain(parts, months)):
            contracts |= dict.fromkeys(months, known or root)
        elif not root and _are_delivery_months(parts, months):
            contracts |= dict.fromkeys(months, unnamed)
    return contracts, pieces


def _hold_their_own_months(parts: Parts, months: Months) -> bool:
    """Tell whether several files each hold the month that they are named for, and no contracts."""
    return len(months) > 1 and all(
        not part.named
        and part.contracts is None
        and name[-4:].replace("-", "").isdigit()
        and month_of(part.bars.index.min()) == month == month_of(part.bars.index.max())
        for name, month in months.items()
        for part in parts[name]
    )


def _are_delivery_months(parts: Parts, months: Months) -> bool:
    """Tell whether names with no root, such as 202403 and Mar24, are one future's contracts.

    Shares in Asia have codes of four digits, such as 2403, so those need more evidence.
    """
    if any(len(name) == 4 and name.isdigit() for name in months):
        return len(months) == len(parts) and _is_a_chain(parts, months)
    return len(months) > max(len(parts) // 2, 1) and all(
        month_of(part.bars.index.max()) <= month
        for name, month in months.items()
        for part in parts[name]
    )


def _is_a_chain(parts: Parts, months: Months) -> bool:
    """Tell whether several names have expiries or open interest, or end as their ``months`` say."""
    tables = [parts[name][0].contracts for name in months]
    signs = [table.filter(_SIGNS_OF_CONTRACTS) for table in tables if table is not None]
    filled = [table.replace(0, np.nan).count().any() for table in signs]
    if sum(filled) > 1:
        return True
    ends = [max(part.bars.index.max() for part in parts[name]) for name in months]
    months_left = np.array([*months.values()]) - [month_of(end) for end in ends]
    n_expired = np.sum(months_left <= 2)
    return bool(n_expired > 1 and (months_left >= 0).all() and len(set(ends)) > 1)


def _as_contract(name: str, part: RawBars) -> RawBars:
    columns = part.contracts
    if columns is None:
        columns = pd.DataFrame(index=range(len(part.bars)))
    return replace(part, named=True, contracts=columns.assign(contract=name))


def _by_future(name: str, part: RawBars, declared: list[str]) -> list[tuple[str, RawBars]]:
    """Split a part by the futures that its rows belong to."""
    columns = part.contracts
    if columns is None:
        return [(name, part)]
    if "contract" not in columns:
        return [(name, _by_expiry(part))]
    if columns["contract"].isna().all():
        return [(name, replace(part, contracts=None))]
    if _never_expire(columns["contract"], part.bars.index):
        return _by_label(name, part)
    spreads = list(filter(is_spread, columns["contract"].dropna().unique()))
    is_outright = ~columns["contract"].isin(spreads)
    if spreads and is_outright.any():
        part = _with_rows(part, np.flatnonzero(is_outright))
    return [(name, part)] if part.named else _by_root(name, part, declared)


def _by_expiry(part: RawBars) -> RawBars:
    """Name the contracts by their expiries, if a part has several."""
    columns = part.contracts
    if columns is None or "expiry" not in columns or columns["expiry"].nunique() < 2:
        return part
    by_expiry = columns.assign(contract=columns["expiry"].dt.strftime("%Y-%m-%d"))
    return replace(part, contracts=by_expiry)


def _never_expire(names: pd.Series, times: pd.DatetimeIndex) -> bool:
    """Tell whether a column of contracts holds roots, or places on the curve such as CL1."""
    spans = pd.Series(times).groupby(names.to_numpy()).agg(["min", "max"])
    if any(parse_contract(label, first.year) for label, first in spans["min"].items()):
        return False
    are_long = spans["max"] - spans["min"] > _LONGEST_UNDATED
    return bool(are_long.all() and (times.max() - spans["max"] < pd.Timedelta(days=14)).all())


def _by_label(name: str, part: RawBars) -> list[tuple[str, RawBars]]:
    """Make a future of each such label. Its rolls are unseen, unless its expiries show them."""
    assert part.contracts is not None
    labels = part.contracts["contract"]
    unnamed = replace(part, contracts=part.contracts.assign(contract=None))
    distinct = labels.dropna().unique()
    if len(distinct) == 1:
        return [(distinct[0] if name == UNNAMED else name, _by_expiry(unnamed))]
    pieces = []
    for label in distinct:
        piece = _by_expiry(_with_rows(unnamed, np.flatnonzero(labels == label)))
        is_whole_name = not part.named and not label.isdigit()
        pieces.append((label if is_whole_name else f"{name} {label}", replace(piece, named=True)))
    return pieces


def _by_root(name: str, part: RawBars, declared: list[str]) -> list[tuple[str, RawBars]]:
    """Split a table with no column of tickers by the roots of its contracts' names."""
    assert part.contracts is not None
    names = part.contracts["contract"]
    first_years = pd.Series(part.bars.index.year).groupby(names.to_numpy()).min()
    contracts = {label: parse_contract(label, year) for label, year in first_years.items()}
    roots = names.map({label: known.root if known else "" for label, known in contracts.items()})
    distinct = list(roots.dropna().unique())
    root_is_ticker = len(distinct) > 1 or name == UNNAMED or _declared_as(distinct[0], declared)
    if (
        "" in distinct
        or not root_is_ticker
        or (len(distinct) == 1 and _declared_as(name, declared))
    ):
        return [(name, part)]
    pieces = []
    for root in distinct:
        piece = replace(_with_rows(part, np.flatnonzero(roots == root)), named=True)
        pieces.append((_declared_as(root, declared) or root, piece))
    return pieces


def _with_rows(part: RawBars, rows: np.ndarray) -> RawBars:
    assert part.contracts is not None
    bars = part.bars.copy()
    bars.keep(rows)
    return replace(part, bars=bars, contracts=part.contracts.iloc[rows])


def _declared_as(name: str, declared: list[str]) -> str | None:
    position = match_tickers([name], declared)[0]
    return None if position == NO_MATCH else declared[position]
