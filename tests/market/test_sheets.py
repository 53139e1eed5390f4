"""Forecasts and tables, as a spreadsheet saves them."""

import pandas as pd
import pytest

import quantbag as qb
from quantbag.errors import DataError
from quantbag.market import ReadOptions
from quantbag.market.point_in_time.series import read_panel
from quantbag.study.market_data import find_market_data
from tests.scheduled import BARS, in_new_york

WIDE = pd.DataFrame(
    {"AAA": [0.01, 0.02, 0.03], "BBB": [-0.01, 0.0, 0.01]}, BARS.index[:3]
).rename_axis("time")
LONG = WIDE.reset_index().melt("time", var_name="ticker", value_name="forecast")
SERIAL = (WIDE.index - pd.Timestamp("1899-12-30")).days
FILES = {
    "serial days": WIDE.set_axis(SERIAL).to_csv(),
    "serial days under Date": WIDE.set_axis(SERIAL.rename("Date")).to_csv(),
    "serial days with no heading": WIDE.set_axis(SERIAL.rename(None)).to_csv(),
    "serial days, long": LONG.assign(time=[*SERIAL, *SERIAL]).to_csv(index=False),
    "serial days and a title": "My forecasts\n\n" + WIDE.set_axis(SERIAL + 0.0).to_csv(),
    "totals": WIDE.to_csv() + "Total,0.06,0\nAverage:,0.02,0\n",
    "a total, long": LONG.to_csv(index=False) + ",TOTAL,0.06\n",
    "remarks": WIDE.assign(comment=["fine", "", "check"]).to_csv(),
    "names": WIDE.assign(name="mine").to_csv(),
}


@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_forecasts_read_as_a_clean_file_does(tmp_path, text):
    (tmp_path / "f.csv").write_text(text)
    found = read_panel(tmp_path / "f.csv", "forecast", ReadOptions(), {}, list(WIDE))
    assert found.to_dict() == WIDE.to_dict()


def test_words_under_a_ticker_are_refused(tmp_path):
    WIDE.assign(BBB="up").to_csv(tmp_path / "f.csv")
    with pytest.raises(DataError, match="'up'"):
        read_panel(tmp_path / "f.csv", "forecast", ReadOptions(), {}, list(WIDE))


def test_a_table_may_end_in_a_total_and_a_mapping_must_be_a_table(tmp_path):
    def joined(source):
        study = qb.Study(tables=[qb.Table(source, lag=0, name="x")])
        return find_market_data(study, in_new_york(AAA=BARS, BBB=BARS), None).loaded.tables["x"]

    (tmp_path / "x.csv").write_text(FILES["totals"])
    assert joined(tmp_path / "x.csv")[:3].to_dict() == WIDE.to_dict()
    with pytest.raises(DataError, match="not a table"):
        joined({"a": 1})
