"""Finding the futures among what was read: which rows and files belong to each root."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from quantbag.market.files.reading import RawBars
from quantbag.market.futures.names import HAS_DIGIT, is_spread, month_of, parse_contract
from quantbag.market.tickers import NO_MATCH, match_tickers

Parts = dict[str, list[RawBars]]
_ROLE = re.compile(
    r"(?i)[ _-](carry(data)?|contracts?|multiple|(back|un)?adj(usted)?|continuous|front|raw)?"
    r"(?:[ _-]?(prices?|close))?$"
)
"""What a file's name adds to its ticker to say which of a future's two series it holds."""
_SIGNS_OF_CONTRACTS = ["contract", "expiry", "open_interest"]


def regrouped(parts: Parts, declared: Collection[str]) -> Parts:
    """File each part under its future: contracts under their root, and two files under one name.

    ``declared`` are the tickers of the user's table of instruments.
    """
    roots = _roots_of_contracts(parts, list(declared))
    if not roots and all(part.contracts is None for group in parts.values() for part in group):
        return parts
    groups: Parts = defaultdict(list)
    for name, named_parts in parts.items():
        if roots and is_spread(name) and not _declared_as(name, list(declared)):
            continue
        for part in named_parts:
            if name in roots:
                groups[roots[name]].append(_as_contract(name, part))
                continue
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


def _roots_of_contracts(parts: Parts, declared: list[str]) -> dict[str, str]:
    """Return the future of each ticker or file that is named as a single contract.

    A share may have such a name too. So the root must be in the table of instruments, or be that of
    several names whose rows show that they are contracts.
    """
    roots = {}
    chains: dict[str, dict[str, int]] = defaultdict(dict)
    for name, (part, *_) in parts.items():
        if not HAS_DIGIT.search(name) or is_spread(name):
            continue
        contract = parse_contract(name, part.bars.index.min().year)
        if contract is None or not contract.root or _declared_as(name, declared):
            continue
        root = _declared_as(contract.root, declared)
        if root:
            roots[name] = root
        elif not contract.root.isdigit():
            chains[contract.root][name] = contract.month
    for root, months in chains.items():
        if _is_a_chain({name: parts[name] for name in months}, months):
            roots |= dict.fromkeys(months, root)
    return roots


def _is_a_chain(parts: Parts, months: dict[str, int]) -> bool:
    """Tell whether several names have expiries or open interest, or end as their ``months`` say."""
    tables = [group[0].contracts for group in parts.values()]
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
        if "expiry" in columns and columns["expiry"].nunique() > 1:
            by_expiry = columns.assign(contract=columns["expiry"].dt.strftime("%Y-%m-%d"))
            return [(name, replace(part, contracts=by_expiry))]
        return [(name, part)]
    if columns["contract"].isna().all():
        return [(name, replace(part, contracts=None))]
    spreads = list(filter(is_spread, columns["contract"].dropna().unique()))
    is_outright = ~columns["contract"].isin(spreads)
    if spreads and is_outright.any():
        part = _with_rows(part, np.flatnonzero(is_outright))
    return [(name, part)] if part.named else _by_root(name, part, declared)


def _by_root(name: str, part: RawBars, declared: list[str]) -> list[tuple[str, RawBars]]:
    """Split a table with no column of tickers by the roots of its contracts' names."""
    assert part.contracts is not None
    names = part.contracts["contract"]
    first_years = pd.Series(part.bars.index.year).groupby(names.to_numpy()).min()
    contracts = {label: parse_contract(label, year) for label, year in first_years.items()}
    roots = names.map({label: known.root if known else "" for label, known in contracts.items()})
    distinct = list(roots.dropna().unique())
    root_is_ticker = len(distinct) > 1 or name == "PRICES" or _declared_as(distinct[0], declared)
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
