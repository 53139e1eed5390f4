"""The block of numbers, read back by other code than the page's script."""

import base64
import zlib

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from quantbag.report import embedding, shapes
from quantbag.report.palette import GREY


def read(numbers, place):
    start, length, width, decimals = place
    block, whole = zlib.decompress(base64.b64decode(numbers.text())), 0
    for i in range(length):
        code = int.from_bytes(block[start + i : start + width * length : length], "little")
        assert code < 2**53
        whole += code // 2 * (1 if code % 2 else -1)
        yield whole / 10**decimals if code else np.nan


@given(
    st.lists(st.lists(st.floats(-1e200, 1e200) | st.just(np.nan), max_size=20), max_size=4),
    st.integers(0, 8),
)
def test_any_numbers_come_back_to_their_decimals(arrays, decimals):
    numbers = embedding.Numbers()
    for values, place in [(values, numbers.add(values, decimals)) for values in arrays * 2]:
        assert place[3] == decimals or np.nanmax(np.abs(values)) > 1e6
        np.testing.assert_allclose(
            list(read(numbers, place)), values, rtol=1e-14, atol=0.51 * 10.0 ** -place[3]
        )


def test_lines_of_a_million_bars_keep_the_same_bars_with_each_ones_spike():
    times = pd.date_range("2020", periods=1_000_000, freq="min")
    table = pd.DataFrame(np.random.default_rng(0).random((len(times), 2)).round(2), times)
    table.iloc[123_457, 0], table.iloc[765_431, 1] = 9, -9
    series = [shapes.line(str(name), GREY, table[name]) for name in table]
    numbers = embedding.Numbers()
    chart = embedding.chart(shapes.plot("", "", series, shapes.TIME, shapes.Axis()), numbers)
    first, second = chart["series"]
    assert chart["thinned"]
    assert first["x"] == second["x"]
    kept = table.loc[pd.to_datetime(list(read(numbers, first["x"])), unit="s")]
    assert len(kept) <= embedding.MOST_OF_A_LINE + 4
    assert [
        list(read(numbers, each["y"])) for each in chart["series"]
    ] == kept.T.to_numpy().tolist()
    assert (kept[0].max(), kept[1].min()) == (9, -9)
