"""Rates, tables and lists of members as their sources write them.

Each refusal's remedy is followed, and must give the right value.
"""

import ast
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quantbag as qb
from quantbag.errors import DataError
from quantbag.market import Groups, Universe
from quantbag.market.point_in_time.known import with_outside
from quantbag.market.point_in_time.rates import Rates
from tests.market.test_tables import changes
from tests.synthetic import random_prices

PRICES = random_prices(400, 4, start="2021-01-01")
YEAR = pd.bdate_range("2021-01-01", "2021-12-31")


@pytest.fixture
def file(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def join(source=None, universe=None, groups=None, **options):
    tables = [] if source is None else [qb.Table(source, **options)]
    return with_outside(PRICES, PRICES.tickers, tables, Universe.of(universe), Groups.of(groups))


def steps(source, column, ticker="T0", **options):
    return changes(join(source, **options)[0].tables[column][ticker])


def mean_rate(source, **options):
    return np.nanmean(Rates(source, **options).on(YEAR))


def daily(**columns):
    return pd.DataFrame(columns, YEAR)


MARKET = np.resize([0.8, -0.7], len(YEAR))
FOUR_PERCENT = 1.00016**261 - 1


@pytest.mark.parametrize("options", [{}, {"column": "rf"}, {"percent": True, "per": "day"}])
@pytest.mark.parametrize(("market", "scale"), [("Mkt-RF", 1), ("mktrf", 100)])
def test_rf_beside_the_market_is_each_rows_return(market, scale, options):
    table = daily(**{market: MARKET / scale, "SMB": 0.0, "RF": 0.016 / scale})
    assert mean_rate(table, **options) == pytest.approx(FOUR_PERCENT, rel=0.01)


@pytest.mark.parametrize(
    ("table", "right"),
    [
        (daily(R_F=0.016, R_MKT=MARKET), FOUR_PERCENT),
        (daily(risk_free=0.00016, smb=MARKET / 200), FOUR_PERCENT),
        (daily(rf=0.0425, mktrf=MARKET / 100), 0.0425),  # too large for a day's return
        (daily(rate_bps=25), 0.0025),
    ],
)
def test_other_columns_and_the_header_settle_a_rate(table, right):
    assert mean_rate(table) == pytest.approx(right, rel=0.01)


LOW_BILLS = np.resize([0.03, 0.04, 0.04, 0.02, 0.05], len(YEAR))
DRIFT = np.array([151, 132, 104, 61, 43, 37, 41, 23, 14, 21, 13, 17]) / 1003
MONTHS = pd.date_range("2021-01-01", periods=12, freq="MS")
OPEN_QUESTIONS = {
    "high for a fraction": (daily(bills=0.2), {"percent": True}, 0.002),
    "a real 20%": (daily(bills=0.2), {"percent": False}, 0.2),
    "leaps of whole points": (daily(bills=LOW_BILLS), {"percent": True}, 0.00036),
    "a series quoted in percent": (daily(DTB3=0.05), {"percent": True}, 0.0005),
    "a header that says so": (daily(**{"Yield (%)": 0.0512}), {"percent": True}, 0.000512),
    "below zero": (daily(deposit=-0.05), {"percent": True}, -0.0005),
    "a day's return": (daily(rf=0.00016), {"per": "day"}, 1.00016**252 - 1),
    "in percent too": (daily(RF=0.016), {"per": "day", "percent": True}, 1.00016**252 - 1),
    "a month's return": (pd.Series(0.003, MONTHS, name="Rfree"), {"per": "month"}, 1.003**12 - 1),
    "a tenth": (daily(policy=0.1), {"percent": True}, 0.001),
    "monthly means": (
        pd.Series(DRIFT, MONTHS, name="yield"),
        {"percent": True},
        0.00054,
    ),
    "two decimals a day": (daily(RF=0.02), {"per": "day", "percent": True}, 1.0002**252 - 1),
    "a low yearly rate": (daily(rf=0.0003), {"per": "year"}, 0.0003),
}


@pytest.mark.parametrize(("table", "answer", "right"), OPEN_QUESTIONS.values(), ids=OPEN_QUESTIONS)
def test_a_unit_or_period_that_the_figures_leave_open_is_asked_for(table, answer, right):
    with pytest.raises(DataError) as refusal:
        mean_rate(table)
    for name, value in answer.items():
        assert re.search(rf"{name}(=|': ){value!r}", str(refusal.value))
    assert mean_rate(table, **answer) == pytest.approx(right, rel=0.01)


@pytest.mark.parametrize("rates", [0.05, 0.0003, np.linspace(0.0001, 0.0525, len(YEAR)).round(4)])
def test_plain_fractions_need_no_option(rates):
    assert mean_rate(daily(bills=rates)) == pytest.approx(np.mean(rates))


def test_a_column_or_period_that_is_wrong_names_its_remedy():
    table = daily(bills=4.0, bonds=5.0)
    with pytest.raises(DataError, match="with column="):
        mean_rate(table)
    with pytest.raises(DataError, match="per='year'"):
        mean_rate(table, column="bills", percent=True, per="day")
    assert mean_rate(table, column="bills", percent=True, per="year") == pytest.approx(0.04)


def test_the_result_states_the_mean_rate():
    rates = pd.Series(np.resize([2.0, 4.0], len(PRICES)), PRICES.index, name="bills")
    costs = qb.Costs(risk_free={"table": rates, "percent": True})
    assert qb.simulate(PRICES, PRICES.close * 0, costs=costs).notes == (
        "The risk-free rate averaged 3.00% a year; the figures under 'bills' were read as percent "
        "a year.",
    )


def test_a_rate_that_has_ended_does_not_pay_for_ever():
    ended = pd.Series(0.05, pd.bdate_range("2015-01-01", "2015-12-31"))
    with pytest.raises(DataError, match="ends on 2015-12-31") as refusal:
        qb.simulate(PRICES, PRICES.close * 0, costs=qb.Costs(risk_free=ended))
    max_age = re.search(r"'max_age': '(.*?)'", str(refusal.value))[1]
    assert Rates(ended, max_age=max_age).on(PRICES.index) == pytest.approx(0.05)
    assert mean_rate(daily(bills=0.05)[:-30]) == pytest.approx(0.05)


VINTAGES = """observation_date,GDP_20210429,GDP_20210729,GDP_20211028,GDP_20230727
2021-01-01,100,101,101,90
2021-04-01,,103,104,92
2021-07-01,,,105,93
"""


@pytest.mark.parametrize("options", [{"lag": "30D"}, {"known_at": "vintage"}])
def test_each_vintage_is_known_from_its_date(file, options):
    seen = steps(file(VINTAGES), "GDP", max_age="2 years", **options)
    assert seen == {"2021-04-30": 100, "2021-07-30": 103, "2021-10-29": 105}


@pytest.mark.parametrize(
    ("first", "second", "seen"),
    [
        ("GDP 4/29/2021", "GDP 7/29/2021", ["2021-04-30", "2021-07-30"]),
        ("GDP_29-Apr-2021", "GDP_29-Jul-2021", ["2021-04-30", "2021-07-30"]),
        ("GDP_202104", "GDP_202107", ["2021-05-03", "2021-08-02"]),
        ("GDP Apr-21", "GDP Jul-21", ["2021-05-03", "2021-08-02"]),
    ],
)
def test_a_vintages_date_in_any_spelling(file, first, second, seen):
    source = file(f"date,x,{first},{second}\n2021-01-01,5,100,101\n2021-04-01,6,,103\n")
    assert steps(source, "GDP", lag=0, max_age=999) == dict(zip(seen, [100, 103], strict=True))
    assert "To take x, name them under columns" in join(source, lag=0)[1].notes[0]
    assert list(steps(source, "x", lag=0, max_age=999, columns="x").values()) == [5, 6]


@pytest.mark.parametrize("headers", [["ret_12M1", "ret_06M1"], ["CL_20220420", "CL_20220520"]])
def test_other_columns_with_dates_in_their_names_are_no_vintages(headers):
    table = daily(**dict(zip(headers, [MARKET, -MARKET], strict=True)))
    assert list(join(table, lag=0)[0].tables) == headers


def test_a_daily_series_that_each_vintage_revises_throughout():
    table = daily(X_20210630=np.where(YEAR < "2021-06-30", 1, np.nan), X_20211231=2.0)
    assert steps(table, "X", lag=0, max_age=999) == {"2021-07-01": 1, "2022-01-03": 2}


def test_vintages_by_row_name_their_date_of_publication(file):
    source = file(
        "realtime_start,realtime_end,date,value\n2021-04-29,2021-07-28,2021-01-01,100\n"
        "2021-07-29,9999-12-31,2021-01-01,101\n"
    )
    with pytest.raises(DataError, match="known_at='realtime_start'"):
        join(source, lag="30D")
    seen = steps(source, "value", known_at="realtime_start", max_age=999)
    assert seen == {"2021-04-30": 100, "2021-07-30": 101}


def test_vintages_by_name_and_by_quarter(file):
    assert steps(file(VINTAGES), "GDP_20210729", lag=0, columns="GDP_20210729", max_age=999) == {
        "2021-07-30": 103
    }
    by_quarter = file("DATE,OUT21Q2,OUT21Q3\n2020:Q4,1,1\n2021:Q1,2,3\n")
    assert steps(by_quarter, "OUT", lag=0, max_age=999) == {"2021-07-01": 2, "2021-10-01": 3}


@pytest.mark.parametrize(
    ("header", "period"),
    [
        ("fiscal_year,fiscal_quarter", "2021,{}"),
        ("fy,fp", "2022,Q{}"),  # a fiscal year that runs ahead of the calendar
        ("Fiscal Year,Fiscal Period", "2021,Q{}"),
        ("period", "Q{} FY22"),
        ("quarter", "{}Q21"),
        ("datafqtr", "2022Q{}"),
        ("period_year,period_quarter", "2021,{}"),
        ("start,end", "2021-01-01,2021-0{}-28"),
    ],
)
def test_a_fiscal_quarter_is_a_period_so_its_restatement_displaces_no_newer_one(
    file, header, period
):
    rows = [(1, "04-20", 1), (2, "08-20", 2), (1, "09-15", 0.5), (3, "10-25", 3)]
    lines = [f"T0,{period.format(quarter)},2021-{day},{eps}" for quarter, day, eps in rows]
    source = file("\n".join([f"ticker,{header},filed,eps", *lines]))
    assert list(join(source, known_at="filed")[0].tables) == ["eps"]
    seen = steps(source, "eps", known_at="filed", max_age=999)
    assert seen == {"2021-04-21": 1, "2021-08-23": 2, "2021-10-26": 3}


def test_a_row_of_units_does_not_hide_the_periods(file):
    source = file(
        "ticker,fy,fqtr,filed,eps\ncode,year,no.,,\nT0,2021,2,2021-08-20,2\nT0,2021,1,2021-09-15,1"
    )
    assert steps(source, "eps", known_at="filed", max_age=999) == {"2021-08-23": 2}


def test_a_lag_cannot_be_counted_from_a_fiscal_quarter(file):
    source = file("ticker,fiscal_year,fiscal_quarter,eps\nT0,2021,1,1\nT0,2021,2,2\n")
    with pytest.raises(DataError, match="period='quarter'"):
        join(source, lag="45D")
    seen = steps(source, "eps", lag="45D", period="quarter", max_age=999)
    assert seen == {"2021-05-17": 1, "2021-08-16": 2}


@pytest.mark.parametrize("options", [{}, {"period": "day"}])
@pytest.mark.parametrize(
    ("header", "first_end", "seen"),
    [
        ("date", "2021-01-02", ["2021-02-16", "2021-05-18", "2021-08-17", "2021-11-16"]),
        ("date", "2021-01-01", ["2021-02-15", "2021-05-17", "2021-08-16", "2021-11-15"]),
        ("period_end", "2021-02-14", ["2021-03-31", "2021-06-30", "2021-09-29", "2021-12-29"]),
    ],
)
def test_a_quarter_of_13_weeks_ends_on_its_date(header, first_end, seen, options):
    table = pd.DataFrame({header: pd.date_range(first_end, periods=4, freq="91D"), "eps": range(4)})
    assert steps(table, "eps", lag="45D", **options) == dict(zip(seen, range(4), strict=True))


DIMENSIONS = """ticker,dimension,datekey,reportperiod,revenue
T0,MRQ,2021-03-27,2021-03-27,11
T0,ARQ,2021-04-28,2021-03-27,10
T0,MRQ,2021-06-26,2021-06-26,21
T0,ARQ,2021-07-28,2021-06-26,20
"""


def test_restated_rows_are_not_merged_with_reported_ones(file):
    right = {"2021-04-29": 10, "2021-07-29": 20}
    assert steps(file(DIMENSIONS), "revenue", known_at="datekey", max_age=999) == right
    assert "2 rows with MRQ" in join(file(DIMENSIONS), known_at="datekey")[1].notes[0]
    restated = join(file(DIMENSIONS), known_at="datekey", where={"dimension": "MRQ"})
    assert "known on their period's last day" in restated[1].notes[0]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (DIMENSIONS, {"lag": "32D", "period": "day"}),
        (
            "ticker,fy,fp,filed,revenue\nT0,2021,Q3,2021-10-20,10\nT0,2021,Q4,2022-02-20,20\n"
            "T0,2021,FY,2022-02-20,70\n",
            {"known_at": "filed"},
        ),
        (DIMENSIONS + "T0,ARY,2021-04-28,2021-03-27,40\n", {"known_at": "datekey"}),
    ],
)
def test_versions_that_clash_name_the_one_to_keep(file, text, options):
    with pytest.raises(DataError, match="is a duplicate") as refusal:
        join(file(text), **options)
    where = ast.literal_eval(re.search(r"where=(\{.*\})", str(refusal.value))[1])
    seen = steps(file(text), "revenue", where=where, max_age=999, **options)
    assert list(seen.values()) == [10, 20]


