"""Opening a result: its features, models and periods, and its saved folder."""

import json
import shutil
from inspect import getmembers, isfunction
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import quantbag as qb
from quantbag.report import charts
from quantbag.study.result.tables import TABLES, TableKind
from tests.report.conftest import result_of
from tests.studies import small_study
from tests.synthetic import random_prices

PRICES = random_prices(230, 3, ragged=True)
BY_POSITION = make_pipeline(FunctionTransformer(lambda X: X[:, :3]), Ridge())
MODELS = {
    "forest": {"max_depth": [1, 4]},
    "adaboost": {},
    "ridge": Ridge(1e-4),
    "first": BY_POSITION,
}
V1 = Path(__file__).parents[1] / "fixtures" / "workspace-v1" / "reports" / "small"
V2 = Path(__file__).parents[1] / "fixtures" / "result-v2"


def patchy(prices):
    return prices.close.pct_change().where(prices.close.pct_change() > -0.01)


@pytest.fixture(scope="module", params=[False, True], ids=["each", "pooled"])
def cached(request, tmp_path_factory):
    study, root = (
        small_study(models=MODELS, features=[patchy], pooled=request.param, folds=0),
        tmp_path_factory.mktemp("w"),
    )
    study.run(PRICES, workspace=root)
    return study.run(PRICES, workspace=root)


@pytest.mark.slow
@settings(max_examples=12)
@given(share=st.floats(0, 0.999))
def test_the_opened_model_gives_the_recorded_forecast_and_explain_sums_to_it(cached, share):
    row = cached.predictions.iloc[int(share * len(cached.predictions))]
    estimator = cached.model(row["model"], row["ticker"], at=row["time"])
    forecast = estimator.predict(cached.features.loc[[(row["time"], row["ticker"])]])[0]
    assert forecast == pytest.approx(row["forecast"], rel=1e-9)
    parts = cached.explain(row["model"], row["ticker"], at=row["time"])
    assert list(parts.index) == [*cached.features, "baseline"]
    assert parts.sum() == pytest.approx(row["forecast"], rel=1e-9)


def test_a_linear_models_explanation_and_partial_dependence_are_its_coefficients():
    result = small_study(models=["linear"], folds=0).run(random_prices(200), workspace=None)
    linear, x = result.model("linear"), result.features.iloc[-1]
    train = result.features.loc[: result.prices.index[178]]
    np.testing.assert_allclose(
        result.explain("linear").drop("baseline"), linear.coef_ * (x - train.mean())
    )
    curve = result.partial_dependence("linear", "lag_2")
    np.testing.assert_allclose(np.diff(curve) / np.diff(curve.index), linear.coef_[1])
    assert len(charts.partial_dependence(result, feature="lag_2").lines[0].get_xdata()) == 20
    plt.close("all")


def test_what_cannot_be_opened_says_why():
    result = small_study(models=["forest", "reversal"], folds=0).run(PRICES, workspace=None)
    for call, words in [
        (lambda: result.model("forest"), "Name one"),
        (lambda: result.model("forrest"), "Did you mean"),
        (lambda: result.model("reversal", "T0"), "not fitted"),
        (
            lambda: result.explain("forest", "T0", at="2015-02-01"),
            "no forecast for T0 by 2015-02-01",
        ),
        (lambda: result.partial_dependence("forest", "lag1", "T0"), "lag_1"),
        (lambda: result.between("2030"), "no return from 2030"),
    ]:
        with pytest.raises(qb.QuantbagError, match=words):
            call()


def test_a_model_whose_features_have_changed_since_the_run_is_refused():
    lag = [1]
    result = small_study(models="linear", features=lambda p: p.close.pct_change(7 * lag[0])).run(
        random_prices(200)
    )
    lag[0] = 2
    with pytest.raises(qb.QuantbagError, match="changed since the run"):
        result.model("linear")


@pytest.mark.slow
def test_periods_compound_to_the_whole_and_results_are_compared_on_shared_dates():
    result = result_of("plain")
    early, late = result.between(end="2016-06-30"), result.between("2016-07-01")
    whole = (1 + early["total_return"]) * (1 + late["total_return"]) - 1
    np.testing.assert_allclose(whole, result.summary["total_return"])
    np.testing.assert_allclose(
        result.between()[["sharpe", "mse"]], result.summary[["sharpe", "mse"]]
    )
    short = result_of("direction")
    table = result.compare(short)
    assert table.loc[("study (2)", "forest"), "sharpe"] == short.summary.loc["forest", "sharpe"]
    end = short.prices.index[-1]
    assert table.loc[("study", "forest"), "cagr"] == result.between(end=end).loc["forest", "cagr"]


