"""Running a user's rule: its answer is checked for shape, and for looking ahead."""

import pandas as pd

from quantbag.errors import QuantbagError, StudyError
from quantbag.market import Prices
from quantbag.market.lookahead import Frames, computed_from_the_past
from quantbag.portfolio.frames import aligned
from quantbag.portfolio.rules import Rule, Signals
from quantbag.settings import import_path


def checked(rule: Rule, prices: Prices) -> Rule:
    name = import_path(rule)

    def compute(signals: Signals) -> Frames:
        try:
            answer = rule(signals.map(pd.DataFrame.copy))
        except QuantbagError:
            raise
        except Exception as error:
            raise StudyError(
                f"The rule {name} failed on {len(signals.index):,} rows of signals with {type(error).__name__}: "
                f"{error}. It must take a Signals, of any length, and return a DataFrame of weights."
            ) from error
        return {name: aligned(prices, answer, f"weights of the rule {name}").reindex(signals.index)}

    return lambda signals: computed_from_the_past(f"The rule {name}", compute, signals, shortest=0.05)[name]