COMPUSTAT = """gvkey,datadate,fyearq,fqtr,indfmt,tic,cusip,rdq,saleq,costat,sic
000101,20210331,2021,1,INDL,T0,000361105,20210420,1,A,3571
000101,20210630,2021,2,INDL,T0,000361105,20210720,2,A,3571
000102,20210331,2021,1,INDL,T1,00036110X,,5,I,2000
000102,20210630,2021,2,INDL,T1,00036110X,20210722,6,I,2000
"""


def test_an_unpublished_row_is_counted_and_codes_are_not_features(file):
    table = qb.Table(file(COMPUSTAT), known_at="rdq", max_age=999)
    prices, outside = with_outside(PRICES, PRICES.tickers, [table], None, None)
    assert changes(prices.tables["saleq"]["T1"]) == {"2021-07-23": 6}
    assert "1 of 4 rows were left out for lack of a date under 'rdq'" in outside.notes[0]
    assert [name for name, _ in outside.features(table, prices)] == ["saleq"]
    named = table.replace(columns="costat")
    prices, outside = with_outside(PRICES, PRICES.tickers, [named], None, None)
    assert [name for name, _ in outside.features(named, prices)] == ["costat"]


@pytest.mark.parametrize("cells", [("21-Jan", ""), ("2021-05-18", "2021-08-17")])
def test_an_unused_column_may_look_like_dates(file, cells):
    source = file("symbol,date,other,eps\nT0,2/17/21,{},1\nT0,5/18/21,{},2\n".format(*cells))
    assert steps(source, "eps", known_at="date", max_age=999) == {"2021-02-18": 1, "2021-05-19": 2}


