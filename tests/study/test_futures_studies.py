"""Studies of futures and currencies: the invariant, sizing, challenges, saving and orders."""

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from quantbag import clock
from quantbag.errors import DataError, StudyError
from quantbag.live.orders import OrderRules, make_orders
from tests.fake_yahoo import sessions
from tests.futures import FREE, days, listed_contracts
from tests.studies import backtest_of, small_study
from tests.synthetic import random_bars

EURO_OIL = {"CL": {"currency": "EUR", "multiplier": 1000, "margin": 0.1}}


def walks(n_days, volatilities, seed=0, drifts=0.0):
    """Closes by name, each a random walk with the given volatility a day."""
    moves = np.random.default_rng(seed).normal(size=(n_days, len(volatilities)))
    growth = 1 + moves * list(volatilities.values()) + drifts
    return pd.DataFrame(100 * growth.cumprod(axis=0), days(n_days, "2012-01-02"), [*volatilities])


def as_formula(function, **settings):
    return qb.Study(models={"mine": qb.Formula(function)}, costs=FREE, **settings)


def failed(result):
    return result.challenges.query("not passed")["challenge"].tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("roll", "settings"),
    [
        ("volume", {"positions": {"volatility_target": 0.1}}),
        ("open_interest", {"target": "scaled_return", "horizon": 3, "fill": "next_close"}),
        (3, {"positions": {"exits": {"stop_loss": 0.02}, "instrument_risk": 0.1}}),
    ],
)
def test_later_contracts_and_rates_change_no_forecast_weight_or_equity(roll, settings):
    rng = np.random.default_rng(1)
    contracts = pd.concat([listed_contracts(n_days=170), listed_contracts("NG", 170, 1, -1)])
    share = random_bars(170, 2, start="2023-01-02").assign(ticker="A.T")
    fx = pd.DataFrame(
        np.exp(rng.normal(0, 0.01, (170, 2)).cumsum(axis=0)) * [1.1, 150],
        share.index,
        ["EURUSD", "USDJPY"],
    )
    last = pd.Timestamp("2023-07-14")  # Within a week of each rule's roll.

    def backtest(contracts, share, fx):
        study = small_study(
            models=["forest", "carry"],
            features=[{"kind": "carry", "windows": [1, 5]}],
            pooled=True,
            folds=0,
            currency="USD",
            fx=fx,
            **settings,
        )
        prices = qb.load_prices([contracts, share], instruments=EURO_OIL, roll=roll)
        return backtest_of(study, prices)

    is_later = contracts["date"] > last
    other = contracts.copy()
    other.loc[is_later, ["open", "high", "low", "close"]] *= 1.03
    other.loc[is_later, ["volume", "open_interest"]] = rng.integers(1e5, 1e6, (is_later.sum(), 2))
    whole = backtest(contracts, share, fx)
    for altered in (
        backtest(contracts[~is_later], share[:last], fx[:last]),
        backtest(other, share, fx.mul(np.where(fx.index > last, 1.2, 1), axis=0)),
    ):
        for model, book in whole.books.items():
            assert len(book.rolls) > 0
            pairs = [
                (whole.predictions[model].panel(), altered.predictions[model].panel()),
                (book.weights, altered.books[model].weights),
                (book.equity, altered.books[model].equity),
                (whole.comparators[model].equity, altered.comparators[model].equity),
            ]
            for ours, theirs in pairs:
                np.testing.assert_array_equal(ours[:last], theirs[:last])


def test_futures_carry_equal_risk_by_default_and_shares_when_asked():
    closes = walks(400, {"CALM": 0.001, "WILD": 0.03})
    futures = qb.load_prices(closes, instruments={"default": {"kind": "future"}})

    def volatilities(prices, **positions):
        study = as_formula(lambda prices: prices.close * 0 + 1, positions=positions)
        book = backtest_of(study, prices).books["mine"]
        return (book.pnl.div(book.equity.shift(), axis=0)[30:].std() * np.sqrt(261)).tolist()

    shares = qb.load_prices(closes)
    assert volatilities(futures) == pytest.approx([0.1, 0.1], rel=0.1)
    assert volatilities(shares, instrument_risk=0.1) == pytest.approx([0.05, 0.05], rel=0.1)
    assert volatilities(shares) == pytest.approx([0.008, 0.24], rel=0.15)
    assert volatilities(futures, instrument_risk="none") == pytest.approx([0.008, 0.24], rel=0.15)


