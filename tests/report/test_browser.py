"""The page in a real Chromium: its layout, charts and controls."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from quantbag.api import list_failure
from quantbag.study import views
from tests.report.conftest import HOSTILE, result_of
from tests.report.reading import (
    CELLS,
    agrees,
    as_number,
    assert_gives,
    each_width,
    figure_of,
    frame_of,
    reading,
    rows_of,
    summary,
    table,
)

pytestmark = pytest.mark.slow
FRAMES = '[...document.querySelectorAll(".frame")].filter(frame => frame.offsetParent)'
CLASHES = (
    f"() => {FRAMES}"
    + """.flatMap(frame => {
    const labels = [...frame.querySelectorAll(".x, .y span")]
        .map(label => [label, label.getBoundingClientRect()]);
    const meet = (a, b) =>
        a.left < b.right && b.left < a.right && a.top + 4 < b.bottom && b.top + 4 < a.bottom;
    return labels.filter(([label, box]) => box.left < 0 || box.right > innerWidth || labels.some(
        ([other, its]) => other !== label && other.className === label.className && meet(box, its)
    )).map(([label]) => label.textContent);
})"""
)
READ_EVERY_CHART = (
    f"() => {FRAMES}"
    + """.map(frame => {
    frame.dispatchEvent(new KeyboardEvent("keydown", {key: "End"}));
    const readout = frame.querySelector(".readout"), box = readout.getBoundingClientRect();
    const text = box.left >= 0 && box.right <= innerWidth ? readout.innerText : "";
    frame.dispatchEvent(new KeyboardEvent("keydown", {key: "Escape"}));
    return [frame.ariaLabel, text, frame.querySelector("svg").innerHTML];
})"""
)
BROKEN_WORDS = """() => [...document.querySelectorAll("tbody th, .legend li")].flatMap(cell => {
    const texts = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT);
    const range = new Range(), broken = [];
    while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/[a-z]+/g)) {
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) broken.push(word[0]);
    }
    return broken;
})"""


@pytest.mark.parametrize(
    "name",
    [
        *("three_bars", "stressed", "record", "stops", "futures"),
        *("hostile", "crowded", "intraday", "ruined"),
    ],
)
def test_every_chart_is_read_and_nothing_overflows_on_a_phone_a_desk_or_paper(opened, name):
    with opened(name) as page:
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        page.evaluate("dispatchEvent(new Event('unfolded'))")
        for width in each_width(page):
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.evaluate(CLASHES) == []
            charts = page.evaluate(READ_EVERY_CHART)
            assert len(charts) > 3
            assert [title for title, text, _ in charts if not re.search(r"\d", text)] == []
            assert [
                title
                for title, *shown in charts
                if re.search("NaN|Infinity|undefined", "".join(shown))
            ] == []
        assert page.evaluate(BROKEN_WORDS) == []
        page.set_viewport_size({"width": 703, "height": 900})
        page.emulate_media(media="print")
        assert page.evaluate("document.documentElement.scrollWidth") <= 703


@pytest.mark.parametrize("name", ["three_bars", "stops", "futures"])
def test_the_equity_and_the_holdings_equal_the_saved_tables(opened, saved, name):
    folder = saved(name)
    best = summary(folder)["best"]
    equity = table(folder, "equity")
    trades = table(folder, "trades", best)
    activity = table(folder, "details/activity", best)
    with opened(name) as page:
        frame = frame_of(page, "Net equity")
        for width, share in ((1440, 0.3), (390, 0.9)):
            page.set_viewport_size({"width": width, "height": 900})
            frame.hover(position={"x": share * frame.bounding_box()["width"], "y": 50})
            date, values = reading(frame)
            own = equity[equity["time"] == date].set_index("model")
            expected = {**own["equity"], "always long": own.loc[best, "always_long"]}
            assert values == {model: [f"{value:,.2f}"] for model, value in expected.items()}

            page.fill("[type=date]", date)
            last = (
                trades[trades["time"] <= date]
                .drop_duplicates("ticker", keep="last")
                .set_index("ticker")
            )
            last = last[(last["position"] != 0) | (last["time"] == date)]
            book = {
                ticker: cells
                for ticker, *cells in page.locator(".book tbody tr").evaluate_all(CELLS)
            }
            assert sorted(book) == sorted(last.index)
            for ticker, (_, _, shares, _, time, traded, price, _) in book.items():
                fill = last.loc[ticker]
                assert time == fill["time"]
                assert all(
                    map(agrees, (shares, traded, price), fill[["position", "shares", "price"]])
                )
            weights = [as_number(cells[0]) for cells in book.values()]
            long, short = activity.set_index("time").loc[date, ["long", "short"]]
            assert (sum(weights), sum(map(abs, weights))) == pytest.approx(
                (long - short, long + short), abs=3e-4
            )


@pytest.mark.parametrize("name", ["plain", "direction"])
def test_the_keys_read_the_raw_error_and_the_baselines(opened, saved, name):
    curves = table(saved(name), "curves").query("model == 'forest' and n_estimators == 3")
    mse, baseline = (
        np.average(curves[key], weights=curves["test_rows"]) for key in ("test_mse", "baseline_mse")
    )
    with opened(name) as page:
        frame = frame_of(page, "Test (MSE|Brier score) against")
        for key in ("Home", "ArrowRight", "ArrowRight"):
            frame.press(key)
        heading, values = reading(frame)
        assert heading == "Estimators: 3"
        assert list(map(agrees, values["forest"], (mse / baseline, mse, baseline))) == [True] * 3
        assert len(values["forest"][1].lstrip("0.")) >= 4


def test_time_charts_zoom_together_down_to_single_bars(opened, saved):
    activity = table(saved("plain"), "details/activity").query(
        f"model == '{result_of('plain').evidence.best}'"
    )
    with opened("plain") as page:
        frame, exposure = frame_of(page, "Net equity"), frame_of(page, "Exposure")
        assert "mean of" in exposure.locator("..").inner_text()
        box = frame.bounding_box()
        page.mouse.move(box["x"] + 0.4 * box["width"], box["y"] + 50)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] + 50)
        page.mouse.up()
        spans = page.locator(".zoomed .dates:visible").all_inner_texts()
        assert len(spans) >= 7
        assert len(set(spans)) == 1
        assert len(activity.set_index("time").loc[slice(*spans[0].split(" to "))]) == pytest.approx(
            60, abs=3
        )
        for _ in range(6):
            frame.press("+")
        assert "mean of" not in exposure.locator("..").inner_text()
        bars = activity.set_index("time").loc[
            slice(*page.inner_text(".first .dates").split(" to "))
        ]
        assert len(bars) == 3
        exposure.hover(position={"x": 1, "y": 50})
        for date, bar in bars.iterrows():
            heading, values = reading(exposure)
            assert heading == date
            assert agrees(values[f"{bar['model']}, net"][0], bar["long"] - bar["short"])
            exposure.press("ArrowRight")
        page.click(".first [data-act=all]")
        assert page.locator(".zoomed:visible").count() == 0


def test_a_finger_reads_picks_a_book_and_drags_to_zoom(opened):
    with opened("stops", 390, has_touch=True, is_mobile=True) as page:
        frame = frame_of(page, "Trades in")
        frame.tap(position={"x": 150, "y": 60})
        date, _ = reading(frame)
        assert date in page.inner_text(".summary")

        box = frame.bounding_box()
        screen = page.context.new_cdp_session(page)
        for step, x in enumerate(range(100, 220, 20)):
            finger = {"x": box["x"] + x, "y": box["y"] + 60 + step}
            kind = "touchMove" if step else "touchStart"
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [finger]})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        first, last = page.locator(".first.zoomed .dates").first.inner_text().split(" to ")
        assert first < date < last


def test_a_year_or_a_zoom_gives_that_spans_pnl_costs_and_trades(opened, saved):
    folder = saved("diagnoses")
    equity = table(folder, "equity", "edge").set_index("time")["equity"]
    cells = table(folder, "details/period_pnl", "edge")
    fills = table(folder, "trades", "edge")
    trips = table(folder, "details/round_trips", "edge").fillna({"exit_time": "9999"})

    def check(start, end):
        within = "@start < time <= @end"
        span = cells.query(within).eval("net = pnl - cost")
        net = equity[end] - equity[start]
        assert_gives(page.inner_text(".total"), start, end, net, len(fills.query(within)))
        for key in ("ticker", "group"):
            shown = rows_of(page.locator(f".by-{key}"))
            totals = span.groupby(key)[["net", "pnl", "cost", "fills"]].sum()
            assert sorted(shown) == list(totals.index)
            for name, row in totals.iterrows():
                # A span's sum is right to a cent before it is rounded.
                assert list(map(as_number, shown[name])) == pytest.approx(list(row), abs=0.52)
        commission = rows_of(page.locator(".by-cost"))["commission"][0]
        assert agrees(commission, -fills.query(within)["cost"].sum())
        listed = page.locator("#trips tbody tr").evaluate_all(CELLS)
        were_open = trips.query("entry_time <= @end and exit_time > @start")
        assert sorted((row[0], row[2]) for row in listed) == sorted(
            zip(were_open["ticker"], were_open["entry_time"], strict=True)
        )

    with opened("diagnoses") as page:
        for _ in each_width(page):
            page.select_option(".years", label="2016")
            check("2015-12-31", "2016-12-30")
            figure_of(page, "Monthly returns").locator("tbody tr td").nth(2).click()
            check("2015-02-27", "2015-03-31")
            frame_of(page, "Drawdown").press("-")
            check(*figure_of(page, "Drawdown").locator(".dates").inner_text().split(" to "))


def test_round_trips_sort_and_each_leads_to_its_place_on_the_price(opened, saved):
    trips = table(saved("stops"), "details/round_trips")
    worst = trips.loc[trips["pnl"].idxmin()]
    with opened("stops") as page:
        for _ in range(2):
            page.locator("#trips").get_by_role("button", name="PnL").click()
        first = page.locator("#trips tbody tr").first
        figures = worst[["ticker", "entry_time", "exit_time", "pnl", "return", "largest_loss"]]
        assert_gives(first.inner_text(), *figures)
        first.get_by_role("button").click()
        assert page.inner_text(".tickers option:checked") == worst["ticker"]
        start, end = page.inner_text("#trips .dates").split(" to ")
        assert start <= worst["entry_time"] < worst["exit_time"] <= end
        assert pd.Timestamp(end) - pd.Timestamp(start) < pd.Timedelta(days=160)

        ends = trips.groupby("ticker")["exit_reason"].agg(set)
        both = next(name for name, kinds in ends.items() if {"stop_loss", "take_profit"} <= kinds)
        page.select_option(".tickers", label=both)
        legend = page.locator("#trips .legend")
        assert {"stop loss", "profit target"} <= set(legend.locator("li").all_inner_texts())
        shapes = legend.locator("path").evaluate_all(
            "all => all.map(path => path.getAttribute('d'))"
        )
        assert len(set(shapes)) == len(shapes)


def test_a_reload_keeps_the_model_the_date_and_the_span(opened):
    parts = ["nav option:checked", ".summary", ".total", ".tickers option:checked"]
    with opened("diagnoses") as page:
        untouched = [page.inner_text(part) for part in parts]
        page.select_option("nav select", label="costs")
        page.fill("[type=date]", "2016-03-01")
        page.select_option(".years", label="2015")
        page.select_option(".tickers", label="S6")
        chosen = [page.inner_text(part) for part in parts]
        assert not set(chosen) & set(untouched)
        page.reload()
        page.wait_for_selector(".live", state="attached")
        assert [page.inner_text(part) for part in parts] == chosen


def test_an_exit_is_marked_on_its_tickers_price(opened, saved):
    stop = table(saved("stops"), "trades").query("reason == 'stop_loss'").iloc[0]
    with opened("stops") as page:
        page.select_option("select.tickers", label=stop["ticker"])
        frame, times = frame_of(page, "Trades in"), result_of("stops").backtest.index
        share = (pd.Timestamp(stop["time"]) - times[0]) / (times[-1] - times[0])
        frame.hover(position={"x": share * frame.bounding_box()["width"], "y": 50})
        date, values = reading(frame)
        assert date == stop["time"]
        assert all(map(agrees, values["stop loss"], stop[["price", "shares", "position"]]))
        assert agrees(values["close"][0], result_of("stops").prices.close.loc[date, stop["ticker"]])


def test_many_models_start_with_the_best_and_a_click_pins_another(opened):
    result = result_of("crowded")
    best = list(result.evidence.returns["alpha_t"].nlargest(4).index)
    other = next(model for model in result.models if model not in best)
    with opened("crowded") as page:

        def lines(title="Drawdown"):
            frame_of(page, title).press("End")
            return set(reading(frame_of(page, title))[1])

        assert page.locator(".lead tr.best th").inner_text() == f"{best[0]} best"
        assert lines() == {*best, "buy_and_hold"}
        for model in (other, best[1]):
            page.locator(".first .legend").get_by_role("button", name=model, exact=True).click()
        assert lines() == {*best, other, "buy_and_hold"} - {best[1]}
        page.click(".first .unpin")
        assert lines() == {*result.models, "buy_and_hold"}
        assert "deep" not in lines("Test MSE against")
        page.click(".first [data-pin=deep]")
        assert lines("Test MSE against") == {"deep", "training mean"}


def test_a_stress_chart_names_each_rerun(opened):
    rerun = result_of("stressed").stress.variants.iloc[0]
    with opened("stressed") as page:
        frame = frame_of(page, "Sharpe ratio under stress")
        frame.press("Home")
        text = frame.locator(".readout").inner_text().replace("−", "-")
        assert text.startswith(f"{rerun['model']}, as run: Sharpe {rerun['sharpe']:.2f}")


def test_the_index_sets_studies_side_by_side_and_sees_a_schedule_that_has_stopped(
    opened, saved, tmp_path
):
    root = shutil.copytree(saved("record").parents[1], tmp_path / "copy")
    folder = root / "reports" / "record"
    facts = summary(folder)
    assert "hidden>stale" in (root / "reports" / "index.html").read_text()
    with opened(folder, file="../index.html") as page:
        assert page.locator(".mark:visible").all_inner_texts() == ["stale", "scheduled"]
    list_failure(root, "broken_study_with_a_long_name", qb.QuantbagError("No <b>prices</b>"))
    assert "All studies" in result_of("three_bars").save(
        root / "reports" / "by" / "hand"
    ).read_text("utf-8")
    with opened(folder, 390, file="../index.html") as page:
        broken, record, by_hand = page.locator(".studies tbody tr").evaluate_all(CELLS)
        assert (broken[2], by_hand[1:3]) == ("failed", ["Too short", "run by hand"])
        figures = facts["models"]["long"]["sharpe"], facts["forward"]["pnl"]["long"]["forward"]
        assert all(map(agrees, (record[5], record[9].lstrip("+")), figures))
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.evaluate(BROKEN_WORDS) == []


def test_without_scripts_the_page_is_whole_and_has_no_dead_control(opened):
    with opened("plain", java_script_enabled=False) as page:
        assert page.locator(".first .frame path").count() == 5
        assert (
            page.locator(".frame:visible").count()
            == page.locator(".frame:visible:has(path)").count()
            > 12
        )
        assert page.get_by_text("Latest signals").is_visible()
        assert (
            page.locator(".tools:visible, .controls:visible, select:enabled:visible").count() == 0
        )


def test_many_models_are_all_in_view_and_no_two_pinned_share_a_colour(opened):
    result = result_of("crowded")
    with opened("crowded") as page:
        assert page.locator(".lead tbody tr").last.bounding_box()["y"] < 880
        for model in views.ranking(result)[8:12]:
            page.locator(".first").first.locator(f"[data-pin={model}]").click()
        strokes = frame_of(page, "Drawdown").locator("path")
        colours = strokes.evaluate_all("all => all.map(path => path.getAttribute('stroke'))")
        assert len(set(colours)) == len(colours) == 9

        page.set_viewport_size({"width": 390, "height": 900})
        page.locator(".lead .cue", has_text="More columns").wait_for()
        assert (
            page.locator(".lead .scroll").evaluate("box => box.scrollHeight - box.clientHeight") < 2
        )
        trips = figure_of(page, "Round trips").first
        trips.get_by_role("button", name=re.compile("Show all")).click()
        n_trips = len(result.rows_of("round_trips", result.evidence.best))
        assert trips.locator("tbody tr").count() == n_trips


def test_the_first_screen_has_the_verdict_the_table_and_the_equity(opened, saved):
    with opened("plain") as page:
        assert result_of("plain").evidence.sentence.startswith(page.inner_text(".verdict p"))
        for part in (".verdict", ".lead table", "#verdict .frame"):
            box = page.locator(part).first.bounding_box()
            assert box["y"] + box["height"] < 860
        for address in page.evaluate("[...document.links].map(link => link.getAttribute('href'))"):
            if address.startswith("#"):
                assert page.locator(address).count()
            else:
                assert len((saved("plain") / address).read_bytes().splitlines()) > 1


def test_a_neutral_book_leads_with_its_costs_and_its_legs(opened):
    with opened("sectors") as page:
        titles = page.locator("#verdict .plot h3").all_inner_texts()
        assert titles == ["Gross against net", "The two legs"]


@pytest.mark.parametrize(
    ("width", "heading", "figure"),
    [(390, "Total return", "total_return"), (1440, "Alpha a year", "alpha")],
)
def test_a_table_sorts_both_ways_with_missing_figures_last(opened, width, heading, figure):
    with opened("plain", width) as page:
        for rising in (False, True):
            page.locator(".lead").get_by_role("button", name=heading).click()
            order = result_of("plain").summary[figure].sort_values(ascending=rising).index
            assert page.locator(".lead tbody th").all_inner_texts() == [
                f"{model} best" if model == result_of("plain").evidence.best else model
                for model in order
            ]


def test_choosing_a_model_shows_it_everywhere(opened):
    with opened("hostile") as page:
        page.locator("#pnl select").select_option(label=HOSTILE[1])
        assert set(page.locator(".models option:checked").all_text_contents()) == {HOSTILE[1]}
        legend = figure_of(page, "Exposure").locator(".legend li")
        assert legend.first.inner_text() == f"{HOSTILE[1]}, net"
        shown = page.locator("[data-model]:visible")
        places = shown.evaluate_all("all => all.map(part => part.dataset.model)")
        assert set(places) == {page.input_value("nav select")}