@pytest.mark.parametrize("cells", [("?", "2021-03-31"), ("2021-03-31", "2021-06-30")])
def test_a_column_of_periods_that_will_not_do_can_be_set_aside(file, cells):
    rows = "T0,2021-02-17,{},1\nT0,2021-05-18,{},2\nT1,2021-05-18,2021-03-31,2".format(*cells)
    source = file("symbol,filed,period,eps\n" + rows)
    with pytest.raises(DataError, match="time='filed'"):
        join(source, known_at="filed")
    seen = steps(source, "eps", known_at="filed", time="filed", max_age=999)
    assert seen == {"2021-02-18": 1, "2021-05-19": 2}


@pytest.mark.parametrize(
    ("text", "remedy", "answer"),
    [
        ("a,b,x\n2021-02-01,2021-03-11,1\n2021-02-02,2021-03-12,1", "time=", {"time": "b"}),
        ("date,T0,x,y\n2021-03-11,5,1,2\n", "layout='shared'", {"layout": "shared"}),
        ("date,x\n11/03/2021,1\n12/03/2021,1", 'date_order="dmy"', {"read": {"date_order": "dmy"}}),
        ('date,x\n2021-03-11,"1,000"\n', 'decimal=","', {"read": {"decimal": ","}}),
    ],
)
def test_other_remedies_give_the_right_value(file, text, remedy, answer):
    with pytest.raises(DataError, match=remedy):
        join(file(text), lag=0)
    assert steps(file(text), "x", lag=0, max_age=999, **answer) == {"2021-03-11": 1}