def test_the_carry_formula_sells_contango_and_shares_have_none():
    contracts = pd.concat([listed_contracts(), listed_contracts("NG", seed=1, slope=-1)])
    book = backtest_of(qb.Study(models=["carry"]), qb.load_prices(contracts)).books["carry"]
    assert np.sign(book.weights[25:]).mean().tolist() == [-1, 1]
    for study in (qb.Study(models=["carry"]), small_study(models=["linear"], features=["carry"])):
        with pytest.raises((DataError, StudyError), match="has no carry"):
            backtest_of(study, qb.load_prices(walks(200, {"A": 0.01})))


def test_labels_are_in_the_accounts_currency_or_the_tickers():
    prices = qb.load_prices(walks(150, {"A.T": 0.01}))
    yen = walks(150, {"USDJPY": 0.01}, seed=1)
    closes = {"account": prices.close["A.T"] / yen["USDJPY"], "local": prices.close["A.T"]}
    for unit, close in closes.items():
        study = small_study(
            models=["linear"], fill="same_close", currency="USD", fx=yen, label_currency=unit
        )
        labels = backtest_of(study, prices).predictions["linear"].labels
        np.testing.assert_allclose(labels.outcome[:-1, 0], close.pct_change()[1:], atol=1e-7)


@pytest.mark.slow
def test_the_gaps_of_a_front_month_series_give_no_edge_but_a_strong_signal_does():
    closes = walks(1500, {"CL=F": 0.01})
    is_roll = np.r_[False, np.diff(closes.index.month) != 0]
    spliced = closes.mul(np.where(is_roll, 1.02, 1).cumprod(), axis=0)

    def at_month_end(prices):
        return (prices.close * 0).add(prices.index.day >= 25, axis=0)

    result = as_formula(at_month_end).run(qb.load_prices(spliced), workspace=None)
    assert failed(result) == ["unseen rolls"]
    assert result.diagnosis["mine"] == "unproven"

    def by_weekday(prices):
        return (prices.close * 0).add(np.where(prices.index.day_of_week < 2, 1, -1), axis=0)

    drift = 0.004 * by_weekday(qb.load_prices(closes)).shift(2).fillna(0).to_numpy()
    real = qb.load_prices(walks(1500, {"CL=F": 0.01}, drifts=drift))
    assert as_formula(by_weekday).run(real, workspace=None).verdict == "edge"


@pytest.mark.slow
def test_the_drift_of_a_pair_gives_no_edge_until_its_interest_is_known():
    closes = walks(1500, {"USDTRY=X": 0.004, "USDCHF=X": 0.004}, drifts=np.array([6e-4, -6e-4]))
    prices = qb.load_prices(closes)
    trend = qb.Study(models=["momentum"], costs=FREE)
    assert failed(trend.run(prices, workspace=None)) == ["unpaid interest"]
    paid = trend.replace(interest_rates={"USD": 0.17, "TRY": 0.37, "CHF": 0.0})
    result = paid.run(prices, workspace=None)
    assert result.verdict == "no_edge"
    assert result.challenges.empty


@pytest.mark.slow
def test_a_rate_that_was_fixed_before_the_close_gives_no_edge():
    closes = walks(1500, {"A": 0.005, "EURO": 0.01})
    prices = qb.load_prices(closes, instruments={"A": {"currency": "EUR"}})
    # The table's rate is two closes old, so the euro's own move tells where it will go.
    stale = closes["EURO"].shift(2).bfill().rename("EURUSD") / 100
    forecasts = qb.Forecasts(closes["EURO"].pct_change().to_frame("A"))
    study = qb.Study(models={"mine": forecasts}, tickers="A", currency="USD", fx=stale)
    assert "stale exchange rates" in failed(study.run(prices, workspace=None))


