import inspect
import warnings

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import quantbag as qb
from quantbag.report import charts, drawing, figures, model_plots, pnl_plots, shapes, svg
from quantbag.report.palette import GREY, pens
from tests.report.conftest import HOSTILE, forward_of, result_of

CHARTS = {
    name: chart
    for name, chart in vars(charts).items()
    if getattr(chart, "__module__", "") == charts.__name__
}
NEEDS = {"error_vs_estimators": "direction", "confusion_matrix": "direction", "capacity": "stops"}
NEEDS |= {
    name: "sectors"
    for name in CHARTS
    if name.startswith(("ic", "quantile_", "autocorrelation", "factor_"))
}


def axes():
    return FigureCanvasAgg(Figure(dpi=30)).figure.add_subplot()


def lines_of(ax):
    return {line.get_label(): line for line in ax.lines}


@pytest.mark.slow
@pytest.mark.parametrize("name", CHARTS)
def test_every_chart_draws_on_the_axes_that_it_is_given(name):
    result, ax = result_of(NEEDS.get(name, "stressed")), axes()
    more = (
        {"forward": forward_of(result)}
        if "forward" in inspect.signature(CHARTS[name]).parameters
        else {}
    )
    more |= {"feature": "lag_1"} if name == "partial_dependence" else {}
    assert CHARTS[name](result, ax, **more) is ax
    assert ax.lines or ax.images
    assert ax.get_title("left")
    assert ax.get_ylabel() or name == "tree"


def test_without_axes_a_chart_opens_a_figure_that_a_notebook_shows():
    ax = charts.equity(result_of("plain"))
    assert ax.figure is pyplot.gcf()
    pyplot.close(ax.figure)


def test_the_mse_chart_shows_each_model_against_the_mean():
    result = result_of("plain")
    ax = charts.mse_vs_estimators(result, axes())
    lines = lines_of(ax)
    assert list(lines) == ["bagging", "forest", "adaboost", "training mean"]
    assert set(lines["training mean"].get_ydata()) == {1}
    assert list(lines["forest"].get_xdata()) == list(range(1, 21))
    last = result.curves.query("model == 'forest' and n_estimators == 20")
    ratio = (last["test_mse"] @ last["test_rows"]) / (last["baseline_mse"] @ last["test_rows"])
    assert lines["forest"].get_ydata()[-1] == pytest.approx(ratio)
    assert len(ax.collections) == 3


def test_a_model_with_one_size_is_a_level_line_and_a_combination_has_none():
    lines = lines_of(charts.mse_vs_estimators(result_of("direction"), axes()))
    assert list(lines["linear"].get_xdata()) == pytest.approx([1, 20])
    assert "vote" not in lines


def test_a_model_left_off_the_scale_is_named():
    plot = model_plots.error_by_size(result_of("crowded"))
    assert "deep" not in [series.label for series in plot.series]
    assert "deep" in plot.reading
    assert "off the scale" in plot.y.label


def test_a_model_keeps_one_pen_and_shares_it_with_no_other():
    result = result_of("crowded")
    assert len(set(pens(result).values())) == 21
    drawn = [
        chart(result, axes())
        for chart in (charts.equity, charts.mse_vs_estimators, charts.sharpe_vs_cost)
    ]
    assert len({lines_of(ax)["adaboost"].get_color() for ax in drawn}) == 1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Glyph")
def test_names_stay_text():
    result = result_of("hostile")
    for chart in (charts.importances, charts.tree, charts.pnl_by_ticker, charts.equity):
        (
            ax := chart(result, axes())
        ).figure.canvas.draw()  # Read as mathematics, $x^{$ would raise.
    assert [text.get_text() for text in ax.get_legend().get_texts()][1:4] == HOSTILE[1:4]


