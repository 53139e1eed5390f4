"""One set of tickers' book at each decision: the rule, weighting, tranches, volatility targeting,
then the limits.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from quantbag.errors import StudyError
from quantbag.market import Eligibility
from quantbag.portfolio import volatility_target
from quantbag.portfolio.limits import Limits, walk, within
from quantbag.portfolio.optimiser import RISK_AVERSION, Optimiser
from quantbag.portfolio.positions import Positions
from quantbag.portfolio.rebalancing import in_tranches
from quantbag.portfolio.risk import Risk
from quantbag.portfolio.signals import Rule, Signals
from quantbag.portfolio.weighting import weighted
from quantbag.timing import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Construction:
    """The work for tickers that close together.

    They see every ticker in ``signals``, and keep their ``own``.
    """

    rule: Rule | None
    """None for the optimiser."""
    signals: Signals
    positions: Positions
    rows: Ints
    """The decisions' places among the bars."""
    own: Bools
    part: Floats
    """At each decision, the own tickers' part of the limits that are met one decision at a time."""
    horizon: int
    volatility: pd.DataFrame | None
    """A model's forecast of each ticker's volatility a bar, at each decision."""

    def weights(self, gross_taken: Floats) -> Floats:
        """Decision x own ticker.

        ``gross_taken`` is the exposure of the markets that closed earlier.
        """
        positions = self.positions
        if self.rule is None:
            return walk(self._limits(), self._kept, self._optimiser())
        wanted = self._wanted(self.rule)
        if positions.neutral:
            books = zip(self._limits(), wanted[:, self.own], strict=True)
            wanted[:, self.own] = [limits.neutralised(book) for limits, book in books]
        if positions.volatility_target:
            leverage = positions.max_leverage or volatility_target.MAX_LEVERAGE
            wanted = volatility_target.scaled_to(
                positions.volatility_target, wanted, self._recent_risk, leverage
            )
        if self._tied_together:
            return walk(self._limits(), self._kept, lambda decision, *_: wanted[decision, self.own])
        if positions.max_position:
            wanted = np.clip(wanted, -positions.max_position, positions.max_position)
        if not positions.max_gross:
            return wanted[:, self.own]
        left = np.maximum(positions.max_gross - gross_taken, 0)
        return within(within(wanted, positions.max_gross)[:, self.own], left)

    @property
    def _tied_together(self) -> bool:
        """Whether the limits must be met one decision at a time."""
        return bool(
            self.positions.neutral or self.positions.max_group or self.positions.max_turnover
        )

    def _wanted(self, rule: Rule) -> Floats:
        """A step that works on the whole book needs a weight for every ticker, so there hold means
        the last one.
        """
        positions = self.positions
        wanted = rule(self.signals)
        by_risk = positions.weighting != "equal"
        layered = positions.tranches > 1
        if (
            by_risk
            or layered
            or self._tied_together
            or positions.volatility_target
            or positions.max_gross
        ):
            wanted = wanted.ffill().fillna(0.0)
        if by_risk:
            spread = weighted(
                wanted.to_numpy(), positions.weighting, self._risk(self.signals.risk_window)
            )
            wanted = pd.DataFrame(spread, wanted.index, wanted.columns)
        if layered:
            wanted = in_tranches(wanted, self.signals.eligible, positions.tranches)
        return np.array(wanted) if positions.neutral else np.asarray(wanted)

    def _optimiser(self) -> Optimiser:
        signals = self.signals
        positions = self.positions
        return Optimiser(
            signals.latest.loc[:, self.own],
            np.broadcast_to(np.asarray(signals.cost, float), signals.forecast.shape)[:, self.own],
            self._risk(signals.risk_window),
            np.flatnonzero(self.own),
            self.horizon,
            positions.risk_aversion or RISK_AVERSION,
            positions.long_only,
        )

    def _risk(self, window: int) -> Risk:
        return Risk(self.signals.prices, self.rows, window, self.volatility)

    @cached_property
    def _recent_risk(self) -> Risk:
        return self._risk(self.positions.volatility_window or volatility_target.VOLATILITY_WINDOW)

    def _limits(self) -> Iterator[Limits]:
        positions = self.positions
        allowed = (
            self.signals.eligible > self.signals.stopped
        ).to_numpy()  # A stopped ticker can hedge nothing.
        if positions.volatility_target:
            allowed = allowed & volatility_target.measurable(self._recent_risk)
        betas = (
            self.signals.beta.to_numpy()
            if "beta" in positions.neutral
            else np.broadcast_to(0.0, allowed.shape)
        )
        position = positions.max_position
        group = positions.max_group
        turnover = positions.max_turnover
        gross = positions.max_gross or (1.0 if self.rule is None else None)
        for *by_ticker, part in zip(allowed, self._groups(), betas, self.part, strict=True):
            allowed_now, codes, beta = (values[self.own] for values in by_ticker)
            caps = (cap or np.inf for cap in (position, group, gross, turnover))
            yield Limits(allowed_now, codes, beta, positions.neutral, *caps).share(part)

    def _groups(self) -> Ints:
        if not (self.positions.max_group or "group" in self.positions.neutral):
            return np.broadcast_to(0, self.signals.forecast.shape)
        groups = self.signals.prices.groups
        if groups is None:
            setting = "max_group" if self.positions.max_group else 'neutral = "group"'
            raise StudyError(
                f"{setting} needs each ticker's group. Give the study groups, such as a file of "
                "tickers and sectors."
            )
        return np.asarray(np.nan_to_num(groups.to_numpy()[self.rows] + 1), np.int64)

    @property
    def _kept(self) -> Bools:
        """False where a ticker left the universe between two decisions, and so was sold."""
        outside = np.cumsum(~Eligibility(self.signals.prices).member[:, self.own], axis=0)
        return np.asarray(
            outside[np.maximum(self.rows - 1, 0)] == outside[np.r_[self.rows[0], self.rows[:-1]]]
        )