@pytest.mark.slow
def test_costs_by_the_contract_are_paid_on_each_leg_and_in_dollars_for_cents():
    rows = pd.DataFrame(
        {"ticker": "ZC=F", "contract": ["H", "H", "K", "K"], "close": 400.0}, days(4)
    )
    prices = qb.load_prices(rows, instruments={"ZC=F": {"margin": 1500}})
    weights = pd.DataFrame({"ZC=F": 1.0}, days(1))
    costs = qb.Costs(**FREE, per_share={"ZC=F": 3})
    book = qb.simulate(prices, weights, costs=costs, fill="same_close")
    assert book.trades["shares"].tolist() == pytest.approx([5, -5, 5])  # 5,000 bushels at $4
    assert book.trades["cost"].tolist() == pytest.approx([15] * 3)
    assert book.margin["margin"].iloc[-1] == pytest.approx(7500 / 99_955)
    doubled = qb.simulate(prices, weights, costs=costs.scaled(2), fill="same_close")
    assert doubled.total_cost == pytest.approx(90)
    with pytest.raises(StudyError, match="multiplier of X"):
        qb.simulate(
            qb.load_prices(rows.assign(ticker="X")),
            weights.set_axis(["X"], axis=1),
            costs=qb.Costs(per_share=3),
        )


def test_a_future_whose_prices_stop_is_no_delisting():
    closes = pd.DataFrame({"GC=F": [100.0] * 5 + [np.nan] * 55, "SI=F": 20.0}, days(60))
    prices = qb.Prices.from_bars(
        {name: closes[[name]].set_axis(["close"], axis=1).dropna() for name in closes}
    )
    weights = pd.DataFrame({"GC=F": 3.0, "SI=F": 0.0}, days(1))
    book = qb.simulate(prices, weights, costs=qb.Costs(**FREE), write_off_loss=0.3)
    assert book.trades["write_off"].any()
    assert book.equity.iloc[-1] == pytest.approx(100_000)


@pytest.mark.slow
def test_a_saved_result_has_its_rolls_margin_and_currencies(tmp_path):
    prices = qb.load_prices(listed_contracts(), instruments=EURO_OIL)
    result = qb.Study(models=["carry"], currency="USD", fx={"EURUSD": 1.1}).run(prices)
    result.save(tmp_path / "out")
    saved = qb.load_result(tmp_path / "out")
    for name in ("instruments", "rolls", "margin", "currency_pnl"):
        assert len(result.table(name)) > 0
        pd.testing.assert_frame_equal(saved.table(name), result.table(name), check_dtype=False)


@pytest.mark.slow
def test_orders_name_whole_contracts_and_roll_them_and_the_account_follows(monkeypatch, tmp_path):
    contracts = listed_contracts()
    closes = contracts.set_index(["date", "contract"])["close"]
    study = as_formula(
        lambda prices: prices.close * 0 + 1,
        positions={"instrument_risk": "none"},
        currency="USD",
        fx={"EURUSD": 1.25},
        cash=800_000,
        fill="next_close",
    )

    def night(day, **account):
        monkeypatch.setattr(clock, "now", lambda: pd.Timestamp(f"{day} 23:00", tz="UTC"))
        prices = qb.load_prices(contracts[contracts["date"] <= day], instruments=EURO_OIL)
        return study.update(prices, out=tmp_path / "out", **account)

    def sheet():
        return pd.read_csv(tmp_path / "out" / "orders.csv")[["contract", "side", "quantity"]]

    night("2023-05-11", capital=800_000, holdings={})
    n_contracts = int(800_000 / (closes["2023-05-11", "CLM23"] * 1250))
    assert sheet().to_numpy().tolist() == [["CLM23", "buy", n_contracts]]

    paid = closes["2023-05-12", "CLM23"]
    fills = [("2023-05-12", "CLM23", n_contracts, paid)]
    columns = ["date", "ticker", "shares", "price"]
    night("2023-05-12", fills=pd.DataFrame(fills, columns=columns))
    night("2023-05-15", band=0.3)  # The volume moves to July.
    rolled = [["CLM23", "sell", n_contracts], ["CLN23", "buy", n_contracts]]
    assert sheet().to_numpy().tolist() == rolled

    sold, bought = closes["2023-05-16"][["CLM23", "CLN23"]]
    fills += [
        ("2023-05-16", "CLM23", -n_contracts, sold),
        ("2023-05-16", "CLN3", n_contracts, bought),
    ]
    step = night("2023-05-17", fills=pd.DataFrame(fills, columns=columns), band=0.3)
    points = sold - paid + closes["2023-05-17", "CLN23"] - bought
    value = step.account.values["account"].iloc[-1]
    assert value == pytest.approx(800_000 + n_contracts * points * 1250, abs=0.005)
    assert sheet().empty


