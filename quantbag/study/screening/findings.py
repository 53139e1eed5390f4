"""A screen of features: each is measured at each horizon, tested, and recorded as seen."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from quantbag.errors import StudyError
from quantbag.evidence.family import Family
from quantbag.evidence.looks import LEVEL
from quantbag.evidence.means import MeanTest, mean_test
from quantbag.evidence.trial import microseconds
from quantbag.forecast import Dataset, Feature
from quantbag.market import MarketData, Prices
from quantbag.study.execution.fitting import Progress
from quantbag.study.leaks import Leaks
from quantbag.study.market_data import equal_weight_returns
from quantbag.study.screening import redundancy
from quantbag.study.screening.across_tickers import FEWEST_TICKERS, measure_across_tickers
from quantbag.study.screening.columns import feature_rows
from quantbag.study.screening.measures import Measures, Outcomes
from quantbag.study.screening.through_time import measure_through_time
from quantbag.study.spec import Spec
from quantbag.timing import Bools, Floats, Ints
from quantbag.words import counted, listed
from quantbag.workspace.screens import Screened, record_screen
from quantbag.workspace.seals import read_seal

Across = Literal["tickers", "time"]
FEWEST_DATES = 30
MOST_FIGURES = 50_000_000
"""Features times horizons times bars."""
TRADES_A_REBALANCE = 4
"""Each of two sides sells what leaves it and buys what enters."""
_P_GRID = np.geomspace(1e-14, LEVEL, 3000)


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """The tables of a screen. ``quantbag.Screen`` describes them."""

    summary: pd.DataFrame
    ic: pd.DataFrame
    by_year: pd.DataFrame
    quantiles: pd.DataFrame
    correlations: pd.DataFrame
    sentence: str
    notes: tuple[str, ...]
    sources: Mapping[str, Feature]


def screen_features(
    spec: Spec,
    market: MarketData,
    horizons: Sequence[int],
    n_quantiles: int,
    across: Across | None,
    root: Path | None,
    progress: Progress | None,
) -> Findings:
    """Screen a study's ``features``, and record the tests in the workspace at ``root``."""
    prices = market.traded
    _check_bars(prices, horizons, across)
    data, sources = feature_rows(spec.features, market, root and root / "data")
    _check_size(len(data.names), len(horizons), len(prices))
    leaks = (
        Leaks(spec.replace(horizon=min(horizons)), market).of_features(spec.features, data).leaks
    )
    outcomes = Outcomes.of(prices, data, horizons, spec.fill)
    measures = Measures.empty(len(data.names), len(horizons), len(prices), n_quantiles)
    through_time, products = _measure(data, outcomes, measures, across, progress)

    tests = pd.MultiIndex.from_product([data.names, horizons], names=["feature", "horizon"])
    ic = pd.DataFrame(measures.ic.reshape(len(tests), -1).T, prices.index, tests)
    by_year = ic.groupby(prices.index.year.rename("year")).mean().dropna(how="all").T
    correlation = redundancy.correlations(products)
    ic_tests = list(_tests_of_ic(measures, horizons, through_time))
    summary = pd.DataFrame(index=tests)
    summary["across"] = np.where(through_time, "time", "tickers").repeat(len(horizons))
    summary["rank_ic"] = ic.mean().astype(float)
    summary["rank_ic_t"] = [sign * test.t for sign, test in ic_tests]
    n_earlier = _record(root, prices, summary, measures)
    family = Family(_influences(ic, summary), seed=0, n_more=2 * n_earlier)
    p = np.array([test.p for _, test in ic_tests])
    summary["p_adjusted"] = np.where(np.isnan(p), np.nan, family.adjust(np.nan_to_num(p, nan=0.5)))
    summary["likely_leak"] = tests.get_level_values("feature").isin(list(leaks))
    summary["significant"] = (summary["p_adjusted"] <= LEVEL) & ~summary["likely_leak"]
    agrees = by_year.mul(summary["rank_ic"], axis=0) > 0
    summary["stability"] = agrees.sum(axis=1) / by_year.count(axis=1)
    summary = summary.assign(**_trading_figures(measures, summary["rank_ic"].to_numpy()))
    summary["coverage"] = _coverage(data).repeat(len(horizons))
    summary = summary.assign(**_redundancy_figures(summary, correlation, measures, horizons))

    strength = summary["rank_ic_t"].abs().fillna(-1)
    order = np.lexsort([-strength, ~summary["significant"], summary["likely_leak"]])
    p_needed = _P_GRID[family.adjust(_P_GRID) <= LEVEL].max(initial=_P_GRID[0])
    t_needed = ic_tests[order[0]][1].t_needed(p_needed)
    summary = summary.iloc[order].reset_index()
    names = pd.Index(data.names, name="feature")
    return Findings(
        summary=summary,
        ic=ic,
        by_year=by_year.astype(float),
        quantiles=_quantile_table(measures, tests),
        correlations=pd.DataFrame(correlation, names, names),
        sentence=f"{_finding(summary, n_earlier, t_needed)} {what_picking_costs(root)}".strip(),
        notes=(*_notes(summary, leaks), *notes_on_data(market)),
        sources=sources,
    )


