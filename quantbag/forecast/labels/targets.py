"""The targets that have settings of their own: a user's function, and the triple barrier."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from quantbag.forecast.models.description import Model
from quantbag.forecast.models.unfitted import Formula
from quantbag.portfolio import Exits
from quantbag.settings import BarCount, Importable, Settings

SIDE = "side"
"""The name of a triple barrier's formula, as a model and as a feature."""


class Label(Settings):
    """A label of your own, as a study's ``target``. Forecasts are scored against it, in its units.

    Parameters
    ----------
    function
        Takes ``Prices`` and returns a time x ticker frame, or a series, dated by the bar of the
        decision. It may read as far as the exit fill, ``horizon`` bars after the entry fill. One
        that reads further is refused.
    horizon
        In a ticker's own bars; by default the study's. The purge follows from it.
    returns
        The values are returns, so their forecasts can pass through any rule.
    probabilities
        Models forecast the chance that the value is above zero, or true.

    Examples
    --------
    >>> import quantbag as qb
    >>> def worst_fall(prices):
    ...     return prices.close.rolling(5).min().shift(-5) / prices.close - 1
    >>> target = qb.Label(worst_fall, horizon=5)
    >>> study = qb.Study(target=target, models=["linear"], refit_every=1000, folds=0)
    >>> study.run(qb.sample_prices(), workspace=None).provenance["units"]
    {'linear': 'label'}
    """

    function: Importable
    horizon: BarCount | None = None
    returns: bool = False
    probabilities: bool = False

    def __init__(
        self,
        function: Callable[..., Any] | str | None = None,
        horizon: int | None = None,
        **more: Any,
    ):
        if function is not None:
            more["function"] = function
        if horizon is not None:
            more["horizon"] = horizon
        super().__init__(**more)


class Side(Model):
    """A triple barrier's formula, which the study also trades alone."""


class TripleBarrier(Settings):
    """Label each decision by whether its trade gains, when it ends at a profit, at a loss or after
    ``horizon`` bars.

    Models forecast the chance of a gain. Their trades end at the same barriers.

    Parameters
    ----------
    profit, loss
        The distances from the entry fill, as multiples of the past volatility of one bar. 0 or None
        is no barrier.
    horizon
        The most bars that a trade lasts; by default the study's.
    side
        A formula whose sign is the side of each trade: a function of ``Prices``, or a built-in
        one's name. The model then decides only whether and how much to bet (meta-labelling), and
        the formula is also traded alone.
    predict
        With ``"time"``, the label is instead the bars until either barrier is touched, and
        ``horizon`` + 1 where none is. It is then scored and traded as a ``Label`` is.
    volatility_window
        The bars over which volatility is measured.
    intrabar
        How the book's exits fill, as in ``Exits``. The labels always end at their barriers.

    References
    ----------
    López de Prado (2018), "Advances in Financial Machine Learning", chapter 3.

    Examples
    --------
    >>> import quantbag as qb
    >>> target = qb.TripleBarrier(profit=2, loss=2, horizon=21, side="momentum")
    >>> study = qb.Study(target=target, models=["linear"], refit_every=1000, folds=0)
    >>> study.run(qb.sample_prices(), workspace=None).models
    ['linear', 'side']
    """

    profit: float = Field(2.0, ge=0)
    loss: float = Field(2.0, ge=0)
    horizon: BarCount | None = None
    side: Side | None = None
    predict: Literal["gain", "time"] = "gain"
    volatility_window: int = Field(63, ge=2)
    intrabar: Literal["unbiased", "simple"] = "unbiased"

    def __init__(
        self,
        profit: float | None = 2.0,
        loss: float | None = 2.0,
        horizon: int | None = None,
        **more: Any,
    ):
        barriers = {"profit": profit or 0.0, "loss": loss or 0.0, "horizon": horizon}
        super().__init__(**barriers, **more)

    @field_validator("side", mode="before")
    @classmethod
    def _a_formula(cls, written: Any) -> Any:
        if written is None or isinstance(written, Side):
            return written
        if isinstance(written, Mapping):
            return {**written, "name": SIDE}
        is_function = ":" in written if isinstance(written, str) else callable(written)
        return {"kind": Formula(written) if is_function else written, "name": SIDE}

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.side and not isinstance(self.side.unfitted, Formula):
            raise ValueError(
                "side is a formula: a function of Prices, or 'momentum', 'reversal' or 'crossover'."
            )
        if self.side and self.predict == "time":
            raise ValueError(
                'predict = "time" places no bets, so it has no side. Remove one of them.'
            )
        return self

    def exits(self, horizon: int) -> Exits:
        """The orders that end a trade where its label ends.

        :meta private:
        """
        levels: dict[str, Any] = {
            "take_profit": self.profit or None,
            "stop_loss": self.loss or None,
            "max_bars": horizon,
            "intrabar": self.intrabar,
        }
        return Exits(
            **levels, reenter_after=0, units="volatility", volatility_window=self.volatility_window
        )