@pytest.mark.slow
def test_yahoo_gives_the_currency_and_the_rate_of_a_foreign_share(yahoo):
    index = sessions("2019-01-02", 60)
    yahoo.add("TCS.NS", random_bars(60).set_axis(index) * [30, 30, 30, 30, 100], currency="INR")
    rate = pd.DataFrame(1 / 70, sessions("2018-12-03", 90), ["open", "high", "low", "close"])
    yahoo.add("INRUSD=X", rate.assign(volume=0), kind="CURRENCY")
    yahoo.evening(index[-1])
    prices = qb.download("TCS.NS", start="2019-01-01")
    price = prices.quoted_close["TCS.NS"].iloc[-1] / 70

    study = as_formula(lambda prices: prices.close * 0 + 1, currency="USD")
    shares = study.update(prices).orders(100_000, {}, band=0).table["shares"].item()
    assert shares == pytest.approx(100_000 / price, rel=0.002)
    book = qb.simulate(prices, prices.close.head(1) * 0 + 1, currency="USD")
    assert book.positions.iat[-1, 0] == pytest.approx(7e6 / prices.close.iat[0, 0], rel=0.002)


@pytest.mark.slow
def test_trend_and_carry_on_real_futures_match_a_plain_book(shared):
    from benchmarks.futures import compare

    table = compare(shared / "known" / "futures", ["AUD", "COPPER", "US2"], "2000")
    assert table["largest error of a return"].max() < 1e-12
    np.testing.assert_allclose(table["reported"], table["plain"], atol=0.1)


def test_orders_say_where_the_capital_buys_no_contract():
    prices = qb.load_prices(walks(5, {"GC=F": 0.01, "ES=F": 0.01}))
    book = pd.DataFrame({"model": "m", "ticker": ["GC=F", "ES=F"], "weight": [0.5, -0.7]})
    orders = make_orders(book, prices, 10_000, {}, OrderRules())
    assert orders.table["shares"].tolist() == [0, -1]
    assert orders.too_small == ["GC=F"]


def test_a_foreign_benchmark_is_converted_or_refused():
    closes = walks(60, {"SAP.DE": 0.01, "SPY": 0.01, "EURUSD": 0.005})
    fx = closes.pop("EURUSD") / 100
    prices = qb.load_prices(closes)
    study = as_formula(
        lambda prices: prices.close * 0 + 1, tickers=["SAP.DE"], benchmark="SPY", fill="same_close"
    )
    with pytest.raises(DataError, match="in EUR, SPY in USD"):
        backtest_of(study, prices)
    with pytest.raises(DataError, match="SPY: prices are in USD"):
        backtest_of(study.replace(currency="EUR"), prices)
    equity = backtest_of(study.replace(currency="EUR", fx=fx), prices).benchmark.equity
    in_euros = closes["SPY"] / fx
    np.testing.assert_allclose(equity, 100_000 * in_euros / in_euros.iloc[0])


def test_futures_that_lose_to_the_default_costs_are_told_to_give_their_own():
    closes = walks(600, {"ZN=F": 0.0005})
    vendor = qb.Forecasts(np.sign(closes.pct_change().shift(-2)) * 0.01)
    study = qb.Study(models={"vendor": vendor}, vouch=["vendor"])

    def advice(study):
        return study.run(qb.load_prices(closes), workspace=None).evidence.advice["vendor"]

    assert "your real costs" in advice(study)
    assert "a slower book" in advice(study.replace(costs={"trade_bps": 6}))
