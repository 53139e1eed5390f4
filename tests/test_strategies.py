"""The scripts in strategies/ run, and the three rules agree with a ledger in plain pandas."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from tests.synthetic import random_bars

STRATEGIES = Path(__file__).parents[1] / "strategies"
PLAIN_COSTS = {"spread_bps": 0, "borrow_bps": 50, "max_participation": None}


def study_of(name):
    return runpy.run_path(str(STRATEGIES / f"{name}.py"))["study"]


def made_up(tickers, n_bars=700):
    bars = {}
    for seed, ticker in enumerate(tickers):
        bars[ticker] = random_bars(n_bars, seed, volatility=0.02)
    return qb.Prices.from_bars(bars)


def ledger(prices, weights, *, rate=0.0, stop=None):
    """Size shares at each close, and trade them at the next open for 5 bp. NaN is hold.

    Cash earns ``rate``, debt pays 1.5% more, and shorts pay 0.5%. ``stop`` is on the whole book.
    """
    opens = prices.open[weights.columns]
    closes = prices.close[weights.columns]
    rates = pd.Series(rate, prices.index)
    cash = 100_000.0
    shares = pd.Series(0.0, weights.columns)
    wanted = shares
    equity = {}
    level = 1.0
    before = weights.index[0]
    for day, row in weights.iterrows():
        years = (day - before).days / 365.25
        values = shares * closes.loc[before]
        cash += cash * ((1 + rates[before]) ** years - 1) + min(cash, 0) * 0.015 * years
        cash += values.clip(upper=0).sum() * 0.005 * years
        bought = (wanted - shares) * opens.loc[day]
        cash -= bought.sum() + bought.abs().sum() * 0.0005
        if bought.any():
            values = wanted * opens.loc[day]
            level = 1.0
        shares = wanted
        equity[day] = cash + (shares * closes.loc[day]).sum()
        wanted = (row * equity[day] / closes.loc[day]).fillna(shares)
        if stop and shares.any():
            level *= 1 + (shares * closes.loc[day] - values).sum() / values.abs().sum()
            if level <= 1 - stop and row.isna().all():
                wanted = shares * 0
        before = day
    return pd.Series(equity)


def assert_same_equity(ours, theirs):
    assert list(ours.index) == list(theirs.index)
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)  # Orders for dust are not placed.


def on_month_ends(weights, calendar):
    """Keep the first row, and each row that the next bar shows to have ended a month."""
    months = calendar.to_series().dt.month
    is_due = (months != months.shift(-1)).loc[weights.index]
    is_due.iloc[0] = True
    return weights.where(is_due, axis=0)


def check_rotation(prices, bills, mix):
    study = study_of("etf_rotation")
    study = study.replace(benchmark=mix, costs=PLAIN_COSTS | {"risk_free": bills})
    result = study.run(prices, workspace=None)

    gain = prices.close[list(study.tickers)].pct_change(252).iloc[252:]
    best = gain.apply(
        lambda row: row.index.isin(row.nlargest(3).index), axis=1, result_type="expand"
    )
    weights = (best.set_axis(gain.columns, axis=1) & (gain > 0)) / 3
    assert weights.sum(axis=1).min() < 1
    rate = bills.reindex(prices.index, method="ffill")
    equity = ledger(prices, on_month_ends(weights, prices.index), rate=rate)
    assert_same_equity(result.books["rotation"].equity, equity)

    fixed = on_month_ends(pd.DataFrame(mix, gain.index), prices.index)
    benchmark = ledger(prices, fixed, rate=rate)
    assert_same_equity(result.books["buy_and_hold"].equity, benchmark)
    active = (equity.pct_change() - benchmark.pct_change()).dropna()
    figures = result.summary.loc["rotation"]
    per_year = figures["bars_per_year"]
    assert figures["active_return"] == pytest.approx(active.mean() * per_year, abs=1e-5)
    assert figures["tracking_error"] == pytest.approx(active.std() * per_year**0.5, rel=1e-3)
    assert result.evidence.trials == 1


def check_pair(prices):
    result = study_of("pair_with_stop").replace(costs=PLAIN_COSTS).run(prices, workspace=None)
    spread = np.log(prices.close["AAL"] / prices.close["DAL"])
    scores = ((spread - spread.rolling(60).mean()) / spread.rolling(60).std()).dropna()
    rows = {}
    side = None
    for day, z in scores.items():
        new_side = -np.sign(z) if abs(z) > 2 else 0 if abs(z) < 0.5 else side
        if new_side != side:
            rows[day] = {"AAL": new_side / 2, "DAL": -new_side / 2}
        side = new_side
    weights = pd.DataFrame(rows).T.reindex(prices.index).loc[min(rows) :]
    book = result.books["pair"]
    assert_same_equity(book.equity, ledger(prices, weights, stop=0.05))
    assert set((book.positions != 0).sum(axis=1)) == {0, 2}
    assert (book.round_trips_by("book")["exit_reason"] == "stop_loss").any()


def check_events(prices):
    result = study_of("buy_the_plunge").replace(costs=PLAIN_COSTS).run(prices, workspace=None)
    returns = prices.close.pct_change()
    weights = returns * np.nan
    for ticker, moves in returns.items():
        rows = np.flatnonzero(moves < -3 * moves.rolling(63).std().shift())
        column = np.full(len(moves) + 5, np.nan)
        column[rows[np.diff(rows, prepend=-9) > 5]] = 0.1
        column[rows[np.diff(rows, append=10**9) > 5] + 5] = 0.0
        weights[ticker] = column[:-5]
    book = result.books["plunge"]
    assert book.equity.index[0] >= prices.index[64]  # Its windows are full from here.
    assert len(book.round_trips) == (weights > 0).iloc[:-1].sum().sum() > 5
    assert_same_equity(book.equity, ledger(prices, weights.loc[book.equity.index[0] :]))


@pytest.mark.slow
def test_the_rotation_and_its_mixed_benchmark():
    prices = made_up([*study_of("etf_rotation").tickers, "SPY", "AGG"], 600)
    bills = pd.Series([0.01, 0.04, 0.02], prices.index[[0, 350, 590]])
    check_rotation(prices, bills, {"SPY": 0.6, "AGG": 0.4})


@pytest.mark.slow
def test_the_pair():
    check_pair(made_up(["AAL", "DAL"]))


@pytest.mark.slow
def test_the_events():
    check_events(made_up(study_of("buy_the_plunge").tickers, 500))


@pytest.mark.slow
def test_all_three_on_real_prices(shared):
    def stocks(tickers):
        files = [shared / "universe" / "stocks" / f"{ticker}.csv" for ticker in tickers]
        return qb.load_prices(files, start="2019-01-01", end="2021-12-31")

    check_pair(stocks(["AAL", "DAL"]))
    check_events(stocks(study_of("buy_the_plunge").tickers))
    files = [shared / "universe" / "etfs", shared / "prices" / "SPY.csv"]
    funds = qb.load_prices(files, start="2007-01-01", end="2010-12-31")
    french = pd.read_csv(shared / "outside" / "french_5_factors_daily.csv")
    bills = (french["RF"] / 100 * 252).set_axis(pd.to_datetime(french.index.astype(str)))
    check_rotation(funds, bills.loc["2006":"2010"].rename("bills"), {"SPY": 0.6, "XLU": 0.4})


@pytest.mark.slow
@pytest.mark.parametrize("name", ["etf_rotation", "pair_with_stop", "buy_the_plunge"])
def test_each_runs_as_a_script_on_files(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = study_of(name)
    closes = made_up([*study.tickers, *study.benchmark_weights], 330).close
    closes.to_csv("closes.csv", index_label="Date")
    pd.Series(1.5, closes.index, name="DTB3").to_csv("DTB3.csv", index_label="observation_date")
    files = ["DTB3.csv", "closes.csv"] if study.benchmark else ["closes.csv"]
    monkeypatch.setattr(sys, "argv", [name, *files])
    runpy.run_path(str(STRATEGIES / f"{name}.py"), run_name="__main__")
    assert (tmp_path / "reports" / name / "report.html").is_file()


def write_futures(folder, n_bars=1400):
    """Lay out two random walks as the futures script expects, each contract 2% dearer."""
    dates = pd.bdate_range("2010-01-04", periods=n_bars, name="DATETIME")
    quarters = dates.to_period("Q")
    for seed, name in enumerate(["BUND", "GOLD"]):
        walk = random_bars(n_bars, seed)["close"].to_numpy()
        level = 1.02 ** (quarters.asi8 - quarters.asi8[0])
        contracts = {
            "PRICE": walk * level,
            "CARRY": walk * level * 1.02,
            "CARRY_CONTRACT": (quarters + 2).strftime("%Y%m"),
            "PRICE_CONTRACT": (quarters + 1).strftime("%Y%m"),
        }
        pd.DataFrame(contracts, dates).to_csv(folder / f"{name}_carrydata.csv")
        gains = np.diff(walk) * level[:-1]
        adjusted = pd.Series(np.r_[walk[0], gains].cumsum(), dates, name="PRICE")
        adjusted.to_csv(folder / f"{name}_price.csv")
    pd.Series(1.25, dates, name="FX").to_csv(folder / "EURUSDfx.csv")
    (folder / "instrumentconfig.csv").write_text(
        "Instrument,Pointsize,Currency\nBUND,1000,EUR\nGOLD,100,USD\n"
    )
    (folder / "costs_analysis.csv").write_text(
        "Instrument,Slippage,PerBlock,Percentage\nBUND,0.005,2,0\nGOLD,0.1,2,0\n"
    )


@pytest.mark.slow
def test_the_futures_script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "futures"
    folder.mkdir()
    write_futures(folder)
    monkeypatch.setattr(sys, "argv", ["futures", str(folder)])
    result = runpy.run_path(str(STRATEGIES / "futures.py"), run_name="__main__")["result"]
    assert list(result.summary.index) == ["trend", "carry", "forest", "buy_and_hold"]
    assert result.verdict == "no_edge"
    assert (tmp_path / "reports" / "futures" / "report.html").is_file()

    book = result.books["carry"]
    assert (book.positions.iloc[-1] < 0).all()  # Both curves slope up.
    dollars_a_contract = book.trades["ticker"].map({"BUND": (5 + 2) * 1.25, "GOLD": 10 + 2})
    np.testing.assert_allclose(
        book.trades["cost"], book.trades["shares"].abs() * dollars_a_contract
    )
