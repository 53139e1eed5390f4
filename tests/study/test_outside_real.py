"""Real outside data, against published figures and plain arithmetic."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import quantbag as qb

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "percent"), [("dp", 0.012), ("ep", -0.743), ("bm", -3.440), ("tbl", 0.189)]
)
def test_goyal_and_welchs_predictors_equal_a_plain_expanding_regression(name, percent, shared):
    data = pd.read_excel(shared / "outside" / "goyal_welch_2021.xlsx", engine="calamine").set_index(
        "yyyymm"
    )
    data = data.assign(
        dp=np.log(data["d12"] / data["sp500"]), ep=np.log(data["e12"] / data["sp500"])
    ).loc[192612:200512]
    x, y = data[name].to_numpy(), (data["crsp_spvw"] - data["rfree"]).to_numpy()
    first = data.index.get_loc(196412)
    plain = [np.polyval(np.polyfit(x[:t], y[1 : t + 1], 1), x[t]) for t in range(first, len(x))]

    # The workbook is read as it is; both it and the bars stamp a month by its first day.
    workbook = qb.Table(
        shared / "outside" / "goyal_welch_2021.xlsx", lag=0, columns=name, read={"sheet": "Monthly"}
    )
    table = workbook if name in ("bm", "tbl") else qb.Table(data[name], lag=0)
    bars = pd.Series(
        np.cumprod(1 + y), pd.to_datetime(data.index.astype(str), format="%Y%m"), name="premium"
    )
    settings = {
        "lags": 0,
        "min_train": first,
        "refit_every": 1,
        "fill": "same_close",
        "folds": 0,
        "jobs": 1,
    }
    result = qb.Study(models=["linear"], features=[table], **settings).run(bars, workspace=None)
    np.testing.assert_allclose(result.predictions["forecast"], plain, atol=1e-6)
    assert 100 * result.summary.loc["linear", "r2_oos"] == pytest.approx(percent, abs=0.0005)


def test_the_goyal_welch_example_runs(shared, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        sys, "argv", ["", str(shared / "outside" / "goyal_welch_2021.xlsx"), "1965"]
    )
    runpy.run_path(
        str(Path(__file__).parents[2] / "strategies" / "goyal_welch.py"), run_name="__main__"
    )
    assert {"dp", "bagging", "forest"} <= set(capsys.readouterr().out.split())


def test_the_sp500s_spells_confine_a_study_of_real_stocks(shared):
    spells = pd.read_csv(shared / "wide" / "sp500_membership.csv")
    some = [
        "A",
        "AAL",
        "AAP",
        "AAPL",
        "ABMD",
        "ADT",
        "AKAM",
        "ALGN",
        "AMD",
        "AN",
        "ANET",
        "ANF",
        "ATI",
        "AYI",
        "AAON",
    ]
    prices = qb.load_prices(
        pd.read_parquet(shared / "wide" / "us_stocks_a.parquet").loc[
            lambda t: t["Ticker"].isin(some)
        ]
    )
    outside = {
        "universe": shared / "wide" / "sp500_membership.csv",
        "groups": shared / "wide" / "sp500_sectors.csv",
    }
    features = [{"kind": "return", "windows": [252], "group": "rank"}]
    study = qb.Study(
        models=["linear"], features=features, refit_every=1000, folds=0, horizon=5, **outside
    )
    result = study.run(prices, workspace=None)

    member = pd.DataFrame(False, prices.index, prices.tickers)
    for ticker, start, end in (
        spells[spells["ticker"].isin(prices.tickers)].fillna("2100").itertuples(index=False)
    ):
        member.loc[start:end, ticker] = True
    held = result.books["linear"].weights.ffill().fillna(0).stack()
    forecasts = result.predictions.set_index(["time", "ticker"]).index
    for cells in (forecasts, result.features.index, held[held != 0].index):
        assert len(cells) > 10_000
        assert member.stack()[cells].all()
    assert {(pd.Timestamp("2015-03-23"), "AAL"), (pd.Timestamp("2017-03-20"), "AMD")} <= set(
        forecasts
    )
    assert "members have no prices" in result.survivorship[0]
    assert "have no group" in result.survivorship[-1]
