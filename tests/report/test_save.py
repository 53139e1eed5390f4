import html
import json
import os
import re
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from PIL import Image

import quantbag as qb
from quantbag import report
from quantbag.live.index import IndexEntry
from quantbag.report import rendering
from quantbag.report.page import Page
from quantbag.report.sections.verdict import comparison
from quantbag.report.study_file import as_toml
from tests.report.conftest import HOSTILE, STUDIES, result_of, run
from tests.synthetic import random_prices


def words_of(markup):
    return html.unescape(
        re.sub(
            r"<(style|script)\b.*?</\1>|<[^>]*>",
            " ",
            re.sub("<wbr>|</?time>", "", markup),
            flags=re.S,
        )
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize("name", STUDIES)
def test_every_kind_of_study_is_saved_whole(saved, name):
    folder, result = saved(name), result_of(name)
    markup = (folder / "report.html").read_text("utf-8")
    assert len(markup.encode()) < 3e6
    answers = [words_of(text) for text in re.findall('<p class="answer".*?>(.*)</p>', markup)]
    assert " ".join(result.evidence.sentence.split()).startswith(" ".join(answers[0].split()))
    assert [text for text in answers if "–" in text] == []
    assert "Survivorship" in markup
    assert not re.search(r"\b(nan|NaN|NaT|inf)\b", words_of(markup))
    counted_at = {"counted_at": result.counted_at.isoformat()}
    assert json.loads((folder / "summary.json").read_text()) == result.to_dict() | counted_at
    for chart in ("mse_vs_estimators", "equity"):
        assert len(Image.open(folder / "charts" / f"{chart}.png").getcolors(1 << 24)) > 50


@pytest.mark.parametrize("name", ["predictions", "curves", "weights", "equity", "trades"])
def test_a_saved_table_is_the_results_own(saved, name):
    table = pd.read_csv(saved("plain") / f"{name}.csv", float_precision="round_trip")
    if "time" in table:
        table["time"] = pd.to_datetime(table["time"], format="%Y-%m-%d")
    pd.testing.assert_frame_equal(
        table, getattr(result_of("plain"), name), check_dtype=False, check_exact=True
    )


def test_the_comparison_shows_the_summarys_figures():
    result = result_of("plain")
    table, figures = comparison(result), result.summary.loc["forest"]
    cells = dict(zip((column.key for column in table.columns), table.rows[1], strict=True))
    cells = {key: " ".join(cell[:2]).replace("−", "-").split() for key, cell in cells.items()}
    assert cells["model"] == ["forest"]
    assert cells["total_return"] == [f"{figures.total_return:+.1%}"]
    assert (
        cells["sharpe"]
        == f"{figures.sharpe:.2f} {figures.sharpe_low:.2f} to {figures.sharpe_high:.2f}".split()
    )


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        (
            "direction",
            ["Test Brier score against estimators", "Test error rate against", "Confusion matrix"],
        ),
        (
            "stressed",
            [
                "Choice of n_estimators",
                "under stress",
                "permutation p-value",
            ],
        ),
        ("ruined", ["Ruined on"]),
        ("three_bars", ["no folds"]),
        (
            "sectors",
            [
                "Nothing is fitted",
                "IC by group",
                "What the factors explain",
                "by factor",
                "its exposure to the factors",
            ],
        ),
        (
            "stops",
            [
                "Size of the universe",
                "Coverage of",
                "GONE",
                "How positions ended",
                ">Capacity",
                "stop_loss =",
            ],
        ),
    ],
)
def test_a_part_is_there_only_when_the_study_has_it(saved, name, parts):
    own, plain = ((saved(each) / "report.html").read_text("utf-8") for each in (name, "edge"))
    assert [part for part in parts if part in own and part not in plain] == parts


@pytest.mark.slow
def test_a_forecast_of_volatility_stands_beside_its_rivals_and_a_blend_names_its_members():
    blend = qb.Blend({"reversal": 0.7, "crossover": 0.3})
    for words, result in (
        ("against HAR", run(random_prices(200), models="linear", target="volatility", horizon=5)),
        (
            "70% of reversal",
            run(random_prices(300), models={"reversal": {}, "crossover": {}, "both": blend}),
        ),
    ):
        assert words in rendering.report_html(Page(result))