def _check_bars(prices: Prices, horizons: Sequence[int], across: Across | None) -> None:
    if len(prices) < max(horizons) + FEWEST_DATES:
        raise StudyError(
            f"A horizon of {max(horizons):,} needs {max(horizons) + FEWEST_DATES:,} bars, and "
            f"there are too few in {prices!r}. Use more bars, or shorter horizons."
        )
    if across == "tickers" and len(prices.tickers) < FEWEST_TICKERS:
        raise StudyError(
            f"It takes {FEWEST_TICKERS} tickers to rank them, and there are too few in "
            f'{prices!r}. Add some, or set across = "time".'
        )


def _check_size(n_features: int, n_horizons: int, n_bars: int) -> None:
    if n_features * n_horizons * n_bars > MOST_FIGURES:
        raise StudyError(
            f"{counted(n_features, 'feature')} at {counted(n_horizons, 'horizon')} on "
            f"{n_bars:,} bars are over a screen's limit of {MOST_FIGURES:,} figures. Screen them "
            "in parts: each allows for those before it."
        )


def _measure(
    data: Dataset,
    outcomes: Outcomes,
    measures: Measures,
    across: Across | None,
    progress: Progress | None,
) -> tuple[Bools, Floats]:
    """Fill in ``measures``. Give which features were taken through time, and all inner products.

    Unless told, those are the features that rank the tickers on too few dates.
    """
    n_features = len(data.names)
    products = np.zeros((n_features, n_features))
    if across != "time" and np.bincount(data.row).max() >= FEWEST_TICKERS:
        products = measure_across_tickers(data, outcomes, measures, progress)
    n_ranked_dates = np.isfinite(measures.ic[:, 0]).sum(axis=1)
    through_time = (n_ranked_dates < FEWEST_DATES) & (across != "tickers")
    if through_time.any():
        places = np.flatnonzero(through_time)
        scores = measure_through_time(data, places, outcomes, measures)
        products[places] = 0
        products[:, places] = 0
        products[np.ix_(places, places)] = scores @ scores.T
    return through_time, products


def _tests_of_ic(
    measures: Measures, horizons: Sequence[int], through_time: Bools
) -> Iterator[tuple[float, MeanTest]]:
    """Yield the sign of each mean IC, and its test in that direction.

    Through time it is the weaker of two tests, with and without the bias of hindsight.
    """
    for f, h in np.ndindex(measures.ic.shape[:2]):
        known = np.isfinite(measures.ic[f, h])
        ic = measures.ic[f, h, known].astype(float)
        sign = 1.0 if ic.sum() >= 0 else -1.0
        test = _test(sign * ic, horizons[h])
        if through_time[f]:
            unbiased = _test(sign * measures.comparable_ic[f, h, known].astype(float), horizons[h])
            if unbiased.p > test.p:
                mean = max(unbiased.mean, 0.0)
                test = MeanTest(mean, unbiased.error, unbiased.degrees_of_freedom, unbiased.skew)
        yield sign, test


def _test(values: Floats, horizon: int) -> MeanTest:
    return mean_test(values, horizon) if len(values) >= FEWEST_DATES else MeanTest()


def _influences(ic: pd.DataFrame, summary: pd.DataFrame) -> Iterator[tuple[Ints, Floats]]:
    """The tests as ``Family`` takes them. A feature may work either way round, so each is two."""
    times = microseconds(ic.index)
    for values in ic.to_numpy().T[summary["rank_ic_t"].notna()]:
        known = np.isfinite(values)
        centred = values[known].astype(float) - values[known].mean(dtype=float)
        yield times[known], centred
        yield times[known], -centred


def _record(root: Path | None, prices: Prices, summary: pd.DataFrame, measures: Measures) -> int:
    """Record each test that has an IC, and count the earlier ones on these dates."""
    if root is None:
        return 0
    earned = measures.earned.reshape(len(summary), -1)
    tests = [
        Screened(feature, horizon, returns)
        for (feature, horizon), returns, ic in zip(
            summary.index, earned, summary["rank_ic"], strict=True
        )
        if np.isfinite(ic)
    ]
    return record_screen(root, equal_weight_returns(prices), tests)


def _means(sums: Floats) -> Floats:
    """A line of figures for each test, from sums whose last one is their count."""
    sums = sums.reshape(-1, sums.shape[-1])
    means: Floats = sums[:, :-1].T / np.where(sums[:, -1] > 0, sums[:, -1], np.nan)
    return means


