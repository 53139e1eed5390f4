"""Studies with tables, universes and groups."""

import json

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from quantbag.errors import LookAheadError
from quantbag.market.shuffle import shuffle_bars
from quantbag.report.study_file import as_toml
from quantbag.study import find_market_data
from tests.studies import small_study
from tests.synthetic import random_prices

PRICES = random_prices(260, 6, start="2020-01-01")
DAYS = PRICES.index
SPELLS = pd.DataFrame(
    [
        *((ticker, "2010-01-01", None) for ticker in ("T0", "T1", "T2")),
        ("T3", "2020-01-01", "2020-08-12"),
        ("T3", "2020-11-02", None),
        ("T4", "2020-09-09", None),
        ("GONE", "2019-01-01", "2020-03-02"),
    ],
    columns=["ticker", "start", "end"],
)
MASK = pd.DataFrame(True, DAYS, PRICES.close.columns).assign(
    T3=(DAYS <= "2020-08-12") | (DAYS >= "2020-11-02"), T4=DAYS >= "2020-09-09", T5=False
)
SECTORS = {"T0": "oil", "T1": "oil", "T2": "banks", "T3": "oil", "T4": "banks", "T5": "banks"}
EPS = pd.DataFrame(
    [
        (ticker, day, n + place, "BAC"[(n + place) % 3])
        for n, day in enumerate(DAYS[::20])
        for place, ticker in enumerate([*PRICES.tickers, "GONE"])
    ],
    columns=["ticker", "reported", "eps", "rating"],
)


def run(prices=PRICES, **settings):
    return small_study(**{"models": ["forest"], "folds": 0} | settings).run(prices, workspace=None)


def market(prices=PRICES, **settings):
    return find_market_data(qb.Study(**settings), prices, None).traded


def earnings_yield(prices):
    return prices.tables["eps"] / prices.close


def test_columns_become_features_only_under_features():
    table = qb.Table(EPS, known_at="reported")
    features = run(lags=0, features=[table]).features
    assert features.loc[(DAYS[21], "T1")].to_dict() == {"eps": 2, "rating": 2}
    marked = run(
        lags=0, features=[table.replace(columns=["rating"], categories={"rating": ["C", "D"]})]
    ).features
    assert marked.loc[(DAYS[21], "T1")].to_dict() == {"rating_C": 1, "rating_D": 0}
    own = run(lags=0, tables=[table], features=[earnings_yield]).features
    assert own.loc[(DAYS[21], "T1")].to_dict() == pytest.approx(
        {"earnings_yield": 2 / PRICES.close["T1"].iloc[21]}
    )


@pytest.mark.parametrize("peek", [lambda eps: eps.shift(-1), lambda eps: eps.bfill() / eps.max()])
def test_a_function_that_peeks_at_a_table_is_refused(peek):
    with pytest.raises(LookAheadError, match="sees ahead"):
        run(
            tables=[qb.Table(EPS, known_at="reported")],
            features=[lambda prices: peek(prices.tables["eps"])],
        )


def test_a_function_that_reads_a_global_is_told_of_tables():
    monthly = PRICES.close["T0"].resample("ME").last()
    with pytest.raises(LookAheadError, match=r"qb\.Table"):
        run(features=[lambda prices: monthly])


def test_a_sparser_series_is_joined_as_of_each_bar():
    feature = (
        run(lags=0, features=[lambda prices: prices.close.resample("ME").last()])
        .features.iloc[:, 0]
        .unstack()
    )
    assert feature.loc["2020-02-28", "T0"] == np.float32(PRICES.close.loc["2020-01-31", "T0"])
    assert feature.loc["2020-03-02", "T0"] == np.float32(PRICES.close.loc["2020-02-28", "T0"])
    with pytest.raises(LookAheadError, match="sees ahead"):
        run(features=[lambda prices: prices.close.resample("MS").last()])


def test_every_form_of_a_universe_gives_the_same_members(tmp_path):
    SPELLS.fillna("present").rename(columns={"start": "Date From", "end": "Stopped"}).to_csv(
        tmp_path / "u.csv", sep=";"
    )
    lists = MASK.stack().loc[lambda flags: flags].index.to_frame(index=False)
    in_one_cell = lists.groupby("time")["ticker"].agg(",".join).rename("tickers")
    by_ticker = {
        ticker: rows[["start", "end"]].to_numpy().tolist()
        for ticker, rows in SPELLS.groupby("ticker")
    }
    rows = list(SPELLS.itertuples(index=False))
    function = lambda prices: MASK.reindex(prices.index)  # noqa: E731
    for form in (
        SPELLS,
        tmp_path / "u.csv",
        MASK,
        MASK.drop(columns="T5") * 1,
        lists,
        in_one_cell,
        by_ticker,
        rows,
        function,
    ):
        pd.testing.assert_frame_equal(market(universe=form).members, MASK)
    assert market(universe=["T1", "t2"]).members.all().tolist() == [
        False,
        True,
        True,
        False,
        False,
        False,
    ]


