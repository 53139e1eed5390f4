"""``Suspects``: a run, narrowed to the models that a challenge is about."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

from quantbag.evidence import Look
from quantbag.forecast import Model
from quantbag.study.challenges.active_weights import ActiveWeights
from quantbag.study.purity import Inputs
from quantbag.study.run import Run

LEAST_GAIN = 1e-4
"""A doubt that is worth less than this a year is not raised."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Suspects(Run):
    """Its backtest has only those models. It keeps what several challenges read of them."""

    whole: Run
    look: Look

    @classmethod
    def of(cls, run: Run, models: Collection[str], look: Look) -> Self:
        stages = {field.name: getattr(run, field.name) for field in fields(Run)}
        stages["backtest"] = run.backtest.only(models)
        return cls(**stages, whole=run, look=look)

    @cached_property
    def active_weights(self) -> dict[str, ActiveWeights]:
        return {model: ActiveWeights(self.backtest, model) for model in self.backtest.predictions}

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.spec, self.market)

    @property
    def models_with_limits(self) -> list[str]:
        """The models with a limit entry or a profit target, which a high or a low fills."""
        return [
            model
            for model, own in self.backtest.positions.items()
            if own.limit_bps is not None or (own.exits and own.exits.take_profit)
        ]

    @property
    def models_not_vouched_for(self) -> list[Model]:
        """The models for which the user vouches neither by name nor through a feature."""
        vouched = set(self.spec.vouch)
        screened = self.forecasting.leaks
        return [
            model
            for model in self.spec.models
            if model.name in self.backtest.predictions and model.name not in vouched
            if not (model.name in screened and screened[model.name].are_vouched_for(vouched))
        ]
