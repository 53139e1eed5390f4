"""Small studies of every kind that the report must cope with. Each is run and saved once."""

import shutil
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from quantbag import clock, report
from quantbag.live.forward import Forward
from quantbag.study.result.store import RunStore
from tests.futures import listed_contracts
from tests.scheduled import DAYS, NEW_YORK, PRICES
from tests.synthetic import random_bars, random_prices

QUICK = {
    "n_estimators": 5,
    "curve_estimators": 20,
    "min_train": 100,
    "refit_every": 150,
    "folds": 3,
    "jobs": 1,
}
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]
HOSTILE = [
    "<script>alert(1)</script>",
    "$x^{$",
    "=cmd|' /C calc'!A0",
    "_hidden",
    "W" * 300,
    "日本語の名前",
    '"a,b" & c',
]


def run(prices, **settings):
    return qb.Study(**QUICK | settings).run(prices, workspace=None)


def plain():
    return run(random_prices(700, 4, ragged=True), costs={"risk_free": 0.03, "spread_bps": 2})


def hostile():
    def features(prices):
        return {name: prices.close.pct_change(lag) for lag, name in enumerate(HOSTILE, 1)}

    bars = {name: random_bars(260, seed) for seed, name in enumerate(HOSTILE)}
    prices = qb.Prices.from_bars(bars, notes=HOSTILE, source=HOSTILE[0])
    models = dict.fromkeys(HOSTILE, "forest")
    return run(
        prices,
        name="".join(HOSTILE),
        models=models,
        features=features,
        lags=0,
        pooled=True,
        folds=1,
    )


def crowded():
    models = {
        f"forest_of_depth_{depth}": {"kind": "forest", "max_depth": depth} for depth in range(1, 16)
    }
    models |= {kind: kind for kind in ("linear", "average", "stack")}
    models |= {"deep": {"kind": "tree", "min_samples_leaf": 1}, "adaboost": "adaboost"}
    return run(random_prices(300, 2), models=models, lags=45, pooled=True, folds=2)


def direction():
    return run(random_prices(500), target="direction", models=["forest", "linear", "vote"])


def stressed():
    models = {"forest": {"max_depth": [1, 3, None]}, "bagging": {"n_estimators": "auto"}}
    study = qb.Study(**QUICK, models=models)
    return study.stress(random_prices(450), seeds=1, shifts=1, shuffles=3, workspace=None)


def sectors():
    prices = random_prices(300, 6)
    factors = prices.close.pct_change().iloc[:, :2].set_axis(HOSTILE[:2], axis=1)
    groups = dict(zip(prices.tickers, HOSTILE[:2] * 3, strict=True))
    return run(
        prices, models="reversal", positions={"rule": "rank"}, groups=groups, factors=factors
    )


def stops():
    """A formula on a universe, with an outside table, exits, rare decisions and an account too
    large for the volume.
    """
    prices = random_prices(330, 12, ragged=True)
    members = prices.close.notna() & (np.arange(330)[:, None] > np.arange(12) * 15)
    mood = pd.DataFrame({"time": prices.index[::5], "ticker": "T0", "mood": 1.0})
    mood = pd.concat([mood, mood.assign(ticker="GONE")])
    models = {"trend": qb.Formula(lambda prices: prices.close.pct_change(20))}
    positions = {
        "rule": "top_k",
        "k": 2,
        "rebalance_every": 50,
        "exits": {"stop_loss": 0.03, "take_profit": 0.05},
    }
    settings = {
        "universe": members.assign(GONE=True),
        "tables": [qb.Table(mood, lag=0)],
        "positions": positions,
        "cash": 5e7,
    }
    return run(prices, models=models, **settings)


def edge():
    """Each day's move from open to open lasts a little."""
    rng, moves = np.random.default_rng(0), np.zeros(900)
    for day in range(2, 900):
        moves[day] = 0.45 * moves[day - 2] + rng.normal(0, 0.01)
    closes = pd.DataFrame(
        {"ECHO": 100 * np.exp(moves.cumsum())}, pd.bdate_range("2015-01-01", periods=900)
    )
    return run(closes, models=["linear", "forest"], fill="next_close")


