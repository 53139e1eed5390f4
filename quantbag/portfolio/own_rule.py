"""Running a user's rule: its answer is checked for shape, and for looking ahead."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from quantbag.errors import QuantbagError, StudyError
from quantbag.market import Prices
from quantbag.market.lookahead import Frames, computed_from_the_past
from quantbag.portfolio.frames import aligned
from quantbag.portfolio.signals import Rule, Signals
from quantbag.settings import import_path


@dataclass(frozen=True, eq=False)
class _Inputs:
    """Signals whose prices are cut and scaled along with them, although they have more rows."""

    signals: Signals

    @property
    def index(self) -> pd.DatetimeIndex:
        return self.signals.index

    def map(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> Self:
        """Change the signals, and each bar as the first decision that sees it was changed."""
        factors = change(pd.DataFrame({"factor": 1.0}, self.index))["factor"]
        is_scaled = factors.ne(1).any()

        def change_bars(frame: pd.DataFrame) -> pd.DataFrame:
            frame = frame.loc[: factors.index[-1]]
            if is_scaled and frame.dtypes.eq(float).all():
                return frame.mul(factors.reindex(frame.index, method="bfill"), axis=0)
            return frame.copy()

        def find_prices() -> Prices:
            return self.signals.prices.without_hindsight().map(change_bars)

        return type(self)(replace(self.signals.map(change), find_prices=find_prices))


def checked(rule: Rule, prices: Prices) -> Rule:
    """Wrap a user's rule, so that a fault, a wrong shape or a look ahead is a clear error."""
    name = import_path(rule)

    def compute(inputs: _Inputs) -> Frames:
        try:
            answer = rule(inputs.signals)
        except QuantbagError:
            raise
        except Exception as error:
            raise StudyError(
                f"The rule {name} failed on {len(inputs.index):,} rows of signals with "
                f"{type(error).__name__}: {error}. It must take a Signals, of any length, and "
                "return a DataFrame of weights."
            ) from error
        return {name: aligned(prices, answer, f"weights of the rule {name}").reindex(inputs.index)}

    def checked_rule(signals: Signals) -> pd.DataFrame:
        answers = computed_from_the_past(
            f"The rule {name}", compute, _Inputs(signals), shortest=0.05
        )
        return answers[name]

    return checked_rule
