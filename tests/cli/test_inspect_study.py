"""``quantbag inspect`` shows how a study's outside data were read."""

import json

import pandas as pd
import pytest

from tests.synthetic import random_prices

STUDY = """
prices = "prices.csv"
universe = "changes.csv"
groups = { T0 = "oil", T1 = "banks" }
features = [{ table = "eps.csv", lag = "45D" }]
costs = { risk_free = { table = "bills.csv", percent = true } }
"""


@pytest.fixture
def study(tmp_path):
    prices = random_prices(200, 2, start="2021-01-01")
    prices.close.to_csv(tmp_path / "prices.csv")
    pd.Series(0.2, prices.index, name="DTB3").to_csv(tmp_path / "bills.csv")
    (tmp_path / "changes.csv").write_text("date,added,removed\n2021-06-19,T0,T1\n")
    (tmp_path / "eps.csv").write_text(
        "ticker,cik,quarter,eps\nT0,7,2021-01-01,1.5\nT0,7,2021-04-01,2\nXX,8,2021-01-01,3\n"
    )
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


def test_each_input_is_shown_with_a_row_and_the_first_decision_that_sees_it(quantbag, study):
    status, out, _ = quantbag("inspect", study, "--json")
    table, rate, groups, universe = json.loads(out)["inputs"]
    assert status == 0
    assert table["period"] == "a quarter a row"
    assert table["sample_row"] == "line 2: ticker=T0, cik=7, quarter=2021-01-01, eps=1.5"
    assert table["read_as"] == "dated 2021-01-01, for the period to 2021-03-31; eps 1.5"
    assert (table["first_decision"], table["not_features"]) == ("2021-05-17", ["cik"])
    assert (rate["units"], rate["mean_rate"]) == ("percent a year", "0.20% a year")
    assert groups["groups"] == "group: banks, oil"
    assert (universe["layout"], universe["first_decision"]) == ("a list of changes", "2021-06-21")


def test_one_refusal_does_not_hide_the_other_inputs(quantbag, study):
    study.write_text(STUDY.replace(", percent = true", ""))
    status, out, errors = quantbag("inspect", study)
    assert status == 2
    assert "a list of changes" in out
    assert "percent or fractions" in errors