@pytest.mark.parametrize(
    "positions",
    [{}, {"rule": "top_k", "rebalance_every": 21}, {"rule": lambda s: s.eligible * 0 + 0.1}],
)
def test_only_members_are_learnt_from_and_held(positions):
    result = run(
        universe=SPELLS,
        features=[{"kind": "return", "windows": [20], "rank": True}],
        positions=positions,
    )
    ranks = result.features["rank_return_20"].unstack().reindex_like(MASK).iloc[20:]
    pd.testing.assert_frame_equal(ranks.notna(), MASK.iloc[20:])
    np.testing.assert_allclose(ranks.mean(axis=1), 0.5, rtol=1e-6)
    forecasts = result.predictions.pivot(
        index="time", columns="ticker", values="forecast"
    ).reindex_like(MASK)
    pd.testing.assert_frame_equal(forecasts.notna().iloc[100:], MASK.iloc[100:])
    for book in (result.books["forest"], result.backtest.comparators["forest"]):
        assert not book.weights.ffill().fillna(0).where(~MASK, 0).any(axis=None)
    assert (
        result.backtest.comparators["forest"].trades.set_index(["time", "ticker"])["position"][
            "2020-08-14", "T3"
        ]
        == 0
    )


def test_a_benchmark_need_not_be_a_member():
    result = run(universe=SPELLS, benchmark="T5")
    assert result.backtest.benchmark.trades["ticker"].tolist() == ["T5"]


def test_screens_read_only_the_past():
    prices = random_prices(200, 6, ragged=True)
    members = market(prices, universe={"most_traded": 2, "min_history": 30, "window": 10}).members
    traded = (
        (prices.close * prices.volume)
        .fillna(0)
        .rolling(10)
        .mean()
        .where(prices.close.notna().cumsum() >= 30)
    )
    for day in prices.index[[40, 85, 110, 199]]:
        assert set(members.columns[members.loc[day]]) == set(traded.loc[day].nlargest(2).index)
    monthly = market(prices, universe={"most_traded": 2, "window": 3, "review": "month"}).members
    assert (monthly.groupby(monthly.index.to_period("M")).nunique() == 1).all(axis=None)
    result = run(universe={"min_price": 100}, models=["reversal"])
    pd.testing.assert_frame_equal(result.prices.members, PRICES.quoted_close >= 100)
    assert any("later splits" in note for note in result.notes)


def test_group_features_count_that_dates_members():
    moves = pd.DataFrame(
        [*((t, "2000-01-01", s) for t, s in SECTORS.items()), ("T1", "2020-10-01", "banks")],
        columns=["ticker", "date", "sector"],
    )
    features = [
        {"kind": "lag", "windows": [1], "group": each}
        for each in ("rank", "mean", "median", "over_median")
    ]
    table = run(universe=SPELLS, groups=moves, lags=1, features=features).features.reset_index()
    sector = (
        table["ticker"]
        .map(SECTORS)
        .mask((table["ticker"] == "T1") & (table["time"] >= "2020-10-01"), "banks")
    )
    peers = table.groupby(["time", sector])["lag_1"]
    expected = {"mean": peers.transform("mean"), "median": peers.transform("median")}
    expected |= {
        "rank": (peers.rank() - 0.5) / peers.transform("count"),
        "over_median": table["lag_1"] - expected["median"],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(table[f"group_{name}_lag_1"], values, atol=1e-7)


def test_every_form_of_groups_gives_the_same(tmp_path):
    table = pd.DataFrame(
        {
            "Symbol": list(SECTORS),
            "Security": "Inc",
            "GICS Sector": list(SECTORS.values()),
            "Date added": "2020-06-01",
        }
    )
    table.to_csv(tmp_path / "g.csv", index=False)
    spells = [(ticker, sector, "2001-01-01", None) for ticker, sector in SECTORS.items()]
    for form in (
        SECTORS,
        pd.Series(SECTORS),
        table,
        tmp_path / "g.csv",
        spells,
        pd.DataFrame(SECTORS, DAYS[::50]),
    ):
        prices = market(groups=form)
        assert prices.group_names == ("banks", "oil")
        assert (prices.groups == [1, 1, 0, 1, 0, 0]).all(axis=None)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (
            {"universe": SPELLS.assign(end="2015-01-01")},
            "row 4 ends on 2015-01-01, before it starts",
        ),
        ({"universe": SPELLS.drop(columns="end")}, "row 5 starts a second spell of T3"),
        ({"universe": ["X", "Y"]}, "matches no ticker"),
        ({"universe": {"most_trade": 3}}, "Did you mean 'most_traded'"),
        ({"universe": {"min_price": 1e6}}, "no member on any bar"),
        ({"universe": lambda prices: prices.close.shift(-1) > prices.close}, "sees ahead"),
        ({"groups": [("T0", "a"), ("T0", "b")]}, "second group"),
        ({"features": [{"kind": "rsi", "group": "mean"}]}, "Set groups"),
        ({"features": EPS}, "must say when"),
        ({"tables": EPS}, "say when"),
        ({"features": [{"table": "eps.csv"}]}, "say when"),
        ({"features": [earnings_yield]}, "no table column 'eps'"),
    ],
)
def test_mistakes_are_named(settings, words):
    with pytest.raises(qb.QuantbagError, match=words):
        run(**settings)


