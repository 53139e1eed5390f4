"""What each section says in a real Chromium, against the tables saved beside the page."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from quantbag import clock
from quantbag.market.doubts import DoubtfulMove
from quantbag.study import views
from tests.report.conftest import LONG, result_of, run
from tests.report.reading import (
    agrees,
    answer,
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
from tests.scheduled import DAYS, PRICES
from tests.synthetic import random_bars, random_prices

pytestmark = pytest.mark.slow


def forecasts(folder, model):
    rows = table(folder, "predictions", model).dropna(subset="actual")
    if summary(folder)["provenance"]["units"][model] == "score":
        return ["gives scores"]
    errors = rows[["forecast", "baseline"]].sub(rows["actual"], axis=0).pow(2).sum()
    r2 = 1 - errors["forecast"] / errors["baseline"]
    return ["beats the" if r2 > 0 else "does not beat", r2]


def ranking(folder, model):
    ic = table(folder, "details/ic", model).query("horizon == 1")["ic"]
    return ["mean IC", ic.mean(), (ic > 0).mean()]


def pnl(folder, model):
    equity = table(folder, "equity", model).set_index("time")["equity"]
    years = (pd.Timestamp(equity.index[-1]) - pd.Timestamp(equity.index[0])).days / 365.25
    cagr = (equity.iloc[-1] / equity.iloc[0]) ** (1 / years) - 1
    falls = equity / equity.cummax() - 1
    trips = table(folder, "details/round_trips", model)
    legs = (trips["pnl"] + trips["cost"]).groupby(trips["side"]).sum()
    whole = [equity.iloc[0], equity.iloc[-1], cagr, "deepest", falls.min(), falls.idxmin()]
    return [*whole, "longs made", *legs] if len(legs) == 2 else whole


def breakdown(folder, model):
    equity = table(folder, "equity", model)["equity"]
    net = equity.iloc[-1] - equity.iloc[0]
    gross = net + table(folder, "details/costs", model)["paid"].sum()
    by_ticker = table(folder, "details/ticker_pnl", model).set_index("ticker")["pnl"]
    by_ticker = by_ticker[by_ticker != 0]
    if len(by_ticker) == 1:
        return [gross, net]
    return [gross, net, by_ticker.idxmax(), by_ticker.max(), by_ticker.idxmin(), by_ticker.min()]


def factors(folder, model):
    rows = table(folder, "details/factors", model).set_index("factor")
    known = rows.loc["known", ["variance_share", "beta", "return"]]
    return [*known, "leave", *rows.loc["alpha", ["return", "t"]]]


def trading(folder, model):
    figures = summary(folder)["models"][model]
    gross = table(folder, "equity", model)["gross_equity"]
    break_even = figures["break_even_bps"]
    return [
        table(folder, "details/execution", model)["cost_bps"].item(),
        *(["breaks even at", break_even] if break_even else ["never breaks even"]),
        *("It trades", figures["turnover"], figures["total_return"]),
        gross.iloc[-1] / gross.iloc[0] - 1,
    ]


def instruments(folder, model):
    margin = table(folder, "details/margin", model)
    rolls = table(folder, "trades", model).query("reason == 'roll'")
    rates = table(folder, "details/currency_pnl", model)["currency_pnl"].sum()
    notional = margin["notional"]
    leverage = [notional.mean(), notional.max(), margin["margin"].max()]
    return [*leverage, len(rolls) / 2, "rolls cost", rolls["cost"].sum(), "rates made", rates]


def holdings(folder, model):
    last = table(folder, "details/activity", model).iloc[-1]
    sides = [part for side in ("long", "short") if last[side] for part in (side, last[side])]
    return [last["time"], *sides]


def trades(folder, model):
    closed = table(folder, "details/round_trips", model).dropna(subset="exit_time")
    if closed.empty:
        return ["closed no position"]
    gains = closed["pnl"]
    counts = [len(closed), closed["bars"].mean(), (gains > 0).mean()]
    return [*counts, gains.max(), gains.min(), "furthest", closed["largest_loss"].min()]


def evidence(folder, model):
    facts = summary(folder)
    if facts["diagnosis"][model] == "too_short":
        return ["cannot be judged"]
    figures = facts["models"][model]
    failed = [row for row in facts["challenges"] if row["model"] == model and not row["passed"]]
    tests = [figures[name] for name in ("alpha", "alpha_t", "t_needed")]
    return [*tests, facts["trials"], *(row["challenge"] for row in failed)]


def notes(folder, model):
    data = summary(folder)["provenance"]["data"]
    return [len(table(folder, "details/ticker_pnl", model)), data["bars"], data["last"]]


EXPECTED = {"models": forecasts} | {
    section.__name__: section
    for section in (
        *(ranking, pnl, breakdown, factors, trading, instruments, holdings, trades),
        *(evidence, notes),
    )
}


@pytest.mark.parametrize(
    ("name", "special"),
    [("diagnoses", "factors"), ("plain", "ranking"), ("futures", "instruments")],
)
def test_each_section_opens_with_the_saved_figures_of_the_chosen_model(
    opened, saved, name, special
):
    folder = saved(name)
    with opened(name) as page:
        sections = page.locator("section").evaluate_all("all => all.map(section => section.id)")
        assert special in sections
        for model in list(summary(folder)["models"])[-3:]:
            if page.locator("nav select").count():
                page.select_option("nav select", label=model)
            expected = {section: EXPECTED[section](folder, model) for section in sections[1:]}
            for _ in each_width(page):
                for section, values in expected.items():
                    assert_gives(answer(page, section), *values)


def test_the_first_screen_has_each_diagnosis_and_what_to_do_next(opened, saved):
    facts = summary(saved("diagnoses"))
    assert facts["diagnosis"] == {model: model for model in facts["models"]}
    steps = {
        "edge": "forward record",
        "unproven": facts["remedy"]["unproven"] or "Settle",
        "many_trials": "Seal",
        "costs": "slower book",
        "untraded": "rebalance_every = 1",
        "no_signal": "quantbag screen",
    }
    with opened("diagnoses") as page:
        for width in each_width(page):
            for model, step in steps.items():
                page.select_option("nav select", label=model)
                guidance = page.locator(".guidance:visible")
                finding = facts["advice"][model].removesuffix(facts["remedy"][model]).strip()
                label = model.replace("_", " ")
                assert_gives(guidance.inner_text(), label, finding, "Next", step)
                box = guidance.bounding_box()
                assert box["y"] + box["height"] < 700
                assert box["x"] + box["width"] < width
    with opened("futures") as page:
        n_missing = 251 - table(saved("futures"), "equity")["time"].nunique()
        for _ in each_width(page):
            assert_gives(page.inner_text(".verdict"), "Too short", "too short", "Next", n_missing)


def test_a_figure_has_the_same_digits_in_the_verdict_the_table_and_the_sections(opened):
    with opened("diagnoses") as page:
        headings = [
            text.replace("\xa0", " ") for text in page.locator(".lead thead th").all_inner_texts()
        ]
        rows = rows_of(page.locator(".lead"))
        best = dict(zip(headings[1:], rows["edge best"], strict=True))
        test = [best["Alpha a year"], best["t"], best["t needed"]]
        assert_gives(page.inner_text(".verdict"), *test, best["CAGR"], best["CAGR, always long"])
        assert_gives(answer(page, "evidence"), *test)
        assert_gives(answer(page, "pnl"), best["CAGR"], best["Max drawdown"])

        page.select_option("nav select", label="costs")
        costs = rows_of(figure_of(page, "Turnover and costs"))["costs"]
        turnover = f"trades {costs[3]} times"
        break_even = f"breaks even at {costs[6]} bp"
        assert_gives(page.locator(".remedy:visible").inner_text(), turnover, break_even)
        assert_gives(answer(page, "trading"), break_even, turnover)

        curve = frame_of(page, "Return against cost")
        curve.press("Home")
        points = []
        for _ in range(4):
            heading, values = reading(curve)
            points.append((float(heading.rpartition(" ")[2]), as_number(values["costs"][0])))
            curve.press("ArrowRight")
        crossing = np.interp(0, *np.array(points[::-1]).T[::-1])
        assert crossing == pytest.approx(float(costs[6]), abs=0.1)


def test_the_factors_lines_sum_to_the_net_pnl_on_the_last_bar(opened, saved):
    equity = table(saved("diagnoses"), "equity", "edge").set_index("time")["equity"]
    assert table(saved("diagnoses"), "details/factor_pnl")["time"].max() < equity.index[-1]
    with opened("diagnoses") as page:
        frame = frame_of(page, "PnL of edge by factor")
        frame.press("End")
        date, values = reading(frame)
        total = sum(as_number(text) for (text,) in values.values())
        assert date == equity.index[-1]
        assert total == pytest.approx(equity.iloc[-1] - equity.iloc[0], abs=0.03)


def test_a_forecast_of_volatility_is_set_against_har(opened, saved):
    scores = table(saved("volatility"), "details/volatility", "forest").iloc[0]
    assert scores["r2_har"] < 0
    with opened("volatility") as page:
        page.select_option("nav select", label="forest")
        outcome = "loses to HAR" if scores["har_t"] <= -2 else "cannot be told from HAR"
        for _ in each_width(page):
            assert_gives(answer(page, "models"), outcome, *scores[["r2_har", "har_t", "r2_ewma"]])
            assert rows_of(figure_of(page, "Against the usual"))["forest"][0] == "no"


def test_a_try_says_what_is_sealed_and_a_confirmation_what_it_is_judged_on(opened, saved):
    facts = summary(saved("confirmed"))
    seal = facts["confirms_from"]
    figures = facts["models"]["state"]
    assert table(saved("confirmed"), "equity")["time"].min() == seal
    with opened("confirmed", file="try.html") as page:
        assert_gives(page.inner_text(".verdict"), "exploring", "Seal", seal, "quantbag confirm")
    with opened("confirmed", file="../index.html") as page:
        assert_gives(page.inner_text(".studies"), "state: edge", f"confirmation from {seal}")
    with opened("confirmed") as page:
        for _ in each_width(page):
            assert page.inner_text(".verdict .badge").split() == ["Edge", "confirmation"]
            tests = [figures[name] for name in ("alpha", "alpha_t", "t_needed")]
            assert_gives(answer(page, "verdict"), seal, *tests, "1 trial")
            assert_gives(page.inner_text(".seal"), "confirmation 1", seal)
            assert_gives(answer(page, "evidence"), *evidence(saved("confirmed"), "state"))


def test_a_record_gives_its_signals_missed_bars_orders_and_fills(opened, saved):
    folder = saved("record")
    earned = table(folder, "details/forward_pnl").iloc[-1]
    signals = table(folder, "signals")
    order = table(folder, "orders").iloc[0]
    fill = table(folder, "details/fills").iloc[0]
    values = table(folder, "details/account")[["account", "paper"]]
    gains = values.iloc[-1] / values.iloc[0] - 1
    gap = values["account"].iloc[-1] - values["paper"].iloc[-1]
    assert list(signals["late"]) == [False, False, True]
    with opened("record") as page:
        for _ in each_width(page):
            forward = answer(page, "forward")
            assert_gives(forward, *earned[["forward", "low", "high"]], "missed 18", "late on 1")
            assert str(DAYS[110].date()) in page.inner_text("#forward dl")
            assert_gives(answer(page, "orders"), order["date"], f"1 to {order['side']}")
            assert agrees(
                rows_of(figure_of(page, "For the next fill"))["AAA"][1], order["quantity"]
            )
            assert_gives(answer(page, "account"), *gains, gap)
            assert agrees(rows_of(figure_of(page, "The gap"))["in all"][0], gap)
            cells = rows_of(figure_of(page, "Your fills"))["AAA"]
            assert_gives(" ".join(cells), fill["time"], 300, fill["price"], 1.5, fill["slippage"])
            assert page.get_by_text("Real costs are higher.").is_visible()
            assert page.get_by_text("Stale.", exact=True).is_visible()
        frame = frame_of(page, "Forward record against")
        frame.press("End")
        assert agrees(reading(frame)[1]["long, as published"][0], earned["forward"])
        assert "late" in rows_of(figure_of(page, "Latest signals"))["AAA"]
    with opened("record", file="new.html") as page:
        assert "nothing has traded yet" in page.inner_text(".verdict")
        assert "Every signal was published in time." in answer(page, "forward")
        assert "in time" in rows_of(figure_of(page, "Latest signals"))["AAA"]


def test_a_failed_step_marks_the_report_and_the_index_until_one_succeeds(
    opened, saved, tmp_path, monkeypatch
):
    root = shutil.copytree(saved("record").parents[1], tmp_path / "copy")
    folder = root / "reports" / "record"
    monkeypatch.setattr(
        clock, "now", lambda: pd.Timestamp(DAYS[121], tz="UTC") + pd.Timedelta("22h")
    )
    for name in ("first.csv", "<b>gone.csv"):
        with pytest.raises(qb.QuantbagError):
            LONG.update(root / name, workspace=root)
    with opened(folder) as page:
        for width in each_width(page):
            notice = page.locator(".failure")
            assert_gives(notice.inner_text(), "failed", str(DAYS[121].date()), "<b>gone.csv")
            assert notice.bounding_box()["y"] < 200
            assert page.evaluate("document.documentElement.scrollWidth") <= width
    with opened(folder, file="../index.html") as page:
        assert_gives(page.inner_text(".studies"), "failed", "<b>gone.csv")
    assert qb.load_result(folder).models == ["long"]
    step = LONG.update(PRICES.head(122), workspace=root)
    assert "step failed" not in step.report.read_text("utf-8")


def test_the_page_says_how_bad_it_got_and_what_the_gain_rests_on(opened, saved):
    folder = saved("plain")
    model = summary(folder)["best"]
    equity = table(folder, "equity").pivot(index="time", columns="model", values="equity")
    own = equity[model]
    at_a_peak = own >= own.cummax() * (1 - 1e-9)
    longest = (~at_a_peak).groupby(at_a_peak.cumsum()).sum().max()
    month_ends = equity.iloc[1:].groupby(equity.index[1:].str[:7]).last()
    months = pd.concat([equity[:1], month_ends]).pct_change().dropna()
    down = months[months["buy_and_hold"] < 0]
    growth = (1 + own.pct_change()).dropna()
    without_best = growth.prod() / growth.nlargest(10).prod() - 1
    targets = table(folder, "weights", model)
    largest = targets.loc[targets["weight"].abs().idxmax()]
    result = result_of("plain")
    late = replace(result.backtest, delay_bars=1).books[model].performance.total_return
    with opened("plain") as page:
        facts = page.locator("#pnl dl:visible").inner_text()
        assert_gives(facts, longest, len(down), down["buy_and_hold"].mean(), down[model].mean())
        assert_gives(facts, "Best bars", growth.prod() - 1, without_best)
        extremes = page.locator("#holdings dl:visible").inner_text()
        assert_gives(extremes, largest["weight"], largest["ticker"], largest["time"])
        assert_gives(answer(page, "trading"), "one bar late", late)


def test_the_quantile_spread_of_a_rank_target_is_in_basis_points(opened, tmp_path):
    result = run(random_prices(300, 6), models=["linear"], target="rank", pooled=True, folds=0)
    result.save(tmp_path / "ranks")
    with opened(tmp_path / "ranks") as page:
        spread = result.quantile_spread()["spread"].mean()
        assert_gives(answer(page, "ranking"), result.summary["rank_ic"].iloc[0], 1e4 * spread, "bp")


def test_each_models_book_is_valued_on_its_own_reading_of_a_doubtful_move(opened, tmp_path):
    bars = random_bars(150)
    bars.iloc[100:, :4] *= 1.4
    prices = qb.Prices.from_bars({"A": bars}, doubts=[DoubtfulMove(bars.index[100], "A", 0.4, "?")])
    models = {
        "long": qb.Formula(lambda prices: prices.close * 0 + 1),
        "short": qb.Formula(lambda prices: prices.close * 0 - 1),
    }
    result = run(prices, models=models)
    result.save(tmp_path / "doubted")
    assert result.provenance["as_loaded"] == ["short"]
    with opened(tmp_path / "doubted") as page:
        for model in models:
            page.select_option("nav select", label=model)
            held = views.holdings(result, model).loc["A"]
            weight, _, _, close, *_ = rows_of(page.locator("#holdings table").last)["A"]
            assert_gives(f"{weight} {close}", held["weight"], held["close"])