def test_a_notebook_shows_survivorship_and_marks_the_best():
    result = result_of("stops")
    assert result.survivorship[0] in words_of(result._repr_html_())
    assert f"{result_of('plain').evidence.best} <b>(best)" in result_of("plain")._repr_html_()


def test_names_stay_text_in_the_files_and_in_a_notebook(saved):
    assert HOSTILE[0] not in (saved("hostile") / "report.html").read_text("utf-8")
    shown = result_of("hostile")._repr_html_()
    assert "<script" not in shown
    assert all(
        name in words_of(shown) for name in [*HOSTILE, result_of("hostile").evidence.sentence]
    )
    table = pd.read_csv(saved("hostile") / "weights.csv")
    assert (
        set(table["ticker"])
        == set(table["model"])
        == {"'" * name.startswith("=") + name for name in HOSTILE}
    )


@pytest.mark.slow
def test_a_forward_record_is_shown_and_a_later_run_keeps_its_signals(saved, tmp_path):
    folder = shutil.copytree(saved("forward"), tmp_path / "out")
    summary, words = (
        json.loads((folder / "summary.json").read_text()),
        words_of((folder / "report.html").read_text()),
    )
    assert summary["sentence"].split("; ")[0] in words
    assert all(
        part in words
        for part in [*summary["forward"]["missed"], *summary["forward"]["late"], "+43.21%"]
    )
    signals = (folder / "signals.csv").read_text()
    assert signals.startswith("time,ticker,model,forecast,weight,published_at")
    assert "forward_pnl.png" in os.listdir(folder / "charts")
    result_of("three_bars").save(folder)
    assert (folder / "signals.csv").read_text() == signals
    assert "forward_pnl.png" not in os.listdir(folder / "charts")


def test_a_users_own_equity_file_is_never_replaced(tmp_path):
    (tmp_path / "equity.csv").write_text("mine")
    with pytest.raises(qb.QuantbagError, match=r"equity\.csv"):
        result_of("three_bars").save(tmp_path)
    assert os.listdir(tmp_path) == ["equity.csv"]


@pytest.mark.slow
def test_500_tickers_fit_on_a_page():
    result = run(random_prices(104, 500), models="linear", pooled=True, lags=1)
    markup = rendering.report_html(Page(result))
    assert len(markup) < 700_000
    assert set(result.prices.tickers) <= set(re.findall(r"\w+", words_of(markup)))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {
            "name": 'a "b" \\ 日',
            "holdout": 0.3,
            "features": ["rsi", {"kind": "lag", "windows": [9]}],
        },
        {
            "models": {"a b": {"kind": "adaboost", "max_depth": [2, 3], "loss": "square"}},
            "costs": {"impact": 1e-5},
        },
    ],
)
def test_the_study_on_the_page_is_a_study_file(tmp_path, settings):
    study = qb.Study(**settings).model_dump(mode="json")
    (tmp_path / "again.toml").write_text(as_toml(study), "utf-8")
    assert qb.Study.from_file(tmp_path / "again.toml").model_dump(mode="json") == study


def test_the_index_lists_studies_and_can_share_a_folder_with_a_report(saved, tmp_path):
    folder = shutil.copytree(saved("three_bars"), tmp_path / "reports")
    good = IndexEntry(
        "good",
        qb.Verdict.no_edge,
        "2020-01-31",
        "ok",
        pd.Timestamp("2020-02-01 06:00Z"),
        "a%20b/r.html",
    )
    bad = replace(
        good, name=HOSTILE[0], verdict=None, last_bar=None, status="No <b>prices</b>", link=None
    )
    report.save_index(folder / "index.html", [good])
    report.save_index(folder / "index.html", [good, bad])
    markup = (folder / "index.html").read_text("utf-8")
    assert re.findall(r'<a href="(.*?)"', markup) == ["./a%20b/r.html"]
    assert all(
        part in words_of(markup)
        for part in ("No edge", "2020-01-31", "2020-02-01 06:00", bad.name, bad.status)
    )
    assert (folder / "charts" / "equity.png").exists()
