"""Files that the first release misread or refused, with their right values, and real histories with
known faults.
"""

import pandas as pd
import pytest

import quantbag as qb
from quantbag.errors import DataError
from quantbag.market import download, load_prices
from tests.market.files import dates, returns, yahoo_reply


def total(prices):
    return (prices.close.ffill().iloc[-1] / prices.close.bfill().iloc[0] - 1).tolist()


@pytest.mark.parametrize(
    ("name", "options", "n_bars", "expected"),
    [
        ("crsp_daily_cfacpr.csv", {}, 60, [0.0462]),
        (
            "crsp_daily_cfacpr.csv",
            {"columns": "permno,date,skip,prc,vol,skip,cfacpr"},
            60,
            [0.0462],
        ),
        ("crsp_monthly_split.csv", {}, 24, [0.1567]),
        ("crsp_permno_negative.csv", {}, 60, [0.0462, 0.0462]),
        ("tushare_adj_factor.csv", {}, 60, [0.0462]),
        (
            "tushare_adj_factor.csv",
            {"columns": "ticker,date,close,pre_close,vol,skip"},
            60,
            [0.0462],
        ),
        ("gbk_previous_close.csv", {"encoding": "gbk"}, 60, [0.0462]),
        ("sub_penny.csv", {}, 12, [0]),
        ("strict.xlsx", {}, 60, [83.80 / 80.10 - 1]),
        ("monthly_with_today_row.csv", {}, 15, [0.1555]),
    ],
)
def test_total_returns(shared, name, options, n_bars, expected):
    prices = load_prices(shared / "cases" / name, **options)
    assert (len(prices), total(prices)) == (n_bars, pytest.approx(expected, abs=5e-5))
    if name == "crsp_daily_cfacpr.csv" and not options:
        assert prices.open["11111"].iloc[0] == 100.02


@pytest.mark.parametrize(
    ("name", "options", "date", "expected"),
    [
        ("fund_gains_column.csv", {}, "2023-12-15", -0.0001),
        ("fund_gains_counted_twice.csv", {}, "2023-12-15", -0.0001),
        ("spin_off.csv", {"spin_offs": "2023-02-14:0.45"}, "2023-02-14", -0.0101),
    ],
)
def test_one_days_return(shared, name, options, date, expected):
    assert returns(load_prices(shared / "cases" / name, **options))[date] == pytest.approx(
        expected, abs=5e-5
    )


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("cases/gbk_previous_close.csv", "Any encoding"),
        ("cases/div_is_a_yield.csv", "a yield"),
        ("cases/spin_off.csv", "no round split, and looks like a spin-off"),
        ("cases/workbook_named.csv", "is a workbook"),
        ("outside/french_5_factors_daily.csv", 'returns="percent"'),
    ],
)
def test_refusals(shared, name, cause):
    with pytest.raises(DataError, match=cause):
        load_prices(shared / name)


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_evening_stamps(shared, zone):
    prices = load_prices(shared / "cases/evening_stamps", timezone=zone)
    assert (len(prices), prices.close["FUND"].count(), dates(prices)[0]) == (
        1100,
        1100,
        "2018-01-01",
    )
    change = prices.close.pct_change()
    assert (
        abs(change["FUND"].shift().corr(change["SHARE"]))
        < 0.1
        < change["FUND"].corr(change["SHARE"])
    )
    prices = load_prices(shared / "cases/local_stamps_dst.csv", timezone=zone)
    assert (len(prices), prices.close.loc["2021-03-15"].item()) == (30, 1.18446)


def test_monthly_bars_of_two_exchanges(shared):
    prices = load_prices(shared / "cases/monthly_two_exchanges.csv")
    costs = qb.Costs(trade_bps=0, spread_bps=0, max_participation=None)
    book = qb.simulate(
        prices, prices.close[:1] * 0 + 0.5, costs=costs, fill="same_close", cash=100_000
    )
    assert (len(prices), book.equity.iloc[-1]) == (96, pytest.approx(257_355, abs=1))


def test_frenchs_factors(shared):
    prices = load_prices(shared / "outside/french_5_factors_daily.csv", returns="percent")
    assert prices.tickers == ["Mkt-RF", "SMB", "HML", "RMW", "CMA", "RF"]
    assert returns(prices)["1987-10-19"] == pytest.approx(-0.1744)


@pytest.mark.slow
@pytest.mark.parametrize("route", ["file", "download"])
def test_yahoos_faulty_histories(shared, yahoo, route):
    def load(path, ticker):
        if route == "file":
            return load_prices(path)
        yahoo.replay(ticker, yahoo_reply(table := read(path)))
        yahoo.evening(table.index[-1] + pd.Timedelta(days=1))
        return download(ticker)

    def read(path):
        table = pd.read_csv(path, index_col=0)
        return table.set_axis(pd.to_datetime(table.index.str[:10])).sort_index()

    outcomes = {"right": [], "wrong": [], "refused": []}
    for n, twin in enumerate(sorted((shared / "faulty").glob("*-fixed.csv"))):
        right = read(twin)["Adj Close"].dropna()
        try:
            (found,) = total(load(twin.with_name(twin.name.replace("-fixed", "")), f"F{n}"))
            outcome = (
                "right"
                if (1 + found) * right.iloc[0] / right.iloc[-1] == pytest.approx(1, abs=0.01)
                else "wrong"
            )
        except DataError:
            outcome = "refused"
        outcomes[outcome].append(twin.name.split("-1d")[0])
    assert outcomes["wrong"] == [], outcomes
    assert len(outcomes["right"]) >= 13, outcomes
    for n, path in enumerate((shared / "faulty").glob("*no-bad-divs.csv")):
        expected = read(path)["Adj Close"].dropna().pct_change()[1:]
        assert returns(load(path, f"S{n}")).tolist() == pytest.approx(expected.tolist(), abs=1e-12)
