"""Numbers, units and names as text. An undefined figure is a dash."""

import math
from collections.abc import Callable

import pandas as pd

from quantbag.evidence.verdict import p_digits
from quantbag.forecast import units_named
from quantbag.study import Result

MISSING = "–"
MINUS = "−"
Format = Callable[[float], str]
_REASONS = {
    "target": "new target",
    "take_profit": "profit target",
    "max_bars": "time limit",
    "limit": "limit order",
    "write_off": "write-off",
    "resumed": "trading resumed",
    "open": "still open",
}


def number(digits: int, unit: str = "", *, scale: float = 1, sign: bool = False) -> Format:
    """Make a format with so many decimals. With ``sign``, a gain has a plus."""

    def text(value: float) -> str:
        value = float(value) * scale
        if not math.isfinite(value):
            return MISSING
        is_huge = abs(value) >= (1e6 if unit else 1e12)
        form = ".1e" if is_huge else f",.{digits}f"
        plus = "+" if sign and round(value, digits) else ""
        return f"{value:{plus}z{form}}{unit}".replace("-", MINUS)

    return text


def percent(digits: int = 1, *, sign: bool = False) -> Format:
    return number(digits, "%", scale=100, sign=sign)


WHOLE = number(0)
TENTHS = number(1)
RATIO = number(2)
MONEY = number(0, sign=True)
SHARE = percent()
ROUND_SHARE = percent(0)
GAIN = percent(sign=True)
FINE = percent(2, sign=True)
T_VALUE = TENTHS
IC = number(3, sign=True)


def alpha(fraction: float) -> str:
    """Write an alpha to the digits that the verdict gives it."""
    return GAIN(fraction) if abs(fraction) >= 0.01 else FINE(fraction)


def rough(value: float) -> str:
    """Write a turnover or a cost to the digits that the verdict gives it."""
    return WHOLE(value) if value >= 10 else TENTHS(value)


def p_value(p: float) -> str:
    if math.isnan(p):
        return MISSING
    return p_digits(p) if p >= 0.001 else "<0.001"


def general(value: float) -> str:
    return f"{value:.4g}".replace("-", MINUS) if math.isfinite(value) else MISSING


def exact(value: float) -> str:
    """Write a price or a number of shares with the decimals that it has, up to seven digits."""
    if not math.isfinite(value):
        return MISSING
    form = ".0f" if abs(value) >= 1e6 else ".7g"
    return f"{value:z,{form}}".replace("-", MINUS)


def yes_no(flag: float) -> str:
    if math.isnan(flag):
        return MISSING
    return "yes" if flag else "no"


def break_even(bps: float) -> str:
    """The book gives 0 for weights that trail cash even when trading is free."""
    if bps == 0:
        return "never"
    return "<0.1" if 0 < bps < 0.05 else rough(bps)


def shortened(text: str, letters: int = 32) -> str:
    """Fit a text on one line. The middle goes, since names often differ only at the end."""
    if not text.isprintable():
        text = "".join(letter if letter.isprintable() else " " for letter in text)
    if len(text) <= letters:
        return text
    return f"{text[: letters * 2 // 3]}…{text[-(letters // 3) + 1 :]}"


def moment(time: pd.Timestamp) -> str:
    return f"{time.tz_convert('UTC'):%Y-%m-%d %H:%M} UTC"


def bar(time: pd.Timestamp) -> str:
    """Write a bar's time on its exchange's clock; a daily bar is a date."""
    if time == time.normalize():
        return f"{time:%Y-%m-%d}"
    return f"{time:%Y-%m-%d %H:%M:%S}".removesuffix(":00")


def label(word: str) -> str:
    """Turn a name such as ``no_edge`` into a label."""
    return word.replace("_", " ").capitalize()


def diagnosis(name: str) -> str:
    """Label a diagnosis by its own name, which is what the printout and the docs call it."""
    return name.replace("_", " ")


def reason(word: str) -> str:
    """Put the reason for a fill, or for the end of a round trip, in words."""
    return _REASONS.get(word, word.replace("_", " "))


def squared_error(result: Result) -> str:
    """Name the forecasts' squared error."""
    is_chance = any(units_named(name).is_chance for name in result.provenance["units"].values())
    return "Brier score" if is_chance else "MSE"


def forecast_unit(result: Result, model: str) -> tuple[str, float]:
    """Return the unit in which a model's forecasts are shown, and what they are multiplied by."""
    units = units_named(result.provenance["units"][model])
    return units.symbol or units.name, units.scale