@pytest.mark.slow
def test_coverage_and_survivorship_are_shown_and_saved(tmp_path):
    result = run(
        universe=SPELLS, features=[qb.Table(EPS, known_at="reported", max_age=9, columns="eps")]
    )
    result.save(tmp_path / "saved")
    for each in (result, qb.load_result(tmp_path / "saved")):
        (row,) = each.coverage.to_dict("records")
        assert (row["column"], row["n_tickers"], row["max_age_days"]) == ("eps", 5, 14)
        assert row["coverage"] == pytest.approx(
            MASK[(np.arange(260) - 1) % 20 < 10].sum().sum() / MASK.sum().sum()
        )
        assert each.unmatched.to_numpy().tolist() == [
            ["Table 1", "GONE", 13],
            ["The universe", "GONE", 44],
        ]
        assert (
            repr(each)
            .splitlines()[1]
            .startswith("Survivorship: 1 of the universe's 6 members have no prices")
        )
    assert "6 members have no prices" in (tmp_path / "saved" / "report.html").read_text()
    assert len(json.dumps(result.provenance)) < 4000


def test_a_large_panel_in_which_nothing_ends_is_flagged():
    whole = random_prices(300, 25, freq="W-FRI")
    for n_ended, is_flagged in ((0, True), (1, True), (5, False)):
        bars = {name: whole.bars(name) for name in whole.tickers}
        bars |= {name: bars[name][:200] for name in whole.tickers[:n_ended]}
        found = find_market_data(qb.Study(), qb.Prices.from_bars(bars), None)
        assert bool(found.outside.survivorship(found.traded)) == is_flagged
    found = find_market_data(qb.Study(universe=found.traded.tickers), found.loaded, None)
    assert "ever leaves the universe" in found.outside.survivorship(found.traded)[0]


def test_a_study_file_names_them_all_and_the_page_repeats_it(tmp_path):
    EPS.to_csv(tmp_path / "eps.csv", index=False)
    SPELLS.to_csv(tmp_path / "members.csv", index=False)
    (tmp_path / "own_vendor.py").write_text(
        "from tests.synthetic import random_bars\ndef bars(tickers):\n    return {t: "
        "random_bars(260, n, start='2020-01-01') for n, t in enumerate(tickers)}\n"
    )
    (tmp_path / "s.toml").write_text(
        'prices = "own_vendor:bars"\ntickers = ["T0", "T1", "T2", "T3"]\n'
        'models = ["linear"]\nmin_train = 100\n'
        'folds = 0\nuniverse = "members.csv"\ngroups = { T0 = "a", T1 = "a", T2 = "b", T3 = "b" }\n'
        '[[features]]\ntable = "eps.csv"\nknown_at = "reported"\n'
        'max_age = "90D"\ncolumns = ["eps"]\ngroup = "rank"\n'
        '[[tables]]\ntable = "eps.csv"\nlag = 0\nname = "raw"\npercent = true\n'
    )
    first = qb.Study.from_file(tmp_path / "s.toml").run(workspace=None)
    assert list(first.features)[-1] == "group_rank_eps"
    assert list(first.prices.tables) == ["raw_eps", "raw_rating", "eps"]
    (tmp_path / "again.toml").write_text(as_toml(first.provenance["study"]))
    pd.testing.assert_frame_equal(
        qb.Study.from_file(tmp_path / "again.toml").run(workspace=None).equity, first.equity
    )


