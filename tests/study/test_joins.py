"""Where features meet: each of these gave a wrong or a flattering result, although its parts were
right.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from quantbag.market import Prices
from quantbag.market.own_function import checked_frames
from quantbag.study import find_market_data, run_study, variants
from quantbag.study.challenges.lags import copied_opens
from tests.studies import assert_no_look_ahead, small_study
from tests.study.test_challenges import NOISY, PRICES, failed
from tests.synthetic import random_bars, random_prices

LONG = qb.Formula(lambda prices: prices.close * 0 + 1)


def monthly(signals):
    weights = signals.share_out(signals.eligible)
    return weights.iloc[::21].reindex(weights.index)


def test_rebalancing_less_often_than_the_comparator_is_no_edge():
    models = {"lazy": {"kind": LONG, "positions": {"rule": monthly}}, "long": LONG, "reversal": {}}
    study = qb.Study(models=models, costs={"trade_bps": 50})
    result = study.run(random_prices(1500, 20, seed=1, volatility=0.02), workspace=None)
    assert result.summary.loc["lazy", "alpha_t"] > 4
    assert result.verdict == "no_edge"
    saved = result.challenges.query("challenge == 'saved costs'")
    assert saved[["model", "passed"]].to_numpy().tolist() == [["lazy", False]]
    turnover = result.summary["turnover"]
    on_paper = 50e-4 * (turnover["long"] - turnover["lazy"])
    assert result.summary.loc["lazy", "alpha"] - saved["alpha"].item() == pytest.approx(
        on_paper, rel=0.05
    )


def test_a_blend_has_the_leak_of_a_members_rule():
    peeking = {"rule": lambda signals: (40 * NOISY).clip(-1, 1).reindex(signals.index)}
    models = {
        "peek": {"kind": LONG, "positions": peeking},
        "reversal": {},
        "both": qb.Blend(["peek", "reversal"]),
    }
    result = qb.Study(models=models).run(PRICES, workspace=None)
    assert (result.verdict, failed(result)) == (
        "no_edge",
        [["likely leak", "peek"], ["likely leak", "both"]],
    )


def test_a_blend_refuses_a_result_whose_trades_exit_at_barriers():
    prices = random_prices(300)
    study = small_study(models=["linear"], target=qb.TripleBarrier(horizon=5), folds=0)
    blend = qb.Blend([study.run(prices, workspace=None), "reversal"])
    with pytest.raises(qb.QuantbagError, match="barriers"):
        qb.Study(models={"reversal": {}, "both": blend}).run(prices, workspace=None)


def reused_names():
    bars = random_bars(700)
    early, late = pd.concat([bars[:100], bars[400:] * 5]), pd.concat([bars[:200], bars[550:] / 5])
    return Prices.from_bars(
        {"EARLY": early, "LATE": late, "HALT": bars.drop(bars.index[300:350]), "WHOLE": bars}
    )


def last_move(prices):
    return prices.close.ffill().pct_change(3)


@pytest.mark.parametrize("tickers", [["EARLY"], ["EARLY", "LATE", "HALT", "WHOLE"]])
def test_a_users_function_does_not_read_the_former_owner_of_a_name(tickers):
    prices = reused_names().select(tickers)
    (values,) = checked_frames("feature", last_move, prices).values()
    expected = last_move(prices)
    false = expected.abs() > 0.5
    assert false.sum().tolist() == [3, 3, 0, 0][: len(tickers)]
    pd.testing.assert_frame_equal(values, expected.mask(false), check_freq=False)


def test_a_name_that_is_reused_later_changes_no_earlier_rank():
    ranks = qb.Formula(lambda prices: prices.close.ffill().rank(axis=1, pct=True).rolling(5).mean())
    assert_no_look_ahead(qb.Study(models={"ranks": ranks}), reused_names(), 450)


def test_a_model_of_volatility_reads_its_own_table_and_no_vouch():
    prices = random_prices(300)
    size = prices.close.pct_change().abs().rolling(5).mean().shift(-5)["T0"].rename("size")

    def sizing(*tables):
        study = small_study(
            models=["momentum", "reversal"],
            vouch="reversal",
            volatility_model={"kind": "linear", "features": tables},
        )
        return study.run(prices, workspace=None).backtest.predictions["reversal"].volatility["T0"]

    assert np.abs(sizing("lag").corr(size)) < 0.5 < sizing("lag", qb.Table(size, lag=0)).corr(size)


def traded_bars(seed):
    """Bars whose highs and lows lie on a random walk, so that a dip is no likelier to recover."""
    bars = random_bars(1500, seed)
    steps = np.random.default_rng(seed).normal(0, 0.002, 1500 * 25)
    path = 100 * np.exp(np.cumsum(steps)).reshape(1500, 25)
    return bars.assign(
        open=path[:, 0], high=path.max(axis=1), low=path.min(axis=1), close=path[:, -1]
    )


def test_limit_orders_that_fill_at_stray_prints_are_no_edge():
    clean = Prices.from_bars({f"T{seed}": traded_bars(seed) for seed in range(3)})
    stray = replace(
        clean,
        low=clean.low.mask(
            np.random.default_rng(0).random(clean.low.shape) < 0.02, clean.low * 0.8
        ),
    )
    positions = {"limit_bps": 150, "exits": {"max_bars": 1, "reenter_after": 0}}
    study = qb.Study(models={"dips": LONG}, positions=positions)
    honest = study.run(clean, workspace=None)
    assert (honest.verdict, failed(honest)) == ("no_edge", [])
    result = study.replace(positions=positions | {"limit_bps": 500}).run(stray, workspace=None)
    assert result.summary.loc["dips", "alpha_t"] > 4
    assert (result.verdict, failed(result)) == ("no_edge", [["spikes", "dips"]])


@pytest.mark.parametrize(("reach", "leaks"), [(5, []), (40, [["likely leak", "linear"]])])
def test_a_label_that_is_looked_up_may_not_read_past_its_horizon(reach, leaks):
    made_before = PRICES.close.shift(-reach) / PRICES.close - 1
    label = qb.Label(lambda prices: made_before.loc[prices.index], horizon=5)
    study = small_study(target=label, models=["linear"], folds=0, refit_every=400)
    assert failed(study.run(PRICES, workspace=None)) == leaks
    assert not failed(study.replace(vouch="label").run(PRICES, workspace=None))


@pytest.mark.slow
def test_a_records_edge_goes_when_the_backtest_behind_it_does():
    def step(forecasts, bars):
        study = qb.Study(models={"vendor": qb.Forecasts(forecasts)}, vouch="vendor")
        done = study.update(PRICES.head(bars))
        return done.forward.record, done.result.verdict, failed(done.result)

    assert step(NOISY, 897) == step(NOISY, 898) == (1, "edge", [])
    assert step(NOISY.shift(50), 899) == (1, "no_edge", [["changed backtest", "vendor"]])


def test_copied_opens_hide_no_gap_past_a_stop_under_any_fill():
    bars = random_bars(600)
    bars["open"] = bars["open"].mask(np.arange(600) % 2 == 0, bars["close"].shift())
    bars = bars.assign(
        high=bars[["open", "high"]].max(axis=1), low=bars[["open", "low"]].min(axis=1)
    )
    study = qb.Study(models={"long": LONG}, fill="next_close")
    stops = study.replace(positions={"exits": {"stop_loss": 0.005, "reenter_after": 0}})
    prices = Prices.from_bars({"A": bars})
    plain, stopped = (
        run_study(each, find_market_data(each, prices, None), None) for each in (study, stops)
    )
    assert not copied_opens(plain)
    doubted = copied_opens(stopped)["long"].trial
    assert doubted.returns["net"].sum() < stopped.backtest.trials["long"].returns["net"].sum()


def test_a_sweep_reaches_one_models_parameters():
    study = qb.Study(models={"momentum": {"skip": 1}, "forest": {"max_depth": 2}})
    grid = {
        "models.momentum.window": [20, 60],
        "models__forest__max_depth": 4,
        "models.forest.positions.rule": "rank",
    }
    specs = [variant.spec for variant in variants(study, grid)]
    assert [[model.params for model in spec.models] for spec in specs] == [
        [{"skip": 1, "window": window}, {"max_depth": 4}] for window in (20, 60)
    ]
    assert specs[0].models[1].positions.rule == "rank"
    with pytest.raises(qb.QuantbagError, match="Did you mean 'forest'"):
        variants(study, {"models.forst.max_depth": [1]})
