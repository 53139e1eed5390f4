"""The defaults that follow from a study, and blends."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quantbag as qb
from quantbag.errors import StudyError
from quantbag.report.study_file import as_toml
from tests.portfolio.test_construction import BOOKS
from tests.studies import assert_no_look_ahead, backtest_of, small_study
from tests.synthetic import random_prices

FAST, SLOW = {"kind": "reversal", "window": 3}, {"kind": "momentum", "window": 30, "skip": 0}
RANKED = {"rule": "rank", "rebalance_every": 4}


def run(prices, workspace=None, **settings):
    return small_study(**{"folds": 0} | settings).run(prices, workspace=workspace)


def weights_of(result, model):
    return result.books[model].weights


def skewed(n_bars=300, n_tickers=21):
    """Most tickers lose a little on most days, so the mean return is above the median."""
    returns = np.random.default_rng(0).exponential(0.02, (n_bars, n_tickers)) - 0.02
    closes = pd.DataFrame(
        100 * np.cumprod(1 + returns, axis=0), pd.bdate_range("2020-01-01", periods=n_bars)
    )
    return qb.Prices.from_bars(
        {f"T{name}": close.to_frame("close") for name, close in closes.items()}
    )


@pytest.mark.parametrize("target", ["over_median", "beats_median"])
def test_a_target_that_compares_tickers_is_traded_with_equal_money_a_side(target):
    backtest = backtest_of(
        small_study(models=["linear"], pooled=True, target=target, folds=0), skewed()
    )
    weights = backtest.books["linear"].weights
    assert weights.sum(axis=1).abs().max() < 1e-12
    assert weights.abs().sum(axis=1).mean() > 0.1
    assert backtest.comparators["linear"].weights.sum(axis=1).to_numpy() == pytest.approx(1)


def test_the_absolute_rule_trades_the_forecasts_own_side_whatever_the_target():
    result = run(
        skewed(),
        models=["linear"],
        pooled=True,
        target="over_median",
        positions={"rule": "absolute"},
    )
    assert weights_of(result, "linear").sum(axis=1).mean() > 0.5


def test_a_study_rebalances_once_a_horizon_unless_told_otherwise():
    def decisions(**positions):
        backtest = backtest_of(
            small_study(models=["linear"], horizon=21, folds=0, positions=positions), skewed(300, 2)
        )
        own, comparator = (
            books["linear"].weights.dropna().index
            for books in (backtest.books, backtest.comparators)
        )
        assert own.equals(comparator)
        return backtest.market.traded.index.get_indexer(own).tolist()

    assert decisions() == decisions(rebalance_every=21) == [100, *range(105, 300, 21)]
    assert decisions(tranches=3) == decisions(rebalance_every=7)
    assert (
        decisions(rebalance_every=1)
        == decisions(rule=lambda signals: signals.forecast)
        == list(range(100, 300))
    )


@pytest.mark.slow
def test_a_blend_nets_its_members_before_costs():
    prices = random_prices(200, 4)
    against = qb.Formula(lambda prices: prices.close.pct_change(3))
    models = {"fast": FAST, "against": against, "both": qb.Blend({"fast": 0.75, "against": 0.25})}
    result = run(prices, models=models, positions=RANKED)
    pd.testing.assert_frame_equal(weights_of(result, "both"), weights_of(result, "fast") / 2)
    costs = result.summary["total_cost"]
    assert costs["both"] == pytest.approx(
        0.5 * (0.75 * costs["fast"] + 0.25 * costs["against"]), rel=0.1
    )
    assert result.evidence.trials == 3


def test_a_blend_of_always_long_books_has_no_alpha_however_they_are_sized():
    long = {"formula": lambda prices: prices.close * 0 + 1}
    models = {
        "a": long | {"positions": {"volatility_target": 0.1}},
        "b": long | {"positions": {"rebalance_every": 9}},
    }
    backtest = run(random_prices(200, 3), models=models | {"both": qb.Blend(["a", "b"])}).backtest
    assert backtest.books["both"].equity.equals(backtest.comparators["both"].equity)


@pytest.mark.slow
def test_results_fresh_or_saved_blend_as_models_of_one_study_do(tmp_path):
    prices, sized = random_prices(260, 4, ragged=True), RANKED | {"volatility_target": 0.1}
    models = {"fast": FAST | {"positions": RANKED}, "slow": SLOW | {"positions": sized}}
    together = run(
        prices, name="pair", models=models | {"both": qb.Blend(["fast", "slow"], shares=[1, 0.5])}
    )
    together.save(tmp_path / "reports" / "pair")
    (tmp_path / "fund.toml").write_text(
        '[models.both]\nblend = [["reports/pair", "fast"], ["reports/pair", "slow"]]\n'
        "shares = [1, 0.5]\n"
    )
    fresh = qb.Study(
        models={"both": qb.Blend([(together, "fast"), (together, "slow")], shares=[1, 0.5])}
    )
    for study in (fresh, qb.Study.from_file(tmp_path / "fund.toml")):
        result = study.run(prices, workspace=None)
        np.testing.assert_allclose(result.books["both"].equity, together.books["both"].equity)
        np.testing.assert_allclose(
            *(each.backtest.comparators["both"].equity for each in (result, together)), rtol=0.01
        )
    assert qb.load_result(result.save(tmp_path / "fund")).verdict == result.verdict
    (tmp_path / "again.toml").write_text(as_toml(result.provenance["study"]))
    assert (
        qb.Study.from_file(tmp_path / "again.toml")
        .run(prices, workspace=None)
        .equity.equals(result.equity)
    )


@pytest.mark.parametrize("target", ["return", "direction"])
def test_a_saved_sized_member_keeps_the_comparator_that_follows_its_mean(target):
    prices = random_prices(200, 2)
    alone = run(prices, models=["linear"], target=target)
    blend = run(prices, models={"both": qb.Blend([alone, alone])})
    theirs = alone.backtest.comparators["linear"]
    assert 0 < theirs.weights.abs().sum(axis=1).mean() < 1
    np.testing.assert_allclose(blend.backtest.comparators["both"].equity, theirs.equity)


def test_a_blend_keeps_the_invariant_and_its_own_limits():
    both = {"blend": ["fast", "linear"], "positions": {"max_turnover": 0.1, "neutral": "beta"}}
    study = small_study(
        models={"fast": FAST, "linear": {}, "both": both}, positions=RANKED, folds=0
    )
    prices = random_prices(200, 4)
    assert_no_look_ahead(study, prices, 150)
    turnover = backtest_of(study, prices).books["both"].weights.dropna().diff().abs().sum(axis=1)
    assert turnover.max() == pytest.approx(0.1, rel=1e-3)


@pytest.mark.slow
def test_a_blend_runs_under_stress_and_update_and_other_shares_are_another_trial(workspace):
    def study(share):
        return small_study(
            models={"fast": FAST, "slow": SLOW, "both": qb.Blend({"fast": share, "slow": 0.5})}
        )

    prices = random_prices(120, 3)
    assert "both" in study(0.5).stress(prices, shuffles=1).stress.shuffled
    targets = (
        study(0.5).update(prices).signals.pivot(index="ticker", columns="model", values="weight")
    )
    np.testing.assert_allclose(targets["both"], (targets["fast"] + targets["slow"]) / 2)
    assert study(0.2).run(prices).evidence.trials == 4


def test_a_blend_inherits_a_likely_leak():
    prices = random_prices(400, 3)
    leaky = run(prices, models={"vendor": qb.Forecasts(prices.close.pct_change().shift(-2))})
    result = run(prices, models={"slow": SLOW, "both": qb.Blend([leaky, "slow"])})
    assert result.challenges.query("challenge == 'likely leak'")["model"].tolist() == ["both"]


def test_a_blend_that_cannot_work_says_why():
    prices = random_prices(120, 2)
    pair = run(prices.head(110), models={"fast": FAST, "slow": SLOW})
    for blend, message in [
        (qb.Blend(["fast"]), "two or more"),
        (qb.Blend(["fast", "slow"], shares=[1]), "as many shares"),
        (qb.Blend(["fast", "slwo"]), "none of the models"),
        (qb.Blend(["fast", 3]), "not a int"),
        (qb.Blend(["fast", pair]), "Name one"),
        (qb.Blend(["fast", (pair, "slwo")]), "Did you mean 'slow'"),
        (qb.Blend(["fast", (pair, "slow")]), "Set end"),
        ({"blend": ["fast", "slow"], "positions": {"rule": "rank"}}, "Remove its own rule"),
        (
            qb.Blend(
                ["fast", run(prices, models={"slow": SLOW}, positions={"exits": {"max_bars": 3}})]
            ),
            "exits of 'slow'",
        ),
    ]:
        with pytest.raises(StudyError, match=message):
            run(prices, models={"fast": FAST, "slow": SLOW, "both": blend})


def reads_everything(signals):
    lean = signals.latest * signals.beta / signals.volatility + signals.prices.close.pct_change(3)
    return lean.where(signals.groups == "a", 0.0).clip(-0.2, 0.2).fillna(0.0)


@pytest.mark.slow
@pytest.mark.parametrize("positions", [*BOOKS, {"rule": reads_everything, "rebalance_every": 3}])
@settings(max_examples=2)
@given(seed=st.integers(0, 99), last_row=st.integers(105, 155), horizon=st.sampled_from([4, 1]))
def test_every_book_keeps_the_invariant_through_a_whole_study(positions, seed, last_row, horizon):
    prices = random_prices(160, 6, seed, ragged=True)
    members = pd.DataFrame(
        np.random.default_rng(seed).random((8, 6)) < 0.85, prices.index[::20], prices.tickers
    )
    data = {
        "universe": members,
        "groups": dict(zip(prices.tickers, "aaabbb", strict=True)),
        "tickers": prices.tickers,
    }
    vendor = qb.Formula(lambda prices: prices.close.pct_change(5) / 10, returns=True)
    study = small_study(models={"vendor": vendor}, positions=positions, horizon=horizon, **data)
    assert_no_look_ahead(study, prices, last_row, exact=not callable(positions["rule"]))
