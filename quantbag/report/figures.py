"""Numbers, units and names as text. An undefined figure is a dash."""

import math
from collections.abc import Callable

import pandas as pd

from quantbag.evidence.verdict import p_digits
from quantbag.forecast import units_named
from quantbag.study import Result

MISSING = "–"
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
    def text(value: float) -> str:
        value = float(value) * scale
        if not math.isfinite(value):
            return MISSING
        form = ".1e" if abs(value) >= 1e12 or (unit and abs(value) >= 1e6) else f",.{digits}f"
        return f"{value:{'+' if sign and round(value, digits) else ''}z{form}}{unit}".replace(
            "-", "−"
        )

    return text


def percent(digits: int = 1, *, sign: bool = False) -> Format:
    return number(digits, "%", scale=100, sign=sign)


def p_value(p: float) -> str:
    return p_digits(p) if p >= 0.001 else "<0.001" if p >= 0 else MISSING


def general(value: float) -> str:
    return f"{value:.4g}".replace("-", "−") if math.isfinite(value) else MISSING


def yes_no(flag: float) -> str:
    return MISSING if math.isnan(flag) else "yes" if flag else "no"


def shortened(text: str, letters: int) -> str:
    """On one line. The middle goes, since names often differ only at the end."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return (
        text
        if len(text) <= letters
        else f"{text[: letters * 2 // 3]}…{text[-(letters // 3) + 1 :]}"
    )


def moment(time: pd.Timestamp) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


def verdict(word: str) -> str:
    return word.replace("_", " ").capitalize()


def reason(word: str) -> str:
    """That of a fill, or of the end of a round trip."""
    return _REASONS.get(word, word.replace("_", " "))


def squared_error(result: Result) -> str:
    return "Brier score" if "probability" in result.provenance["units"].values() else "MSE"


def forecast_unit(result: Result, model: str) -> tuple[str, float]:
    """How a model's forecasts are shown, and what they are multiplied by."""
    units = units_named(result.provenance["units"][model])
    return units.symbol or units.name, units.scale


WHOLE = number(0)
RATIO = number(2)
SHARE = percent()
GAIN = percent(sign=True)
