"""What a ticker is: its kind, currency, multiplier, lot and margin.

What the user or Yahoo has said comes first. The rest is read from the name, as Yahoo writes names.
"""

import re
from functools import lru_cache
from math import nan
from typing import Literal, NamedTuple

from quantbag.market.exchanges import exchange_by_name

Kind = Literal["share", "future", "currency", "coin", "index"]
MARGINED: tuple[Kind, ...] = ("future", "currency")
"""The kinds whose positions take no cash: only their gains and losses are settled."""
MINOR_UNITS = {
    unit: (currency, size)
    for currency, size, units in (
        ("GBP", 0.01, "GBp GBX"),
        ("USD", 0.01, "USX USd USc"),
        ("EUR", 0.01, "EUX EUr EUc"),
        ("ZAR", 0.01, "ZAc ZAC ZAX ZAr"),
        ("ILS", 0.01, "ILA ILs"),
        ("AUD", 0.01, "AUd AUc"),
        ("CAD", 0.01, "CAd CAc"),
        ("KWD", 0.001, "KWF KWd"),
    )
    for unit in units.split()
}
"""By unit of quotation, as vendors spell it: its currency, and how much of that it is."""
UNSEEN_ROLLS = "No contracts are named, so the gaps of any rolls count as returns"


class Instrument(NamedTuple):
    """One row of ``Prices.instruments``. A number that is not known is NaN."""

    kind: Kind = "share"
    currency: str | None = None
    """The unit of its prices."""
    multiplier: float = 1.0
    """What one share or contract gains, in that unit, when the price rises by 1."""
    lot: float = nan
    """Orders are multiples of this many shares or contracts."""
    margin: float = nan
    """The initial margin: below 1 a fraction of the notional value, otherwise money a contract."""


_MONEY = (
    "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|SEK|NOK|DKK|CNH|CNY|HKD|SGD|INR|MXN|ZAR|TRY|BRL|KRW|PLN|HUF|"
    "CZK|ILS|TWD|THB|IDR|MYR|PHP|SAR|CLP|ARS|PEN|XAU|XAG"
)
# Brokers and data files add to the six letters, as in EURUSDm, usdjpy_h1 and EURUSDfx.
_PAIR = re.compile(rf"(?<![A-Z])({_MONEY})[-/_]?({_MONEY})(?:FX|M)?(?![A-Z])")
_YAHOO_PAIR = re.compile(r"([A-Z]{3})?([A-Z]{3})=X")
_COIN_IN_MONEY = re.compile(
    r"^[A-Z0-9]{2,10}[-/](USD|EUR|GBP|JPY|BTC|ETH)$"
    rf"|(?<![A-Z])(?:BTC|ETH)[-/_]?({_MONEY})(?![A-Z])"
)
_COIN_IN_STABLECOIN = re.compile(r"(?<![A-Z])[A-Z]{2,10}[-/_]?(USDT|USDC|BUSD)(?![A-Z])")
_YAHOO_CONTRACT = re.compile(r"([A-Z0-9]{1,4})(?:=F|[FGHJKMNQUVXZ]\d\d\.(?:CME|CBT|NYM|CMX|NYB))")
# ES1!, ES.c.0, CLc1, @ES, CL1 Comdty and ES1 Index
_FRONT_MONTH = re.compile(
    r"[A-Z0-9][1-9]!|^[A-Z0-9]{1,4}\.[cvn]\.\d$|^[A-Z]{1,4}c[1-9]$|^[@&/][A-Z0-9]{1,4}$"
    r"|(?i:^[A-Z ]{2,3}[1-9] COMDTY$|^[A-Z][A-Z ][1-9] INDEX$)"
)
_ANY_PAIR = re.compile(r"([A-Z]{3})[-/_]?([A-Z]{3})")
_DOLLAR_MULTIPLIERS = {
    "ES": 50,
    "MES": 5,
    "NQ": 20,
    "MNQ": 2,
    "YM": 5,
    "RTY": 50,
    "ZB": 1000,
    "ZN": 1000,
    "ZF": 1000,
    "ZT": 2000,
    "GC": 100,
    "MGC": 10,
    "SI": 5000,
    "HG": 25_000,
    "PL": 50,
    "PA": 100,
    "CL": 1000,
    "BZ": 1000,
    "NG": 10_000,
    "HO": 42_000,
    "RB": 42_000,
    "6E": 125_000,
    "6B": 62_500,
    "6A": 100_000,
    "6C": 100_000,
    "6J": 12_500_000,
    "ZM": 100,
    "CC": 10,
}
_CENT_MULTIPLIERS = {
    "ZC": 5000,
    "ZW": 5000,
    "ZS": 5000,
    "KE": 5000,
    "ZL": 60_000,
    "LE": 40_000,
    "HE": 40_000,
    "GF": 50_000,
    "KC": 37_500,
    "SB": 112_000,
    "CT": 50_000,
}


