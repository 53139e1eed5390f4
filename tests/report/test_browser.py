"""The page in a real Chromium."""

import shutil
from contextlib import contextmanager

import pytest

from tests.report.conftest import HOSTILE, result_of

OFFLINE = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
CLASHES = """() => [...document.querySelectorAll(".frame")].filter(frame => frame.offsetParent).flatMap(frame => {
    const labels = [...frame.querySelectorAll(".x, .y span")].map(label => [label, label.getBoundingClientRect()]);
    const meet = (a, b) => a.left < b.right && b.left < a.right && a.top + 4 < b.bottom && b.top + 4 < a.bottom;
    return labels.filter(([label, box]) => box.left < 0 || box.right > innerWidth || labels.some(
        ([other, its]) => other !== label && other.className === label.className && meet(box, its)
    )).map(([label]) => label.textContent);
})"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[*OFFLINE.split(), "--disable-sync"])
        yield browser
        browser.close()


@pytest.fixture
def opened(browser, saved):
    """A study's page, which must log nothing, open no dialog and ask for nothing but itself."""

    @contextmanager
    def page_of(name, width=1440):
        url, events = (saved(name) / "report.html").as_uri(), []
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happening: events.append(happening))
        page.on("request", lambda request: events.append(request.url))
        page.goto(url)
        yield page
        page.close()
        assert events == [url]

    return page_of


@pytest.mark.parametrize("name", ["forward", "hostile", "crowded", "stressed", "intraday"])
def test_nothing_overflows_or_overlaps_on_a_phone_a_desk_or_paper(opened, name):
    with opened(name) as page:
        for width, media in ((390, "screen"), (1440, "screen"), (703, "print")):
            page.set_viewport_size({"width": width, "height": 900})
            page.emulate_media(media=media)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.evaluate(CLASHES) == []


def test_the_first_screen_has_the_verdict_the_table_and_the_equity(opened):
    with opened("plain") as page:
        assert page.inner_text(".verdict p") == result_of("plain").evidence.sentence
        for part in (".verdict", ".lead table", "#verdict .frame"):
            box = page.locator(part).bounding_box()
            assert box["y"] + box["height"] < 900
        assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")


@pytest.mark.parametrize("width", [390, 1440])
@pytest.mark.parametrize(("heading", "figure"), [("Total return", "total_return"), ("Alpha a year", "alpha")])
def test_a_table_sorts_both_ways_with_missing_figures_last(opened, width, heading, figure):
    with opened("plain", width) as page:
        for rising in (False, True):
            page.locator(".lead").get_by_role("button", name=heading).click()
            order = result_of("plain").summary[figure].sort_values(ascending=rising).index
            assert page.locator(".lead tbody th").all_inner_texts() == list(order)


def test_choosing_a_model_shows_it_everywhere(opened):
    with opened("hostile") as page:
        page.locator("#models select").select_option(label=HOSTILE[1])
        assert page.locator("#pnl select option:checked").inner_text() == HOSTILE[1]
        assert page.locator("#pnl .focus .legend li:visible").first.inner_text() == f"{HOSTILE[1]}, net"
        assert page.locator("[data-model]:visible").count() == 2
