"""The page in a real Chromium."""

import json
import re
import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from quantbag.api import list_failure
from tests.report.conftest import HOSTILE, result_of

OFFLINE = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update"
)
CLASHES = """() => [...document.querySelectorAll(".frame")].filter(frame => frame.offsetParent).flatMap(frame => {
    const labels = [...frame.querySelectorAll(".x, .y span")].map(label => [label, label.getBoundingClientRect()]);
    const meet = (a, b) => a.left < b.right && b.left < a.right && a.top + 4 < b.bottom && b.top + 4 < a.bottom;
    return labels.filter(([label, box]) => box.left < 0 || box.right > innerWidth || labels.some(
        ([other, its]) => other !== label && other.className === label.className && meet(box, its)
    )).map(([label]) => label.textContent);
})"""
READ_EVERY_CHART = """() => [...document.querySelectorAll(".frame")].filter(frame => frame.offsetParent).map(frame => {
    frame.dispatchEvent(new KeyboardEvent("keydown", {key: "End"}));
    const readout = frame.querySelector(".readout"), box = readout.getBoundingClientRect();
    const text = box.left >= 0 && box.right <= innerWidth ? readout.innerText : "";
    frame.dispatchEvent(new KeyboardEvent("keydown", {key: "Escape"}));
    return [frame.ariaLabel, text, frame.querySelector("svg").innerHTML];
})"""
CELLS = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim().split('\\n')[0]))"
BROKEN_WORDS = """() => [...document.querySelectorAll("tbody th, .legend li")].flatMap(cell => {
    const texts = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), range = new Range(), broken = [];
    while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/[a-z]+/g)) {
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) broken.push(word[0]);
    }
    return broken;
})"""
KINDS = {
    "edge": "edge",
    "three_bars": "too_short",
    "direction": None,
    "stressed": None,
    "record": None,
    "stops": None,
}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=[*OFFLINE.split(), "--disable-sync"]
        )
        yield browser
        browser.close()


@pytest.fixture
def opened(browser, saved):
    """A study's page, which must log nothing, open no dialog and ask for nothing but itself."""

    @contextmanager
    def page_of(name, width=1440, file="report.html", **options):
        url, events = (saved(name) / file).resolve().as_uri(), []
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True, **options)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happening: events.append(happening))
        page.on("request", lambda request: events.append(request.url))
        page.goto(url)
        if file == "report.html" and options.get("java_script_enabled", True):
            page.wait_for_selector(".live", state="attached")
        yield page
        page.close()
        assert events == [url]

    return page_of


def frame_of(page, title):
    return page.locator(
        "figure:visible", has=page.locator("h3", has_text=re.compile(f"^{title}"))
    ).locator(".frame")


def reading(frame):
    """The readout's heading, and its cells by the name of their row."""
    rows = frame.locator(".readout tbody tr").evaluate_all(CELLS)
    return frame.locator(".readout b").inner_text(), {name: cells for name, *cells in rows}


def agrees(text, value):
    """Whether a figure on the page is the value, to the last digit that it shows."""
    digits = text.replace("−", "-").replace(",", "").rstrip("%")
    scale, decimals = 100 if text.endswith("%") else 1, len(digits.partition(".")[2])
    return abs(float(digits) - value * scale) <= 0.5001 * 10**-decimals


def table(folder, name):
    return pd.read_csv(folder / f"{name}.csv")


@pytest.mark.parametrize("name", [*KINDS, "hostile", "crowded", "intraday", "ruined"])
def test_every_chart_is_read_and_nothing_overflows_on_a_phone_a_desk_or_paper(opened, name):
    with opened(name) as page:
        for width in (1440, 390):
            page.set_viewport_size({"width": width, "height": 900})
            page.evaluate("new Promise(requestAnimationFrame)")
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


@pytest.mark.parametrize("name", KINDS)
def test_the_equity_and_the_holdings_equal_the_saved_tables(opened, saved, name):
    folder = saved(name)
    summary, equity, trades = (
        json.loads((folder / "summary.json").read_text()),
        *(table(folder, each) for each in ("equity", "trades")),
    )
    assert KINDS[name] in (None, summary["verdict"])
    trades, activity = (
        each[each["model"] == summary["best"]]
        for each in (trades, table(folder, "details/activity"))
    )
    with opened(name) as page:
        frame = frame_of(page, "Net equity")
        for width, share in ((1440, 0.3), (390, 0.9)):
            page.set_viewport_size({"width": width, "height": 900})
            frame.hover(position={"x": share * frame.bounding_box()["width"], "y": 50})
            date, values = reading(frame)
            own = equity[equity["time"] == date].set_index("model")
            expected = {**own["equity"], "always long": own.loc[summary["best"], "always_long"]}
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
            weights = [float(cells[0][:-1].replace("−", "-")) / 100 for cells in book.values()]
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