def drawn(result):
    """The data of every chart that needs no more than a result."""
    lines = {}
    for name, chart in getmembers(charts, isfunction):
        if chart.__module__ == charts.__name__ and name not in (
            "forward_pnl",
            "partial_dependence",
            "tuning",
        ):
            ax = chart(result, plt.Figure().subplots())
            lines[name] = (
                [line.get_xydata().tolist() for line in ax.lines],
                [text.get_text() for text in ax.texts],
            )
    return json.dumps(lines)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("name", ["hostile", "stressed", "intraday"])
def test_a_loaded_result_has_the_same_tables_verdict_and_charts(name, tmp_path):
    fresh = result_of(name)
    loaded = qb.load_result(fresh.save(tmp_path))
    assert loaded.to_dict() == fresh.to_dict()
    assert repr(loaded) == repr(fresh)
    for table in TABLES.keys() - {"tuning", "trees", "coverage", "unmatched", "rates"}:
        # Before pandas 3, missing text is None or NA according to the column's type.
        read, made = (each.table(table).fillna({"group": ""}) for each in (loaded, fresh))
        pd.testing.assert_frame_equal(read, made, check_exact=True, check_dtype=False)
    assert drawn(loaded) == drawn(fresh)


def test_a_folder_of_version_1_opens():
    loaded, facts = qb.load_result(V1), json.loads((V1 / "summary.json").read_text())
    assert (loaded.verdict, loaded.evidence.best, loaded.evidence.trials) == (
        "too_short",
        "forest",
        1,
    )
    assert loaded.summary.loc["forest", "sharpe"] == facts["models"]["forest"]["sharpe"]
    assert loaded.between().loc["forest", "total_return"] == pytest.approx(
        facts["models"]["forest"]["total_return"]
    )
    assert (len(loaded.predictions), loaded.predictions["time"].iloc[0]) == (
        15,
        pd.Timestamp("2015-03-31"),
    )
    assert (
        json.loads(drawn(loaded))["equity"][0][0][-1][1]
        == loaded.by_time("equity")["forest"].iloc[-1]
    )
    with pytest.raises(qb.QuantbagError, match="no prices or models"):
        loaded.model("forest")


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("summary.json", None, "holds no saved result"),
        ("summary.json", "{", "damaged"),
        ("summary.json", '{"format": 1}', "damaged"),
        ("summary.json", '{"format": 99}', "format 99"),
        ("equity.csv", "time,model\n", "has changed since"),
        ("equity.csv", None, "Cannot read"),
    ],
)
def test_a_damaged_folder_is_named(tmp_path, file, text, words):
    path = shutil.copytree(V1, tmp_path / "small") / file
    path.unlink() if text is None else path.write_text(text)
    with pytest.raises(qb.QuantbagError, match=words):
        qb.load_result(path.parent).table("equity")


def test_a_table_cut_short_is_refused_and_the_rest_still_open(tmp_path):
    folder = shutil.copytree(V2, tmp_path / "copy")
    lines = (folder / "equity.csv").read_text().splitlines(keepends=True)
    (folder / "equity.csv").write_text("".join(lines[: len(lines) // 2]))
    (folder / "details" / "costs.csv").unlink()
    loaded = qb.load_result(folder)
    with pytest.raises(qb.QuantbagError, match=r"equity\.csv has changed"):
        loaded.table("equity")
    with pytest.raises(qb.QuantbagError, match=r"Cannot read .*costs\.csv"):
        loaded.table("costs")
    assert len(loaded.trades) == len(qb.load_result(V2).trades) > 0
    shutil.rmtree(folder / "details")
    assert qb.load_result(folder).table("costs").empty


def test_an_edited_summary_is_refused(tmp_path):
    path = shutil.copytree(V1, tmp_path / "small") / "summary.json"
    path.write_text(path.read_text().replace('"too_short"', '"edge"'))
    with pytest.raises(qb.QuantbagError, match=r"summary\.json has changed"):
        qb.load_result(path.parent)


def test_a_loaded_result_never_reads_the_tables_of_a_later_save(tmp_path):
    folder = shutil.copytree(V1, tmp_path / "copy")
    loaded = qb.load_result(folder)
    shutil.copytree(V2, folder, dirs_exist_ok=True)
    with pytest.raises(qb.QuantbagError, match="load it again"):
        loaded.table("equity")


def test_a_table_is_computed_only_when_it_is_asked_for(monkeypatch):
    calls = []
    made = pd.DataFrame({"model": ["reversal"]})
    kind = TableKind("details/new.csv", ("model",), lambda run: calls.append(run) or iter([made]))
    monkeypatch.setitem(TABLES, "new", kind)
    result = small_study(models="reversal").run(PRICES, workspace=None)
    assert (len(result.summary), calls) == (2, [])
    assert result.table("new") is result.table("new")
    assert len(calls) == 1
    assert qb.load_result(V1).table("new").empty