@pytest.mark.parametrize("codes", ["Transform:,5,2", ",5,2", ",bn,index"])
def test_a_row_of_codes_above_months_written_month_first(file, codes):
    rows = [f"{month}/1/2021,{100 + month},1" for month in range(1, 7)]
    seen = steps(file("\n".join(["sasdate,OUT,X", codes, *rows])), "OUT", lag="15D")
    assert seen["2021-02-15"] == 101


def test_years_of_two_digits_are_not_taken_for_days(file):
    source = file("date,x\n31/12/19,1\n31/12/20,2\n31/12/21,3\n")
    with pytest.raises(DataError, match='date_order="dmy"'):
        join(source, lag="45D")
    assert steps(source, "x", lag="45D", read={"date_order": "dmy"})["2021-02-15"] == 2


def test_notes_below_a_table_may_stand_in_any_column(file):
    text = "Date,P,E\n2021.09,1,1\n2021.1,2,2\n,Oct price is a close,Oct earnings are estimated\n"
    assert steps(file(text), "P", lag=0, max_age=999) == {"2021-09-30": 1, "2021-11-01": 2}


def members(source):
    flags = join(universe=source)[0].members
    return {ticker: changes(flags[ticker].astype(float)) for ticker in ("T0", "T1", "T2")}


SWAPS = {
    "T0": {"2021-01-01": 0, "2021-06-21": 1, "2022-03-21": 0},
    "T1": {"2021-01-01": 1, "2021-06-21": 0},
    "T2": {"2021-01-01": 0, "2021-06-21": 1},
}
LISTS = {
    "two columns": 'date,add,remove\n2021-06-21,"T0,T2",T1\n2022-03-21,,T0\n',
    "newest first, with names": (
        "Effective Date,Announced,Added Ticker,Added Security,Removed Ticker,Removed Security\n"
        '"March 21, 2022",2022-03-04,,,T0,Zero\n"June 21, 2021",2021-06-04,T0,Zero,T1,One\n'
        '"June 21, 2021",2021-06-04,T2,Two,-,\n'
    ),
    "two header rows": (
        "Date,Added,Added,Removed,Removed\nDate,Ticker,Security,Ticker,Security\n"
        "2021-06-21,T0,Zero,T1,One\n2021-06-21,T2,Two,,\n2022-03-21,,,T0,Zero\n"
    ),
    "an action": (
        "date,ticker,status\n2021-06-21,T0,Addition\n2021-06-21,T1,Deletion\n"
        "2021-06-21,T2,Addition\n2022-03-21,T0,Deletion\n"
    ),
    "spaces": "date,in,out\n2021-06-21,T0 T2 ZZZ,T1\n2022-03-21,,T0\n",
    "whom each replaced": (
        "dateAdded,addedSecurity,removedTicker,date,symbol\n2021-06-21,Zero,T1,2021-06-21,T0\n"
        "2021-06-21,Two,,2021-06-21,T2\n2022-03-21,Nine,T0,2022-03-21,T9\n"
    ),
    **{
        f"{header} of {joins}": (
            f"date,ticker,{header}\n2021-06-21,T0,{joins}\n2021-06-21,T1,{leaves}\n"
            f"2021-06-21,T2,{joins}\n2021-09-20,T3,{joins}\n2022-03-21,T0,{leaves}\n"
        )
        for header, joins, leaves in [
            ("Description", "Inclusion into Index", "Exclusion from Index"),
            ("type", "A", "D"),
            ("sign", "1", "-1"),
            ("in_index", "1", "0"),
        ]
    },
    "spells with no header": (
        "T0\t2021-06-21\t2022-03-18\nT1\t2005-01-01\t2021-06-18\nT2\t2021-06-21\t2099-12-31\n"
    ),
}


