"""No false edge: a seeded form of benchmarks/nulls.py, and the real edges that must stay."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from benchmarks.null_markets import MARKETS
from benchmarks.nulls import MONTHLY, PROBES
from quantbag.market.symptoms import endings, has_only_survivors
from quantbag.study.challenges import table

pytestmark = pytest.mark.slow
DAYS = pd.bdate_range("2012-01-02", periods=1260)


@cache
def market(name):
    return MARKETS[name](np.random.default_rng([0, list(MARKETS).index(name)]))


def probe(market_name, probe_name):
    return PROBES[probe_name](market(market_name), np.random.default_rng(0))


def failed(result):
    return result.challenges.query("not passed")["challenge"].tolist()


def walks(returns, days=DAYS):
    return 50 * (1 + pd.DataFrame(returns, days).add_prefix("S")).cumprod()


def run(model, closes, workspace=None, **settings):
    study = qb.Study(models={"m": model}, **settings)
    return study.run(qb.load_prices(closes), workspace=workspace)


@pytest.mark.parametrize(
    ("market_name", "probe_name", "challenge"),
    [
        ("survivors", "cheap", "survivors"),
        ("survivors", "fallen", "survivors"),
        ("later_splits", "cheap", "price levels"),
        ("todays_groups", "fixed", "fixed tilt"),
        ("cash_rate", "fixed", "cash rate"),
        ("costly_borrowing", "fixed", "hard to borrow"),
        ("stale_closes", "market", "stale closes"),
        ("bounce_in_yen", "limit", "spreads"),
        ("stray_lows", "limit", "spikes"),
        ("early_accounts", "linear", "early accounts"),
        ("filled_gaps", "market", "stale closes"),
        ("interpolated", "market", "smoothed prices"),
        ("appraised", "repeat", "smoothed prices"),
        ("misdated", "leader", "misdated bars"),
        ("padded_ranges", "scalp", "padded ranges"),
        ("backfilled", "young", "survivors"),
        ("split_volumes", "busy", "price levels"),
        ("ex_dates", "quarterly", "missing dividends"),
        ("small_misprints", "fade", "stray closes"),
        ("price_limits", "chase", "price limits"),
        ("near_opens", "reversal", "copied opens"),
        ("stale_opens", "leader", "copied opens"),
        ("missing_failures", "fallen", "survivors"),
        ("lightly_smoothed", "repeat", "smoothed prices"),
        ("late_opens", "repeat", "copied opens"),
        ("late_opens", "scalp", "copied opens"),
        ("backfilled", "fixed", "fixed tilt"),
        ("bid_opens", "stop", "copied opens"),
    ],
)
def test_an_artefact_that_pays_is_stopped_by_its_own_challenge(market_name, probe_name, challenge):
    result = probe(market_name, probe_name)
    assert result.diagnosis["probe"] == "unproven"
    assert challenge in failed(result)
    assert result.evidence.remedy["probe"]


@pytest.mark.parametrize(
    ("market_name", "probe_name"),
    [
        ("ticks", "stop"),
        ("bounce", "limit"),
        ("bounce_no_volume", "reversal"),
        ("misprinted_closes", "reversal"),
        ("misprinted_opens", "limit"),
    ],
)
def test_the_default_market_leaves_these_nothing_to_feed_on(market_name, probe_name):
    assert probe(market_name, probe_name).summary.loc["probe", "alpha_t"] < 1.5


def test_shorting_payers_on_prices_with_no_dividends_is_no_edge():
    pays = np.arange(30) % 2 == 1
    paid = 0.02 * np.outer(np.arange(len(DAYS)) % 63 == 62, pays)
    closes = walks(np.random.default_rng(0).normal(0, 0.005, paid.shape) - paid)
    growth = qb.Formula(lambda prices: prices.close * 0 + np.where(pays, -1, 1))
    assert "missing dividends" in failed(run(growth, closes, positions=MONTHLY))


@pytest.mark.parametrize("slope", [-0.2, 0.2])
def test_a_one_day_reversal_or_continuation_in_a_liquid_share_is_an_edge(slope):
    rng = np.random.default_rng(0)
    gaps, days = rng.normal(0, [[0.003], [0.015]], (2, len(DAYS)))
    for row in range(1, len(DAYS)):
        days[row] += slope * (gaps[row - 1] + days[row - 1])
    close = 50 * np.exp((gaps + days).cumsum())
    bars = pd.DataFrame({"open": close / np.exp(days), "close": close}, DAYS)
    bars["volume"] = rng.integers(1e7, 2e7, len(DAYS))
    follow = qb.Formula(lambda prices: np.sign(slope * prices.close.diff()))
    assert run(follow, bars).verdict == "edge"


def test_a_slow_bounce_in_thin_shares_is_no_edge():
    losers = qb.Formula(lambda prices: -prices.close.pct_change(5, fill_method=None))
    study = qb.Study(models={"m": losers}, positions=MONTHLY | {"rebalance_every": "week"})
    assert failed(study.run(market("slow_bounce").prices, workspace=None)) == ["spreads"]


def test_a_panel_shows_its_failures_by_how_they_end():
    rng = np.random.default_rng(0)
    closes = walks(rng.normal(0, 0.03, (len(DAYS), 100)))
    is_bought = np.logical_or.accumulate(rng.random(closes.shape) < 0.05 / 261)
    is_bought[0] = False
    has_failed = (closes < 12).cummax().shift(fill_value=False)
    whole = qb.load_prices(closes.mask(is_bought | has_failed))
    assert not has_only_survivors(whole, None)
    survivors = whole.select(closes.columns[~has_failed.iloc[-1]].tolist())
    assert not endings(survivors).are_rare
    assert has_only_survivors(survivors, None)
    losses = dict.fromkeys(survivors.close.columns[survivors.close.iloc[-1].isna()][::2], -0.5)
    assert not has_only_survivors(replace(survivors, final_returns=losses), None)


@pytest.mark.parametrize(("n_years", "n_tickers"), [(15, 1), (5, 12)])
def test_a_yearly_table_of_the_returns_to_come_is_a_leak(n_years, n_tickers):
    days = pd.bdate_range("2000-06-15", periods=261 * n_years + 20)
    closes = walks(np.random.default_rng(1).normal(0, 0.012, (len(days), n_tickers)), days)
    later = closes[::261].pct_change().shift(-1).stack().dropna().rename("score")
    table = qb.Table(later.rename_axis(["date", "ticker"]).reset_index(), known_at="date")
    by_sign = qb.Formula(lambda prices: np.sign(prices.tables["score"]))
    assert failed(run(by_sign, closes, tables=[table])) == ["likely leak"]


def test_the_user_can_vouch_for_a_symptom_of_the_data():
    result = probe("later_splits", "cheap")
    cheap = qb.Formula(lambda prices: -prices.quoted_close)
    vouch = [name for name in failed(result) if name != "fixed tilt"]
    study = qb.Study(models={"m": cheap}, positions=MONTHLY, vouch=vouch)
    assert study.run(market("later_splits").prices, workspace=None).verdict == "edge"


def test_a_diluted_leak_is_too_good_to_be_true_and_a_table_of_costs_is_screened():
    rng = np.random.default_rng(2)
    closes = walks(rng.normal(0, 0.02, (len(DAYS), 30)))
    later = closes.pct_change().shift(-2)
    diluted = qb.Forecasts((later + rng.normal(0, 0.08, later.shape)) / 17)
    assert "too good" in run(diluted, closes, positions={"rule": "quantile"}).evidence.sentence
    costs = qb.Costs(trade_bps=(later < 0) * 29.0 + 1)
    hopeful = qb.Forecasts(closes * 0 + 0.001)
    result = run(hopeful, closes, positions={"rule": "threshold"}, costs=costs)
    assert "the table of trade_bps" in result.evidence.sentence


def test_a_book_that_lost_money_is_no_edge():
    rng = np.random.default_rng(0)
    knows = rng.choice([-1, 1], (len(DAYS), 1))
    closes = walks(rng.normal(-0.003, 0.004, knows.shape) + 0.002 * np.roll(knows, 2))
    mostly_long = qb.Formula(lambda prices: (closes * 0 + 0.7 + 0.3 * knows).loc[prices.index])
    result = run(mostly_long, closes, vouch="m", costs={"trade_bps": 0, "risk_free": 0})
    assert result.summary.loc["m", "total_return"] < 0
    assert (result.diagnosis["m"], failed(result)) == ("unproven", ["a loss"])


def test_a_book_too_small_to_matter_is_no_edge():
    rng = np.random.default_rng(0)
    knows = rng.choice([-1, 1], (len(DAYS), 1))
    closes = walks(rng.normal(0, 0.01, knows.shape) + 0.003 * np.roll(knows, 2))

    def sized(weight):
        formula = qb.Formula(lambda prices: (closes * 0 + weight * knows).loc[prices.index])
        return run(formula, closes, vouch="m", positions={"rule": "weights"})

    assert failed(sized(0.002)) == ["too small"]
    assert sized(0.02).verdict == "edge"


def test_following_the_lines_drawn_across_a_few_gaps_is_no_edge():
    rng = np.random.default_rng(0)
    closes = walks(rng.normal(0, 0.02, (len(DAYS), 10)))
    is_gap = (rng.random((len(DAYS) // 4, 10)) < 0.1).repeat(4, axis=0)
    is_gap[:4] = False

    def along_the_line(prices):
        steps = prices.close.diff()
        return np.sign(steps) * ((steps / steps.shift() - 1).abs() < 1e-6)

    result = run(qb.Formula(along_the_line), closes.mask(is_gap).interpolate())
    assert failed(result) == ["stale closes"]


def test_slow_regimes_are_edges_whether_a_formula_or_a_vendor_finds_them():
    days = pd.bdate_range("2000-01-03", periods=6000)
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 0.01, len(days))
    drift = np.repeat(rng.choice([-1, 1], 12), 500) * 0.0015
    closes = walks(noise + np.roll(drift, 2), days)
    trend = qb.Formula(lambda prices: np.sign(prices.close.pct_change(126)))
    assert run(trend, closes).verdict == "edge"
    assert run(qb.Forecasts(pd.DataFrame({"S0": drift}, days)), closes).verdict == "edge"


def test_a_formula_that_reads_the_future_from_elsewhere_is_still_a_leak():
    closes = walks(np.random.default_rng(0).normal(0, 0.01, (len(DAYS), 1)))
    signs = np.sign(closes.pct_change().shift(-2)).to_numpy()
    by_date = qb.Formula(lambda p: np.sign(closes.shift(-2).reindex(p.index) - p.close))
    by_place = qb.Formula(lambda p: p.close * 0 + signs[: len(p)])
    for formula in (by_date, by_place):
        assert "likely leak" in failed(run(formula, closes))


def test_a_few_events_in_each_ticker_are_no_leak():
    rng = np.random.default_rng(0)
    days = pd.bdate_range("2012", periods=2000)
    events = pd.DataFrame(rng.random((2000, 50)) < 0.01, days).add_prefix("S")
    is_on = events.rolling(10, min_periods=1).max()
    returns = rng.normal(3e-4, 0.01, (2000, 1)) + rng.normal(0, 0.015, (2000, 50))
    closes = walks(returns + 0.0015 * is_on.shift(2, fill_value=0).to_numpy(), days)
    result = run(qb.Forecasts(is_on * 0.01), closes, positions={"rule": "threshold"})
    assert result.verdict == "edge"


def test_the_best_of_many_noise_signals_blend_into_no_edge(workspace):
    rng = np.random.default_rng(2)
    days = pd.bdate_range("2015-01-01", periods=780)
    closes = walks(rng.normal(0, 0.02, (780, 10)), days)
    signals = [closes * 0 + rng.normal(0, 0.001, (13, 10)).repeat(60, axis=0) for _ in range(40)]
    models = {f"m{number}": qb.Forecasts(signal) for number, signal in enumerate(signals)}
    tried = qb.Study(models=models, positions=MONTHLY).run(qb.load_prices(closes))
    best = tried.evidence.returns["alpha"].nlargest(12).index
    for members in (best, best[:-1]):  # A second mixture cannot hide behind the first.
        blend = qb.Blend([(tried, model) for model in members])
        assert "mixture" in failed(run(blend, closes, workspace))


def test_a_model_with_no_alpha_is_not_rerun(monkeypatch):
    asked = []

    def noting(challenge):
        return challenge._replace(doubts=lambda run: asked.append(challenge.name) or {})

    monkeypatch.setattr(table, "CHALLENGES", list(map(noting, table.CHALLENGES)))
    probe("ticks", "trend")
    assert asked == ["doubtful moves", "factors"]
