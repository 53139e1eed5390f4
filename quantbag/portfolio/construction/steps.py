"""From a rule to a book: weighting, tranches, a volatility target, then the limits."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from quantbag.errors import StudyError
from quantbag.market import Eligibility
from quantbag.market.currencies import in_account_currency
from quantbag.portfolio.active import near_benchmark
from quantbag.portfolio.construction import instrument_risk, volatility_target
from quantbag.portfolio.construction.halts import around_halts
from quantbag.portfolio.construction.limits import Limits, walk, within
from quantbag.portfolio.construction.optimiser import RISK_AVERSION, Optimiser
from quantbag.portfolio.construction.rebalancing import in_tranches
from quantbag.portfolio.construction.weighting import weighted
from quantbag.portfolio.positions import Positions
from quantbag.portfolio.risk import Risk
from quantbag.portfolio.rules import Weights
from quantbag.portfolio.signals import Signals
from quantbag.timing import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Construction:
    """Builds the book of one market: a set of tickers that close together.

    The rule sees every ticker in ``signals``, and only the market's weights are kept.
    """

    rule: Weights | None
    """None for the optimiser."""
    signals: Signals
    positions: Positions
    rows: Ints
    """The decisions' places among the bars."""
    in_market: Bools
    """By ticker."""
    limit_share: Floats
    """At each decision, this market's share of the limits that are met one decision at a time."""
    volatility: pd.DataFrame | None
    """A model's forecast of each ticker's volatility a bar, at each decision."""
    benchmark: Floats | None
    """By ticker, the weights that ``max_active_weight`` counts from."""

    def weights(self, gross_taken: Floats) -> Floats:
        """The market's weights, decision x ticker.

        ``gross_taken`` is the exposure of the markets that closed earlier.
        """
        positions = self.positions
        in_market = self.in_market
        decisions = range(len(self.rows))
        if self.rule is None:
            return walk(map(self._limits, decisions), self._kept, self._optimiser())
        wanted = self._wanted(self.rule)
        if positions.neutral:
            wanted = wanted.copy()
            for decision in decisions:
                limits = self._limits(decision)
                wanted[decision, in_market] = limits.neutralised(wanted[decision, in_market])
        if positions.volatility_target:
            leverage = positions.max_leverage or volatility_target.MAX_LEVERAGE
            # A futures book is many times the account by design, so the default cap on leverage
            # counts the positions before they were sized by risk.
            scales = None if positions.max_leverage else self._risk_scales
            wanted = volatility_target.scaled_to(
                positions.volatility_target, wanted, self._recent_risk, leverage, scales
            )
        if self.benchmark is not None and positions.max_active_weight:
            wanted = near_benchmark(wanted, self.benchmark, positions.max_active_weight)
        if self._tied_together:
            targets = wanted[:, in_market]
            all_limits = map(self._limits, decisions)
            return walk(all_limits, self._kept, lambda decision, *_: targets[decision])
        if positions.max_position:
            wanted = np.clip(wanted, -positions.max_position, positions.max_position)
        if not positions.max_gross:
            return wanted[:, in_market]
        gross_left = np.maximum(positions.max_gross - gross_taken, 0)
        return within(within(wanted, positions.max_gross)[:, in_market], gross_left)

    def around_halts(self, weights: Floats, halted: Bools, fill_lag: int) -> Floats:
        """Refit the market's ``weights``, from the first decision's bar on, around halted
        tickers.
        """
        bars = np.arange(len(weights)) + self.rows[0]
        newest_decision = np.searchsorted(self.rows, bars, "right") - 1
        if self._tied_together or self.rule is None or self.in_market.all():
            return around_halts(
                weights, halted, lambda row: self._limits(newest_decision[row]), fill_lag
            )
        # The other markets may have taken the rest of max_gross.
        gross = pd.DataFrame(weights).ffill().abs().sum(axis=1).to_numpy()

        def within_its_targets(row: int) -> Limits:
            return replace(self._limits(newest_decision[row]), max_gross=gross[row])

        return around_halts(weights, halted, within_its_targets, fill_lag)

    @property
    def _tied_together(self) -> bool:
        """Whether the limits must be met one decision at a time."""
        positions = self.positions
        return bool(positions.neutral or positions.max_group or positions.max_turnover)

    def _wanted(self, rule: Weights) -> Floats:
        """The rule's weights, after weighting by risk and tranches."""
        positions = self.positions
        wanted = rule(self.signals, positions)
        by_risk = positions.weighting != "equal"
        layered = positions.tranches > 1
        scaled = positions.volatility_target or positions.max_gross or positions.max_active_weight
        scaled = scaled or self._risk_scales is not None
        if by_risk or layered or scaled or self._tied_together:
            # A step on the whole book needs a weight for every ticker, so hold means the last one.
            wanted = wanted.ffill().fillna(0.0)
        if by_risk:
            risk = self._risk(self.signals.risk_window)
            spread = weighted(wanted.to_numpy(), positions.weighting, risk)
            wanted = pd.DataFrame(spread, wanted.index, wanted.columns)
        if self._risk_scales is not None:
            wanted = wanted * self._risk_scales
        if layered:
            wanted = in_tranches(wanted, self.signals.eligible, positions.tranches)
        weights: Floats = wanted.to_numpy()
        return weights

    @cached_property
    def _risk_scales(self) -> Floats | None:
        """What sizing by each instrument's risk multiplies the weights by; None if it is off."""
        targets = instrument_risk.targets(self.positions, self.signals.prices)
        if np.isnan(targets).all():
            return None
        return instrument_risk.scales(targets, self._recent_risk)

    def _optimiser(self) -> Optimiser:
        signals = self.signals
        cost = np.broadcast_to(np.asarray(signals.cost, float), signals.forecast.shape)
        return Optimiser(
            forecast=signals.latest.loc[:, self.in_market],
            cost=cost[:, self.in_market],
            risk=self._risk(signals.risk_window),
            columns=np.flatnonzero(self.in_market),
            horizon=signals.horizon,
            aversion=self.positions.risk_aversion or RISK_AVERSION,
            long_only=self.positions.long_only,
            benchmark=None if self.benchmark is None else self.benchmark[self.in_market],
            max_active_weight=self.positions.max_active_weight,
        )

    def _risk(self, window: int) -> Risk:
        return Risk(in_account_currency(self.signals.prices), self.rows, window, self.volatility)

    @cached_property
    def _recent_risk(self) -> Risk:
        return self._risk(self.positions.volatility_window or volatility_target.VOLATILITY_WINDOW)

    def _limits(self, decision: int) -> Limits:
        """The market's limits at a decision."""
        positions = self.positions
        share = self.limit_share[decision]
        default_gross = 1.0 if self.rule is None else np.inf
        return Limits(
            allowed=self._allowed[decision, self.in_market],
            group=self._groups[decision, self.in_market],
            beta=self._betas[decision, self.in_market],
            neutral=positions.neutral,
            max_position=positions.max_position or np.inf,
            max_group=(positions.max_group or np.inf) * share,
            max_gross=(positions.max_gross or default_gross) * share,
            max_turnover=(positions.max_turnover or np.inf) * share,
            calm=1.0 if self._calm is None else self._calm[decision, self.in_market],
        )

    @cached_property
    def _calm(self) -> Floats | None:
        scales = self._risk_scales
        return None if scales is None else np.where(scales > 0, scales**2, 1.0)

    @cached_property
    def _allowed(self) -> Bools:
        """Decision x ticker: what may be held.

        A ticker whose bars have stopped can hedge nothing.
        """
        allowed: Bools = (self.signals.eligible > self.signals.stopped).to_numpy()
        if self.positions.volatility_target:
            return allowed & volatility_target.measurable(self._recent_risk)
        if self._risk_scales is not None:
            return allowed & (self._risk_scales > 0)
        return allowed

    @cached_property
    def _betas(self) -> Floats:
        if "beta" in self.positions.neutral:
            return np.asarray(self.signals.beta)
        return np.broadcast_to(0.0, self.signals.forecast.shape)

    @cached_property
    def _groups(self) -> Ints:
        """Decision x ticker: each group's number from 1, and 0 for no group."""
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
        is_member = Eligibility(self.signals.prices).member[:, self.in_market]
        bars_outside = np.cumsum(~is_member, axis=0)
        bar_before = np.maximum(self.rows - 1, 0)
        decision_before = np.r_[self.rows[0], self.rows[:-1]]
        return np.asarray(bars_outside[bar_before] == bars_outside[decision_before])
