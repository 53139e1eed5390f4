"""Whether a broker's row is a purchase or a sale, or a long or a short holding."""

import math
import re

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.tabular.sheet import Sheet
from quantbag.timing import Floats

SIDE_HEADERS = (
    "buy/sell", "b/s", "action", "trans code", "side", "long/short", "l/s", "direction",
)  # fmt: skip
_CASH_FLOWS = ("net amount", "amount", "proceeds", "net cash", "total", "value")
_VALUES = ("market value", "position value", "current value")
_MAY_HOLD_SIDES = re.compile(r"(?i)type|kind|posi?tion|trans|activity|order|side|buy|sell|long")
_OF_THE_SECURITY = re.compile(r"(?i)security|asset|instrument|fund|term|period|rating")
_OPENS_OR_CLOSES = re.compile(r"(?i)open.?close.*|o/c|pos(ition)?.?effect|offset")
_SHORT_FLAG = re.compile(r"(?i)(is.?)?short\??")
_SAYS_NO_SIDE = re.compile(
    r"(?i)account|acct|currency|ccy|exchange|venue|name|note|isin|cusip|status|state|\bid\b|_id|id$"
)

_BUYS = r"buy|bought|bot|cover|purchased?|reinvest\w*|bt[oc]|^b$"
_SELLS = r"sell|sold|sld|sale|sshort|st[oc]"
_VERB = re.compile(rf"(?i)\b(?:(?P<buys>{_BUYS})|{_SELLS})\b")
_POSITION = re.compile(r"(?i)\b(?:(?P<long>long|^l$)|short|^ss?$)\b")
_CLOSES = re.compile(r"(?i)\b(clos(e|ing)|exit)\b")
_CANCELS = re.compile(r"(?i)\bcancel\w*|\(ca\.\)")


def side_of(text: str) -> float:
    """Give 1 for a purchase or a long, -1 for a sale or a short, and NaN for anything else.

    The first verb decides, as in "Buy to cover short". To close a long, or to cancel a purchase, is
    to sell.
    """
    words = text.replace("_", " ")
    verb = _VERB.search(words)
    position = _POSITION.search(words)
    if verb:
        side = 1.0 if verb["buys"] else -1.0
    elif position:
        side = 1.0 if position["long"] else -1.0
        side = -side if _CLOSES.search(words) else side
    else:
        return math.nan
    return -side if _CANCELS.search(words) else side


def side_words(sheet: Sheet, ticker_column: int, *, of_fills: bool) -> pd.Series | None:
    """Give the words that say each row's side, or None if no column does.

    Of several columns, one that says buy or sell counts before one that says long or short.
    """
    headed = [sheet.named(header) for header in SIDE_HEADERS]
    columns = [column for column in headed if column is not None]
    columns += [
        column
        for column in sheet.names
        if column not in (ticker_column, *columns) and _holds_sides(sheet, column, of_fills)
    ]
    if not columns:
        return _short_flags(sheet)
    with_verbs = [n for n in columns if any(map(_VERB.search, _distinct_words(sheet, n)))]
    if with_verbs and (of_fills or columns[0] in with_verbs):
        return sheet.texts(with_verbs[0])
    words = sheet.texts(columns[0])
    effect = next((n for n, name in sheet.names.items() if _OPENS_OR_CLOSES.fullmatch(name)), None)
    if of_fills and effect is not None:
        spelled = words.str.upper().replace({"L": "long", "S": "short"})
        return words.mask(sheet.texts(effect).str.match("(?i)c"), "Close " + spelled)
    return words


def signed(sheet: Sheet, quantities: Floats, words: pd.Series | None, *, of_fills: bool) -> Floats:
    """Give each quantity the sign of its row's side. With no side it keeps its own."""
    if words is None:
        return quantities
    sides = words.map(side_of).to_numpy(float)
    is_unknown = np.isnan(sides) & (np.abs(quantities) > 0) & (words != "").to_numpy()
    # Under "Type", a holding that is not short may be called Cash or Margin.
    if is_unknown.any() and (of_fills or sheet.named(*SIDE_HEADERS) is not None):
        row = int(is_unknown.argmax())
        raise DataError(
            f"{sheet.at(row)}: cannot tell the side from {words[row]!r:.40}. Write long, short, "
            "buy or sell."
        )
    clashes = (sides > 0) & (quantities < 0)
    if clashes.any():
        row = int(clashes.argmax())
        raise DataError(
            f"{sheet.at(row)} says {words[row]!r:.40} beside a quantity of {quantities[row]:g}. "
            "Correct one of them."
        )
    return np.where(sides < 0, -np.abs(quantities), quantities)


def refuse_unread_sides(sheet: Sheet, ticker_column: int) -> None:
    """Refuse fills with no sign and no side, if another column's words may be their sides."""
    for column, name in sheet.names.items():
        is_known = column in (ticker_column, *sheet.date_columns) or _SAYS_NO_SIDE.search(name)
        words = _distinct_words(sheet, column)
        if not is_known and words and all(word[0].isalpha() for word in words):
            raise DataError(
                f"{sheet.place} does not say which fills are sales, unless {words[0]!r:.40} under "
                f"{name!r} does. Add a column headed side, with buy or sell."
            )


def refuse_signs_in_money(sheet: Sheet, quantities: Floats, *, of_fills: bool) -> None:
    """Refuse quantities with no sign and no side, beside amounts of money that have signs."""
    column = sheet.named(*(_CASH_FLOWS if of_fills else _VALUES))
    if column is None or sheet.is_text(column) or (quantities < 0).any():
        return
    amounts = sheet[quantities > 0].numbers(column)
    # Purchases may all be written as negative amounts.
    if (amounts < 0).any() and (not of_fills or (amounts > 0).any()):
        what = "buy or sell" if of_fills else "long or short"
        raise DataError(
            f"{sheet.place} has signs under {sheet.names[column]!r}, and none on its quantities. "
            f"Add a column headed side, with {what}."
        )


def _distinct_words(sheet: Sheet, column: int) -> list[str]:
    return [word.replace("_", " ") for word in sheet.texts(column).unique() if word]


def _holds_sides(sheet: Sheet, column: int, of_fills: bool) -> bool:
    """A rating may be "Sell" and a fund "Short S&P", so the header must allow it too."""
    name = sheet.names[column]
    words = _distinct_words(sheet, column)
    if of_fills and re.search(r"(?i)desc", name):  # "Sold 10 AAA @ 5", but not "BEST BUY INC"
        return any(re.match(r"(?i)(you )?(bought|sold|(buy|sell) \d)", word) for word in words)
    if not _MAY_HOLD_SIDES.search(name) or _OF_THE_SECURITY.search(name):
        return False
    letters = {word.upper() for word in words if len(word) == 1}
    if not letters <= {"B", "L", "S"}:
        return False
    return any(not math.isnan(side_of(word)) for word in words if of_fills or len(word) <= 15)


def _short_flags(sheet: Sheet) -> pd.Series | None:
    for column, name in sheet.names.items():
        if _SHORT_FLAG.fullmatch(name):
            is_short = sheet.texts(column).str.fullmatch("(?i)true|yes|y|x|1")
            return is_short.map({True: "short", False: ""})
    return None
