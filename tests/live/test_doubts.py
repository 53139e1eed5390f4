"""The forward record gains nothing from a move that may be a fault in the data."""

from dataclasses import replace

import pytest

import quantbag as qb
from quantbag.market.doubts import DoubtfulMove, doubts_table
from tests.scheduled import BARS, DAYS, in_new_york


@pytest.mark.slow
@pytest.mark.parametrize("move", [0.5, -0.5])
def test_the_forward_return_is_the_lower_of_the_two_readings(step, move):
    bars = BARS.copy()
    bars.loc[DAYS[102] :, ["open", "high", "low", "close"]] *= 1 + move
    prices = replace(
        in_new_york(AAA=bars),
        doubts=doubts_table([DoubtfulMove(DAYS[102], "AAA", move, "made up")]),
    )
    always = qb.Formula(lambda prices: prices.close * 0 + 1)
    study = qb.Study(
        models={"long": always}, costs={"trade_bps": 0, "spread_bps": 0, "financing_bps": 0}
    )
    forward = [step(row, study, prices) for row in (100, 102)][-1].forward
    gain = BARS["close"].iloc[102] * min(1 + move, 1) - BARS["open"].iloc[101]
    assert forward.standing.loc["long", "forward"] == pytest.approx(gain / BARS["close"].iloc[100])
    assert "may be faults" in forward.notes[0]
