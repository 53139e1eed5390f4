"""The ``[positions]`` table."""

from functools import partial
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, field_serializer, field_validator, model_validator

from quantbag.errors import StudyError
from quantbag.portfolio import rules, selection
from quantbag.portfolio.costs import BASIS_POINT
from quantbag.portfolio.exits import Exits
from quantbag.portfolio.limits import Neutral
from quantbag.portfolio.rebalancing import Calendar
from quantbag.portfolio.signals import Rule
from quantbag.portfolio.weighting import Weighting
from quantbag.settings import (
    BarCount,
    Importable,
    Settings,
    as_list,
    import_path,
    plain,
    resolve,
    unknown,
)

RuleName = Literal[
    "default", "absolute", "relative", "long_only", "threshold", "proportional", "agreement", "probability",
    "top_k", "quantile", "rank", "optimiser", "weights",
]  # fmt: skip
READ_BY = {
    "threshold_bps": ("threshold",),
    "scale_bps": ("proportional",),
    "k": ("top_k",),
    "n_long": ("top_k",),
    "n_short": ("top_k",),
    "quantiles": ("quantile",),
    "buffer": ("top_k", "quantile"),
    "long_only": ("quantile", "rank", "optimiser"),
    "risk_aversion": ("optimiser",),
    "min_agreement": ("agreement",),
    "min_probability": ("probability",),
}
_SPELLINGS = {
    "optimiser": ("optimizer", "optimise", "optimize", "mean_variance"),
    "money": ("dollar", "cash", "net"),
    "group": ("groups", "sector", "industry"),
    "inverse_volatility": ("inverse_vol",),
    "equal_risk": ("risk_parity",),
    "day": ("daily",),
    "week": ("weekly",),
    "month": ("monthly",),
    "quarter": ("quarterly",),
    "year": ("yearly", "annual", "annually"),
}


def _chosen(kind: str, word: Any, choices: tuple[str, ...], hint: str = "") -> str:
    """One of ``choices``, from any of its usual spellings."""
    for choice in choices:
        if plain(word) in (choice, *_SPELLINGS.get(choice, ())):
            return choice
    raise ValueError(unknown(kind, word, choices) + hint)


def _neutral(given: Any) -> list[str]:
    return sorted({_chosen("exposure", word, get_args(Neutral)) for word in as_list(given)})


def _cadence(given: Any) -> Any:
    if isinstance(given, str) and not given.strip().isdigit():
        return _chosen(
            "period", given, (*get_args(Calendar), "horizon"), " Or give a number of bars."
        )
    return given


