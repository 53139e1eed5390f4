"""Loading futures, and the table of instruments."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quantbag as qb
from quantbag.errors import DataError
from quantbag.market.futures.names import parse_contract
from quantbag.market.rate_tables import read_interest
from quantbag.portfolio import target_weights
from tests.futures import FREE, days, listed_contracts
from tests.synthetic import random_bars

LISTED = listed_contracts()
CLOSES = LISTED.pivot(index="date", columns="contract", values="close")
ONE_A_DAY = pd.DataFrame(
    {
        "date": days(5),
        "contract": ["H24", "H24", "M24", "M24", "M24"],
        "close": [100.0, 102.0, 111.0, 108.0, 110.0],
    }
)


def returns(prices):
    return prices.close.iloc[:, 0].pct_change().to_numpy()[1:]


def roll_days(prices):
    names = prices.contracts["CL"]
    return names.index[names != names.shift()][1:]


@pytest.mark.parametrize(
    ("roll", "day"), [(None, 15), ("volume", 15), ("open_interest", 11), (3, 17)]
)
def test_returns_are_those_of_the_contract_held_into_each_bar(roll, day):
    prices = qb.load_prices(LISTED, roll=roll)
    held = prices.contracts["CL"].shift().dropna()
    growth = CLOSES / CLOSES.shift()
    np.testing.assert_allclose(
        returns(prices), [growth.at[cell] - 1 for cell in held.items()], atol=1e-12
    )
    assert prices.quoted_close["CL"].tolist() == [
        CLOSES.at[cell] for cell in prices.contracts["CL"].items()
    ]
    assert pd.Timestamp(2023, 5, day) in roll_days(prices)
    assert len(roll_days(prices)) == 6


def test_carry_is_the_yearly_slope_to_the_next_contract():
    prices = qb.load_prices(LISTED)
    near, far = CLOSES.loc["2023-01-03", ["CLG23", "CLH23"]]
    assert prices.carry.at["2023-01-03", "CL"] == pytest.approx(12 * (near - far) / near)
    assert (prices.carry < 0).all(axis=None)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(
    cut=st.integers(3, 120),
    roll=st.sampled_from(["volume", "open_interest", 3]),
    seed=st.integers(0, 99),
)
def test_later_rows_change_no_earlier_bar_or_roll(cut, roll, seed):
    rng = np.random.default_rng(seed)
    noisy = LISTED.assign(
        volume=LISTED["volume"] * rng.lognormal(0, 1, len(LISTED)),
        open_interest=LISTED["open_interest"] * rng.lognormal(0, 1, len(LISTED)),
    ).drop(rng.choice(np.arange(9, len(LISTED)), 15, replace=False))
    last = CLOSES.index[cut]
    whole = qb.load_prices(noisy, roll=roll).between(end=last)
    early = qb.load_prices(noisy[noisy["date"] <= last], roll=roll)
    for name in ("open", "high", "low", "close", "quoted_close", "carry", "contracts"):
        pd.testing.assert_frame_equal(getattr(early, name), getattr(whole, name), check_exact=True)


def test_a_day_missing_from_the_contract_held_is_no_roll():
    holed = LISTED[(LISTED["date"] != "2023-02-01") | (LISTED["contract"] != "CLH23")]
    prices = qb.load_prices(holed)
    assert roll_days(prices).equals(roll_days(qb.load_prices(LISTED)))
    assert pd.Timestamp("2023-02-01") not in prices.index


def test_every_layout_of_contracts_gives_the_same_future(tmp_path):
    expected = qb.load_prices(LISTED)
    for name, rows in LISTED.drop(columns="contract").groupby(LISTED["contract"]):
        rows.iloc[::-1].to_csv(tmp_path / f"{name}.csv", index=False)
    as_symbols = LISTED.rename(columns={"contract": "symbol"})
    sources = [
        (tmp_path, {}),
        (LISTED.set_index(["date", "contract"]), {}),
        (LISTED.drop(columns="contract").assign(ticker="CL"), {}),
        (LISTED.rename(columns={"contract": "Lieferung"}), {"columns": "contract:Lieferung"}),
        (as_symbols.drop(columns=["expiry", "open_interest"]), {"instruments": {"CL": {"lot": 1}}}),
        (pd.concat([LISTED, listed_contracts("NG", seed=1)]), {}),
    ]
    for source, options in sources:
        prices = qb.load_prices(source, **options)
        np.testing.assert_allclose(prices.close["CL"], expected.close["CL"])
        assert prices.instruments.at["CL", "kind"] == "future"


@pytest.mark.parametrize(
    ("adjusted", "expected"),
    [
        ([108, 110, 111, 108, 110], [2 / 100, 1 / 102, -3 / 111, 2 / 108]),
        ([-2, 0, 1, -2, 0], [2 / 100, 1 / 102, -3 / 111, 2 / 108]),
        ([100 * 110 / 102, 110, 111, 108, 110], [2 / 100, 1 / 110, -3 / 111, 2 / 108]),
    ],
    ids=["differences", "below zero", "ratios"],
)
def test_an_adjusted_close_gives_the_gains_in_one_file_or_two(tmp_path, adjusted, expected):
    together = qb.load_prices(ONE_A_DAY.assign(adj_close=adjusted), ticker="X")
    ONE_A_DAY.to_csv(tmp_path / "X_contracts.csv", index=False)
    pd.DataFrame({"date": days(5), "price": adjusted}).to_csv(
        tmp_path / "X_adjusted.csv", index=False
    )
    for prices in (together, qb.load_prices(tmp_path)):
        np.testing.assert_allclose(returns(prices), expected)
        assert prices.quoted_close["X"].tolist() == ONE_A_DAY["close"].tolist()


@pytest.mark.parametrize("names_contracts", [True, False])
@pytest.mark.parametrize("by_ratios", [True, False])
def test_adjusted_bars_beside_an_unadjusted_close(by_ratios, names_contracts):
    bars = random_bars(60)[["open", "high", "low", "close"]]
    is_first = np.arange(60) < 30
    traded = bars.mul(np.where(is_first, 1, 1.1), axis=0)
    gap = 0.1 * bars["close"].iloc[30]
    by_points = traded.sub(np.where(is_first, 0, gap) + bars["close"].median(), axis=0)
    table = (bars / 2 if by_ratios else by_points).assign(**{"Unadjusted Close": traded["close"]})
    if names_contracts:
        table["Delivery Month"] = np.where(is_first, "H24", "M24")
    prices = qb.load_prices(table, ticker="X", instruments={"X": {"kind": "future"}})
    np.testing.assert_allclose(prices.quoted_close["X"], traded["close"])
    for field in ("close", "high"):
        from_close = getattr(prices, field)["X"] / prices.close["X"].shift()
        expected = bars[field] / bars["close"].shift()
        np.testing.assert_allclose(from_close.drop(bars.index[30]), expected.drop(bars.index[30]))
    assert returns(prices)[29] == pytest.approx(bars["close"].pct_change().iloc[30])


def test_a_gap_of_unknown_size_is_no_return():
    prices = qb.load_prices(ONE_A_DAY, ticker="X")
    np.testing.assert_allclose(returns(prices), [2 / 100, 0, -3 / 111, 2 / 108], atol=1e-15)
    assert "gap is not known at 1 roll (2024-03-06)" in prices.notes[0]


def test_intraday_rows_among_daily_ones_give_the_days_last_price():
    hours = pd.to_datetime(["2024-03-11 10:00", "2024-03-11 15:00", "2024-03-12 11:00"])
    later = pd.DataFrame({"date": hours, "contract": "M24", "close": [109.0, 112.0, 113.0]})
    prices = qb.load_prices(pd.concat([ONE_A_DAY, later]), ticker="X")
    assert list(prices.index) == list(days(7))
    assert prices.quoted_close["X"].tolist()[-3:] == [110, 112, 113]


def test_a_wild_move_across_a_roll_is_doubtful():
    close = 50 + np.sin(np.arange(60)) / 2
    rows = pd.DataFrame(
        {"date": days(60), "contract": np.repeat(["H24", "M24"], 30), "close": close}
    )
    rows["adj_close"] = close - 20 * (rows["contract"] == "H24")
    assert qb.load_prices(rows, ticker="X").doubts["time"].tolist() == [days(60)[30]]
    assert qb.load_prices(rows, ticker="X", real_moves="all").doubts.empty
    assert qb.load_prices(rows, ticker="X", start=days(60)[30]).doubts.empty


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (ONE_A_DAY.assign(adj_close=[5, 9, 4, 8, 1]), {}, "neither by the same points"),
        (ONE_A_DAY.rename(columns={"close": "adj_close"}), {}, "only back-adjusted"),
        (ONE_A_DAY, {"roll": "volume"}, "no ticker has several"),
        (LISTED.drop(columns="volume"), {"roll": "volume"}, "needs each contract's volume"),
        (ONE_A_DAY, {"instruments": {"Y": {"kind": "future"}}}, "matches no ticker"),
        (ONE_A_DAY, {"instruments": {"X": {"kind": "option"}}}, "unknown kind 'option'"),
        (ONE_A_DAY, {"instruments": {"X": {"multiplier": -5}}}, "above zero"),
        (ONE_A_DAY, {"instruments": {"X": {"multipler": 5}}}, "multiplier"),
        (ONE_A_DAY, {"instruments": {"X": {"currency": "dollars"}}}, "three letters"),
    ],
)
def test_what_cannot_be_a_future_is_refused_with_the_cause(source, options, words):
    with pytest.raises(DataError, match=words):
        qb.load_prices(source, ticker="X", **options)


@pytest.mark.parametrize(
    "name",
    [
        *("ESH24", "ESH4", "es h2024", "ESH24.CME", "ES Mar24", "ES_202403", "ES2403"),
        *("ES 2024-03-15", "ES-2024H", "ES24H", "ES_H24_1day", "ES 03-24.Last", "ES-3.24"),
        *("ESH4 Index", "ES-15MAR24", "esh24_daily_historical-data-01-02-2024"),
    ],
)
def test_names_of_a_contract(name):
    assert parse_contract(name, 2023) == ("ES", 12 * 54 + 2)


def test_instruments_come_from_the_table_then_from_the_name(tmp_path):
    names = ["GC=F", "ZC=F", "JPY=X", "BTC-USD", "^N225", "VOD.L", "BRK-B", "FDAX"]
    closes = pd.DataFrame(dict.fromkeys(names, random_bars(9)["close"]))
    (tmp_path / "i.csv").write_text(
        'Symbol,Type,CCY,Point value,Lot\nfdax,FUT,eur,25,\nBRK.B,,,,"1,000"'
    )
    table = pd.read_csv(tmp_path / "i.csv", thousands=",")
    for instruments in (tmp_path / "i.csv", table, table.set_index("Symbol")):
        found = qb.load_prices(closes, instruments=instruments).instruments
        found = found.astype(object).fillna("")
        assert found.drop(columns="margin").to_numpy().tolist() == [
            ["future", "USD", 100, ""],
            ["future", "USX", 5000, ""],
            ["currency", "JPY", 1, ""],
            ["coin", "USD", 1, ""],
            ["index", "JPY", 1, ""],
            ["share", "GBp", 1, ""],
            ["share", "", 1, 1000],
            ["future", "EUR", 25, ""],
        ]


@pytest.mark.slow
def test_real_returns_are_the_adjusted_change_over_the_traded_price(shared):
    folder = shared / "known" / "futures"
    names = ["BUND", "SOYBEAN"]
    files = [path for name in names for path in folder.glob(f"{name}_*")]
    prices = qb.load_prices(files, instruments=folder / "instrumentconfig.csv")
    for name in names:
        adjusted, traded = (
            pd.read_csv(folder / f"{name}_{kind}.csv.gz", index_col=0, parse_dates=True)["PRICE"]
            .resample("D")
            .last()
            .dropna()
            for kind in ("price", "carrydata")
        )
        expected = adjusted.diff() / traded.shift()
        np.testing.assert_allclose(prices.close[name].dropna().pct_change(), expected, atol=1e-12)
    assert prices.instrument("BUND")[:3] == ("future", "EUR", 1000)


def test_names_that_expire_as_they_say_are_contracts_and_spreads_are_left_out():
    spreads = LISTED[::3].assign(contract=LISTED["contract"] + "-CLZ25", close=-1.0, volume=9e9)
    rows = pd.concat([LISTED, spreads])[["date", "contract", "close", "volume"]]
    for source in (rows, rows.rename(columns={"contract": "symbol"})):
        np.testing.assert_allclose(qb.load_prices(source).close, qb.load_prices(LISTED).close)

    shares = dict.fromkeys(["CMIG3", "CMIG4", "USIM3", "USIM5"], CLOSES.mean(axis=1))
    assert qb.load_prices(pd.DataFrame(shares)).tickers == list(shares)
    apart = qb.load_prices(CLOSES, instruments={name: {"kind": "future"} for name in CLOSES})
    assert apart.tickers == list(CLOSES)


def test_two_closes_of_one_contract_on_a_date_are_refused():
    repeated = qb.load_prices(pd.concat([LISTED, LISTED[30:31]]))
    pd.testing.assert_frame_equal(repeated.volume, qb.load_prices(LISTED).volume)
    with pytest.raises(DataError, match="CL CLG23 has two different closes on 2023-01-16"):
        qb.load_prices(pd.concat([LISTED, LISTED[30:31].assign(close=99.0)]))


def test_intraday_bars_roll_by_the_whole_day_before():
    thin_hour = LISTED.assign(volume=np.arange(len(LISTED)) % 3 + 1)
    hours = [
        rows.assign(date=rows["date"] + pd.Timedelta(hours=hour))
        for hour, rows in {9: thin_hour, 10: LISTED, 11: LISTED}.items()
    ]
    rolls = roll_days(qb.load_prices(pd.concat(hours)))
    assert len(rolls) == 6
    assert pd.Timestamp("2023-05-16 09:00") in rolls


def test_yahoos_oil_below_zero_is_a_price(yahoo):
    april = [
        (17.73, 17.85, -40.32, -37.63),
        (-14.0, 13.86, -16.74, 10.01),
        (13.0, 16.18, 10.26, 13.78),
    ]
    calm = [(18.3, 19.0, 18.0, 18.27 + np.sin(day) / 5) for day in range(-29, 1)]
    index = pd.bdate_range(end="2020-04-22", periods=33)
    bars = pd.DataFrame(calm + april, index, ["open", "high", "low", "close"])
    yahoo.add("CL=F", bars.assign(volume=1e5), kind="FUTURE")
    yahoo.evening("2020-04-21")
    qb.download("CL=F")
    yahoo.evening("2020-04-22")
    prices = qb.download("CL=F")
    weights = pd.DataFrame({"CL=F": 0.1827}, index[29:30])
    book = qb.simulate(prices, weights, costs=qb.Costs(**FREE), fill="same_close")
    assert book.equity.tolist() == pytest.approx([100_000, 44_100, 91_740, 95_510], abs=0.02)


def test_vendors_front_months_are_futures():
    futures = ["ES1!", "CME_MINI_NQ1!, 1D", "CL.c.0", "LCOc1", "C 1 Comdty", "VG1 Index", "@GC"]
    shares = ["AS51 Index", "ABC1", "PETR4", "BMW.F"]
    prices = qb.load_prices(pd.DataFrame(dict.fromkeys(futures + shares, CLOSES.mean(axis=1))))
    assert set(prices.close.columns[prices.hides_rolls]) == set(futures)


@pytest.mark.parametrize("spelling", ["%Y%m", "%b%y", "%y%m"])
def test_contracts_named_only_by_their_month(spelling):
    months = (LISTED["expiry"] + pd.offsets.MonthBegin()).dt.strftime(spelling)
    rows = LISTED[["date", "close", "volume"]].assign(symbol=months)
    prices = qb.load_prices(rows, instruments={"CL": {"multiplier": 1000}})
    np.testing.assert_allclose(prices.close["CL"], qb.load_prices(LISTED).close["CL"])


def test_shares_with_codes_like_months_stay_apart():
    closes = random_bars(30, 0)["close"]
    assert len(qb.load_prices(pd.DataFrame({"2301": closes, "2303": closes + 1})).tickers) == 2


def test_files_of_a_month_each_are_no_contracts(tmp_path):
    bars = random_bars(60, 0).rename_axis("date")
    for name, rows in bars.groupby(bars.index.strftime("AAA_%Y-%m")):
        rows.to_csv(tmp_path / f"{name}.csv")
    prices = qb.load_prices(tmp_path)
    assert prices.instruments["kind"].to_dict() == {"AAA": "share"}
    np.testing.assert_allclose(prices.close["AAA"], bars["close"])


@pytest.mark.parametrize("neutral", ["money", "beta", ["money", "beta"]])
def test_a_hedge_adds_little_risk_to_a_book_that_is_sized_by_it(neutral):
    volatility = pd.Series({"ZT=F": 0.02, "ZN=F": 0.06, "ES=F": 0.18, "NG=F": 0.6})
    returns = np.random.default_rng(0).normal(0, volatility / 16, (100, 4))
    prices = qb.load_prices(
        pd.DataFrame(100 * np.exp(returns.cumsum(0)), days(100), volatility.index)
    )
    forecast = prices.close * 0 + [0.01, 0.01, -0.01, -0.01]
    positions = qb.Positions(rule="absolute", neutral=neutral)
    weights = target_weights(prices, forecast, positions, qb.Costs()).ffill().iloc[-1]
    assert 0.01 < (weights * volatility).abs().max() < 0.1  # A full position carries 0.05.
    assert "money" not in neutral or weights.sum() == pytest.approx(0, abs=1e-8)


def test_places_on_the_curve_are_not_contracts():
    places = "CL" + (LISTED.groupby("date").cumcount() + 1).astype(str)
    rows = LISTED.assign(contract=places)
    prices = qb.load_prices(rows.drop(columns="expiry"))
    assert (prices.tickers, prices.contracts) == (["CL1", "CL2", "CL3"], None)
    assert set(prices.instruments["kind"]) == {"future"}
    by_expiry = qb.load_prices(LISTED.assign(contract="CL"))
    np.testing.assert_allclose(by_expiry.close["CL"], qb.load_prices(LISTED).close["CL"])


def test_prices_in_32nds_are_not_thousands():
    closes = pd.Series([f"110'{tick:02d}5" for tick in range(32)], days(32), name="ZN")
    with pytest.raises(DataError, match="32nds"):
        qb.load_prices(closes)
    swiss = closes.str.replace("'3", "'9")
    assert qb.load_prices(swiss).close["ZN"].iloc[0] == 110_005


def test_interest_in_percent_near_zero_is_refused():
    yen = pd.Series(-0.1, days(5))
    with pytest.raises(DataError, match=r"Write 0\.04"):
        read_interest({"JPY": yen})
    assert read_interest({"JPY": yen / 100})["JPY"].iloc[0] == -0.001
