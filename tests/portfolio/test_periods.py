import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quantbag.market import Listing
from quantbag.portfolio import Positions, target_weights
from tests.portfolio.panels import FREE, paper

NEW_YORK = {"A": Listing("America/New_York", 21)}
SUNDAY_TO_THURSDAY = pd.bdate_range(
    "2024-03-03", "2024-04-02", freq="C", weekmask="Sun Mon Tue Wed Thu"
)
WEEKDAYS = pd.bdate_range("2024-03-01", "2024-07-02")
US_SESSIONS = WEEKDAYS.drop(pd.to_datetime(["2024-03-29", "2024-05-27", "2024-06-19"]))


def globex(start, end, pause=True):
    """Hours from Sunday at 18:00 to Friday evening, with or without a daily pause."""
    hours = pd.date_range(start, end, freq="h", tz="America/New_York")
    hour_of_week = hours.day_of_week * 24 + hours.hour
    weekend = (hour_of_week >= 4 * 24 + (17 if pause else 18)) & (hour_of_week < 6 * 24 + 18)
    return hours[~weekend & ~((hours.hour == 17) & pause)]


def decisions(times, every, listings=None, form="%m-%d"):
    """The decisions after the first, which is always on the first bar."""
    prices = paper([1.0] * len(times), times=times, listings=listings)
    weights = target_weights(prices, prices.close, Positions(rebalance_every=every), FREE)
    return weights.dropna().index[1:].strftime(form).tolist()


@pytest.mark.parametrize(
    ("times", "every", "expected"),
    [
        (SUNDAY_TO_THURSDAY, "week", ["03-10", "03-17", "03-24", "03-31"]),
        (SUNDAY_TO_THURSDAY[:15], "week_end", ["03-10", "03-14", "03-21"]),
        (SUNDAY_TO_THURSDAY, "month_end", ["03-31"]),
        (pd.date_range("2024-03-04", "2024-03-20"), "week", ["03-11", "03-18"]),
        (pd.date_range("2024-03-04", "2024-04-02"), "month_end", ["03-31"]),
        (US_SESSIONS, "month_end", ["03-28", "04-30", "05-31", "06-28"]),
        (US_SESSIONS, "quarter_end", ["03-28", "06-28"]),
        (US_SESSIONS[15:26], "week_end", ["03-28", "04-05"]),
        (pd.bdate_range("2024-01-01", "2024-04-02"), "quarter_end", ["03-29"]),
        (pd.date_range("2024-01-01", periods=7, freq="MS"), "quarter_end", ["03-01", "06-01"]),
        (pd.date_range("2024-01-05", periods=9, freq="7D"), "month_end", ["01-26", "02-23"]),
    ],
)
def test_weeks_and_months_are_the_markets_own(times, every, expected):
    assert decisions(times, every) == expected


def test_a_month_that_ends_early_is_made_up_on_the_next_bar():
    assert decisions(US_SESSIONS.drop("2024-04-30")[20:50], "month_end", NEW_YORK) == ["05-01"]


def test_the_year_ends_on_the_exchanges_last_session():
    times = pd.to_datetime(["2024-12-23", "2024-12-27", "2024-12-30", "2025-01-02"])
    assert decisions(times, "year_end", {"A": Listing("Europe/Berlin", 16.5)}) == ["12-30"]
    assert decisions(times, "year_end", NEW_YORK) == ["01-02"]


@pytest.mark.parametrize("pause", [True, False])
def test_an_evening_session_begins_the_next_day(pause):
    times = globex("2024-04-07 18:00", "2024-04-16 20:00", pause)
    days = ["Mon 18", "Tue 18", "Wed 18", "Thu 18", "Sun 18", "Mon 18", "Tue 18"]
    assert decisions(times, "day", form="%a %H") == days
    assert decisions(times, "week", form="%d %H") == ["14 18"]
    assert decisions(times, "week_end", form="%d %H") == ["12 16" if pause else "12 17"]


def test_the_last_evening_of_a_month_begins_the_next_month():
    times = globex("2024-04-23 09:00", "2024-05-02")
    assert decisions(times, "month", form="%d %H") == ["30 18"]
    assert decisions(times, "month_end", form="%d %H") == ["30 16"]


def test_a_lunch_break_and_a_market_that_never_shuts_keep_the_calendars_days():
    hours = pd.date_range("2024-04-05", "2024-04-09 23:00", freq="h")
    with_lunch = hours[hours.hour.isin([9, 10, 13, 14]) & (hours.day_of_week < 5)]
    assert decisions(with_lunch, "day", form="%d %H") == ["08 09", "09 09"]
    with_outage = hours.drop(pd.Timestamp("2024-04-07 18:00"))
    assert decisions(with_outage, "day", form="%H") == ["00"] * 4


def test_a_month_can_end_on_a_half_day():
    hours = pd.date_range("2024-11-25 09:30", "2024-12-02 16:00", freq="h", tz="America/New_York")
    hours = hours[hours.hour.isin(range(9, 16)) & hours.day.isin([25, 26, 27, 29, 2])]
    hours = hours[(hours.day != 29) | (hours.hour < 13)]
    assert decisions(hours, "month_end", NEW_YORK, "%d %H:%M") == ["29 12:30"]


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.integers(0, 999),
    st.sampled_from(["day", "week", "day_end", "week_end", "month_end"]),
    st.booleans(),
)
def test_no_later_bar_moves_a_decision(seed, every, intraday):
    rng = np.random.default_rng(seed)
    times = pd.date_range("2024-04-20", periods=60)
    if intraday:
        times = globex("2024-04-24", "2024-05-06")
    times = times[rng.random(len(times)) < 0.8]
    cut = int(rng.integers(5, len(times)))
    form = "%Y-%m-%d %H"
    whole = decisions(times, every, form=form)
    last = times[cut - 1].strftime(form)
    assert decisions(times[:cut], every, form=form) == [time for time in whole if time <= last]