def test_a_failing_prices_function_is_named():
    with pytest.raises(
        qb.QuantbagError, match=r"prices function .*<lambda> failed: ZeroDivisionError"
    ):
        qb.Study(prices=lambda: 1 / 0).run(workspace=None)


@pytest.mark.slow
def test_a_growing_table_and_universe_stay_one_trial_and_one_record(tmp_path):
    for day, tickers in (
        ("2020-09-08", ["T0", "T1", "T2", "T3"]),
        ("2020-09-09", ["T0", "T1", "T2", "T3", "T4"]),
    ):
        table = qb.Table(EPS[EPS["reported"] <= day], known_at="reported")
        study = small_study(
            models=["forest"], folds=0, features=[table], universe=SPELLS[SPELLS["start"] <= day]
        )
        step = study.update(PRICES.between(end=day).select(tickers), workspace=tmp_path)
    assert (step.forward.record, step.result.evidence.trials) == (1, 1)
    assert "T4" in set(step.signals["ticker"])


def test_an_edited_table_is_not_served_old_fits(tmp_path):
    def fitted(table):
        study = small_study(
            models=["forest"], folds=0, pooled=True, features=[qb.Table(table, known_at="reported")]
        )
        return study.run(PRICES, workspace=tmp_path).fits.computed

    assert [fitted(each) > 0 for each in (EPS, EPS.copy(), EPS.assign(eps=-EPS["eps"]))] == [
        True,
        False,
        True,
    ]


def test_a_shuffle_breaks_the_link_between_a_table_and_the_returns():
    prices = random_prices(300, 40, volatility=0.001)
    drifts = np.exp(np.outer(np.arange(300), np.linspace(-0.001, 0.001, 40)))
    prices = prices.map(lambda frame: frame * drifts)
    real = market(prices, tables=[qb.Table(prices.close.pct_change().shift(-1), lag=0, name="x")])

    def link(prices):
        return prices.tables["x"].stack().corr(prices.close.pct_change().shift(-1).stack())

    assert link(real) > 0.99
    assert (
        abs(
            np.mean(
                [
                    link(shuffle_bars(real, np.random.default_rng(n), real.index[100]))
                    for n in range(8)
                ]
            )
        )
        < 0.06
    )


def test_cash_earns_the_rate_known_at_the_bar_before(tmp_path):
    rates = pd.Series([2.0, 4.0], pd.to_datetime(["2019-12-01", "2020-07-01"]), name="bills")
    flat = pd.DataFrame(0.0, DAYS[:1], PRICES.tickers)
    days = (DAYS[-1] - pd.Timestamp("2020-07-01")).days
    expected = 100_000 * 1.02 ** (182 / 365.25) * 1.04 ** (days / 365.25)
    rates.to_csv(tmp_path / "bills.csv")
    for form in (rates / 100, {"table": tmp_path / "bills.csv", "percent": True}):
        assert qb.simulate(PRICES, flat, costs=qb.Costs(risk_free=form)).equity.iloc[
            -1
        ] == pytest.approx(expected)
    for form, words in ((rates, "200% a year.*percent"), (rates[1:] / 100, "no rate on 2020-0")):
        with pytest.raises(qb.QuantbagError, match=words):
            run(models=["reversal"], costs={"risk_free": form})


@pytest.mark.slow
def test_a_constant_series_of_rates_is_that_rate_and_is_saved(tmp_path):
    series, number = (
        run(models=["reversal"], costs={"risk_free": each})
        for each in (pd.Series(0.05, DAYS), 0.05)
    )
    pd.testing.assert_frame_equal(series.summary, number.summary)
    series.save(tmp_path / "saved")
    pd.testing.assert_frame_equal(qb.load_result(tmp_path / "saved").between(), number.between())


def test_they_run_under_stress_and_sweep():
    features = [qb.Table(EPS, known_at="reported", group="rank", columns="eps")]
    universe = {"source": SPELLS, "most_traded": 3}
    study = small_study(
        models=["linear"], folds=0, features=features, universe=universe, groups=SECTORS
    )
    stress = study.stress(PRICES, seeds=0, shifts=0, shuffles=1, workspace=None).stress
    assert stress.shuffled["linear"].item() != stress.observed["linear"]
    sweep = study.sweep(PRICES, universe__most_traded=[2, 3], workspace=None)
    assert [each.prices.members.sum(axis=1).max() for each in sweep.results] == [2, 3]
    assert sweep.results[0].evidence.trials == 2
