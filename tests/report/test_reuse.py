"""A save makes again only what has changed, and an explanation never costs it the report."""

import shutil
import subprocess
import sys
from hashlib import sha256

import pandas as pd
import pytest

import quantbag as qb
from quantbag.report import drawing, saving
from quantbag.study import views
from quantbag.study.result import inspection
from quantbag.study.views import explaining
from tests.report.conftest import result_of, run
from tests.synthetic import random_prices

pytestmark = pytest.mark.slow


@pytest.fixture
def made(monkeypatch):
    """The names of the pictures drawn, and "fit" for each refit."""
    names, refit = [], inspection.refit
    monkeypatch.setattr(
        drawing, "pictures", lambda charts: names.extend(charts) or dict.fromkeys(charts, b"png")
    )
    monkeypatch.setattr(inspection, "refit", lambda *given: names.append("fit") or refit(*given))
    return names


def test_the_page_needs_no_matplotlib():
    check = "import sys, quantbag.report; assert 'matplotlib' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_only_what_changed_is_made_again(made, tmp_path):
    prices, settings = random_prices(140), {"models": "forest"}
    run(prices, **settings).save(tmp_path)
    assert {"fit", "charts/equity.png", "charts/mse_vs_estimators.png"} <= set(made)
    made.clear()
    assert "Behind the latest forecast" in run(prices, **settings).save(tmp_path).read_text("utf-8")
    assert made == []
    (tmp_path / "charts" / "drawdown.png").unlink()
    run(prices, **settings).save(tmp_path)
    assert made == ["charts/drawdown.png"]
    run(prices, **settings, costs={"trade_bps": 1}).save(tmp_path)
    assert "charts/equity.png" in made
    assert not {"fit", "charts/mse_vs_estimators.png"} & set(made)


def test_a_renamed_feature_is_explained_under_its_new_name(made, tmp_path):
    for name in ("before", "after"):
        feature = {"function": lambda prices, name=name: {name: prices.close.pct_change(3)}}
        run(random_prices(110), models="linear", features=[feature]).save(tmp_path)
        assert name in (tmp_path / "details" / "explanations.csv").read_text()


def test_a_file_of_another_save_is_not_taken_for_this_ones(made, tmp_path):
    """As after a kill that left the stamps of the save before."""
    one, other = (run(random_prices(110, seed=seed), models="linear") for seed in (1, 2))
    one.save(tmp_path)
    stamps = (tmp_path / "details" / "stamps.json").read_bytes()
    wanted = (tmp_path / "details" / "explanations.csv").read_text()
    other.save(tmp_path)
    shutil.copy(tmp_path / "details" / "stamps.json", tmp_path / "theirs")
    (tmp_path / "details" / "stamps.json").write_bytes(stamps)
    manifest = tmp_path / ".quantbag-manifest.json"
    digests = (sha256(data).hexdigest() for data in ((tmp_path / "theirs").read_bytes(), stamps))
    manifest.write_text(manifest.read_text().replace(*digests))
    one.save(tmp_path)
    assert (tmp_path / "details" / "explanations.csv").read_text() == wanted


@pytest.mark.parametrize("name", ["plain", "hostile"])
def test_the_saved_explanations_sum_to_the_saved_forecasts(saved, name):
    shares, forecasts = (
        pd.read_csv(saved(name) / f"{file}.csv") for file in ("details/explanations", "predictions")
    )
    both = (
        shares.groupby(["time", "ticker", "model"], as_index=False)["contribution"]
        .sum()
        .merge(forecasts)
    )
    assert len(both) >= 3
    assert list(both["contribution"]) == pytest.approx(list(both["forecast"]), rel=1e-6)
    assert set(both["time"]) == {forecasts["time"].max()}


def test_a_feature_that_fails_the_second_time_loses_only_the_explanations(made, tmp_path):
    broken = []

    def feature(prices):
        return prices.close.pct_change(3) * (1 / (not broken))

    result = run(random_prices(120), models="linear", features=feature)
    broken.append(True)
    assert "Behind the latest" not in result.save(tmp_path).read_text("utf-8")
    assert "fit" in made


def test_a_large_study_and_an_unknown_estimator_are_not_fitted_again(monkeypatch):
    assert views.explained_model(run(random_prices(120), models=["neighbours", "reversal"])) is None
    monkeypatch.setattr(explaining, "MOST_WORK", 700 * 4 * 5 * 20 - 1)
    assert views.explanations(result_of("plain")).empty


def test_a_repeat_keeps_the_report_and_any_change_makes_it_again(made, tmp_path, monkeypatch):
    pages = []
    monkeypatch.setattr(saving, "report_html", lambda page: pages.append(page) or "<html>")
    prices = random_prices(130, 4)
    factors = prices.close.pct_change().iloc[1:, :1]
    folder = tmp_path / "out"

    def is_made_again(file_type="csv", groups="aabb", **settings):
        named = dict(zip(prices.tickers, groups, strict=True))
        (tmp_path / "groups.csv").write_text(
            "ticker,group\n" + "".join(f"{ticker},{group}\n" for ticker, group in named.items())
        )
        study = qb.Study(models="reversal", groups=tmp_path / "groups.csv", **settings)
        result = study.run(prices, workspace=tmp_path)
        pages.clear()
        result.save(folder, file_type)
        loaded = qb.load_result(folder)
        assert loaded.run_id == result.run_id
        assert list(loaded.table("period_pnl")["group"]) == list(
            result.table("period_pnl")["group"]
        )
        return bool(pages)

    assert [is_made_again(), is_made_again()] == [True, False]
    (folder / "details" / "legs.csv").unlink()
    assert [is_made_again(), is_made_again()] == [True, False]
    assert is_made_again(groups="abab")
    assert is_made_again("parquet", groups="abab")
    assert is_made_again("parquet", groups="abab", factors=factors)
    (folder / "equity.csv").write_text("edited")
    with pytest.raises(qb.QuantbagError, match=r"equity\.csv"):
        is_made_again("parquet", groups="abab", factors=factors)