def planted_prices(n_bars=620):
    """Eight tickers whose returns follow, two bars late, a slow state and a fast one.

    Volume gives the slow state away, and the height of the bar the fast one.
    """
    rng = np.random.default_rng(0)
    days = pd.bdate_range("2015-01-01", periods=n_bars)
    bars = {}
    for number in range(8):
        slow = np.repeat(rng.choice([-1, 1], n_bars // 20), 20)
        fast = rng.choice([-1, 1], n_bars)
        strength = 0.0014 if number else 0.0007
        moves = np.roll(strength * slow + 0.001 * fast, 2) + rng.normal(0, 0.01, n_bars)
        close = pd.Series(100 * np.exp(moves.cumsum()), days)
        opening = close.shift().bfill() * np.exp(rng.normal(0, 0.002, n_bars))
        top = np.maximum(opening, close)
        bars[f"S{number}"] = pd.DataFrame(
            {
                "open": opening,
                "high": top * (1.004 + 0.002 * fast),
                "low": np.minimum(opening, close) * 0.996,
                "close": close,
                "volume": 1e8 * (2 + slow),
            }
        )
    return qb.Prices.from_bars(bars)


def slow_state(prices):
    return prices.volume / 1e8 - 2


def fast_state(prices):
    return np.sign(prices.high / np.maximum(prices.open, prices.close) - 1.004)


PLANTED = {"fill": "next_close", "costs": {"trade_bps": 12, "spread_bps": 0}}


def diagnoses():
    """A model for each diagnosis but too_short, named after it."""
    prices = planted_prices()
    first_five = np.arange(8) < 5

    def part_of(tickers):
        return qb.Formula(lambda prices: slow_state(prices) * tickers)

    def coin(prices):
        return np.sign(np.sin(1e4 * prices.close.shift(30)))

    models = {
        "edge": part_of(first_five),
        "unproven": part_of(~first_five),
        "many_trials": part_of(np.arange(8) == 0),
        "costs": qb.Formula(fast_state),
        "untraded": {"kind": qb.Formula(fast_state), "positions": {"rebalance_every": 40}},
        "no_signal": qb.Formula(coin),
    }
    # The second model only holds this factor.
    held = slow_state(prices).shift(2) * ~first_five
    factors = (held * prices.close.pct_change()).mean(axis=1).to_frame("known")[2:500]
    groups = dict(zip(prices.tickers, ["east", "west"] * 4, strict=True))
    return run(prices, models=models, factors=factors, groups=groups, **PLANTED)


def volatility():
    return run(random_prices(400), models=["linear", "forest"], target="volatility", horizon=5)


def futures():
    contracts = listed_contracts(n_days=200)
    share = random_bars(200, start="2023-01-02").assign(ticker="A")
    instruments = {"CL": {"multiplier": 10, "margin": 0.1}, "A": {"currency": "EUR"}}
    instruments["CL"]["currency"] = "USD"
    prices = qb.load_prices([contracts, share], instruments=instruments)
    fx = pd.DataFrame({"EURUSD": np.linspace(1.0, 1.2, 200)}, share.index)
    return run(prices, models="reversal", currency="USD", fx=fx)


def three_bars():
    return run(random_prices(103), models="linear", folds=0)


def ruined():
    positions = {"rule": lambda signals: signals.forecast * 0 + 300}
    return run(random_prices(400), models="forest", positions=positions)


def flat():
    bars = random_bars(300).assign(open=50.0, high=50.0, low=50.0, close=50.0)
    return run(qb.Prices.from_bars({"FLAT": bars}), models=["forest", "linear"])


def intraday():
    bars = (
        random_bars(400, start="2024-03-09 20:00", freq="5min")
        .tz_localize("UTC")
        .tz_convert("America/New_York")
    )
    return run(qb.Prices.from_bars({"BTC": bars}), models="linear", target="scaled_return")


STUDIES = {
    make.__name__: make
    for make in (
        *(plain, hostile, crowded, direction, stressed, sectors, three_bars, ruined, flat),
        *(intraday, stops, edge, diagnoses, volatility, futures),
    )
}


@cache
def result_of(name):
    return STUDIES[name]()


def afresh(result):
    """The same result, with none of its tables made yet."""
    return replace(result, store=RunStore(result.run))


def forward_of(result, bars=30):
    """A record with a missed day, a late one and a revision."""
    times, models = result.prices.index[-bars:], list(result.backtest.books)
    began = pd.Timestamp("2024-05-06 21:30", tz="UTC")
    signals = (
        result.predictions.merge(result.weights).query("time in @times").reset_index(drop=True)
    )
    signals = signals[["time", "ticker", "model", "forecast", "weight"]].assign(
        published_at=began, late=False, record=1
    )
    reach = 0.02 * np.sqrt(np.arange(bars))
    pnl = [
        pd.DataFrame(
            {
                "time": times,
                "model": model,
                "forward": reach / 3,
                "low": -reach,
                "median": 0.0,
                "high": reach,
            }
        )
        for model in models
    ]
    revisions = signals.iloc[:1, :5].assign(revised_forecast=0.001234, revised_weight=0.4321)
    latest = signals[signals["time"] == times[-1]]
    missed, late = times[[3]], times[[5]]
    return Forward(1, began, times[0], signals, latest, missed, late, revisions, pd.concat(pnl))


LONG = qb.Study(
    name="record",
    models={"long": qb.Formula(lambda prices: prices.close * 0 + 0.5)},
    min_train=60,
)


def keep_record(root):
    """Three real steps: the first, the next day's, and a late one four weeks on.

    The account buys 300 shares where more were ordered, and pays over the odds. The first page is
    kept as new.html.
    """
    price = PRICES.open["AAA"].iloc[101] * 1.002
    fills = pd.DataFrame(
        {"date": [DAYS[101]], "ticker": "AAA", "shares": 300, "price": price, "fee": 1.5}
    )
    with pytest.MonkeyPatch.context() as patch:
        for row, hours in ((100, 18), (101, 18), (120, 35)):
            now = (DAYS[row] + pd.Timedelta(hours=hours)).tz_localize(NEW_YORK).tz_convert("UTC")
            patch.setattr(clock, "now", lambda now=now: now)
            so_far = fills[fills["date"] <= DAYS[row]]
            step = LONG.update(PRICES.head(row + 1), fills=so_far, capital=1e5, workspace=root)
            if row == 100:
                step.report.with_name("new.html").write_bytes(step.report.read_bytes())
    return step.report.parent


def confirm(root):
    """Two tries before a seal, and a confirmation. The last try's page is kept as try.html."""
    prices = planted_prices()
    qb.seal(str(prices.index[300].date()), workspace=root)
    folder = root / "reports" / "planted"
    for state in (fast_state, lambda prices: slow_state(prices) * (np.arange(8) < 4)):
        # The state is read from volume, which these prices never adjusted for a split.
        models = {"state": qb.Formula(state)}
        study = qb.Study(name="planted", models=models, vouch="price levels", **PLANTED)
        result = study.run(prices, workspace=root)
    (folder / "try.html").write_bytes(result.save(folder).read_bytes())
    return study.confirm(prices, workspace=root).save(folder).parent


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """The folder of a study's saved result, by its name."""

    @cache
    def folder(name):
        place = tmp_path_factory.mktemp(name)
        if name == "record":
            return keep_record(place)
        if name == "confirmed":
            return confirm(place)
        if name == "forward":
            report.save(result_of("plain"), place, forward=forward_of(result_of("plain")))
        else:
            result_of(name).save(place)
        return place

    return folder


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("there is no chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def opened(browser, saved):
    """A study's page, which must log nothing, open no dialog and ask for nothing but itself."""

    @contextmanager
    def page_of(name, width=1440, file="report.html", **options):
        folder = saved(name) if isinstance(name, str) else name
        url = (folder / file).resolve().as_uri()
        events = []
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True, **options)
        page.set_default_timeout(15_000)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happening: events.append(happening))
        page.on("request", lambda request: events.append(request.url.partition("?")[0]))
        page.goto(url)
        if "index" not in file and options.get("java_script_enabled", True):
            page.wait_for_selector(".live", state="attached")
        yield page
        page.close()
        assert set(events) == {url}

    return page_of
