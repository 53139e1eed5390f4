"""The commands that download, through the real yfinance on a simulated exchange."""

import json

import pytest

from tests.fake_yahoo import sessions
from tests.synthetic import random_bars

DAYS = sessions("2020-01-02", 900)


@pytest.fixture
def market(yahoo):
    yahoo.add(
        "AAA",
        random_bars(len(DAYS)).set_axis(DAYS),
        splits={"2023-03-01": 4},
        dividends={"2022-05-02": 0.4},
    )
    yahoo.evening(DAYS[-1])
    return yahoo


@pytest.mark.slow
def test_a_ticker_is_run_from_yahoo_then_from_the_cache_with_no_request(
    quantbag, market, workspace
):
    equity = workspace / "reports" / "aaa" / "equity.csv"
    status, out, _ = quantbag("run", "--ticker", "AAA", "--estimators", 5, "--json")
    assert (status, json.loads(out)["provenance"]["data"]["last"]) == (0, str(DAYS[-1].date()))
    asked, first = len(market.requests), equity.read_text()
    equity.with_name("report.html").unlink()
    market.outage = "down"
    assert quantbag("run", "--ticker", "AAA", "--estimators", 5)[0] == 0
    assert len(market.requests) == asked > 0
    assert equity.read_text() == first
    assert "AAA" in equity.with_name("report.html").read_text()


def test_pull_tells_a_wrong_ticker_from_an_outage_and_keeps_the_others(quantbag, market):
    status, out, err = quantbag("pull", "NOPE", "AAA")
    assert (status, "NOPE" in err) == (2, True)
    assert out.startswith("AAA: 900 bars, 900 new, 2020-01-02 to")
    assert quantbag("pull", "AAA")[1].startswith("AAA: 900 bars, 0 new")
    market.outage = "down"
    assert quantbag("pull", "BBB")[0] == quantbag("run", "--ticker", "BBB")[0] == 75
