"""A sweep's batch against its variants run singly."""

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from quantbag.errors import StudyError
from quantbag.portfolio import always_long_weights
from quantbag.study import HEADLINE, batch
from quantbag.study.sweep import MAX_VARIANTS
from tests.studies import small_study
from tests.synthetic import random_prices

ONE = random_prices(700)
PANEL = random_prices(700, 4, ragged=True)
DAYS = pd.bdate_range("2015-01-01", periods=900)
DRIFTS = np.repeat(np.random.default_rng(0).choice([-0.004, 0.004], 15), 60)
TRENDING = qb.Prices.from_bars(
    {
        "T": pd.DataFrame(
            {"close": 100 * np.exp(np.cumsum(np.random.default_rng(1).normal(DRIFTS, 0.01)))}, DAYS
        )
    }
)
UNJUDGED = [name for name in HEADLINE if name != "alpha_p_adjusted"]
SWEEPS = {
    "windows": (
        ONE,
        qb.Study(models=["crossover"]),
        {"models.crossover.fast": [3, 10], "models.crossover.slow": [20, 60]},
    ),
    "some are edges": (
        TRENDING,
        qb.Study(models={"crossover": {"slow": 20, "kind": "crossover"}, "reversal": "reversal"}),
        {"models.crossover.fast": [2, 5], "costs.trade_bps": [1, 300]},
    ),
    "books of one fit": (
        PANEL,
        small_study(models=["forest"], refit_every=300, folds=0, costs={"risk_free": 0.03}),
        {"positions.rule": ["default", "top_k"], "cash": [1e4, 1e6]},
    ),
    "data and exits": (
        PANEL,
        qb.Study(models={"trend": qb.Formula(lambda prices: np.sign(prices.close.diff(9)))}),
        {"exclude": [[], ["T0"]], "positions.exits.stop_loss": [0.02, 0.1]},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SWEEPS)
def test_a_sweep_has_the_figures_of_its_variants_run_singly(name):
    prices, study, grid = SWEEPS[name]
    sweep = study.sweep(prices, grid)
    rows = sweep.summary.set_index(["variant", "model"])
    stored = qb.runs().set_index(["run_id", "model"])
    for number, result in enumerate(sweep.results):
        alone = result.study.run(prices, workspace=None).summary.loc[result.models]
        among_all = result.summary.loc[result.models]
        ours = rows.loc[number]
        np.testing.assert_allclose(ours[UNJUDGED].astype(float), alone[UNJUDGED], rtol=1e-12)
        np.testing.assert_allclose(ours["alpha_p_adjusted"], among_all["alpha_p_adjusted"])
        assert ours["diagnosis"].tolist() == result.diagnosis.tolist()
        assert (ours["verdict"] == "edge").tolist() == among_all["edge"].tolist()
        tries = stored.loc[result.run_id]
        shown = ["rank_ic", "gross_sharpe", "turnover", "break_even_bps", "alpha_t", "t_needed"]
        np.testing.assert_allclose(tries[shown].astype(float), among_all[shown].astype(float))
    assert ("edge" in rows["verdict"].tolist()) == (name == "some are edges")


def test_a_workspace_changes_no_figure_of_a_first_sweep():
    prices, study, grid = SWEEPS["windows"]
    recorded = study.sweep(prices, grid).summary
    pd.testing.assert_frame_equal(study.sweep(prices, grid, workspace=None).summary, recorded)


def test_a_repeated_variant_keeps_its_look_and_is_no_new_trial():
    study = qb.Study(models=["reversal"])
    study.sweep(ONE, models__reversal__window=[3, 4])
    again = study.sweep(ONE, models__reversal__window=[4, 5, 5])
    standings = [(result.evidence.trials, result.evidence.look) for result in again.results]
    assert standings == [(3, 1), (3, 2), (3, 2)]
    twins = study.sweep(ONE, models__reversal__window=[5, 5], workspace=None)
    assert twins.best.evidence.trials == 1


def test_a_result_opened_later_does_not_call_a_users_function_again(monkeypatch):
    monkeypatch.setattr(batch, "KEPT_RESULTS", 0)
    state = {"sign": 1}
    formula = qb.Formula(lambda prices: state["sign"] * np.sign(prices.close.diff(5)))
    sweep = qb.Study(models={"m": formula}).sweep(ONE, costs__trade_bps=[1, 2], workspace=None)
    state["sign"] = -1
    assert sweep.results[-1].summary.loc["m", "cagr"] == sweep.summary["cagr"].iloc[-1]
    assert sweep.results.index(sweep.best) == 0


def test_variants_that_differ_in_the_book_load_and_fit_once(monkeypatch):
    calls = []
    for name in ("find_market_data", "run_study"):
        step = getattr(batch, name)
        monkeypatch.setattr(batch, name, lambda *a, n=name, f=step: calls.append(n) or f(*a))
    study = small_study(models=["forest"], refit_every=300, folds=0)
    study.sweep(ONE, lags=[1, 2], costs__trade_bps=[1, 2, 3], workspace=None)
    assert calls == ["find_market_data", "run_study", "run_study"]


def test_too_many_variants_are_refused_before_any_is_made():
    with pytest.raises(StudyError, match="10,001 variants, and the limit is 10,000"):
        qb.Study().sweep(ONE, seed=range(MAX_VARIANTS + 1))


@pytest.mark.parametrize(
    "positions",
    [
        {"rule": "top_k", "k": 1, "buffer": 1, "max_position": 0.2},
        {"rule": "quantile", "quantiles": 2, "long_only": True, "volatility_target": 0.1},
        {"rule": "threshold", "threshold_bps": 3, "exits": {"stop_loss": 0.1}, "limit_bps": 5},
        {"rule": "optimiser", "risk_aversion": 2, "long_only": True},
        {"rule": "sized", "full_sharpe": 0.5},
        {"full_sharpe": 0.5},
    ],
    ids=str,
)
def test_books_share_a_comparator_only_where_it_is_the_same(positions):
    written = qb.Positions(**positions)
    mean = PANEL.close * 0 + 0.001
    weights = [
        always_long_weights(PANEL, mean, one, qb.Costs(), baseline=mean)
        for one in (written, written.of_comparator)
    ]
    assert weights[0].equals(weights[1])
    assert (written.of_comparator == written) == ("full_sharpe" in positions)
