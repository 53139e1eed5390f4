"""What a column's header means. Every alias is in one table."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from quantbag.settings import plain

# Headers as ``folded`` spells them. Where a file has several for one field, the earlier one here is
# used.
ALIASES = {
    "date": (
        "datetime date timestamp tradedate tradingdate tradingday pricedate dateandtime "
        "observationdate opentime timeopen datetimeutc gmttime localtime unix unixtimestamp "
        "epoch datum fecha data dato tarih datadate dlycaldt mthcaldt caldt yyyymmdd yyyymm "
        "yearmonth dtyyyymmdd traddt date1 day week month period dt ts "
        "дата 日期 交易日期 日付 날짜 일자"
    ),
    "time": "time uhrzeit zeit hora heure ora время 时间 時刻",
    # The first four outlive a change of ticker, and are never used again.
    "ticker": (
        "permno lpermno gvkey permaticker ticker symbol tickers symbols tic tscode tckrsymb ric "
        "code instrument stock asset security pair isin name company simbolo тикер 代码 股票代码"
    ),
    "open": (
        "open opening pxopen first eroffn eroffnung eroffnungskurs erster apertura abertura ouv "
        "ouverture otwarcie oppning acilis откр открытие "
        "开盘 开盘价 開盤價 始値 시가 openprc dlyopen prcod opnpric"
    ),
    "high": (
        "high pxhigh highest max maximum hoch tageshoch hochstkurs maximo maxima massimo haut "
        "plushaut hoog najwyzszy hogsta yuksek макс "
        "最高 最高价 最高價 高値 고가 askhi dlyhigh prchd prchm hghpric"
    ),
    "low": (
        "low pxlow lowest min minimum tief tagestief tiefstkurs minimo minima bas plusbas laag "
        "najnizszy lagsta dusuk мин 最低 最低价 最低價 安値 저가 bidlo dlylow prcld prclm lwpric"
    ),
    "close": (
        "close closelast closing pxlast schluss schlusskurs cierre fechamento cloture chiusura "
        "slot slotkoers zamkniecie kapanis закрытие "
        "收盘 收盘价 收盤價 終値 종가 clspric settle settlement last "
        "lasttraded ltp zuletzt letzter ultimo dernier laatste ostatnio senaste simdi price prc "
        "kurs precio preco prezzo cours koers цена nav dlyprc mthprc dlyclose prccd prccm value"
    ),
    "adj_close": (
        "adjclose adjustedclose closeadj closeadjusted adjclosing adjustedclosing adjusted adj "
        "cierreajustado fechamentoajustado 調整後終値"
    ),
    "volume": (
        "volume pxvolume tickvol tickvolume vol totalvolume totaltradedquantity sharestraded "
        "volumen volumi stucke wolumen volym hac объем "
        "成交量 出来高 거래량 dlyvol mthvol cshtrd cshtrm"
    ),
    "dividend": (
        "dividend dividends dividendamount exdividend divcash cashdividend distribution div "
        "dividende dividendo distributions dividendpershare divamt divd"
    ),
    "capital_gain": (
        "capitalgains capitalgain capgains capgain capitalgainsdistribution capitalgaindistribution"
    ),
    "split": "split splits stocksplits stocksplit splitratio splitcoefficient splitfactor",
    "total_return": (
        "ret dlyret mthret trt1m totalreturn totalreturns totret totalret totalreturnindex "
        "totreturnindexgrossdvds daytodaytotreturngrossdvds return returns dailyreturn "
        "monthlyreturn pctchg 涨跌幅"
    ),
    "previous_close": (
        "preclose prevclose previousclose priorclose prevclosing previousclosing "
        "前收盘 前收盘价 昨收 昨收价"
    ),
    "adj_factor": (
        "adjfactor adjustmentfactor adjustfactor cumadjfactor cumulativeadjustmentfactor trfd "
        "trfm 复权因子"
    ),
    "share_factor": "cfacpr dlycumfacpr mthcumfacpr ajexdi ajexm",
    "final_return": "dlret delret delistingreturn delistreturn",
}
CONTRACT_ALIASES = {
    "contract": (
        "contract pricecontract contractname contractcode contractsymbol contractid contractmonth "
        "contractdate deliverymonth"
    ),
    "expiry": "expiry expiration expirydate expirationdate expirydt lasttradingday",
    "open_interest": "openinterest openint oi prevdayopeninterest previousdayopeninterest",
    "carry": "carry carryprice carryclose nextclose nextprice secondclose",
    "carry_contract": "carrycontract nextcontract secondcontract",
    "forward": "forward forwardprice",
    "forward_contract": "forwardcontract",
    "unadjusted": "unadjustedclose unadjclose closeunadjusted closeunadj rawclose actualclose",
}
"""The further columns of a table of futures. They count only beside a close."""
LETTERS = {"t": "date", "o": "open", "h": "high", "l": "low", "c": "close", "v": "volume"}
RETURNS = ("total_return", "final_return")
SOURCES = (*RETURNS, "previous_close", "adj_factor", "share_factor")
"""Fields that only adjust the closes, and are passed over where they cannot be read."""
NUMERIC = (
    "open",
    "high",
    "low",
    "close",
    "adj_close",
    "volume",
    "dividend",
    "capital_gain",
    "split",
    *SOURCES,
)
_LIKELY = {
    "volume": (
        r"(day|daily|tot(al)?|ttl|net)?(tra?d(e|ed|ing|g)?|shares?)?(qu?a?nt(it)?y|qty|vol(ume)?)"
        r"(traded)?|(no|num(ber)?)(of)?sha?re?s(traded)?|tradedshares|成交股[数數]|成交数量|売買高"
    ),
    "final_return": r".*delist.*ret.*",
    "total_return": (
        r".*(tot(al)?|holdingperiod)ret.*|.*ret(urns?)?(tot|(with|incl|including)div).*"
        r"|[dwm]retwd|tr|tri|ri|changeratio|pctchange|percentchange"
    ),
    "previous_close": (
        r"(prev(ious)?|prior|prvs|yesterday|l(ast)?|ref(erence)?)(day|session)?s?(clos|cls|pric).*"
        r"|close(prev|previous)|前日終値|基準値"
    ),
    "adj_factor": (
        r".*(adj(ust(ment)?)?|cum(ulative)?|[hq]fq|复权)(price)?(fac|factor|因子)|pricefactor"
    ),
}
"""What a header may mean if it is no alias.