@pytest.mark.parametrize("text", LISTS.values(), ids=LISTS)
def test_every_form_of_changes_gives_the_same_members(file, text):
    assert members(file(text)) == SWAPS


def test_a_list_of_changes_says_whom_it_never_names(file):
    assert (
        "never names 1 of the prices' tickers (T3)"
        in join(universe=file(LISTS["two columns"]))[1].notes[0]
    )
    assert join(universe=file(LISTS["two columns"] + "2000-01-01,T3,\n"))[0].members["T3"].all()


def test_present_members_among_the_changes_were_members_throughout(file):
    text = LISTS["an action"] + "2023-01-01,T2,current\n2023-01-01,T3,current\n"
    assert members(file(text)) == SWAPS
    assert join(universe=file(text))[0].members["T3"].all()


def test_lists_that_may_be_changes_are_pointed_out(file):
    text = "date,ticker\n2021-06-21,T0\n2022-03-21,T2\n"
    assert "If it lists changes" in join(universe=file(text))[1].notes[0]


@pytest.mark.parametrize(
    ("form", "wrong", "right", "remedy"),
    [
        ("two columns", "plus,minus", "add,remove", "added and removed"),
        ("an action", "T1,Merger", "T1,Deletion", "Write added or removed"),
        ("two columns", "add,note", "add,remove", "added and removed"),
        ("two columns", "", "date,add,remove\n", "date,added,removed"),
    ],
)
def test_changes_that_are_unclear_are_refused(file, form, wrong, right, remedy):
    with pytest.raises(DataError, match=remedy):
        members(file(LISTS[form].replace(right, wrong)))


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 999))
def test_a_masks_changes_give_back_the_mask(seed):
    rng = np.random.default_rng(seed)
    flips = rng.random(PRICES.close.shape) < 0.01
    flips[0, 0] = True
    mask = pd.DataFrame(flips.cumsum(axis=0) % 2 == 1, PRICES.index, PRICES.close.columns)
    rows, columns = np.nonzero(flips)
    actions = np.where(mask.to_numpy()[rows, columns], "in", "out")
    log = pd.DataFrame(
        {"date": mask.index[rows], "ticker": mask.columns[columns], "action": actions}
    )
    pd.testing.assert_frame_equal(
        join(universe=log.sample(frac=1, random_state=seed))[0].members, mask
    )


