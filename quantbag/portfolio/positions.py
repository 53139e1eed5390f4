"""The ``[positions]`` table."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, field_serializer, field_validator, model_validator

from quantbag.portfolio.construction.limits import Neutral
from quantbag.portfolio.construction.rebalancing import Calendar
from quantbag.portfolio.construction.weighting import Weighting
from quantbag.portfolio.exits import Exits
from quantbag.portfolio.rules import RULES, RuleKind, RuleSettings, always_long, kind_of
from quantbag.settings import BarCount, Settings, as_list, import_path, plain, resolve, unknown


def _choice(setting: str, word: Any, choices: tuple[str, ...], hint: str = "") -> str:
    """``word``, in any case, as one of ``choices``."""
    if plain(word) not in choices:
        raise ValueError(unknown(setting, word, choices) + hint)
    return plain(word)


def _exposures(words: Any) -> list[str]:
    return sorted({_choice("exposure", word, get_args(Neutral)) for word in as_list(words)})


def _period_or_count(every: Any) -> Any:
    if isinstance(every, str) and not every.strip().isdigit():
        periods = (*get_args(Calendar), "horizon")
        return _choice("period", every, periods, " Or give a number of bars.")
    return every


class Positions(RuleSettings, Settings):
    """How forecasts become weights: a rule, weighting, tranches, a volatility target, then limits.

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

    smoothing: float | None = Field(None, gt=0)
    """The half-life, in a ticker's own forecasts, of an average that the rule sees in
    their place.
    """
    weighting: Weighting = "equal"
    """How each side's money is spread over its tickers: as the rule gave it, or by their risk."""
    instrument_risk: Annotated[float, Field(gt=0)] | Literal["auto", "none"] = "auto"
    """Multiplies each weight by this over its ticker's yearly volatility, so that all carry like
    risk. "auto" is 0.2 for futures and "none" for the rest."""
    tranches: BarCount = 1
    """The book is the mean of this many of the latest decisions."""
    neutral: Annotated[tuple[Neutral, ...], BeforeValidator(_exposures)] = ()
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
    """The most that a volatility target multiplies the weights by, and the most gross exposure
    that it gives. Unset, 2."""
    max_position: float | None = Field(None, gt=0)
    """The largest weight in one ticker, long or short."""
    max_gross: float | None = Field(None, gt=0)
    """The largest sum of absolute weights."""
    max_group: float | None = Field(None, gt=0)
    """The largest sum of absolute weights in one group."""
    max_turnover: float | None = Field(None, gt=0)
    """The largest sum of absolute changes of weight from one decision to the next."""
    max_active_weight: float | None = Field(None, gt=0, le=1)
    """The most by which a ticker's weight may differ from its weight in the study's benchmark."""
    rebalance_every: Annotated[
        BarCount | Calendar | Literal["horizon"] | None, BeforeValidator(_period_or_count)
    ] = None
    """The bars between decisions, or a period: "month" decides on its first bar, and "month_end" on
    its last. Unset, the horizon.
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
            return _choice("rule", rule, tuple(RULES), " Your own is written 'module:function'.")
        return resolve(rule)

    @field_validator("weighting", mode="before")
    @classmethod
    def _a_weighting(cls, word: Any) -> str:
        return _choice("weighting", word, get_args(Weighting))

    @field_serializer("rule", when_used="json")
    def _as_text(self, rule: Any) -> str:
        return rule if isinstance(rule, str) else import_path(rule)

    @field_validator("volatility_target", "instrument_risk")
    @classmethod
    def _a_fraction(cls, target: float | str | None) -> float | str | None:
        if isinstance(target, float) and target > 1:
            raise ValueError(
                f"{target:g} would be {target:.0%} a year. For {target:g}%, write {target / 100:g}."
            )
        return target

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        for name in RuleSettings.model_fields:
            if name != "rule" and self._is_set(name) and name not in self.kind.settings:
                readers = [f'"{rule}"' for rule, kind in RULES.items() if name in kind.settings]
                raise ValueError(
                    f"{name} is read only by rule = {' or '.join(readers)}. Choose that rule, or "
                    f"remove {name}."
                )
        for name in ("weighting", "tranches", "volatility_target"):
            if self._is_set(name) and self.kind.optimises:
                raise ValueError(
                    "The optimiser sizes its own book, by risk_aversion and the limits. Remove "
                    f"{name}."
                )
        if self._sizes_by_risk and (self.kind.optimises or self._is_set("weighting")):
            raise ValueError(
                "instrument_risk would size positions that a weighting or the optimiser has sized "
                "already. Keep one of them."
            )
        reads_risk = self.kind.reads_risk or self._is_set("weighting") or "beta" in self.neutral
        if self.risk_window and not reads_risk:
            raise ValueError(
                'risk_window is read only for neutral = "beta", a weighting or a rule that weighs '
                "risk. Remove it."
            )
        for name in ("volatility_window", "max_leverage"):
            if name == "volatility_window" and self._sizes_by_risk:
                continue
            if self._is_set(name) and self.volatility_target is None:
                raise ValueError(
                    f"{name} is read only with a volatility_target. Set one, or remove {name}."
                )
        return self

    @model_validator(mode="after")
    def _the_sides_make_sense(self) -> Self:
        one_sided = self.long_only or not self.kind.shorts or self.places.count(0) == 1
        if self.neutral and one_sided:
            raise ValueError(
                "A book with one side cannot be neutral. Allow both longs and shorts, or remove "
                "neutral."
            )
        if self.neutral and self.max_active_weight:
            raise ValueError(
                "A neutral book cannot stay near a benchmark, which is long. Remove neutral or "
                "max_active_weight."
            )
        if self.k is not None and (self.n_long, self.n_short) != (None, None):
            raise ValueError("Give k for both sides, or n_long and n_short, not both.")
        if self.places == (0, 0):
            raise ValueError(
                "With n_long and n_short at 0 nothing would be held. Raise one of them."
            )
        return self

    @property
    def _sizes_by_risk(self) -> bool:
        return isinstance(self.instrument_risk, float)

    def _is_set(self, name: str) -> bool:
        return bool(getattr(self, name) != type(self).model_fields[name].default)

    @property
    def kind(self) -> RuleKind:
        """The chosen rule's row of ``RULES``.

        :meta private:
        """
        return kind_of(self)

    @property
    def needs_whole_positions(self) -> bool:
        """Whether a later step sizes the book or ends its trades, so the rule only takes sides.

        :meta private:
        """
        sizes = self.volatility_target or self.weighting != "equal" or self._sizes_by_risk
        return bool(sizes or self.exits or self.limit_bps is not None)

    @property
    def limits_the_book(self) -> bool:
        """Whether a limit is on a sum of weights, which a holding that cannot be sold counts in.

        :meta private:
        """
        return bool(self.max_gross or self.max_group or self.neutral or self.kind.optimises)

    def in_study(self, horizon: int, relative: bool) -> Self:
        """A copy with the defaults that depend on a study filled in.

        ``relative`` says that the forecasts compare tickers. A user's own rule keeps every bar,
        since it may time its trades itself.

        :meta private:
        """
        rule = self.rule
        if rule == "default" and (self.full_sharpe or not self.needs_whole_positions):
            rule = "sized_relative" if relative else "sized"
        elif rule == "default" and relative:
            rule = "relative"
        every = self.rebalance_every
        if every is None and horizon > 1 and not callable(rule):
            every = "horizon"
        return self.model_copy(update={"rule": rule, "rebalance_every": every})

    @property
    def of_comparator(self) -> Self:
        """A copy without the settings that a comparator ignores, so that more books share one.

        :meta private:
        """
        ignored = {"exits", "limit_bps"}
        if self.kind.comparator is always_long:
            ignored.update(self.kind.settings)
        fields = type(self).model_fields
        defaults = {name: fields[name].default for name in ignored if self._is_set(name)}
        return self.model_copy(update=defaults) if defaults else self

    @property
    def takes_any_scale(self) -> bool:
        """Whether the rule can use values that are not expected returns.

        :meta private:
        """
        return self.kind.any_scale