def test_a_finger_reads_zooms_and_picks_a_book(opened):
    with opened("stops", 390, has_touch=True, is_mobile=True) as page:
        frame = frame_of(page, "Trades in")
        frame.tap(position={"x": 150, "y": 60})
        date, _ = reading(frame)
        assert date in page.inner_text(".summary")
        page.tap("#books [data-act=in]")
        first, last = page.inner_text(".first .dates").split(" to ")
        assert first < date < last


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


def test_a_forward_record_shows_what_it_earned_and_links_to_the_index(opened, saved):
    earned = json.loads((saved("record") / "summary.json").read_text())["forward"]["pnl"]["long"][
        "forward"
    ]
    assert abs(earned) > 1e-3
    with opened("record") as page:
        frame = frame_of(page, "Forward record against")
        frame.press("End")
        assert agrees(reading(frame)[1]["long, as published"][0], earned)
        signal = (
            page.locator("#forward figure", has_text="Latest signals")
            .locator("tbody tr")
            .evaluate_all(CELLS)[0]
        )
        assert (signal[0], signal[2], signal[6]) == ("AAA", "+50.00%", "late")
        assert (saved("record") / page.get_attribute(".back", "href")).samefile(
            saved("record").parent / "index.html"
        )
    with opened("record", file="new.html") as page:
        assert "nothing has traded yet" in page.inner_text(".verdict")


def test_the_index_sets_studies_side_by_side_and_sees_a_schedule_that_has_stopped(opened, saved):
    root = saved("record").parents[1]
    summary = json.loads((saved("record") / "summary.json").read_text())
    assert "hidden>stale" in (root / "reports" / "index.html").read_text()
    with opened("record", file="../index.html") as page:
        assert page.locator(".mark:visible").all_inner_texts() == ["stale", "scheduled"]
    list_failure(root, "broken_study_with_a_long_name", qb.QuantbagError("No <b>prices</b>"))
    assert "All studies" in result_of("three_bars").save(
        root / "reports" / "by" / "hand"
    ).read_text("utf-8")
    with opened("record", 390, file="../index.html") as page:
        broken, record, by_hand = page.locator("tbody tr").evaluate_all(CELLS)
        assert (broken[2], by_hand[1:3]) == ("failed", ["Too short", "run by hand"])
        figures = summary["models"]["long"]["sharpe"], summary["forward"]["pnl"]["long"]["forward"]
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


def test_a_long_table_keeps_its_headings(opened):
    with opened("crowded") as page:
        scroll = page.locator(".lead .scroll")
        scroll.evaluate("box => box.scrollTop = 400")
        assert scroll.locator("thead th").first.bounding_box()["y"] == pytest.approx(
            scroll.bounding_box()["y"], abs=1
        )


def test_the_first_screen_has_the_verdict_the_table_and_the_equity(opened, saved):
    with opened("plain") as page:
        assert page.inner_text(".verdict p") == result_of("plain").evidence.sentence
        for part in (".verdict", ".lead table", "#verdict .frame"):
            box = page.locator(part).bounding_box()
            assert box["y"] + box["height"] < 800
        for address in page.evaluate("[...document.links].map(link => link.getAttribute('href'))"):
            assert (
                page.locator(address).count()
                if address[0] == "#"
                else (saved("plain") / address).is_file()
            )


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
        page.locator("#models select").select_option(label=HOSTILE[1])
        assert page.locator("#pnl select option:checked").inner_text() == HOSTILE[1]
        assert (
            page.locator("#pnl .focus .legend li:visible").first.inner_text()
            == f"{HOSTILE[1]}, net"
        )
        assert (
            page.locator("[data-model]:visible").evaluate_all(
                "all => all.map(part => part.dataset.model)"
            )
            == [page.input_value("#books .chooser select")] * 4
        )