@pytest.mark.parametrize(
    "footer",
    [
        '\xa0\n"A notice that runs on.\nIt names shares, bonds, cash, and more.\nThe end."\n',
        "\nPast returns, as of 12/31/2020.\nDemo Advisors, 1 Main Street, and its heirs\n© 2021\n",
        "\nHoldings are subject to change, and are not advice, nor an offer, nor a plea, at all\n",
    ],
)
def test_a_funds_holdings_with_a_preamble_and_a_footer(file, footer):
    source = file(
        'Demo Fund\nHoldings as of,"Dec 31, 2020"\nInception Date,"May 15, 2000"\nStock,"-"\n\n'
        "Ticker,Name,Sector,Weight (%)\nT0,ZERO INC,Energy,60\nT1,ONE INC,Utilities,39\n"
        ",CASH,Cash,1\n" + footer
    )
    prices, _ = join(universe=source, groups=source)
    assert prices.group_names == ("Energy", "Utilities")
    assert prices.members.all().tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    "headers",
    [
        "gdp_2021m4,gdp_2021m7",
        "gdp_apr21,gdp_jul21",
        "gdp (as of 2021-04-30),gdp (as of 2021-07-30)",
    ],
)
def test_more_spellings_of_vintages(file, headers):
    path = file(f"date,{headers}\n2020-10-01,7,8\n2021-01-01,1,5\n2021-04-01,,2\n")
    assert steps(path, "gdp", lag=0, max_age="9 years") == {"2021-05-03": 1, "2021-08-02": 2}


def test_windows_in_headers_are_no_vintages(file):
    headers = ["ret_12m1", "ret_24m1", "x_margin10", "x_margin20"]
    path = file(f"date,{','.join(headers)}\n2001-01-01,1,2,3,4\n2001-02-01,5,6,7,8\n")
    assert list(join(path, lag=0)[0].tables) == headers


@pytest.mark.parametrize(
    ("header", "first", "second"), [("half", "H1", "H2"), ("period", "M06", "M12")]
)
def test_halves_and_coded_months_complete_a_year(file, header, first, second):
    path = file(f"year,{header},x\n2020,{second},1\n2021,{first},2\n2021,{second},3\n")
    seen = steps(path, "x", lag="15D", max_age="9 years")
    assert seen == {"2021-01-15": 1, "2021-07-15": 2, "2022-01-17": 3}
