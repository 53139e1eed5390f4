from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from quantbag import Study
from quantbag.cli import main
from quantbag.errors import DataError
from quantbag.market import inspect_prices, load_prices
from quantbag.market.own_function import checked_frames
from tests.market.files import daily, quotes, returns

PRICES = ["Open", "High", "Low", "Close"]
DAYS = quotes(60).index


def market(**changed):
    """A long table of 21 tickers: one more than a load that refuses."""
    bars = {f"T{n}": quotes(60, seed=n).astype(float) for n in range(21 - len(changed))} | changed
    return pd.concat(bars, names=["Ticker"]).reset_index()


def split():
    bars = quotes(60).astype(float)
    bars.loc[DAYS[30] :, PRICES] /= 4
    return bars


@pytest.fixture(scope="module")
def prices():
    return replace(
        load_prices(market(SPLIT=split(), GONE=quotes(40))), final_returns={"GONE": -0.4}
    )


def test_a_large_load_lists_a_doubtful_move_and_can_take_it_out(prices):
    (doubt,) = prices.doubts.itertuples(index=False)
    change = prices.close.pct_change()
    assert doubt[:3] == (DAYS[30], "SPLIT", pytest.approx(change.at[DAYS[30], "SPLIT"]))
    clean = prices.without_doubts()
    change.loc[DAYS[30], "SPLIT"] = 0
    pd.testing.assert_frame_equal(clean.close.pct_change(), change)
    pd.testing.assert_frame_equal(clean.open / clean.close, prices.open / prices.close)
    pd.testing.assert_frame_equal(clean.volume * clean.close, prices.volume * prices.close)
    assert clean.doubts.empty


def test_hindsight_follows_the_bars_that_it_is_about(prices):
    assert [len(prices.head(n).doubts) for n in (30, 31)] == [0, 1]
    assert [prices.head(n).final_returns for n in (39, 40)] == [{}, {"GONE": -0.4}]
    assert [len(prices.select(name).doubts) for name in ("GONE", "SPLIT")] == [0, 1]
    assert [len(prices.select(name).final_returns) for name in ("GONE", "SPLIT")] == [1, 0]


def test_a_users_function_gets_no_hindsight(prices):
    def peek(given):
        return given.close * 0 + len(given.doubts) + len(given.final_returns) + len(given.notes)

    assert np.nanmax(checked_frames("feature", peek, prices)["peek"]) == 0


def status(arguments):
    with pytest.raises(SystemExit) as ended:
        main(arguments)
    return ended.value.code


def mistyped():
    bars = quotes(60).astype(float)
    bars.loc[DAYS[20], PRICES] *= 1.6
    return bars


def test_both_legs_of_a_bad_price_are_doubtful():
    for bars in (
        mistyped(),
        mistyped().assign(Open=quotes(60)["Open"], High=quotes(60)["High"], Low=quotes(60)["Low"]),
    ):
        prices = load_prices(market(BAD=bars)).select("BAD")
        assert prices.doubts["time"].tolist() == list(DAYS[20:22])
        clean = prices.without_doubts()
        assert (clean.bars("BAD").iloc[:, :4].pct_change().abs().max() < 0.05).all()


def test_a_small_load_names_every_problem(tmp_path):
    split().to_csv(tmp_path / "SPLIT.csv")
    mistyped().to_csv(tmp_path / "BAD.csv")
    daily(Close=[20, 19, 0]).to_csv(tmp_path / "ZERO.csv")
    (tmp_path / "EMPTY.csv").touch()
    with pytest.raises(DataError, match="5 problems") as refusal:
        load_prices(tmp_path)
    assert all(
        cause in str(refusal.value)
        for cause in ("SPLIT:2015-02-12:4", "straight back", "total loss", "empty")
    )