class Positions(Settings):
    """How forecasts become weights: a rule, weighting, tranches, volatility targeting, then the
    limits.

    docs/portfolios.md explains each step. A setting that no step reads is an error.

    Parameters
    ----------
    {fields}

    Examples
    --------
    >>> import quantbag as qb
    >>> positions = qb.Positions(rule="quantile", neutral="beta", rebalance_every="month")
    >>> qb.Study(positions=positions).positions.neutral
    ('beta',)
    """

    rule: RuleName | Importable = "default"
    """A built-in rule, or your own function of ``Signals``, in a study file as
    "module:function".
    """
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
    quantiles: int | None = Field(None, ge=2)
    """quantile: the number of equal bins, of which the highest is bought and the lowest sold.

    Unset, 5.
    """
    buffer: int | None = Field(None, ge=0)
    """top_k, quantile: a ticker that is held is kept until it ranks more than this many places
    outside.
    """
    long_only: bool = False
    """quantile, rank, optimiser: nothing is shorted."""
    risk_aversion: float | None = Field(None, gt=0)
    """optimiser: half of this times the variance is taken off the expected return. Unset, 10."""
    min_agreement: float | None = Field(None, ge=0.5, le=1)
    """agreement: the share of members under which no position is held. Unset, 0.5."""
    min_probability: float | None = Field(None, ge=0.5, le=1)
    """probability: how likely a direction must be for a position. Unset, 0.5."""
    weighting: Weighting = "equal"
    """How each side's money is spread over its tickers: as the rule gave it, or by their risk."""
    tranches: BarCount = 1
    """The book is the mean of this many of the latest decisions."""
    neutral: Annotated[tuple[Neutral, ...], BeforeValidator(_neutral)] = ()
    """What the book has no net exposure to: "money", "beta", "group", or several."""
    risk_window: int | None = Field(None, ge=5)
    """The bars over which betas, and the risk for weighting and the optimiser, are measured.

    Unset, 252.
    """
    volatility_target: float | None = Field(None, gt=0)
    """The annual volatility to scale the weights to, as a fraction: 0.1 is 10%."""
    volatility_window: int | None = Field(None, ge=2)
    """The bars over which volatility is measured. Unset, 63."""
    max_leverage: float | None = Field(None, gt=0)
    """The most that volatility targeting multiplies the weights by, and the most gross exposure it
    gives.

    Unset, 2.
    """
    max_position: float | None = Field(None, gt=0)
    """The largest weight in one ticker, long or short."""
    max_gross: float | None = Field(None, gt=0)
    """The largest sum of absolute weights."""
    max_group: float | None = Field(None, gt=0)
    """The largest sum of absolute weights in one group."""
    max_turnover: float | None = Field(None, gt=0)
    """The largest sum of absolute changes of weight from one decision to the next."""
    rebalance_every: Annotated[
        BarCount | Calendar | Literal["horizon"] | None, BeforeValidator(_cadence)
    ] = None
    """The bars between decisions, or a period such as "month", on whose first bar one is made.

    Unset, the horizon.
    """
    exits: Exits | None = None
    """Stop losses, profit targets and a longest holding time."""
    limit_bps: float | None = Field(None, ge=0, lt=10_000)
    """Open each position by a limit order, this far better than the decision's close and good for
    one bar.
    """

    @field_validator("rule", mode="before")
    @classmethod
    def _a_name_or_a_path(cls, rule: Any) -> Any:
        if isinstance(rule, str) and ":" not in rule:
            return _chosen(
                "rule", rule, get_args(RuleName), " Your own is written 'module:function'."
            )
        return resolve(rule)

    @field_validator("weighting", mode="before")
    @classmethod
    def _a_weighting(cls, word: Any) -> str:
        return _chosen("weighting", word, get_args(Weighting))

    @field_serializer("rule", when_used="json")
    def _as_text(self, rule: Any) -> str:
        return rule if isinstance(rule, str) else import_path(rule)

    @field_validator("volatility_target")
    @classmethod
    def _a_fraction(cls, target: float | None) -> float | None:
        if target is not None and target > 1:
            raise ValueError(
                f"{target:g} would be {target:.0%} a year. For {target:g}%, write {target / 100:g}."
            )
        return target

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        for name, readers in READ_BY.items():
            if self._is_set(name) and self.rule not in readers:
                listed = " or ".join(f'"{rule}"' for rule in readers)
                raise ValueError(
                    f"{name} is read only by rule = {listed}. Choose that rule, or remove {name}."
                )
        for name in ("weighting", "tranches", "volatility_target"):
            if self._is_set(name) and self.rule == "optimiser":
                raise ValueError(
                    "The optimiser sizes its own book, by risk_aversion and the limits. Remove "
                    f"{name}."
                )
        reads_risk = callable(self.rule) or self.rule == "optimiser" or self._is_set("weighting")
        if self.risk_window and not (reads_risk or "beta" in self.neutral):
            raise ValueError(
                'risk_window is read only for neutral = "beta", a weighting or the optimiser. Remove it.'
            )
        if self.neutral and (
            self.long_only or self.rule == "long_only" or self._sides.count(0) == 1
        ):
            raise ValueError(
                "A book with one side cannot be neutral. Allow both longs and shorts, or remove "
                "neutral."
            )
        for name in ("volatility_window", "max_leverage"):
            if getattr(self, name) is not None and self.volatility_target is None:
                raise ValueError(
                    f"{name} is read only with a volatility_target. Set one, or remove {name}."
                )
        if self.k is not None and (self.n_long, self.n_short) != (None, None):
            raise ValueError("Give k for both sides, or n_long and n_short, not both.")
        if self._sides == (0, 0):
            raise ValueError(
                "With n_long and n_short at 0 nothing would be held. Raise one of them."
            )
        return self

    def _is_set(self, name: str) -> bool:
        return bool(getattr(self, name) != type(self).model_fields[name].default)

    def in_study(self, horizon: int, relative: bool) -> Self:
        """With the defaults that depend on a study filled in.

        ``relative`` forecasts compare tickers.

        A user's own rule keeps every bar, since it may time its trades itself.

        :meta private:
        """
        rule = self.rule
        every = self.rebalance_every
        if every is None and horizon > 1 and not callable(rule):
            every = "horizon"
        return self.replace(
            rule="relative" if rule == "default" and relative else rule, rebalance_every=every
        )

    @property
    def _sides(self) -> tuple[int, int]:
        if self.n_long is None and self.n_short is None:
            return self.k or 1, self.k or 1
        return self.n_long or 0, self.n_short or 0

    @property
    def takes_any_scale(self) -> bool:
        """Whether the rule can use values that are not expected returns: it ranks them, or is the
        user's own.

        :meta private:
        """
        return callable(self.rule) or self.rule in ("top_k", "quantile", "rank", "weights")

    def as_rule(self, *, scores: bool = False) -> Rule | None:
        """The chosen rule, with its parameters filled in.

        ``scores`` are values that are not expected returns.

        The optimiser has none, since it chooses the weights and meets the limits in one step.

        :meta private:
        """
        if callable(self.rule):
            return self.rule
        if self.rule == "optimiser":
            if scores:
                raise StudyError(
                    "The optimiser weighs expected returns against risk and cost, and a formula gives only scores. "
                    'Use Formula(function, returns=True), or give that model positions of its own with rule = "rank".'
                )
            return None
        if scores and not self.takes_any_scale:
            return partial(rules.as_given, least=0.0 if self.rule == "long_only" else -1.0)
        level = None if self.threshold_bps is None else self.threshold_bps * BASIS_POINT
        (n_long, n_short) = self._sides
        buffer = self.buffer or 0
        long_only = self.long_only
        built_in: dict[str, Rule] = {
            "default": rules.default,
            "absolute": rules.default,
            "relative": rules.relative,
            "long_only": rules.long_only,
            "threshold": partial(rules.threshold, level=level),
            "proportional": partial(rules.proportional, scale=(self.scale_bps or 20) * BASIS_POINT),
            "agreement": partial(rules.agreement, least=self.min_agreement or 0.5),
            "probability": partial(rules.probability, least=self.min_probability or 0.5),
            "top_k": partial(selection.top_k, n_long=n_long, n_short=n_short, buffer=buffer),
            "quantile": partial(
                selection.quantile,
                quantiles=self.quantiles or 5,
                buffer=buffer,
                long_only=long_only,
            ),
            "rank": partial(selection.rank, long_only=long_only),
            "weights": rules.as_weights,
        }
        return built_in[self.rule]
