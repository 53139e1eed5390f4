"""The challenges from outside the prices: inputs, factors and earlier tries."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import pandas as pd

from quantbag.evidence import Doubt, Trial, alpha, mixtures
from quantbag.evidence.trial import bars_of, regress
from quantbag.market import Prices
from quantbag.market.columns import Columns
from quantbag.market.point_in_time.join import Joined
from quantbag.market.point_in_time.periods import DAY, micros
from quantbag.study.blending import inherited_leaks
from quantbag.study.challenges.suspects import Suspects
from quantbag.study.leaks import Leaks, clause, dated_costs
from quantbag.study.run import run_study
from quantbag.timing import YEAR
from quantbag.words import listed

HIGHEST_RATIO = 8.0
"""The yearly alpha, over its volatility, beyond which outside inputs are not believed."""
MARGIN = 2.0
"""The standard errors by which a model must pass that."""
FILING_DAYS = {3: (60, 90), 12: (90, 120)}
"""By the months of a period: the days after it within which many firms have not yet reported, and
those by which nearly all have. American firms have 40 to 45 for a quarter, and 60 to 90 for a year.
"""
FIRST_REPORTS = 10
"""Few firms report within this many days, so dates of publication that soon are something else."""


def too_good(run: Suspects) -> dict[str, str]:
    """A leak under much noise shows in no correlation, but over many tickers it seldom loses.

    It gives the words for each model that looks like one.
    """
    index = run.backtest.index
    years = (index[-1] - index[0]) / YEAR
    doubts = {}
    for model in run.models_not_vouched_for:
        t = alpha(run.backtest.trials[model.name]).t
        if t - MARGIN <= HIGHEST_RATIO * np.sqrt(years):
            continue
        has_own_rule = callable(run.backtest.positions[model.name].rule)
        if has_own_rule or dated_costs(run.spec, run.prices) or run.inputs.reads_outside(model):
            doubts[model.name] = (
                f"its alpha is {t / np.sqrt(years):.0f} times its volatility, which is too good to "
                "be true of inputs from outside the prices: check when each was known, and if all "
                f"are sound set vouch = [{model.name!r}]"
            )
    return doubts


def mixture(run: Suspects) -> dict[str, Doubt]:
    """Allow for the choice of a model's parts, if it is made of trials that were seen before."""
    look = run.look
    looks = (look.screened, *look.earlier) if look.screened else look.earlier
    if not looks:
        return {}
    doubts = {}
    for model, trial in run.backtest.trials.items():
        bars = bars_of(trial)
        influence = regress(bars).influence
        assert influence is not None
        found = _earlier_trials(looks, bars.times.tobytes()).mixture(influence, alpha(trial).p)
        if found and found.p > mixtures.LEVEL:
            doubts[model] = Doubt(
                f"{found.share:.0%} of it is a mixture of {found.n_parts} earlier trials, and the "
                f"best such mixture of noise does as well with a chance of {found.p:.0%}",
                remedy="Confirm it on sealed bars that no try has seen, or keep a forward record.",
            )
    return doubts


@lru_cache(maxsize=1)
def _earlier_trials(looks: tuple[Sequence[Trial], ...], times: bytes) -> mixtures.EarlierTrials:
    """Read the earlier trials once for all the models, or all the variants of a sweep."""
    returns = (map(bars_of, trials) for trials in looks)
    return mixtures.EarlierTrials(returns, np.frombuffer(times, np.int64))


def early_accounts(run: Suspects) -> dict[str, Doubt]:
    """Run the study again, with figures for quarters and years held back until they were filed."""
    outside = run.market.outside
    days_early = {id(joined): _days_early(joined) for joined in outside.joined}
    delays = {name: days_early[id(joined)] for name, (joined, _) in outside.columns.items()}
    delays = {name: days for name, days in delays.items() if days}
    if not delays:
        return {}
    market = replace(
        run.market,
        loaded=_with_tables_late(run.market.loaded, delays),
        traded=_with_tables_late(run.prices, delays),
    )
    first_row = len(run.prices) - len(run.backtest.index)
    trials = run_study(run.spec, market, None, first_row=first_row).backtest.trials
    what = f"seeing {listed(delays, 3)} up to {max(delays.values())} days before accounts are filed"
    remedy = (
        "Give each row's date of publication as known_at; or if they are no accounts, set "
        "vouch = ['early accounts']."
    )
    return {model: Doubt(what, trials[model], remedy=remedy) for model in run.backtest.books}


def _days_early(joined: Joined) -> int:
    """Return how long before nearly all firms have filed a table is read; 0 if it is in time."""
    rows = joined.rows
    dates = rows.time.wall
    gaps = np.diff(micros(dates))[np.diff(rows.series) == 0] / DAY
    ends_periods = np.mean((dates.day >= 24) | (dates.day <= 3)) >= 0.8
    months = round(float(np.median(gaps[gaps > 0])) / 30.4) if (gaps > 0).any() else 0
    if not ends_periods or months not in FILING_DAYS:
        return 0
    counted_from = joined.months_a_row(np.ones(len(dates), bool))
    known = joined.arrivals(joined.markets[0][0], counted_from).known
    delay = np.median(known - joined.period_ends(months)) / DAY
    too_soon, filed = FILING_DAYS[months]
    return round(filed - delay) if delay < (FIRST_REPORTS if rows.known else too_soon) else 0


def _with_tables_late(prices: Prices, delays: dict[str, int]) -> Prices:
    def late(name: str) -> pd.DataFrame:
        frame = prices.tables[name]
        then = frame.index - pd.Timedelta(days=delays.get(name, 0))
        return frame.reindex(then, method="ffill").set_axis(frame.index)

    return replace(prices, tables=Columns({name: partial(late, name) for name in prices.tables}))


def likely_leaks(run: Suspects) -> dict[str, Doubt]:
    """Screen forecasts, rules and costs for leaks. Features were screened as they were made."""
    screen = Leaks(run.spec, run.market, run.inputs)
    backtest = run.whole.backtest
    suspects = run.backtest.predictions
    has_blend = any(model.blends for model in run.spec.models if model.name in suspects)
    why = too_good(run)
    for model in run.spec.models:
        name = model.name
        if name not in suspects and not has_blend:
            continue
        leaks = screen.of_model(model, backtest.predictions, run.forecasting.leaks)
        if not leaks and callable(backtest.positions[name].rule):
            leaks = screen.of_weights(name, backtest.books[name].weights)
        if leaks or screen.of_costs:
            why[name] = clause(leaks | screen.of_costs)
    return {model: Doubt(words) for model, words in (inherited_leaks(run.spec, why) | why).items()}


def factors(run: Suspects) -> dict[str, Doubt]:
    """Test what the study's factors leave of each model's return."""
    found = run.whole.attribution
    if not found:
        return {}
    what = f"its exposure to the factors ({listed(found.factors.columns, 3)}; {found.span})"
    return {model: Doubt(what, *found.trials(model)) for model in run.backtest.books}
