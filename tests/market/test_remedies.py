"""Each refusal of a table, a rate, a list of members or of groups, and its remedy followed.

Those that come of a vendor's layout are followed in ``test_outside_files.py``.
"""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import pytest

import quantbag as qb
from quantbag.errors import DataError, StudyError
from quantbag.market import ReadOptions
from quantbag.market.point_in_time.known import with_outside
from quantbag.market.point_in_time.rates import Rates
from quantbag.market.point_in_time.series import read_panel, read_series
from tests.market.test_outside_files import PRICES, join
from tests.market.test_tables import changes

DAY = "2021-03-15"
LONG = f"date,ticker,x\n{DAY},T0,1\n"
FILED = "ticker,period,filed,x\nT0,2020-12-31,2021-03-12,1\n"
SPELL = f"ticker,start,end\nT0,{DAY},\n"
CHANGE = f"date,added,removed\n{DAY},T0,\n"
MASK = f"date,T0,T1\n2021-01-01,0,1\n{DAY},1,1\n"
SECTORS = "ticker,sector\nT0,oil\n"
QUARTERS = "date,x\n2020-09-30,\n2020-12-31,1\n2021-03-31,1\n"
MONTHS_THEN_QUARTERS = pd.date_range("2017", "2018", freq="MS").union(
    pd.date_range("2018", "2020-10", freq="QS")
)
SLOWING = pd.DataFrame({"x": range(-len(MONTHS_THEN_QUARTERS) + 2, 2)}, MONTHS_THEN_QUARTERS)
RATE = f"date,bills\n{DAY},4%\n"


@dataclass
class Remedy:
    words: str
    """What the refusal says to do."""
    text: str
    mended: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    answer: dict[str, Any] = field(default_factory=dict)


def refused_then_mended(tmp_path, remedy, read):
    path = tmp_path / "table.csv"
    path.write_text(remedy.text)
    with pytest.raises(DataError, match=remedy.words):
        read(path, **remedy.options)
    path.write_text(remedy.mended or remedy.text)
    return read(path, **remedy.options | remedy.answer)


BY_FILING = {"lag": None, "known_at": "filed"}
TABLES = [
    Remedy("Rename or remove one", f"date,x,x\n{DAY},1,2\n", f"date,x,y\n{DAY},1,2\n"),
    Remedy("It has T0", LONG, None, {"where": {"ticker": "T"}}, {"where": {"ticker": "T0"}}),
    Remedy("Check its dates", LONG.replace("2021", "2031"), LONG),
    Remedy("Write the unit", QUARTERS, None, {"lag": 74}, {"lag": "74D"}),
    Remedy("set period", SLOWING.to_csv(), None, {"lag": "74D"}, {"period": "quarter"}),
    Remedy("with time=", "when,x\n44270,1\n", None, {}, {"time": "when"}),
    Remedy("set layout='shared'", f"date,ticker,x\n{DAY},,1\n", None, {}, {"layout": "shared"}),
    Remedy("Fill it in", LONG + f"{DAY},,2\n", LONG + f"{DAY},T1,2\n"),
    Remedy("Fill them in", FILED.replace("2021-03-12", ""), FILED, BY_FILING),
    Remedy(
        "is the later column",
        "filed,ticker,period,x\n2020-12-31,T0,2021-03-12,1\n",
        None,
        BY_FILING,
        {"known_at": "period", "time": "filed"},
    ),
    Remedy("Keep one", LONG + f"{DAY},T0,2\n", LONG),
    Remedy("Remove one", f"date,T0,t0\n{DAY},1,2\n", f"date,T0\n{DAY},1\n", {"name": "x"}),
    Remedy("no values beside", f"date,ticker,x\n{DAY},T0,\n", LONG),
    Remedy("Export it again", "date,ticker,x\n", LONG),
    Remedy("'x'", LONG, None, {"columns": "xx"}, {"columns": "x"}),
    Remedy("leave it empty", LONG + "2021-03-16,T1,1\n2021-03-17,T0,?1?x\n", LONG + f"{DAY},T1,\n"),
    Remedy("or remove it", LONG + "2021-03-16,T1,2\n2021-13-45,T0,2\n", LONG),
    Remedy("put quotes", f"date,note,x\n{DAY},a,1\n{DAY},a, b,1\n", f'date,note,x\n{DAY},"a, b",1'),
    Remedy("Spell each ticker", LONG.replace("T0", "Zero"), LONG),
    Remedy("layout='wide'", f"date,T0,A,B\n{DAY},1,2,3\n", None, {"name": "x"}, {"layout": "wide"}),
    Remedy(
        "columns=.'first'",
        f"date,first,revised\n{DAY},1,2\n",
        None,
        {"name": "x"},
        {"columns": "first"},
    ),
    Remedy(
        "set time='filed'",
        FILED.replace("2020-12-31", "2021-06-30"),
        None,
        BY_FILING,
        {"time": "filed"},
    ),
    Remedy(
        "text column 'kind'.*sort",
        f"date,sort,x\n{DAY},a,1\n",
        None,
        {"categories": {"kind": "a"}},
        {"categories": {"sort": "a"}},
    ),
    Remedy("a row for each date", f"ticker,2021-03-12,{DAY}\nT0,,1\nT1,2,2\n", LONG),
]