def _trading_figures(measures: Measures, ic: Floats) -> dict[str, Floats]:
    spread, sound_spread = _means(measures.spread_sums)
    (turnover,) = _means(measures.turnover_sums)
    # It is traded the way that its IC points, and doubtful moves never help.
    gain = np.minimum(np.sign(ic) * spread, np.sign(ic) * sound_spread).clip(min=0)
    traded = TRADES_A_REBALANCE * np.where(turnover > 0, turnover, np.nan)
    return {
        "spread": spread,
        "spread_without_doubts": sound_spread,
        "turnover": turnover,
        "break_even_bps": 1e4 * gain / traded,
    }


def _coverage(data: Dataset) -> Floats:
    """The share of the members' bars on which each feature has a value."""
    counts = sum(np.isfinite(piece.X).sum(axis=0) for piece in data.pieces(2**12))
    return np.asarray(counts / len(data))


def _redundancy_figures(
    summary: pd.DataFrame, correlation: Floats, measures: Measures, horizons: Sequence[int]
) -> dict[str, np.ndarray]:
    strength = summary["rank_ic_t"].abs().fillna(0).to_numpy().reshape(-1, len(horizons))
    leaders = redundancy.cluster_leaders(correlation, strength.max(axis=1))
    weights = redundancy.residual_weights(correlation, leaders)
    added_ic = np.full(strength.shape, np.nan)
    added_t = np.full(strength.shape, np.nan)
    for h, horizon in enumerate(horizons):
        for f, residual_ic in enumerate(weights @ measures.comparable_ic[:, h]):
            known = np.isfinite(measures.ic[f, h])
            test = _test(residual_ic[known], horizon)
            added_ic[f, h] = test.mean
            added_t[f, h] = 0.0 if test.mean == 0 else test.t
    names = summary.index.unique("feature").to_numpy()
    return {
        "cluster": names[leaders].repeat(len(horizons)),
        "added_ic": added_ic.ravel(),
        "added_t": added_t.ravel(),
    }


def _quantile_table(measures: Measures, tests: pd.MultiIndex) -> pd.DataFrame:
    counts = np.where(measures.quantile_counts > 0, measures.quantile_counts, np.nan)
    means = (measures.quantile_sums / counts).reshape(len(tests), -1)
    return pd.DataFrame(means, tests, pd.RangeIndex(1, means.shape[1] + 1, name="quantile"))


def _finding(summary: pd.DataFrame, n_earlier: int, t_needed: float) -> str:
    """Say how many features are significant, and which is the strongest."""
    tested = summary[summary["rank_ic_t"].notna() | summary["likely_leak"]]
    sound = tested[~tested["likely_leak"]]
    if tested.empty:
        return "No feature could be tested: each is constant, or has too few dates for its horizon."
    if sound.empty:
        return "Every feature that could be tested is a likely leak."
    tests = counted(len(tested), "test")
    if n_earlier:
        tests += f" and {n_earlier:,} screened before"
    significant = sound[sound["significant"]]
    features = counted(tested["feature"].nunique(), "feature")
    opening = f"Significant: none of {features}"
    if len(significant):
        clusters = counted(significant["cluster"].nunique(), "cluster")
        opening = f"Significant: {significant['feature'].nunique():,} of {features}, in {clusters}"
    best = sound.iloc[0]
    warning = ""
    if best["significant"] and best["break_even_bps"] == 0:
        warning = " Yet its quantile spread goes the other way, as a few large returns can make it."
    return (
        f"{opening}. The strongest is {best['feature']} over {counted(best['horizon'], 'bar')}, "
        f"with a rank IC of {best['rank_ic']:+.3f} at t {best['rank_ic_t']:.1f}, and the bar is t "
        f"{t_needed:.1f} either way after {tests}.{warning}"
    )


def what_picking_costs(root: Path | None) -> str:
    """Say how a later verdict allows for what was seen."""
    if root is None:
        return "With no workspace, no later verdict allows for it."
    seal = read_seal(root)
    if seal:
        return f"The bars from {seal.date} on are sealed, so picking costs a confirmation nothing."
    return "There is no seal, so later verdicts on these bars allow for it."


def _notes(summary: pd.DataFrame, leaks: Mapping[str, str]) -> Iterator[str]:
    for name, words in leaks.items():
        yield (
            f"A likely leak: {words}, which nothing real does. Check when it was known, and if it "
            f"is sound set vouch = {[name]}."
        )
    has_ic = summary["rank_ic"].notna().groupby(summary["feature"], sort=False).any()
    if not has_ic.all():
        yield (
            f"No IC, for having no values or only one: {listed(has_ic.index[~has_ic])}. To study "
            "the dates on which a flag is set, use event_study."
        )


def notes_on_data(market: MarketData) -> list[str]:
    """The signs of survivorship, and what was found in loading."""
    signs = [f"Survivorship: {sign}" for sign in market.outside.survivorship(market.traded)]
    return [*signs, *market.loaded.notes, *market.outside.notes]
