"""The unit in which a table counts its volume, and volume under a header that is not known."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantbag.market.checks.bars import Note
from quantbag.market.files.layout import Fields, Layout
from quantbag.market.files.values import Values
from quantbag.market.options import ReadOptions, option
from quantbag.market.tabular.numbers import parse_numbers
from quantbag.market.tabular.raw_table import RawTable
from quantbag.market.tabular.vocabulary import CONTRACT_ALIASES, squeezed
from quantbag.timing import Floats, Ints

_UNITS_IN_HEADERS = {
    1e6: r"(?i)million|\b(mil|mn|mm|mio)\b|000[,']?000|百万",
    1e4: r"万股",
    1e3: r"(?i)thousand|(?<!\d)1?,?000'?s?\b|[(\[]k[)\]]|千股",
    1e2: r"(?i)hundred|(?<!\d)1?00'?s?\b|\W手",
}
_MONEY_TRADED = re.compile(
    r"amount|amt|money|turnover|(total)?(trade|trading|traded)(value|amount)|valuetraded|成交金?额元?"
)
_OF_DERIVATIVES = {
    alias
    for field in ("contract", "expiry", "open_interest")
    for alias in CONTRACT_ALIASES[field].split()
} | {"持仓量", "strike"}
_NOT_VOLUME = re.compile(
    r"(?i)id$|^id|code|^no$|cap|shrout|outstanding|trades|count|time|index|unnamed|^sic|permco"
)
_MAINLAND_SHARE = r"\d{6}\.(SH|SZ|BJ)"
_ROWS_SAMPLED = 500


class VolumeUnit(NamedTuple):
    shares: float
    """How many shares a volume of 1 stands for."""
    reason: str


def volume_unit(
    table: RawTable, layout: Layout, fields: Fields, values: Values, times: pd.DatetimeIndex
) -> VolumeUnit | None:
    """Find the unit of a table's volume, or return None where it counts shares.

    The evidence is the header, then the money traded, and last the vendor's layout.
    """
    header = layout.header[fields["volume"]]
    for shares, pattern in _UNITS_IN_HEADERS.items():
        if re.search(pattern, header):
            return VolumeUnit(shares, "as its header says")
    if "close" not in fields or len(layout.fields) > 1:
        return None
    keys = [squeezed(name) for name in layout.header]
    if not _OF_DERIVATIVES.isdisjoint(keys):  # There the money traded has the multiplier in it.
        return None

    money = next((n for n, key in enumerate(keys) if _MONEY_TRADED.fullmatch(key)), None)
    if money is not None:
        ratios = _money_ratios(table, fields, money, values, times)
        if _any_near(ratios, 1) or _any_near(ratios, 1e-3):
            return None
        in_thousands = keys[money] == "amount" and _any_near(ratios, 0.1)
        if in_thousands or _any_near(ratios, 100):
            return VolumeUnit(100, f"as the money traded under {layout.header[money]!r} shows")
    if header.lower() != "vol":
        return None
    if keys[fields["close"]] in ("prc", "altprc") and _is_monthly(times):
        return VolumeUnit(100, "as in CRSP's monthly files")
    if "tscode" in keys:
        codes = table.body[keys.index("tscode")].head(_ROWS_SAMPLED).astype(str)
        if codes.str.fullmatch(_MAINLAND_SHARE).all():
            return VolumeUnit(100, "as in Tushare's files")
    return None


def count_in_shares(
    table: RawTable, layout: Layout, values: Values, times: pd.DatetimeIndex, options: ReadOptions
) -> list[Note]:
    """Rescale the volumes in ``values`` to shares, and say where that took a guess."""
    notes = []
    for fields in layout.fields.values():
        if "volume" not in fields:
            continue
        column = fields["volume"]
        if options.volume_unit:
            values.numbers[column] = values.numbers[column] * options.volume_unit
            continue
        unit = volume_unit(table, layout, fields, values, times)
        if unit:
            values.numbers[column] = values.numbers[column] * unit.shares
            text = (
                f"{table.place}: the volume under {layout.header[column]!r} was multiplied by "
                f"{unit.shares:,.0f}, {unit.reason}. If it counts shares, set "
                f"{option('volume_unit', 1)}."
            )
            notes.append(Note("Volume in lots or thousands was turned into shares", text))
    return notes


def unread_volume(table: RawTable, layout: Layout, ignored: list[str], mark: str) -> list[Note]:
    """Point out the columns of counts in a table in which no volume was found."""
    if layout.kind == "wide" or any("volume" in fields for fields in layout.fields.values()):
        return []
    candidates = []
    for name in ignored:
        cells = table.body[layout.header.index(name)].head(_ROWS_SAMPLED)
        if _NOT_VOLUME.search(name) or cells.dtype.kind in "Mmb":
            continue
        counts = parse_numbers(cells, mark, "volume")[0]
        counts = counts[~np.isnan(counts)]
        is_mostly_whole_numbers = 2 * len(counts) > len(cells) and (counts == counts.round()).all()
        if is_mostly_whole_numbers and counts.min() >= 0 and counts.max() >= 100:
            candidates.append(name)
    if not candidates:
        return []
    text = (
        f"{table.place}: no column was taken as the volume, so spreads and the cap on volume "
        f"cannot use it. If it is under {' or '.join(map(repr, candidates[:4]))}, name it with "
        f"{option('columns', f'volume:{candidates[0]}')}."
    )
    return [Note("No column was taken as the volume", text)]


def _money_ratios(
    table: RawTable, fields: Fields, money: int, values: Values, times: pd.DatetimeIndex
) -> Floats:
    """Return the money traded over close times volume, on the first dates and on the last.

    Adjusted closes are as they were quoted at one end or the other.
    """
    by_time: Ints = np.argsort(times.asi8, kind="stable")
    ratios = []
    for rows in (by_time[:20], by_time[-20:]):
        traded = parse_numbers(table.body[money].iloc[rows], values.mark, "volume")[0]
        implied = values.numbers[fields["close"]][rows] * values.numbers[fields["volume"]][rows]
        is_known = (traded > 0) & (implied > 0)
        if is_known.any():
            ratios.append(np.median(traded[is_known] / implied[is_known]))
    return np.array(ratios)


def _any_near(ratios: Floats, ratio: float) -> bool:
    return bool((abs(np.log(ratios / ratio)) < np.log(1.3)).any())


def _is_monthly(times: pd.DatetimeIndex) -> bool:
    dates = times.unique().dropna().sort_values()
    return len(dates) > 1 and (dates[1:] - dates[:-1]).min() >= pd.Timedelta(days=20)