@pytest.mark.parametrize("remedy", TABLES, ids=lambda remedy: remedy.words)
def test_a_table(tmp_path, remedy):
    def read(path, **options):
        prices, _ = join(path, **{"lag": 0, "max_age": "9 years"} | options)
        return prices.tables["x"]["T0"]

    seen = refused_then_mended(tmp_path, remedy, read)
    assert (seen == 1).tolist() == (PRICES.index >= DAY).tolist()


MEMBERS = [
    Remedy("the columns added and removed", f"date,added\n{DAY},T0\n", CHANGE),
    Remedy("head them ticker", f"date,included\n{DAY},T0\n", f"date,ticker\n{DAY},T0\n"),
    Remedy("head them added and removed", f"date,new,old\n{DAY},T0,T1\n", CHANGE + f"{DAY},,T1"),
    Remedy(
        "Write added", f"date,ticker,action\n{DAY},T0,new\n", f"date,ticker,action\n{DAY},T0,added"
    ),
    Remedy("Put one above", f"{DAY},T0,T1\n2021-04-01,T2,T3\n", CHANGE + "2021-04-01,T2,T3\n"),
    Remedy("Add a column date", "added,removed\nT0,T1\n", CHANGE),
    Remedy("ticker, start and end", "a,b\n1,2\n", SPELL),
    Remedy("Keep one", MASK + f"{DAY},0,0\n", MASK),
    Remedy(
        "Add one headed end",
        f"ticker,start\nT0,2020-01-02\nT0,{DAY}\n",
        SPELL + "T0,2020-01-02,2020-02-03",
    ),
    Remedy("Fill it in", SPELL + f",{DAY},\n,{DAY},\n", SPELL + f"T1,{DAY},\n"),
    Remedy("Correct the row", f"ticker,start,end\nT0,{DAY},2020-01-02\n", SPELL),
    Remedy("Check its dates", SPELL.replace("2021", "2031"), SPELL),
    Remedy("Spell each ticker", SPELL.replace("T0", "Zero"), SPELL),
    Remedy("a row for each", f"ticker,2021-01-01,{DAY}\nT0,0,1\nT1,1,1\n", MASK),
    Remedy("date and ticker", f"2021-01-01,{DAY}\nT1,T0\nT2,T1\n", f"date,ticker\n{DAY},T0\n"),
]


@pytest.mark.parametrize("remedy", MEMBERS, ids=lambda remedy: remedy.words)
def test_a_list_of_members(tmp_path, remedy):
    members = refused_then_mended(tmp_path, remedy, lambda path: join(universe=path)[0].members)
    assert members["T0"].tolist() == (PRICES.index >= DAY).tolist()


@pytest.mark.parametrize("text", ["T0\nT1\n", "t0\nt1", "T0, T1", "T0 T1", "ZZZ\nT0\nDAY\nT1"])
def test_a_bare_list_of_members(tmp_path, text):
    (tmp_path / "members.txt").write_text(text)
    assert join(universe=tmp_path / "members.txt")[0].members.mean().tolist() == [1, 1, 0, 0]


def test_a_list_with_names_needs_a_header(tmp_path):
    rows = "T0,Zero Inc\nT1,One Inc\n"
    remedy = Remedy("Put a header", rows, "ticker,name\n" + rows)
    members = refused_then_mended(tmp_path, remedy, lambda path: join(universe=path)[0].members)
    assert members.mean().tolist() == [1, 1, 0, 0]


def test_monthly_vintages_with_a_colon_in_their_months(tmp_path):
    (tmp_path / "cpi.csv").write_text(
        "DATE,CPI21M1,CPI21M2\n2020:11,1,1\n2020:12,2,2\n2021:01,,3\n"
    )
    seen = join(tmp_path / "cpi.csv", lag=0, max_age="9 years")[0].tables["CPI"]["T0"]
    assert changes(seen) == {"2021-02-01": 2, "2021-03-01": 3}


GROUPS = [
    Remedy("a column of tickers", "firm,sector\nZero,oil\n", SECTORS),
    Remedy("'column': 'NAME'", "ticker,a,b\nT0,big,oil\n", None, {}, {"column": "b"}),
    Remedy(
        "or date the rows",
        SECTORS + "T0,gas\n",
        f"date,ticker,sector\n2020-01-02,T0,gas\n{DAY},T0,oil",
    ),
    Remedy("tickers and dates", "date,ticker,sector\n2031-01-02,T0,oil\n", SECTORS),
    Remedy("Put a header", "T0,oil\nT1,gas\n", SECTORS + "T1,gas\n"),
]


