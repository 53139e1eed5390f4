"""The studies in strategies/ and the code in the manual all run."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

import quantbag as qb
from quantbag.forecast.models.combine import COMBINATIONS
from quantbag.forecast.models.presets import PRESETS
from quantbag.market import Prices
from tests.synthetic import random_bars

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("strategies/*.toml")), ids=lambda path: path.stem)
def test_each_study_finds_no_edge_in_enough_made_up_prices_to_judge(path):
    study = qb.Study.from_file(path).replace(n_estimators=4, curve_estimators=4, folds=1)
    walk = {
        "freq": "h" if study.interval == "5m" else "B",  # A verdict needs 20 days.
        "start": "2011-06-01" if study.holdout else "2006-01-02",
    }
    study = study if study.holdout else study.replace(refit_every=350)
    tickers = study.tickers or [f"T{number}" for number in range(18)]
    bars = {
        ticker: random_bars(study.min_train + 700, seed, **walk)
        for seed, ticker in enumerate(tickers)
    }
    if study.factors:  # Its files of members, sectors and factors are the user's to find.
        factors = {
            name: random_bars(1600, seed, **walk)["close"].pct_change()
            for seed, name in enumerate("XY", 50)
        }
        groups = {ticker: "abc"[number % 3] for number, ticker in enumerate(tickers)}
        study = study.replace(universe=tickers[1:], groups=groups, factors=pd.DataFrame(factors))
    result = study.run(Prices.from_bars(bars), workspace=None)
    assert list(result.summary.index) == [*(model.name for model in study.models), "buy_and_hold"]
    assert result.summary["total_return"].notna().all()
    assert result.verdict == "no_edge"


# One that takes the path of some data is tested beside those data.
SCRIPTS = [
    path for path in sorted(ROOT.glob("strategies/*.py")) if "sys.argv" not in path.read_text()
]


@pytest.mark.slow
@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.stem)
def test_each_script_writes_its_report(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path), run_name="__main__")
    assert (tmp_path / "reports" / path.stem / "report.html").is_file()


def test_the_family_study_has_every_model_that_forecasts_returns():
    kinds = {model.kind for model in qb.Study.from_file(ROOT / "strategies" / "family.toml").models}
    assert kinds >= {name for name, preset in PRESETS.items() if preset.regressor} - {
        "survival"
    } | set(COMBINATIONS)


@pytest.mark.slow
def test_the_classic_experiment_falls_with_size_and_still_loses_to_the_mean(shared):
    study = qb.Study.from_file(ROOT / "strategies" / "classic_amzn.toml")
    curves = study.run(shared / "prices" / "AMZN.csv", workspace=None).curves.set_index(
        ["n_estimators", "model"]
    )
    ratio = (curves["test_mse"] / curves["baseline_mse"]).unstack()
    assert ratio.index.tolist() == list(range(10, 1001, 10))
    assert ratio.loc[1000, ["bagging", "forest"]].between(1.07, 1.14).all()
    assert (ratio.loc[10] > ratio.loc[1000]).all()
    assert ratio.loc[1000, "adaboost"] > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.stem
)
def test_the_manuals_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    assert len(names) > 2
    if page.parent.name == "guides":
        assert (tmp_path / f"{page.stem}.png").is_file()
        assert (names["step"].result if "step" in names else names["result"]).verdict == "no_edge"
    if page.stem == "cross-section":
        assert names["leaky"].challenges.query("not passed")["challenge"].tolist() == [
            "likely leak",
            "early accounts",
        ]
    plt.close("all")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "toml")], ids=lambda page: page.stem
)
def test_the_manuals_study_files_are_valid(page, tmp_path):
    for block in blocks(page, "toml"):
        (tmp_path / "example.toml").write_text(block)
        assert qb.Study.from_file(tmp_path / "example.toml").models


def test_the_reference_names_every_setting_and_model():
    reference = "".join(
        (ROOT / "docs" / name).read_text() for name in ("study-file.md", "models.md")
    )
    assert [
        name
        for name in [*qb.Study.model_fields, *PRESETS, *COMBINATIONS]
        if f"`{name}`" not in reference
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_between_pages_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.+)", linked.read_text(), re.MULTILINE)
            assert heading in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
            ], target


def test_the_readme_lists_every_page():
    listed = {
        ROOT / target for target in re.findall(r"\]\(([^)#]+)\)", (ROOT / "README.md").read_text())
    }
    assert set(PAGES) - listed == {ROOT / "README.md"}
