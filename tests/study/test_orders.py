"""Costs, exits and the ledger's tables, through a whole study."""

import tomllib

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from quantbag.report.study_file import as_toml
from quantbag.study.spec import Spec
from quantbag.study.sweep import variants
from tests.portfolio.test_liquidity import bouncing
from tests.synthetic import random_prices

STUDY = """
models = ["reversal"]
benchmark = "T2"
exclude = ["T2"]
[positions]
limit_bps = 10
[positions.exits]
stop_loss = "2%"
max_bars = 10
[costs]
trade_bps = { T0 = 2, T1 = 8 }
spread_bps = "spreads.csv"
max_participation = "none"
"""


@pytest.mark.slow
def test_a_study_file_with_exits_and_costs_by_ticker(tmp_path):
    (tmp_path / "spreads.csv").write_text("ticker,bps\nT0,4\nT1,20\n")
    (tmp_path / "study.toml").write_text(STUDY)
    result = qb.Study.from_file(tmp_path / "study.toml").run(random_prices(300, 3), workspace=None)
    trades = result.trades
    paid = (
        (trades["cost"] / (trades["shares"] * trades["price"]).abs())
        .groupby(trades["ticker"])
        .mean()
    )
    np.testing.assert_allclose(paid, [4e-4, 18e-4])
    assert set(trades["reason"]) == {"target", "limit", "stop_loss", "max_bars"}
    assert set(result.backtest.comparators["reversal"].trades["reason"]) == {"target"}
    again = Spec(**tomllib.loads(as_toml(result.provenance["study"])))
    assert (again.costs, again.positions) == (result.study.costs, result.study.positions)

    page = result.save(tmp_path / "out").read_text(encoding="utf-8")
    assert "Volume sets no limit" in page
    loaded = qb.load_result(tmp_path / "out")
    for name in ("round_trips", "trip_summary", "execution", "capacity"):
        pd.testing.assert_frame_equal(
            loaded.table(name), result.table(name), check_dtype=False, atol=1e-6
        )


def test_harvesting_the_bounce_of_a_thin_share_is_no_edge():
    prices = bouncing(0.03, volume=500)
    fade = qb.Formula(lambda prices: -np.sign(prices.close.diff()))
    study = qb.Study(models={"fade": fade}, fill="same_close", cash=100)
    flat, estimated = (
        each.run(prices, workspace=None) for each in (study.replace(costs={"spread_bps": 0}), study)
    )
    assert (
        flat.summary.loc["fade", "total_return"]
        > 1
        > 0
        > estimated.summary.loc["fade", "total_return"]
    )


@pytest.mark.slow
def test_the_real_thin_study_is_no_edge(shared):
    names = (shared / "wide/thin.txt").read_text().split()
    bars = pd.read_parquet(shared / "wide/us_stocks_a.parquet", filters=[("Ticker", "in", names)])
    result = qb.Study(
        models={"forest": {"min_samples_leaf": 500}},
        n_estimators=30,
        refit_every=504,
        pooled=True,
        lags=0,
        features=["gap", "range"],
        positions={"rule": "top_k", "k": 5},
        folds=0,
    ).run(qb.load_prices(bars, start="2012-01-01"), workspace=None)
    assert result.verdict != qb.Verdict.edge
    assert result.execution["cost_bps"].item() > 30


@pytest.mark.parametrize("case", ["limit_locked", "reused_ticker"])
def test_the_real_cases_give_no_edge(shared, case):
    study = qb.Study(models=["forest"], n_estimators=10, min_train=500, refit_every=250, folds=0)
    result = study.run(qb.load_prices(shared / f"cases/{case}.csv"), workspace=None)
    assert result.verdict != qb.Verdict.edge
    if case == "reused_ticker":
        assert result.summary.loc["forest", "mse"] == pytest.approx(0.000107, rel=0.05)


@pytest.mark.parametrize("positions", [{}, {"exits": {"max_bars": 9}}])
def test_a_sweep_reaches_the_exits(positions):
    grid = {"positions.exits.stop_loss": [0.02, 0.05], "positions__exits__take_profit": [0.1]}
    assert [each.spec.positions.exits for each in variants(Spec(positions=positions), grid)] == [
        qb.Exits(stop_loss=stop, take_profit=0.1, **positions.get("exits", {}))
        for stop in (0.02, 0.05)
    ]