def test_no_later_fault_costs_a_ticker_its_earlier_bars(tmp_path):
    lines = quotes(60).to_csv().splitlines()
    last = lines[-1].split(",")
    faults = {
        "negative": "2015-03-26,1,1,1,-5,1",
        "zero": "2015-03-26,1,1,1,0,1",
        "word": "2015-03-26,1,1,1,halted,1",
        "short": "2015-03-26,1",
        "undated": "2015-13-45,1,1,1,1,1",
        "future": "2142-03-26," + ",".join(last[1:]),
        "twice": ",".join([last[0], *(str(float(cell) * 1.1) for cell in last[1:])]),
        "outside": "2015-03-26," + ",".join([*last[1:4], "9000", "1"]),
    }
    for name, line in (faults | {f"T{n}": "" for n in range(15)}).items():
        (tmp_path / f"{name}.csv").write_text("\n".join([*lines, line]))
    quotes(20, freq="MS").to_csv(tmp_path / "monthly.csv")
    quotes(60).iloc[[0, 8, 15, 24, 31, 42, 48]].to_csv(tmp_path / "thin.csv")
    (tmp_path / "empty.csv").touch()
    prices = load_prices(tmp_path)
    for name in faults:
        assert prices.close[name][:59].tolist() == quotes(60)["Close"][:59].tolist()
        assert any(name in text for text in (*prices.notes, *prices.doubts["ticker"]))
    assert ("thin" in prices.tickers, "monthly" in prices.tickers) == (True, False)
    assert sum(note.startswith("Left out") for note in prices.notes) == 2
    assert inspect_prices(tmp_path)["problems"] == []


def test_a_large_load_keeps_a_ticker_whose_later_rows_are_unusable(tmp_path):
    bars = quotes(160)
    early, later = bars[:80], bars[80:]
    spoiled = {
        "words": later.assign(Close="halted"),
        "volumes": later.assign(Volume="some"),
        "negative": later.assign(Close=-later["Close"]),
        "twice": pd.concat([later, later * 1.01]),
        "undated": later.set_axis(["2015-13-45"] * 80),
    }
    for name, rows in (spoiled | {f"T{n}": later for n in range(16)}).items():
        (tmp_path / f"{name}.csv").write_text(early.to_csv() + rows.to_csv(header=False))
    (tmp_path / "signals-before-000004.csv").write_text(
        "time,ticker,model,weight\n2015-01-02,T0,forest,1\n"
    )
    prices = load_prices(tmp_path)
    assert not any(note.startswith("Left out") for note in prices.notes)
    for name in spoiled:
        assert prices.close[name][:80].tolist() == early["Close"].tolist()
        assert any(name in note for note in prices.notes)
        with pytest.raises(DataError):
            load_prices(tmp_path / f"{name}.csv")
    assert prices.close["volumes"].count() == 160


def test_a_negative_price_beside_a_permno_is_a_midpoint_under_any_header():
    table = pd.DataFrame({"permno": 10001, "date": DAYS[:4], "price": [10, -10.125, -10.25, 10.5]})
    assert load_prices(table).close["10001"].tolist() == [10, 10.125, 10.25, 10.5]


def test_a_large_source_that_is_mostly_unusable_is_refused():
    with pytest.raises(DataError, match="look like returns"):
        load_prices(market(**{f"R{n}": quotes(60).diff()[1:] for n in range(15)}))


def test_notes_are_summarised_by_kind():
    table = market()
    table.loc[table["Date"] == DAYS[5], "Open"] = 0
    (note,) = [note for note in load_prices(table).notes if "no open" in note]
    assert "T0, T1, T2, T3, T4 and 16 more" in note
    assert all(len(facts["notes"]) == 1 for facts in inspect_prices(table)["tickers"].values())


