"""The ``[positions]`` table."""

from functools import partial
from typing import Any, Literal, Self, get_args

from pydantic import Field, field_serializer, field_validator, model_validator

from quantbag.portfolio import rules
from quantbag.portfolio.costs import BASIS_POINT, Costs
from quantbag.settings import Bars, Importable, Settings, import_path, resolve, unknown

RuleName = Literal["default", "long_only", "threshold", "proportional", "top_k", "agreement", "probability"]
READ_BY = {
    "threshold_bps": "threshold",
    "scale_bps": "proportional",
    "k": "top_k",
    "n_long": "top_k",
    "n_short": "top_k",
    "min_agreement": "agreement",
    "min_probability": "probability",
}


class Positions(Settings):
    """How forecasts become weights: a rule, then volatility targeting, then the caps."""

    rule: RuleName | Importable = "default"
    """A built-in rule, or your own function of ``Signals``, in a study file as "module:function"."""
    threshold_bps: float | None = Field(None, ge=0)
    """threshold: the forecast beyond which a position is held. Unset, the cost of a round trip."""
    scale_bps: float | None = Field(None, gt=0)
    """proportional: the forecast at which a position is full. Unset, 20."""
    k: int | None = Field(None, ge=1)
    """top_k: the number of tickers on each side. Unset, 1."""
    n_long: int | None = Field(None, ge=0)
    """top_k: the number held long, in place of k. Given alone, nothing is shorted."""
    n_short: int | None = Field(None, ge=0)
    """top_k: the number held short, in place of k. Given alone, nothing is held long."""
    min_agreement: float | None = Field(None, ge=0.5, le=1)
    """agreement: the share of members under which no position is held. Unset, 0.5."""
    min_probability: float | None = Field(None, ge=0.5, le=1)
    """probability: how likely a direction must be for a position. Unset, 0.5."""
    volatility_target: float | None = Field(None, gt=0)
    """The annual volatility to scale the weights to, as a fraction: 0.1 is 10%."""
    volatility_window: int | None = Field(None, ge=2)
    """The bars over which volatility is measured. Unset, 63."""
    max_leverage: float | None = Field(None, gt=0)
    """The most that volatility targeting multiplies the weights by, and the most gross exposure it gives. Unset, 2."""
    max_position: float | None = Field(None, gt=0)
    """The largest weight in one ticker, long or short."""
    max_gross: float | None = Field(None, gt=0)
    """The largest sum of absolute weights."""
    rebalance_every: Bars = 1
    """The bars between decisions, counted from the first bar of the prices."""

    @field_validator("rule", mode="before")
    @classmethod
    def _a_name_or_a_path(cls, rule: Any) -> Any:
        if isinstance(rule, str) and ":" not in rule and rule not in get_args(RuleName):
            raise ValueError(f"{unknown('rule', rule, get_args(RuleName))} Your own is written 'module:function'.")
        return rule if rule in get_args(RuleName) else resolve(rule)

    @field_serializer("rule", when_used="json")
    def _as_text(self, rule: Any) -> str:
        return rule if isinstance(rule, str) else import_path(rule)

    @field_validator("volatility_target")
    @classmethod
    def _a_fraction(cls, target: float | None) -> float | None:
        if target is not None and target > 1:
            raise ValueError(f"{target:g} would be {target:.0%} a year. For {target:g}%, write {target / 100:g}.")
        return target

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        for name, rule in READ_BY.items():
            if getattr(self, name) is not None and self.rule != rule:
                raise ValueError(f'{name} is read only by rule = "{rule}". Choose that rule, or remove {name}.')
        for name in ("volatility_window", "max_leverage"):
            if getattr(self, name) is not None and self.volatility_target is None:
                raise ValueError(f"{name} is read only with a volatility_target. Set one, or remove {name}.")
        if self.k is not None and (self.n_long, self.n_short) != (None, None):
            raise ValueError("Give k for both sides, or n_long and n_short, not both.")
        if self._sides == (0, 0):
            raise ValueError("With n_long and n_short at 0 nothing would be held. Raise one of them.")
        return self

    @property
    def _sides(self) -> tuple[int, int]:
        if self.n_long is None and self.n_short is None:
            return self.k or 1, self.k or 1
        return self.n_long or 0, self.n_short or 0

    @property
    def takes_any_scale(self) -> bool:
        """Whether the rule can use values that are not expected returns: it ranks them, or is the user's own."""
        return callable(self.rule) or self.rule == "top_k"

    def as_rule(self, costs: Costs, *, scores: bool = False) -> rules.Rule:
        """The chosen rule, with its parameters filled in. ``scores`` are values that are not expected returns."""
        if callable(self.rule):
            return self.rule
        if scores and not self.takes_any_scale:
            return partial(rules.as_given, least=0.0 if self.rule == "long_only" else -1.0)
        level = 2 * costs.one_way if self.threshold_bps is None else self.threshold_bps * BASIS_POINT
        built_in: dict[str, rules.Rule] = {
            "default": rules.default,
            "long_only": rules.long_only,
            "threshold": partial(rules.threshold, level=level),
            "proportional": partial(rules.proportional, scale=(self.scale_bps or 20) * BASIS_POINT),
            "top_k": partial(rules.top_k, n_long=self._sides[0], n_short=self._sides[1]),
            "agreement": partial(rules.agreement, least=self.min_agreement or 0.5),
            "probability": partial(rules.probability, least=self.min_probability or 0.5),
        }
        return built_in[self.rule]
