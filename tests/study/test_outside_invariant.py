"""Cutting or changing table rows, members and groups known after T changes no forecast, weight or
equity up to T.
"""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quantbag as qb
from quantbag.market import Listing
from quantbag.market.point_in_time.closes import Closes
from tests.studies import backtest_of, small_study, with_another_future
from tests.synthetic import random_prices

pytestmark = pytest.mark.slow

TICKERS = [f"T{n}" for n in range(6)]
ZONES = {ticker: Listing(closes_utc=6 if ticker == "T1" else 21) for ticker in TICKERS}
START = pd.Timestamp("2014-10-01")


def made_up(seed):
    """Frames whose rows each have the time at which they became ``known``."""
    rng = np.random.default_rng(seed)

    def rows(n):
        known = START + pd.to_timedelta(rng.choice(420, n, replace=False), "D")
        return pd.DataFrame({"ticker": rng.choice(TICKERS, n), "known": known})

    reports = rows(150).assign(eps=np.where(rng.random(150) < 0.2, np.nan, rng.normal(size=150)))
    reports["period"] = (
        reports["known"] - pd.to_timedelta(rng.integers(1, 70, 150), "D")
    ) - pd.offsets.MonthEnd()
    reports["rating"] = rng.choice(list("ABCDEFGHIJKL"), 150)
    months = pd.date_range(START, periods=14, freq="MS")
    cpi = pd.DataFrame(
        {
            "date": months,
            "cpi": rng.normal(size=14),
            "known": months + pd.offsets.MonthEnd() + pd.Timedelta("10D"),
        }
    )
    spells = rows(12).assign(start=lambda each: each["known"])
    spells["end"] = spells["start"] + pd.to_timedelta(rng.integers(5, 150, 12), "D")
    always = pd.DataFrame({"ticker": ["T0", "T4", "T5"], "known": START, "start": START})
    sectors = pd.concat(
        [pd.DataFrame({"ticker": TICKERS, "known": START - pd.Timedelta("1D")}), rows(8)]
    )
    return {
        "reports": reports,
        "news": rows(200).assign(
            known=lambda each: each["known"] + pd.to_timedelta(rng.integers(1, 24, 200), "h"),
            tone=rng.normal(size=200),
        ),
        "cpi": cpi,
        "spells": pd.concat([always, spells]),
        "sectors": sectors.assign(sector=rng.choice(["oil", "banks", "autos"], 14)),
        "rates": rows(30)[["known"]].assign(rate=rng.uniform(0, 0.1, 30)),
    }


def as_known(data, last, future=None):
    """What was known by the end of the day ``last``, followed by another future or by none."""
    after = last + pd.Timedelta("1D")
    known = {name: rows[rows["known"] < after] for name, rows in data.items()}
    spells = known["spells"]
    known["spells"] = spells.assign(
        end=spells["end"].mask(spells["end"] >= last, last if future else pd.NaT)
    )
    return (
        {
            name: pd.concat([known[name], rows[rows["known"] >= after]])
            for name, rows in future.items()
        }
        if future
        else known
    )


def study_of(data, screen=None, **choices):
    reports = qb.Table(data["reports"], known_at="known")
    features = [
        reports,
        reports.replace(columns="eps", group="rank"),
        qb.Table(data["news"], known_at="known", rank=True, max_age=5),
        qb.Table(data["cpi"].drop(columns="known"), lag="10D"),
        {"kind": "lag", "windows": [1], "group": "mean"},
        lambda prices: prices.tables["eps"] / prices.close,
    ]
    return small_study(
        models=["linear"],
        lags=1,
        folds=0,
        features=features,
        universe={"source": data["spells"].drop(columns="known"), **(screen or {})},
        groups=data["sectors"].rename(columns={"known": "date"}),
        costs={"risk_free": qb.Table(data["rates"], known_at="known")},
        **choices,
    )


def assert_blind_to_the_future(seed, last_row, zones=False, **choices):
    prices = random_prices(200, 6, seed, ragged=True, listings=ZONES if zones else None)
    data, last = made_up(seed), prices.index[last_row]
    whole = backtest_of(study_of(data, **choices), prices)
    for other_data, other_prices in (
        (as_known(data, last), prices.head(last_row + 1)),
        (as_known(data, last, made_up(seed + 1)), with_another_future(prices, last_row)),
    ):
        other = backtest_of(study_of(other_data, **choices), other_prices)
        for read in (
            lambda run: run.predictions["linear"].panel(),
            lambda run: run.books["linear"].weights,
            lambda run: run.books["linear"].equity.to_frame(),
            lambda run: run.comparators["linear"].equity.to_frame(),
        ):
            assert read(whole).loc[:last].notna().any(axis=None)
            pd.testing.assert_frame_equal(
                read(whole).loc[:last], read(other).loc[:last], rtol=1e-9, atol=1e-14
            )


@settings(max_examples=4)
@given(
    seed=st.integers(0, 99),
    last_row=st.integers(112, 190),
    zones=st.booleans(),
    target=st.sampled_from(["return", "over_median", "over_group_median"]),
    positions=st.sampled_from([{}, {"rule": "top_k", "k": 1, "rebalance_every": 5}]),
    screen=st.sampled_from(
        [None, {"most_traded": 3, "window": 5, "min_price": 80, "review": "week"}]
    ),
)
def test_it_holds_with_tables_members_groups_and_rates(seed, last_row, **choices):
    assert_blind_to_the_future(seed, last_row, **choices)


@pytest.mark.parametrize("step", ["first_to_see", "on_or_after", "from_day"])
def test_it_fails_when_the_join_sees_a_report_a_lagged_row_or_a_joiner_early(step, monkeypatch):
    honest = getattr(Closes, step)

    def early(*given):
        found = honest(*given)
        return (
            (np.maximum(found[0] - 45, 0), found[1])
            if step == "first_to_see"
            else np.maximum(found - 45, 0)
        )

    monkeypatch.setattr(Closes, step, early)
    with pytest.raises(AssertionError, match="are different"):
        assert_blind_to_the_future(3, 150)