@pytest.mark.parametrize("remedy", GROUPS, ids=lambda remedy: remedy.words)
def test_groups(tmp_path, remedy):
    def read(path, **options):
        return join(groups={"source": path} | options)[0]

    prices = refused_then_mended(tmp_path, remedy, read)
    assert prices.group_names[int(prices.groups["T0"].iloc[-1])] == "oil"


RATES = [
    Remedy("'percent': True", f"date,bills\n{DAY},4\n", None, {}, {"percent": True}),
    Remedy("both 0.04% and 4%", f"date,bills\n{DAY},0.04\n", None, {}, {"percent": False}),
    Remedy("published in percent", f"date,SONIA\n{DAY},0.0401\n", f"date,SONIA\n{DAY},4%\n"),
    Remedy("Correct it", f"date,bills\n{DAY},400%\n", f"date,bills\n{DAY},4%\n"),
    Remedy(
        "Name another column", f"date,smb,rf,bills\n{DAY},1,,4%\n", None, {}, {"column": "bills"}
    ),
    Remedy("Give newer rates", "date,bills\n2020-01-02,\n2020-01-03,0\n2020-01-06,0\n", RATE),
]


@pytest.mark.parametrize("remedy", RATES, ids=lambda remedy: remedy.words)
def test_a_rate(tmp_path, remedy):
    def read(path, **options):
        return Rates(path, **options).on(PRICES.index)

    assert refused_then_mended(tmp_path, remedy, read)[-1] == pytest.approx(0.04)


@pytest.mark.parametrize(("freq", "per", "a_year"), [("W-FRI", "week", 52), ("QS", "quarter", 4)])
def test_returns_of_a_week_or_a_quarter(freq, per, a_year):
    dates = pd.date_range("2020", "2023", freq=freq)
    returns = pd.Series(1.04 ** (1 / a_year) - 1, dates, name="Rfree")
    with pytest.raises(DataError, match=f"per='{per}'"):
        Rates(returns).on(PRICES.index)
    assert Rates(returns, per=per).on(PRICES.index) == pytest.approx(0.04)


@pytest.mark.parametrize(
    ("header", "figure", "options"),
    [("tbill", 0.0033, {}), ("tbill", 0.33, {"percent": True}), ("TB3MS", 3.94 / 1200, {})],
)
def test_monthly_returns_under_any_header(header, figure, options):
    returns = pd.Series(figure, pd.date_range("2020", "2023", freq="MS"), name=header)
    with pytest.raises(DataError, match="per='month'"):
        Rates(returns, **options).on(PRICES.index)
    assert Rates(returns, per="month", **options).on(PRICES.index) == pytest.approx(0.04, abs=4e-4)


def test_yields_of_the_years_near_zero_are_too_high_for_returns():
    months = pd.date_range("2009", "2015", freq="MS")
    yields = (
        pd.Series([0.3, 0.05], name="tbill").reindex(range(len(months))).ffill().set_axis(months)
    )
    assert Rates(yields, percent=True).on(months)[-1] == pytest.approx(0.0005)


RETURNS = f"date,x\n{DAY},0.01\n"
FORECASTS = f"date,ticker,forecast\n{DAY},T0,0.01\n"
OF_TWO_MODELS = f"date,ticker,model,forecast\n{DAY},T0,a,0.01\n{DAY},T0,b,0.02\n"
SERIES = [
    Remedy("a column of dates", "x,y\n0.01,0.02\n", RETURNS),
    Remedy("Export it again", f"date,x\n{DAY},\n", RETURNS),
    Remedy("Keep one", RETURNS + f"{DAY},0.02\n", RETURNS),
]
PANELS = [
    Remedy("time, ticker, forecast", "ticker,forecast\nT0,0.01\n", FORECASTS),
    Remedy("Name one of them 'forecast'", f"date,ticker,a,b\n{DAY},T0,0.01,2\n", FORECASTS),
    Remedy('model="NAME"', OF_TWO_MODELS, None, {}, {"model": "a"}),
    Remedy("Check the spelling", OF_TWO_MODELS, None, {"model": "c"}, {"model": "a"}),
]


@pytest.mark.parametrize("remedy", SERIES, ids=lambda remedy: remedy.words)
def test_a_series_of_returns(tmp_path, remedy):
    assert refused_then_mended(tmp_path, remedy, read_series).loc[DAY, "x"] == 0.01


@pytest.mark.parametrize("remedy", PANELS, ids=lambda remedy: remedy.words)
def test_a_panel_of_forecasts(tmp_path, remedy):
    def read(path, **only):
        return read_panel(path, "forecast", ReadOptions(), only, PRICES.tickers)

    assert refused_then_mended(tmp_path, remedy, read).loc[DAY, "T0"] == 0.01


