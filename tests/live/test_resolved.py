"""A record keeps the defaults that followed from its first data."""

import pytest

import quantbag as qb
from tests.scheduled import BARS, in_new_york


@pytest.mark.slow
def test_a_twentieth_ticker_does_not_turn_a_record_into_a_cross_section(step):
    study = qb.Study(models=["linear"], min_train=90, folds=0, jobs=1)
    bars = {f"T{number}": BARS for number in range(20)}
    first = step(100, study, in_new_york(**dict(list(bars.items())[:19])))
    second = step(101, study, in_new_york(**bars))
    assert (first.forward.record, second.forward.record) == (1, 1)
    assert (second.result.study.pooled, second.result.study.target) == (False, "return")