def test_saved_charts_neither_read_nor_change_the_users_settings():
    plots = {"a": [pnl_plots.equity(result_of("hostile"))]}
    usual = drawing.pictures(plots)["a"]
    with (
        mpl.rc_context({"text.usetex": True, "figure.facecolor": "black"}),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("error")
        before = dict.copy(mpl.rcParams), list(warnings.filters)
        assert drawing.pictures(plots)["a"] == usual
        assert (dict.copy(mpl.rcParams), warnings.filters) == before


def test_used_axes_keep_nothing_of_the_chart_before():
    result = result_of("stressed")
    last = [pnl_plots.drawdown(result)]
    before = (
        [model_plots.error_by_size(result), pnl_plots.stress(result_of("plain"))],
        [pnl_plots.stress(result)],
    )
    after_others = drawing.pictures({"a": before[0], "b": before[1], "c": last})["c"]
    assert after_others == drawing.pictures({"c": last})["c"]


@pytest.mark.parametrize(
    ("chart", "options", "message"),
    [
        (charts.exposure, {"model": "forrest"}, "Did you mean 'forest'"),
        (charts.importances, {"method": "gain"}, "permutation"),
        (charts.mse_vs_estimators, {"rows": "tests"}, "'test'"),
        (charts.disagreement, {"ticker": "XYZ"}, "unknown ticker 'XYZ'"),
        (charts.tuning, {"parameter": "max_samples"}, "No tuning for"),
    ],
)
def test_a_wrong_option_gets_a_message(chart, options, message):
    with pytest.raises(qb.QuantbagError, match=message):
        chart(result_of("plain"), axes(), **options)


def test_a_million_bars_keep_their_ends_and_their_spikes():
    values = pd.Series(
        np.sin(np.arange(1_000_000) / 1e4), pd.date_range("2020", periods=1_000_000, freq="min")
    )
    values.iloc[[123_457, 765_431]] = 9, -9
    line = shapes.line("", GREY, values).thinned()
    assert len(line.y) <= shapes.POINTS + 2
    assert (line.y.min(), line.y.max(), line.y[0], line.y[-1]) == (
        -9,
        9,
        values.iloc[0],
        values.iloc[-1],
    )
    assert (np.diff(line.x) > 0).all()


def test_a_path_on_the_page_is_to_scale_and_breaks_at_a_gap():
    series = shapes.Series("", GREY, np.arange(5.0), np.array([1, 10, np.nan, 100, 10]))
    plot = shapes.Plot(
        "", "", [series], shapes.Axis(limits=(0, 4)), shapes.Axis(log=True, limits=(1, 100))
    )
    assert svg.path(plot, series) == "M0 1000l500-500M1500 0l500 500"


@given(
    st.floats(-4000, 4000),
    st.floats(0, 4000),
    st.sampled_from(["number", "percent"]),
    st.booleans(),
)
def test_any_range_gets_a_few_distinct_ticks_within_it(low, span, kind, log):
    values = pd.Series([low, low + span])
    y = shapes.plot(
        "",
        "",
        [shapes.line("", GREY, values)],
        shapes.Axis(),
        shapes.Axis("", kind, log and low > 1e-9),
    ).y
    assert 2 <= len(set(y.ticks.values())) == len(y.ticks) <= 9
    assert np.all(abs(y.place([*y.ticks, *values]) - 0.5) < 0.501)


def test_any_span_of_time_gets_a_few_ticks():
    for seconds in np.geomspace(2, 150 * 365 * 86_400, 150):
        times = pd.Timestamp("1990-03-07 09:31") + pd.to_timedelta([0, seconds], unit="s")
        series = [shapes.line("", GREY, pd.Series(1.0, times))]
        with warnings.catch_warnings(action="error"):
            assert 1 <= len(shapes.plot("", "", series, shapes.TIME, shapes.Axis()).x.ticks) <= 8, (
                times
            )


def test_figures_as_text():
    assert [figures.GAIN(x) for x in (0.1234, -0.5, -1e-9, np.nan, np.inf)] == [
        "+12.3%",
        "−50.0%",
        "0.0%",
        "–",
        "–",
    ]
    assert [figures.p_value(p) for p in (0.05, 0.0501, 1e-9, 0.5, np.nan)] == [
        "0.050",
        "0.051",
        "<0.001",
        "0.50",
        "–",
    ]