def test_a_folder_needs_a_table(tmp_path):
    with pytest.raises(DataError, match="Name a folder of CSV"):
        join(tmp_path, lag=0)
    (tmp_path / "T0.csv").write_text(f"date,x\n{DAY},1\n")
    assert changes(join(tmp_path, lag=0, max_age="9 years")[0].tables["x"]["T0"]) == {DAY: 1}


def only_t0(prices):
    return prices.close.notna() & (prices.close.columns == "T0")


def two_masks(prices):
    return {"a": only_t0(prices), "b": prices.close > 0}


@pytest.mark.parametrize(
    ("words", "universe", "mended"),
    [
        ("give the members", {"review": "bar"}, {"source": ["T0"]}),
        ("no screen. Remove it", {"source": ["T0"], "review": "month"}, {"source": ["T0"]}),
        ("Combine them", two_masks, only_t0),
        ("loosen its", {"source": ["T0"], "min_price": 1e9}, {"source": ["T0"], "min_price": 1}),
        ("Remove that screen", {"source": ["T0"], "most_traded": 1}, {"source": ["T0"]}),
        ("has 4 entries", [("T0", "2020-01-02", None, "x")], [("T0", "2020-01-02", None)]),
    ],
)
def test_the_settings_of_a_universe(words, universe, mended):
    prices = qb.load_prices(PRICES.close)

    def members(given):
        study = qb.Study(universe=given)
        return with_outside(prices, prices.tickers, [], study.universe, None)[0].members

    with pytest.raises((DataError, StudyError), match=words):
        members(universe)
    assert members(mended).mean().tolist() == [1, 0, 0, 0]


def test_groups_are_no_function_and_a_feature_within_them_needs_them():
    with pytest.raises((DataError, StudyError), match="Give one of those"):
        join(groups=only_t0)
    groups = {"T0": "oil", "T1": "oil", "T2": "gas", "T3": "gas"}
    table = qb.Table(pd.DataFrame([[1, 3, 5, 9]], [pd.Timestamp(DAY)], list(groups)), lag=0)
    feature = qb.Study(features=[table.replace(group="mean")]).features[0]
    prices = join(table.source.given, lag=0)[0]
    with pytest.raises((DataError, StudyError), match="Set groups"):
        feature.compared(prices.tables["value"], prices)
    prices = join(table.source.given, groups=groups, lag=0)[0]
    assert feature.compared(prices.tables["value"], prices).loc[DAY].tolist() == [2, 2, 7, 7]


@pytest.mark.parametrize(
    ("words", "settings"),
    [
        ("a table needs a file", {"source": only_t0, "lag": 0}),
        ("give lag=0", {}),
        ("Give only one", {"lag": 0, "known_at": "date"}),
        ("'5 min' or '5 months'", {"lag": "5m"}),
        ("as a number of bars", {"lag": "soon"}),
    ],
)
def test_the_settings_of_a_table(words, settings):
    frame = pd.DataFrame({"date": [DAY], "x": [1]})
    with pytest.raises(StudyError, match=words):
        qb.Table(**{"source": frame} | settings)
    assert changes(join(frame, lag=0, max_age="9 years")[0].tables["x"]["T0"]) == {DAY: 1}


def test_times_of_day_need_a_zone_in_a_panel_of_several_markets():
    zones = {"T0": "America/New_York", "T1": "Asia/Tokyo"}
    prices = qb.load_prices(PRICES.close[list(zones)], timezone=zones)
    table = qb.Table(pd.DataFrame({"at": [f"{DAY} 10:00"], "x": [1]}), known_at="at")
    with pytest.raises(DataError, match="'timezone': 'America/New_York'"):
        with_outside(prices, prices.tickers, [table], None, None)
    table = table.replace(read={"timezone": "America/New_York"})
    seen = with_outside(prices, prices.tickers, [table], None, None)[0].tables["x"]
    assert (changes(seen["T0"]), changes(seen["T1"])) == ({DAY: 1}, {"2021-03-16": 1})


def test_times_with_a_zone_need_prices_with_one():
    closes = pd.Series(100.0, pd.date_range(f"{DAY} 10:00", periods=6, freq="h"), name="T0")
    table = qb.Table(pd.DataFrame({"at": [f"{DAY} 15:30Z"], "x": [1]}), known_at="at")
    with pytest.raises(DataError, match='timezone="America/New_York"'):
        with_outside(qb.load_prices(closes), ["T0"], [table], None, None)
    prices = qb.load_prices(closes, timezone="America/New_York")
    seen = with_outside(prices, ["T0"], [table], None, None)[0].tables["x"]["T0"]
    assert seen.first_valid_index().hour == 12
