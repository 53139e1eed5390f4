"""A table's rows reach the bars when they were known, however the table is laid out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quantbag as qb
from quantbag.market import read_series
from quantbag.market.listings import listing_for
from quantbag.market.point_in_time.known import with_outside
from tests.synthetic import random_prices

PRICES = random_prices(400, 3, start="2020-01-01")
REPORTS = pd.DataFrame(
    [
        ("T0", "2019-12-31", "2020-02-14", 1.5),
        ("T0", "2020-03-31", "2020-05-13", -2.25),
        ("T1", "2019-12-31", "2020-01-29", 1234.5),
        ("T1", "2020-03-31", "2020-04-29", 4.0),
    ],
    columns=["ticker", "period", "reported", "eps"],
)


def joined(source, prices=PRICES, **options):
    return with_outside(prices, prices.tickers, [qb.Table(source, **options)], None, None)[0].tables


def changes(column):
    """Each date on which the value changes, with the new one."""
    marked = column.fillna(-999)
    return {
        str(time.date()): None if value == -999 else value
        for time, value in marked[marked != marked.shift(fill_value=-999)].items()
    }


def test_a_bare_date_is_seen_by_the_next_close_and_holds_for_three_periods():
    eps = joined(REPORTS, known_at="reported")["eps"]
    assert changes(eps["T0"]) == {"2020-02-17": 1.5, "2020-05-14": -2.25, "2021-02-15": None}
    assert eps["T2"].isna().all()
    assert changes(joined(REPORTS, known_at="reported", max_age="10D")["eps"]["T1"]) == {
        "2020-01-30": 1234.5,
        "2020-02-10": None,
        "2020-04-30": 4.0,
        "2020-05-11": None,
    }


@pytest.mark.parametrize(
    ("moment", "new_york", "tokyo"),
    [
        ("2020-03-04 08:00", "2020-03-04", "2020-03-04"),
        ("2020-03-04 16:00", "2020-03-04", "2020-03-05"),
        ("2020-03-04 16:01", "2020-03-05", "2020-03-05"),
        ("2020-03-04 20:30Z", "2020-03-04", "2020-03-05"),
        ("2020-07-08 20:30Z", "2020-07-09", "2020-07-09"),  # summer time
        ("2020-11-27 14:00", "2020-11-30", "2020-11-27"),  # a half-day in New York
    ],
)
def test_a_time_of_day_is_seen_by_the_first_close_of_the_tickers_market(moment, new_york, tokyo):
    listings = {"T0": listing_for("T0", "America/New_York"), "T1": listing_for("T1", "Asia/Tokyo")}
    table = pd.DataFrame({"ticker": ["T0", "T1"], "at": moment, "x": 1.0})
    x = joined(table, random_prices(400, 2, start="2020-01-01", listings=listings), known_at="at")[
        "x"
    ]
    assert [*changes(x["T0"]), *changes(x["T1"])] == [new_york, tokyo]


@pytest.mark.parametrize(
    ("stamps", "lag", "first"),
    [
        (pd.date_range("2020-03-01", periods=5, freq="MS"), "15D", "2020-04-15"),
        (pd.date_range("2020-03-01", periods=5, freq="ME"), "15D", "2020-04-15"),
        (pd.date_range("2020-03-01", periods=5, freq="BMS"), 0, "2020-03-31"),
        (pd.period_range("2020-03", periods=5, freq="M"), pd.Timedelta(days=15), "2020-04-15"),
        (pd.Index([202003, 202004, 202005], name="yyyymm"), "1 month", "2020-04-30"),
        (["2020-03-15", "2020-04-15", "2020-05-15"], 0, "2020-03-31"),
        (pd.date_range("2020-01-01", periods=4, freq="QS"), "45D", "2020-05-15"),
        (["2020Q1", "2020Q2", "2020Q3"], "45D", "2020-05-15"),
        (["2020-01-31", "2020-04-30", "2020-07-31"], "3D", "2020-02-03"),  # fiscal quarters
        (pd.Index([2020, 2021, 2022], name="year"), "3 months", "2021-03-31"),
        (pd.bdate_range("2020-03-06", periods=9), 0, "2020-03-06"),
        (pd.bdate_range("2020-03-06", periods=9), 2, "2020-03-10"),
        (pd.bdate_range("2020-03-06", periods=9), "2D", "2020-03-09"),
    ],
)
def test_a_lag_counts_from_the_end_of_the_period_however_it_is_stamped(stamps, lag, first):
    series = pd.Series(np.arange(len(stamps)) - 3.0, stamps, name="cpi")
    assert next(iter(changes(joined(series, lag=lag)["cpi"]["T2"]).items())) == (first, -3)


def test_each_column_has_its_own_period():
    months = pd.date_range("2020-01-01", periods=12, freq="MS")
    tables = joined(pd.DataFrame({"cpi": 1.0, "gdp": pd.Series(2.0, months[::3])}, months), lag=0)
    assert [next(iter(changes(tables[name]["T0"]))) for name in tables] == [
        "2020-01-31",
        "2020-03-31",
    ]


def test_a_days_row_waits_for_the_end_of_that_day_on_intraday_bars():
    prices = random_prices(100, 1, start="2020-01-06", freq="h")
    x = joined(
        pd.Series([1.0, 2.0], pd.to_datetime(["2020-01-06", "2020-01-07"]), name="x"), prices, lag=0
    )["x"]
    assert x["T0"].first_valid_index() == pd.Timestamp("2020-01-07")


def test_a_revision_counts_from_its_own_date_and_never_displaces_a_newer_period():
    revisions = [("T0", "2019-12-31", "2020-03-02", 1.6), ("T0", "2019-12-31", "2020-06-01", 9.0)]
    table = pd.concat([REPORTS, pd.DataFrame(revisions, columns=REPORTS.columns)])
    eps = joined(table, known_at="reported", max_age="5 years")["eps"]
    assert changes(eps["T0"]) == {"2020-02-17": 1.5, "2020-03-03": 1.6, "2020-05-14": -2.25}


@settings(max_examples=15)
@given(seed=st.integers(0, 999), max_age=st.integers(1, 90))
def test_it_agrees_with_merge_asof_in_any_order(seed, max_age):
    rng = np.random.default_rng(seed)
    known = pd.Timestamp("2019-12-01") + pd.to_timedelta(rng.integers(0, 600, 80), "D")
    table = pd.DataFrame(
        {"ticker": rng.choice([*PRICES.tickers, "GONE"], 80), "known": known.as_unit("us")}
    )
    table = table.drop_duplicates().assign(x=lambda rows: rng.normal(size=len(rows)))
    bars = PRICES.close.stack().index.to_frame(index=False)
    expected = pd.merge_asof(
        bars,
        table.sort_values("known"),
        left_on="time",
        right_on="known",
        by="ticker",
        allow_exact_matches=False,
        tolerance=pd.Timedelta(days=max_age),
    )
    ours = joined(pd.concat([table, table.head(3)]), known_at="known", max_age=f"{max_age}D")["x"]
    np.testing.assert_array_equal(ours.to_numpy().ravel(), expected["x"])


@pytest.mark.parametrize(
    "form", ["european", "titled", "indexed", "folder", "parquet", "workbook", "lower"]
)
def test_every_form_of_a_long_table_gives_the_same(form, tmp_path):
    dated = REPORTS.astype({"period": "datetime64[us]", "reported": "datetime64[us]"})
    source = tmp_path / "eps.csv"
    if form == "european":
        source.write_text(
            dated.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y", index=False).title()
        )
    elif form == "titled":
        source.write_text(
            f"Earnings, as reported\nExported 2021-01-05\n\n{REPORTS.to_csv()}\n\nSource: our "
            "vendor\n"
        )
    elif form == "folder":
        for ticker, rows in REPORTS.groupby("ticker"):
            rows.drop(columns="ticker").to_csv((source := tmp_path) / f"{ticker}.csv", index=False)
    elif form == "parquet":
        dated.to_parquet(source := tmp_path / "eps.parquet")
    elif form == "workbook":
        dated.to_excel(source := tmp_path / "eps.xlsx", index=False, startrow=2)
    else:
        source = (
            dated.set_index(["ticker", "reported"])
            if form == "indexed"
            else dated.replace("T0", " t0")
        )
    (ours,) = joined(source, known_at="reported").values()
    pd.testing.assert_frame_equal(ours, joined(REPORTS, known_at="reported")["eps"])


def test_a_wide_table_is_one_column_and_shared_series_are_held_once():
    signal = PRICES.close.pct_change()
    ours = joined(signal[["T2", "T0"]].assign(GONE=1.0), lag=0, name="signal")["signal"]
    pd.testing.assert_frame_equal(ours, signal.assign(T1=np.nan))
    assert joined(signal["T0"].rename("vix"), lag=0)["vix"].to_numpy().strides[1] == 0


def test_percent_flags_and_text(tmp_path):
    (tmp_path / "t.csv").write_text(
        "date,rate,growth,loss,open,rating\n2020-01-06,5,2.5%,(3),TRUE,BB\n2020-01-07,6,n/a,4,FALSE,AA\n"
    )
    tables = joined(tmp_path / "t.csv", lag=0, percent=["rate"])
    assert [tables[name].loc["2020-01-06", "T0"] for name in tables] == [0.05, 0.025, -3, 1, "BB"]
    assert [tables[name].loc["2020-01-07", "T0"] for name in tables] == [0.06, 0.025, 4, 0, "AA"]


def test_large_numbers_are_not_dates_and_spellings_of_a_text_are_one():
    table = pd.DataFrame(
        {"sales_last_quarter": [1.6e9, 1.7e9], "date": [43836, 43837], "sector": ["Oil", "oil."]}
    )
    tables = joined(table, lag=0)
    assert [tables[name].loc["2020-01-07", "T0"] for name in tables] == [1.7e9, "Oil"]


MONTHS = pd.Series(1.0, pd.date_range("2020-01-01", periods=9, freq="MS"), name="x")
DAYS = pd.Series(1.0, pd.bdate_range("2020-10-01", periods=99), name="x")


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (REPORTS, {}, "published weeks later.*known_at='reported'.*lag=0"),
        (REPORTS, {"known_at": "reported", "lag": 0}, "only one"),
        (REPORTS, {"known_at": "report"}, "Did you mean 'reported'"),
        (
            REPORTS,
            {"known_at": "period", "time": "reported"},
            "row 1 is dated 2020-02-14 but known on 2019-12-31",
        ),
        (REPORTS, {"lag": "-5D"}, "not a length of time"),
        (REPORTS.replace("2020-03-31", None), {"known_at": "reported"}, "row 2.*an empty cell"),
        (
            pd.concat([REPORTS, REPORTS.tail(1).assign(eps=5)]),
            {"known_at": "reported"},
            "row 5 is a duplicate of row 4",
        ),
        (
            REPORTS.assign(ticker="X" + REPORTS["ticker"]),
            {"known_at": "reported"},
            "matches no ticker: it has XT0",
        ),
        (PRICES.close.add_suffix(".US"), {"lag": 0}, "matches no ticker: it has T0.US"),
        (
            REPORTS.assign(eps=["1", "2", "3", "4x"]),
            {"known_at": "reported"},
            "row 4, column 'eps'.*'4x'",
        ),
        (MONTHS, {"lag": 1}, "could mean bars, days or periods"),
        (MONTHS.shift(900, "D"), {"lag": 0}, "No row of Table 1 is known"),
        (pd.concat([MONTHS, DAYS]), {"lag": 0}, "changes frequency"),
        (REPORTS[["ticker", "eps"]], {"lag": 0}, "column of dates"),
        ("nowhere.csv", {"lag": 0}, "Cannot read nowhere.csv"),
        (5, {"lag": 0}, "not a int"),
    ],
)
def test_mistakes_are_named(source, options, words):
    with pytest.raises(qb.QuantbagError, match=words):
        joined(source, **options)


def test_a_file_of_factors_with_a_title_a_second_table_and_a_footer(tmp_path):
    (tmp_path / "f.csv").write_text(
        "This file was created using the 202012 database.\nThe bill return is from a vendor, "
        "Inc.\n\n,Mkt-RF,RF\n202001,   -2.50,   0.10\n202002,  -99.99,   0.20\n\n Annual "
        "Factors: January-December \n,Mkt-RF,RF\n  2020,   20.00,   1.00\n\nCopyright 2020 "
        "Somebody\n"
    )
    expected = pd.DataFrame(
        {"Mkt-RF": [-0.025, np.nan], "RF": [0.001, 0.002]}, pd.to_datetime(["2020-01", "2020-02"])
    )
    for source in (tmp_path / "f.csv", qb.Table(tmp_path / "f.csv", lag=0, percent=True), expected):
        pd.testing.assert_frame_equal(read_series(source), expected, check_index_type=False)


def test_frenchs_daily_factors(shared):
    factors = read_series(shared / "outside" / "french_5_factors_daily.csv")
    assert list(factors) == ["Mkt-RF", "SMB", "HML", "RMW", "CMA", "RF"]
    assert factors.loc["1963-07-01"].tolist() == pytest.approx(
        [-0.0067, 0, -0.0032, -0.0001, 0.0015, 0.00012]
    )