These count only beside a close, and the closes must bear out those that would adjust them.
"""
PERMANENT_ID = re.compile(r"perm(anent)?id|(security|sec|asset|s)id|(composite|shareclass)?figi")
IDS = ("id", "sid", "secid", "security_id", "figi", "cusip", "sedol")
"""Headers of identifiers that stand for tickers in an outside table, but not in a price file."""
_NUMBERING_OR_UNIT = re.compile(
    r"^\d+[a-z]?\.\s|[(\[].*[)\]]|(?<=\w)[ _](in )?(usd|eur|gbp|jpy|inr|chf)$"
)
_UNKNOWN_RANK = 5


class Meaning(NamedTuple):
    field: str
    rank: int
    """Lower for the plainer of two headers for one field."""


def folded(text: str) -> str:
    """Return text in lower case with no accents, so that spellings compare equal."""
    lower = text.casefold().replace("\N{LATIN SMALL LETTER DOTLESS I}", "i")
    letters = unicodedata.normalize("NFKD", lower)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def squeezed(header: str) -> str:
    """Return only a header's letters and digits, ``folded``."""
    return re.sub(r"[\W_]+", "", folded(header[:100]))


def spellings(header: str) -> list[str]:
    """Return the ``plain`` names that a header answers to: "Qty (Quantity)" has three."""
    parts = re.fullmatch(r"(.+?)\s*[(\[](.*)[)\]]", header[:100])
    return [plain(name) for name in (header, *(parts.groups() if parts else ()))]


_MEANINGS = {
    folded(alias): Meaning(field, rank)
    for field, names in ALIASES.items()
    for rank, alias in enumerate(names.split())
}


@lru_cache(maxsize=4096)
def meaning(header: str) -> Meaning | None:
    """Return the field that ``header`` names, ignoring numbering, units and punctuation."""
    text = folded(header[:100]).strip()
    if "%" in text or "yield" in text:
        known = _MEANINGS.get(squeezed(text))
        return known if known and known.field in RETURNS else None
    if re.search(r"\((split.)?adj", text) and "close" in text:
        return Meaning("adj_close", 0)
    if re.fullmatch(r"volume\W*(usd[tc]?|eur|to)\W*", text):
        return Meaning("volume", 101)  # Money traded comes second to the units traded.
    key = squeezed(_NUMBERING_OR_UNIT.sub("", text))
    for alias in (key, key.removesuffix("price"), key.removeprefix("price")):
        if alias in _MEANINGS:
            return _MEANINGS[alias]
    if key.startswith("volume") and "weight" not in key:
        return Meaning("volume", 100)
    return None


def field_of(header: str) -> str | None:
    """Return the field that ``header`` names, or None."""
    known = meaning(header)
    return known.field if known else None


def header_rank(header: str) -> int:
    """Rank a header among those for its field: "ticker" comes before "name"."""
    known = meaning(header)
    return known.rank if known else _UNKNOWN_RANK


def is_id(header: str) -> bool:
    """Say whether a header names tickers or other identifiers of securities."""
    return field_of(header) == "ticker" or plain(header) in IDS


@lru_cache(maxsize=4096)
def likely_source(header: str) -> str | None:
    """Return the field, a volume or one of the ``SOURCES``, that an unknown header suggests."""
    key = squeezed(header)
    return next((field for field, pattern in _LIKELY.items() if re.fullmatch(pattern, key)), None)


def ticker_and_field(header: str) -> tuple[str, str] | None:
    """Split a header such as ``AAPL.Close``, ``Close_AAPL`` or ``('Close', 'AAPL')``."""
    text = re.sub(r"[()'\"]", "", header[:100])
    for gap in re.finditer(r"[ ._,:]+", text):
        left = text[: gap.start()]
        right = text[gap.end() :]
        for ticker, name in ((left, right), (right, left)):
            if re.fullmatch(r"[A-Z0-9^][A-Z0-9.=/-]*", ticker) and field_of(name) in NUMERIC:
                return ticker, name
    return None
