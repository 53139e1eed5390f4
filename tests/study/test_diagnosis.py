"""A planted case for each diagnosis, and the ways to read and compare tries."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from quantbag.evidence import Diagnosis
from tests.synthetic import random_bars

N_BARS = 1000


def planted(strength, n_bars=N_BARS):
    """Twelve tickers, and forecasts of ``strength`` standard deviations that last one bar."""
    rng = np.random.default_rng(0)
    index = pd.bdate_range("2012", periods=n_bars)
    signal = pd.DataFrame(rng.normal(size=(n_bars, 12)), index, list("ABCDEFGHIJKL"))
    returns = 0.01 * (rng.normal(size=signal.shape) + strength * signal.shift(2).fillna(0))
    return qb.load_prices(100 * (1 + returns).cumprod()), 0.001 * signal


def ranked(forecasts, bps=0, **settings):
    defaults = {"positions": {"rule": "rank"}, "costs": {"trade_bps": bps, "spread_bps": 0}}
    return qb.Study(models={"m": qb.Forecasts(forecasts)}, **defaults | settings)


def too_short():
    prices, signal = planted(0.1, 200)
    return ranked(signal).run(prices), "Add at least 51 more bars"


def edge():
    prices, signal = planted(0.1)
    qb.seal("2015-01-01")
    return ranked(signal).run(prices), "Confirm it once"


def unproven():
    prices, signal = planted(0.1)
    return ranked(signal.shift(1), fill="same_close").run(prices), "next_open"


def many_trials():
    prices, signal = planted(0.012)
    qb.screen(prices, [{"kind": "lag", "windows": range(1, 101)}])
    return ranked(signal).run(prices), "Seal bars that no try has seen"


def costs():
    prices, signal = planted(0.1)
    return ranked(signal, bps=10).run(prices), "breaks even at .* bp; try a slower book"


def untraded():
    prices, signal = planted(0.1)
    positions = {"rule": "rank", "rebalance_every": 50}
    return ranked(signal, positions=positions).run(prices), "Try rebalance_every = 1"


def no_signal():
    prices, signal = planted(0)
    return ranked(signal).run(prices), "could have missed an alpha of up to"


@pytest.mark.slow
@pytest.mark.parametrize("diagnosis", list(Diagnosis))
def test_each_diagnosis_has_its_case_and_its_advice(diagnosis):
    result, advice = globals()[diagnosis]()
    sentences = sentences_of(result.evidence.sentence)
    assert result.diagnosis.to_dict() == {"m": diagnosis}
    assert result.verdict == (diagnosis if diagnosis in ("edge", "too_short") else "no_edge")
    assert re.search(advice, result.evidence.sentence)
    assert 2 <= len(sentences) <= 3
    assert max(len(sentence.split()) for sentence in sentences) <= 32
    assert qb.runs()["diagnosis"].tolist() == [diagnosis]


def test_the_break_even_cost_that_it_names_takes_the_whole_gain():
    result, _ = costs()
    bps = float(re.search(r"breaks even at ([\d.]+) bp", result.evidence.sentence)[1])
    prices, signal = planted(0.1)
    gains = [
        ranked(signal, cost).run(prices).summary["total_return"]["m"]
        for cost in (0.95 * bps, 1.05 * bps)
    ]
    assert gains[0] > 0 > gains[1]


def test_a_ruined_book_is_told_of_its_ruin():
    prices, signal = planted(0.1, 400)
    closes = prices.close.copy()
    closes.loc["2013-01-02":, signal.loc["2012-12-31"].idxmin()] *= 4
    positions = {"rule": "top_k", "k": 1}
    result = ranked(signal, positions=positions).run(
        qb.Prices.from_bars({ticker: close.to_frame("close") for ticker, close in closes.items()})
    )
    assert "worst bar, 2013-01-02, lost 100%. Hold smaller positions" in result.evidence.sentence


@pytest.mark.slow
def test_the_index_lists_runs_that_were_never_saved(workspace):
    prices, signal = planted(0.1, 300)
    qb.screen(prices, ["rsi"]).save(workspace / "reports" / "first look")
    ranked(signal).run(prices)
    ranked(signal, bps=10, name="<dear>").run(prices)
    index = (workspace / "reports" / "index.html").read_text()
    assert "costs.trade_bps = 10" in index
    assert "&lt;dear&gt;" in index
    assert 'href="./first%20look/screen.html"' in index


def test_the_printout_has_exposure_turnover_gross_sharpe_and_ic():
    header = repr(costs()[0]).splitlines()[2]
    assert all(word in header for word in ("IC", "exposure", "turnover", "gross Sharpe"))


@pytest.mark.slow
def test_a_study_of_volatility_leads_with_its_rivals():
    study = qb.Study(models=["linear"], target="volatility", horizon=5, refit_every=2000, folds=0)
    assert study.run(qb.sample_prices()).evidence.sentence.startswith("As a forecast of volatility")


def test_the_table_of_tries_says_what_changed():
    prices, signal = planted(0.1, 400)
    results = [ranked(signal).run(prices), ranked(signal, bps=10).run(prices)]
    tries = qb.runs()
    assert tries["changed"].tolist() == ["", "costs.trade_bps = 10.0"]
    for name in ("rank_ic", "gross_sharpe", "sharpe", "turnover", "break_even_bps"):
        assert tries[name].tolist() == pytest.approx([one.summary[name]["m"] for one in results])


def test_compare_tests_one_try_against_another_on_their_common_bars():
    prices, signal = planted(0.1)
    good = ranked(signal).run(prices, workspace=None)
    junk = ranked(signal.shift(5), start="2013-01-01").run(prices, workspace=None)
    table = good.compare(junk)
    assert table["difference_t"].min() < -4


@pytest.mark.slow
def test_the_hand_overs_give_other_libraries_the_same_figures():
    alphalens = pytest.importorskip("alphalens")
    empyrical = pytest.importorskip("empyrical")
    prices, signal = planted(0.1, 120)
    result = ranked(signal, bps=2).run(prices)
    figures = result.summary.loc["m"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ic = alphalens.performance.factor_information_coefficient(result.to_alphalens(horizons=1))
    assert ic.iloc[:, 0].mean() == pytest.approx(figures["rank_ic"])
    for tables in (result.to_quantstats(), result.to_pyfolio()):
        assert empyrical.cum_returns_final(tables["returns"]) == pytest.approx(
            figures["total_return"]
        )
    assert (1 + result.returns["m"]).prod() - 1 == pytest.approx(figures["total_return"])
    positions = result.to_pyfolio()["positions"]
    gross = positions.drop(columns="cash").abs().sum(axis=1) / positions.sum(axis=1)
    np.testing.assert_allclose(gross, result.books["m"].exposure["gross"].iloc[1:])
    assert result.plot().lines


def test_a_ticker_that_left_before_the_test_is_not_said_to_lack_bars():
    prices = qb.Prices.from_bars({name: random_bars(400, seed) for seed, name in enumerate("ABC")})
    ends = [None, None, prices.index[50]]
    members = pd.DataFrame({"ticker": list("ABC"), "start": prices.index[0], "end": ends})
    result = qb.Study(models=["momentum"], universe=members).run(prices, workspace=None)
    assert not [note for note in result.notes if "Never traded" in note]


def sentences_of(text):
    return re.split(r"(?<=\.) (?=[A-Z])", text)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["return", "direction", "volatility"])
def test_the_verdicts_ic_is_that_of_the_returns_whatever_the_label(target):
    prices, _ = planted(0.1, 400)
    settings = {"min_train": 100, "refit_every": 300, "folds": 0, "pooled": True}
    result = qb.Study(models=["linear"], target=target, horizon=3, **settings).run(prices)
    forecasts = result.predictions.pivot(index="time", columns="ticker", values="forecast")
    returns = prices.close.shift(-4) / prices.close.shift(-1) - 1
    by_date = forecasts.corrwith(returns.loc[forecasts.index], axis=1, method="spearman")
    figures = result.summary.loc["linear"]
    decay = result.ic_decay(3).iloc[0]
    assert figures["rank_ic"] == pytest.approx(by_date.mean())
    assert [figures["rank_ic"], figures["rank_ic_t"]] == pytest.approx([decay["ic"], decay["t"]])


@pytest.mark.slow
def test_a_lead_and_bars_already_shown_still_make_three_sentences():
    prices, _ = planted(0.1, 450)
    settings = {"min_train": 100, "refit_every": 400, "folds": 0, "pooled": True}
    study = qb.Study(models=["linear"], target="volatility", horizon=5, **settings)
    study.run(prices)
    qb.seal("2012-07-01")
    sentence = study.confirm(prices).evidence.sentence
    assert sentence.startswith("As a forecast of volatility")
    assert "one more try" in sentence
    assert len(sentences_of(sentence)) <= 3


def test_forecasts_smaller_than_the_cost_are_not_told_to_trade_more():
    prices, signal = planted(0.1)
    result = ranked(signal, bps=60, positions={"rule": "absolute"}).run(prices)
    assert result.diagnosis["m"] == "untraded"
    assert "vary by 10.0 bp, and a trade costs 60.0 bp" in result.evidence.sentence
    assert "rank" not in result.evidence.remedy["m"]


def test_each_setting_that_a_costly_formula_is_told_to_try_cuts_its_turnover():
    prices, signal = planted(0.1)
    study = qb.Study(models={"m": qb.Forecasts(signal)}, positions={"rule": "rank"})
    result = ranked(signal, bps=10).run(prices)
    remedy = result.evidence.remedy["m"]
    changes = re.findall(r"(\w+) = (\d+)", remedy)
    assert len(changes) == 2
    assert "horizon" not in remedy
    for key, value in changes:
        slower = study.replace(positions={"rule": "rank", key: int(value)}).run(prices)
        assert slower.summary["turnover"]["m"] < 0.7 * result.summary["turnover"]["m"]


@pytest.mark.slow
@pytest.mark.parametrize("is_sealed_first", [True, False])
def test_a_seal_frees_only_the_screens_that_come_after_it(is_sealed_first):
    prices, signal = planted(0.012)
    if is_sealed_first:
        qb.seal("2020-01-01")
    qb.screen(prices, [{"kind": "lag", "windows": range(1, 101)}], horizons=1)
    qb.seal("2020-01-01")
    result = ranked(signal).run(prices)
    assert result.diagnosis["m"] == ("edge" if is_sealed_first else "many_trials")
    words = "leaves out" if is_sealed_first else "1 trial and"
    assert f"{words} 100 screened tests" in result.evidence.sentence


@pytest.mark.slow
def test_advice_never_calls_bars_sealed_that_have_been_seen():
    prices, signal = planted(0.1)
    ranked(signal, end="2014-06-30").run(prices)
    qb.seal("2014-01-01")
    assert "sealed from 2014-07-01" in ranked(signal).run(prices).evidence.remedy["m"]
    ranked(signal).confirm(prices)
    evidence = ranked(signal).run(prices).evidence
    assert "have been seen" in evidence.remedy["m"]
    assert "cost a confirmation nothing" not in evidence.next_try


def test_a_sweeps_best_variant_is_one_that_can_be_judged():
    prices, signal = planted(0)
    lucky, _ = planted(0.3)
    returns = pd.concat([lucky.close.pct_change()[:60], prices.close.pct_change()[60:]]).fillna(0)
    spliced = qb.load_prices(100 * (1 + returns).cumprod())
    sweep = ranked(signal, bps=2).sweep(spliced, end=["2012-03-20", "2016-01-01"])
    assert sweep.summary["alpha_p_adjusted"].idxmin() == 0
    assert sweep.best.verdict == "no_edge"