@lru_cache(maxsize=1 << 16)
def by_name(ticker: str) -> Instrument:
    """Infer an instrument from a name such as ``GC=F``, ``EURUSD=X``, ``^N225`` or ``TCS.NS``."""
    name = ticker.upper()
    contract = _YAHOO_CONTRACT.fullmatch(name)
    if contract:
        return _future(contract[1])
    if _FRONT_MONTH.search(ticker):
        return Instrument("future", None, nan)  # Vendors' roots differ, so they give no size.
    pair = currency_pair(name)
    if pair:
        return Instrument("currency", pair[1])
    coin = _COIN_IN_MONEY.search(name)
    if coin:
        return Instrument("coin", coin[1] or coin[2])
    if _COIN_IN_STABLECOIN.search(name):
        return Instrument("coin")
    exchange = exchange_by_name(name)
    # London's international book has no one currency.
    currency = exchange.currency if exchange and not name.endswith(".IL") else None
    if name.startswith("^"):
        return Instrument("index", currency and in_whole_units(currency)[0])
    return Instrument("share", currency)


@lru_cache(maxsize=1 << 16)
def described(
    ticker: str,
    kind: Kind | None,
    currency: str | None,
    multiplier: float | None,
    lot: float | None,
    margin: float | None,
) -> Instrument:
    """Complete what has been said of a ticker from its name."""
    named = by_name(ticker)
    kind = kind or named.kind
    currency = currency or named.currency
    if multiplier is None and kind != named.kind:
        multiplier = nan if kind == "future" else 1.0
    elif multiplier is None:
        multiplier = named.multiplier
    elif MINOR_UNITS.get(currency or "") == ("USD", 0.01) and 100 * multiplier == named.multiplier:
        currency = "USD"  # The multiplier was given as dollars for a cent, not as bushels.
    return Instrument(kind, currency, multiplier, lot or nan, margin or nan)


def currency_pair(name: str) -> tuple[str, str] | None:
    """Return the currency that a pair prices and the one that it is priced in, or None."""
    name = name.upper()
    pair = _YAHOO_PAIR.fullmatch(name) or _PAIR.search(name)
    return (pair[1] or "USD", pair[2]) if pair else None


def rate_pair(name: str) -> tuple[str, str] | None:
    """Read the name of an exchange rate, in which a common currency may face any other."""
    pair = _ANY_PAIR.fullmatch(name.upper())
    if pair and set(pair.groups()) & set(_MONEY.split("|")):
        return pair[1], pair[2]
    return currency_pair(name)


def in_whole_units(unit: str) -> tuple[str, float]:
    """Return a unit's currency, and how much of it the unit is: ``GBp`` is 0.01 ``GBP``."""
    return MINOR_UNITS.get(unit, (unit, 1.0))


def as_currency(text: object) -> str:
    """Read a currency's code in any case, or raise ``ValueError``. Minor units keep theirs."""
    code = str(text).strip()
    if not re.fullmatch(r"[A-Za-z]{3}", code):
        raise ValueError(f"{code!r} is not a currency. Write its three letters, such as USD")
    if code in MINOR_UNITS:
        return code
    if code[:2].isupper() and code[2].islower() and code.upper() not in MINOR_UNITS:
        raise ValueError(
            f"{code!r} is written as a minor unit, and its size is not known. Give the prices in "
            "whole units, and the currency in capitals"
        )
    return code.upper()


def _future(root: str) -> Instrument:
    if root in _CENT_MULTIPLIERS:
        return Instrument("future", "USX", float(_CENT_MULTIPLIERS[root]))
    if root in _DOLLAR_MULTIPLIERS:
        return Instrument("future", "USD", float(_DOLLAR_MULTIPLIERS[root]))
    return Instrument("future", None, nan)