@pytest.mark.parametrize("n_others", [0, 21])
def test_decisions_are_drafted_and_followed(tmp_path, capsys, n_others):
    faulty = {"=SPLIT": split(), "BAD": mistyped(), "REAL": split(), "SPUN": split()}
    table = pd.concat(faulty | {f"T{n}": quotes(60) for n in range(n_others)}, names=["Ticker"])
    table.to_csv(tmp_path / "prices.csv")
    path = tmp_path / "decisions.csv"
    assert status(["inspect", str(tmp_path), "--draft", str(path)]) == (0 if n_others else 2)
    drafted = pd.read_csv(path)
    assert drafted["ticker"].tolist() == ["'=SPLIT", "BAD", "BAD", "REAL", "SPUN"]
    # As a spreadsheet in Europe saves it.
    drafted["date"] = pd.to_datetime(drafted["date"]).dt.strftime("%d.%m.%Y")
    drafted.assign(decision=["split 4:1", "FALSE", "false ", "Real", "spin-off 0,75"]).to_csv(
        path, sep=";", index=False
    )
    assert status(["inspect", str(tmp_path), "--draft", str(path)]) == 2
    assert "exists" in capsys.readouterr().err

    (tmp_path / "study.toml").write_text('prices = "."\n[read]\ndecisions = "decisions.csv"\n')
    prices = load_prices(tmp_path, **Study.from_file(tmp_path / "study.toml").read.model_dump())
    change, true = prices.close.pct_change()[1:], quotes(60)["Close"].pct_change()[1:]
    assert prices.doubts.empty
    assert change["=SPLIT"].tolist() == pytest.approx(true.tolist()) == change["SPUN"].tolist()
    assert change["BAD"].tolist() == pytest.approx(
        true.mask(true.index.isin(DAYS[20:22]), 0).tolist()
    )
    assert change["REAL"].min() == pytest.approx(-0.75, abs=0.01)

    assert (
        status(
            [
                "inspect",
                str(tmp_path),
                "--read",
                f"decisions={path}",
                "--draft",
                str(tmp_path / "next.csv"),
            ]
        )
        == 0
    )
    assert load_prices(tmp_path, decisions=tmp_path / "next.csv").close.equals(prices.close)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("A,2015-02-12,maybe", "line 2: cannot read the decision 'maybe'"),
        ("A,2015-02-12,spin-off 45", "share of the value"),
        ("A,soon,real", "needs a ticker and a date"),
        ("A,2015-02-12,real\nA,2015-02-12,false", "line 3 contradicts"),
    ],
)
def test_bad_decisions(tmp_path, row, cause):
    (tmp_path / "d.csv").write_text(f"ticker,date,decision\n{row}\n")
    with pytest.raises(DataError, match=cause):
        load_prices(quotes(), decisions=tmp_path / "d.csv")


@pytest.mark.parametrize(
    "closes",
    [[3e-4, 3e-4, 2e-4, 3e-4, 1e-4, 1e-4], [3e-8, 2e-8, 3e-8], [120, 80, 120, 160, 120, 80, 80]],
)
def test_moves_of_a_tick_or_two_are_real(closes):
    assert load_prices(daily(Close=closes)).close["PRICES"].tolist() == closes


def test_a_crash_over_a_wide_range_is_real_and_a_calm_fall_is_a_spin_off():
    bars = quotes(60).astype(float)
    bars.loc[DAYS[30] :, PRICES] *= 0.57
    bars.loc[DAYS[30], "Volume"] = 4e6
    with pytest.raises(DataError, match=r'no round split.*spin_offs="PRICES:2015-02-12:0.4[23]"'):
        load_prices(bars)
    bars.loc[DAYS[30], "Low"] *= 0.88
    assert returns(load_prices(bars)).min() == pytest.approx(-0.43, abs=0.02)


def test_a_fall_and_recovery_in_open_trading_are_real():
    days = {
        "Open": [60, 60.5, 59, 39],
        "High": [61, 61, 59, 63],
        "Low": [59, 59, 37, 38],
        "Close": [60, 60, 38, 60],
    }
    assert (
        load_prices(daily(**days, Volume=[9, 9, 12, 10])).close["PRICES"].tolist() == days["Close"]
    )


def test_a_bar_beside_a_split_that_has_its_ratio_wrongly_is_rescaled():
    table = daily(Close=[22.3, 2.275, 22.5, 22.0], Split=[0, 0, 0, 0.1])
    assert load_prices(table).close["PRICES"].tolist() == pytest.approx([22.3, 22.75, 22.5, 22.0])


@pytest.mark.slow
def test_a_real_market_loads_whole(shared):
    prices = load_prices(shared / "wide/us_stocks_a.parquet")
    doubted = set(zip(prices.doubts["ticker"], prices.doubts["time"].astype(str), strict=True))
    assert (len(prices.tickers), len(prices.notes) < 20) == (777, True)
    assert {
        ("AMPY", "2016-10-24"),
        ("ACCD", "2020-07-02"),
        ("ASML", "2012-11-29"),
        ("APRE", "2023-02-13"),
    } <= doubted
    assert ("ADEA", "2022-10-03") in doubted  # a spin-off that Yahoo allows for twice
    assert not {("AMRN", "2020-03-31"), ("ATNI", "2020-03-18"), ("AIG", "2008-09-15")} & doubted
