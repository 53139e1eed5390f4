import pandas as pd
import pytest

from quantbag import clock, report
from tests.scheduled import DAYS, NEW_YORK, PRICES, STUDY, save_briefly


@pytest.fixture(autouse=True)
def saves(monkeypatch):
    """Drawing a report is most of a small step. tests/cli/test_scheduled.py has the real ones."""
    folders = []
    monkeypatch.setattr(
        report, "save", lambda result, folder, **_: folders.append(save_briefly(result, folder))
    )
    return folders


@pytest.fixture
def step(monkeypatch):
    """Update on the bars up to ``row``, some hours after the New York midnight that
    begins its day.
    """

    def step(row, study=STUDY, prices=PRICES, hours=18, *, cut=True):
        now = (DAYS[row] + pd.Timedelta(hours=hours)).tz_localize(NEW_YORK).tz_convert("UTC")
        monkeypatch.setattr(clock, "now", lambda: now)
        return study.replace(end=DAYS[row].date() if cut else None).update(prices)

    return step
