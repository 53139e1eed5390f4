import json

import pytest

from quantbag.errors import DataError
from quantbag.market import load_prices
from tests.market.files import returns


def test_every_export(shared):
    for name, expected in json.loads((shared / "exports/expected.json").read_text()).items():
        options = {"columns": "date,time,open,high,low,close,volume"} if "noheader" in name else {}
        prices = load_prices(shared / "exports" / name, **options)
        found = {}
        for ticker in prices.tickers:
            close = prices.quoted_close[ticker].dropna()
            found[ticker] = {
                "bars": len(close),
                "first": str(close.index[0].date()),
                "last": str(close.index[-1].date()),
                "first_close": close.iloc[0],
                "last_close": close.iloc[-1],
            }
        assert found == expected.get("tickers", {prices.tickers[0]: expected}), name


def test_the_universe_loads_with_its_crashes(shared):
    prices = load_prices(shared / "universe")
    change = prices.close.pct_change()
    assert len(prices.tickers) == 37
    assert change.loc["2000-09-29", "AAPL"] == pytest.approx(-0.52, abs=0.005)
    assert change.loc["2008-09-15", "AIG"] == pytest.approx(-0.61, abs=0.005)
    assert len(load_prices(prices.close).tickers) == 37


def test_three_vendors_agree_on_apple(shared):
    paths = list((shared / "actions").glob("*AAPL*"))
    assert len(paths) == 3
    for path in paths:
        change = returns(load_prices(path))
        assert change["2014-06-09"] == pytest.approx(0.01600, abs=1e-5)
        assert (1 + change["2014"]).prod() - 1 == pytest.approx(0.4062, abs=1e-4)


def test_our_adjustment_matches_the_vendors(shared):
    path = shared / "actions/quandl_wiki_AAPL.csv"
    ours = load_prices(path, columns="date,open,high,low,close,volume,dividend,split")
    assert returns(ours).tolist() == pytest.approx(returns(load_prices(path)).tolist(), abs=1e-6)


@pytest.mark.parametrize("name", ["4063-T-1d-bad-stock-split", "AET-L-1d-100x-error"])
def test_faults_are_repaired_as_yfinance_repairs_them(shared, name):
    faulty, fixed = (
        returns(load_prices(shared / f"faulty/{name}{end}.csv")) for end in ("", "-fixed")
    )
    assert faulty.tolist() == pytest.approx(fixed.tolist(), abs=1e-6)


def test_an_unlisted_split(shared):
    path = shared / "faulty/spliced_AMZN_unmarked_split.csv"
    with pytest.raises(DataError, match='splits="AMZN:2022-06-06:20"'):
        load_prices(path, ticker="AMZN")
    assert returns(load_prices(path, splits="2022-06-06:20"))["2022-06-06"] == pytest.approx(
        124.79 * 20 / 2447 - 1
    )
