"""A benchmark that is a mix, and a book against it."""

import pytest
from numpy.testing import assert_allclose

import quantbag as qb
from quantbag.errors import StudyError
from tests.studies import backtest_of
from tests.synthetic import random_prices

PRICES = random_prices(320, 4)
MIX = {"T0": 0.6, "T1": 0.4}
TILT = {"rule": "top_k", "n_long": 1, "max_active_weight": 0.1}


@pytest.mark.slow
def test_active_weights_are_the_books_less_the_benchmarks(tmp_path):
    study = qb.Study(models=["reversal"], exclude=["T0"], benchmark={"t0": "60%", "T1": 0.3})
    result = study.run(PRICES, workspace=None)
    books = result.books.values()
    ours, theirs = ((b.positions * PRICES.close).div(b.equity, axis=0).fillna(0) for b in books)
    active = result.active_weights()
    assert_allclose(active, (ours - theirs).loc[active.index], atol=1e-12)
    assert active["T0"].iloc[1:].between(-0.65, -0.55).all()
    assert qb.load_result(result.save(tmp_path)).active_weights().equals(active)


def test_a_limit_on_active_weight_keeps_the_book_and_its_comparator_near():
    run = backtest_of(qb.Study(models=["reversal"], benchmark=MIX, positions=TILT), PRICES)
    for book in (run.books["reversal"], run.comparators["reversal"]):
        active = book.weights - [0.6, 0.4, 0, 0]
        assert active.abs().max().max() == pytest.approx(0.1)
        assert_allclose(book.weights.sum(axis=1), 1)


@pytest.mark.parametrize(("positions", "trials"), [({}, 1), (TILT, 2)])
def test_another_benchmark_is_a_trial_only_if_the_book_follows_it(positions, trials):
    study = qb.Study(models=["reversal"], benchmark=MIX, positions=positions)
    study.run(PRICES)
    assert study.replace(benchmark={"T2": 0.5, "T3": 0.5}).run(PRICES).evidence.trials == trials


@pytest.mark.slow
def test_a_mix_is_read_from_a_study_file_and_saved(tmp_path):
    (tmp_path / "s.toml").write_text('models = ["reversal"]\nbenchmark = { T0 = 0.6, T1 = 0.4 }')
    result = qb.Study.from_file(tmp_path / "s.toml").run(PRICES)
    assert "60% T0, 40% T1" in result.save(tmp_path / "out").read_text()
    loaded = qb.load_result(tmp_path / "out")
    assert loaded.provenance["study"]["benchmark"] == MIX
    assert loaded.summary.loc["reversal", "tracking_error"] > 0


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"benchmark": {"T0": 60, "T1": 40}}, "sum to 100"),
        ({"benchmark": {"T0": -0.2}}, "above 0"),
        ({"benchmark": ["T0", "T1"]}, "weights by ticker"),
        ({"benchmark": {"T0": 0.5, "t0": 0.5}}, "twice"),
        ({"positions": TILT}, "Give one"),
        ({"positions": TILT, "benchmark": MIX, "exclude": "T0"}, "T0 is not traded"),
    ],
)
def test_mistakes_are_named(settings, words):
    with pytest.raises(StudyError, match=words):
        qb.Study(models=["reversal"], **settings).run(PRICES, workspace=None)
